"""The checker passes right answers, names each kind of wrong one, and works as the docs say."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from kneekit.errors import RecipeError
from kneekit.testing import QUIRKS, assert_conforms, disagreements, write_study
from kneekit.testing.strategies import quirk_sets

FIELDS = ("n_slices", "step_mm", "plane", "weighting", "fat_suppressed", "fluid_bright", "side", "files", "pixels")


def right_rows(study):
    return [{"SeriesInstanceUID": s.series_uid, **{name: getattr(s, name) for name in FIELDS}} for s in study.stacks]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), ["localiser", "multi-echo", "two-knees"], side="L")


def test_right_answers_pass_in_any_order_and_as_csv_cells(study):
    assert disagreements(study, right_rows(study)[::-1]) == []
    cells = [
        {key: str(value) for key, value in row.items() if key not in ("files", "pixels")} for row in right_rows(study)
    ]
    assert disagreements(study, [*cells, {"StudyInstanceUID": "another"}]) == []
    assert disagreements(study, [row | {"pixels": row["pixels"] * 0.25 - 7} for row in right_rows(study)]) == []


@pytest.mark.parametrize(
    ("key", "spoil", "complaint"),
    [
        ("n_slices", lambda n: n + 1, "n_slices is"),
        ("step_mm", lambda mm: mm * 0.9, "step_mm is"),
        ("step_mm", lambda mm: float("nan"), "step_mm is nan"),
        ("plane", lambda _: "Axial", "plane is Axial, not Sagittal"),
        ("weighting", lambda _: "unknown", "weighting is unknown"),
        ("fat_suppressed", lambda _: "", "fat_suppressed is"),
        ("side", lambda _: "R", "side is R, not L"),
        ("files", lambda files: files[::-1], "files are in reverse order"),
        ("files", sorted, "files are out of order"),
        ("files", lambda files: files[1:], "files lack 1"),
        ("pixels", lambda pixels: pixels[::-1], "pixels are in reverse slice order"),
        ("pixels", lambda pixels: pixels[:, :, ::-1], "pixels are mirrored"),
        ("pixels", lambda pixels: 4095 - pixels, "pixels are inverted"),
        ("pixels", lambda pixels: pixels[1:], "pixels have the shape"),
        ("pixels", lambda pixels: pixels / pixels.max(axis=(1, 2), keepdims=True), "pixels differ"),
        ("pixels", lambda pixels: pixels * np.nan, "pixels differ"),
        ("pixels", lambda pixels: None, "pixels are missing"),
    ],
)
def test_each_mistake_is_named(study, key, spoil, complaint):
    rows = right_rows(study)
    rows[0][key] = spoil(rows[0][key])
    (problem,) = disagreements(study, rows)
    assert complaint in problem


def test_lost_and_invented_stacks_and_bad_slots_are_named(study):
    rows = right_rows(study)
    with pytest.raises(AssertionError, match=r"(?s)localiser.*0 stacks were found, not 1"):
        assert_conforms(study, rows[1:])
    assert "1 stacks were found, not 0" in disagreements(study, [*rows, rows[0] | {"SeriesInstanceUID": "1.2"}])[0]
    problems = disagreements(study, [row | {"slot": "any"} for row in rows])
    assert sum("may fill none" in problem for problem in problems) == 3
    assert "mix the left knee with the right" in problems[-1]


def test_what_the_files_do_not_decide_may_be_unknown_but_not_wrong(tmp_path):
    study = write_study(tmp_path, "side-undecided", side="L")
    assert disagreements(study, [row | {"side": "unknown"} for row in right_rows(study)]) == []
    assert len(disagreements(study, [row | {"side": "R"} for row in right_rows(study)])) == 6


def test_files_may_come_from_an_iterator(study):
    assert disagreements(study, [row | {"files": iter(row["files"])} for row in right_rows(study)]) == []


def test_what_would_go_unchecked_is_refused(study):
    with pytest.raises(ValueError, match="Did you mean 'fat_suppressed'"):
        disagreements(study, [row | {"fat_supressed": True} for row in right_rows(study)])
    with pytest.raises(ValueError, match="nothing to check"):
        disagreements(study, [{"SeriesInstanceUID": "1.2"}])
    for found in (right_rows(study)[0], pd.DataFrame({"SeriesInstanceUID": ["1.2"], "side": ["L"]})):
        with pytest.raises(TypeError, match="one dict a stack"):
            disagreements(study, found)
    with pytest.raises(ValueError, match="Did you mean 'n_slices'"):
        disagreements(study, [{"SeriesInstanceUID": "1.2", "slices": 3}])
    with pytest.raises(ValueError, match="SeriesInstanceUID"):
        disagreements(study, [{"n_slices": 3}])


@settings(max_examples=50, derandomize=True, database=None)
@given(quirk_sets(same_pixels=True, max_size=10))
def test_drawn_quirks_keep_the_pixels_when_asked(names):
    assert all(QUIRKS[name].same_pixels for name in names)


def test_a_misspelt_quirk_or_none_at_all_is_refused_when_the_strategy_is_made():
    with pytest.raises(RecipeError, match="Did you mean 'dixon'"):
        quirk_sets("dixen")
    with pytest.raises(RecipeError, match="no quirk to draw"):
        quirk_sets(["gap"], same_pixels=True)


@pytest.mark.slow
def test_the_examples_in_the_docs_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs/how-to/testing.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (\S+\.py)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    wanted = "(test_my_loader and (shuffled-numbering or enhanced-split)) or test_any_order"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", wanted], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 2 passed" in result.stdout, result.stdout
    assert "FAILED test_loader.py::test_my_loader[enhanced-split]" in result.stdout
