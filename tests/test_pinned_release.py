"""Sound files give the slots, pixels and predictions that release 0.1.0 gave. See fixtures/pinned/README.md."""

import json

import numpy as np
import pandas as pd
import pytest

import kneekit
from tests.support import REPOSITORY, flags, rows_of

PINNED = REPOSITORY / "fixtures" / "pinned"
EXPECTED = PINNED / "expected"
PACKAGE = REPOSITORY / "fixtures" / "stored" / "v1" / "package"

SPLITS = {"tree": "train", "root": "test"}
SETTINGS = {  # the options of `cache`, and the rows and columns that were kept
    "baseline": (["--recipe", "baseline"], slice(10, None, 21)),
    "windows": (["--recipe", "windows"], slice(10, None, 21)),
    "small": (["--recipe", "tiny", *flags(["image.size=24", "image.slices=4"])], slice(None)),
}
STACK_COLUMNS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "stack_id", "n_slices", "step_mm", "plane", "weighting"),
    *("fat_suppressed", "slot", "side", "side_source"),
)
GREY_LEVELS = 1  # what versions of OpenCV differ by
PROBABILITY = 5e-4  # four times the effect of that, and half the least effect of a wrong orientation

pytestmark = pytest.mark.parametrize("data", SPLITS)


def stacks_in(table):
    return sorted(tuple(row[column] for column in STACK_COLUMNS) for row in rows_of(table))


def test_stacks_slots_and_sides(cli, tmp_path, data):
    cli("scan", PINNED / data, "--split", SPLITS[data], "--out", tmp_path / "series.csv", "--workers", 1)
    assert stacks_in(tmp_path / "series.csv") == stacks_in(EXPECTED / f"{data}-series.csv")


@pytest.mark.parametrize("settings", SETTINGS)
def test_statuses_and_pixels(cli, tmp_path, data, settings):
    options, kept = SETTINGS[settings]
    cli("cache", PINNED / data, "--split", SPLITS[data], "--out", tmp_path / "cache", "--workers", 1, *options)
    cache = kneekit.open_cache(tmp_path / "cache")
    studies = {uid: {"side": study.side, "status": study.status} for uid, study in cache.items()}
    assert studies == json.loads((EXPECTED / "studies.json").read_text())[data]

    volumes = {f"{uid} {slot}": volume for uid, study in cache.items() for slot, volume in study.pixels.items()}
    with np.load(EXPECTED / f"{data}-{settings}.npz") as expected:
        assert volumes.keys() == set(expected)
        for name, volume in volumes.items():
            found = volume[:, kept, kept].astype(int)
            np.testing.assert_allclose(found, expected[name], rtol=0, atol=GREY_LEVELS, err_msg=name)


def test_predictions(cli, tmp_path, data):
    options = ("--combine", "probability", "--device", "cpu", "--workers", 1)
    cli("predict", PINNED / data, "--package", PACKAGE, "--out", tmp_path / "predictions.csv", *options)
    found, expected = (
        pd.read_csv(table, index_col="StudyInstanceUID")
        for table in (tmp_path / "predictions.csv", EXPECTED / f"{data}-predictions.csv")
    )
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=PROBABILITY)
