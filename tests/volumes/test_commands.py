import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import KneekitError, TableError
from tests.support import MICRO, REPOSITORY, codes, contents, flags, rows_of, write_rows
from tests.volumes.support import write_knee

UIDS = ["007", "Knee A/left", "knee a/left", "../γόνατο", "/abs/olute"]
SETTINGS = {"recipe": "tiny", "overrides": MICRO, "workers": 1}


@pytest.fixture
def volumes(tmp_path):
    """Five studies of two volumes each. The first two are of one patient."""
    rows = []
    for number, uid in enumerate(UIDS):
        for weighting, suppressed in (("PD", 1), ("T1", 0)):
            name = f"images/Roe_Jane_{number}_{weighting}.nii.gz"
            write_knee(tmp_path / "data" / name, seed=len(rows))
            cells = {"weighting": weighting, "fat_suppressed": suppressed, "PatientID": f"MRN-{max(number, 1)}"}
            rows.append({"StudyInstanceUID": uid, "path": name, **cells})
    return write_rows(tmp_path / "data" / "volumes.csv", rows)


def edit(path, row, /, **cells):
    rows = [dict.fromkeys(cells, "") | own for own in rows_of(path)]
    rows[row] |= cells
    write_rows(path, rows)


def test_every_command_takes_a_list_with_any_text_for_a_uid(volumes, package_dir, cli, monkeypatch):
    monkeypatch.chdir(volumes.parent)
    cli("scan", "volumes.csv", "--out", "series.csv", "--workers", 1)
    assert [row["slot"] for row in rows_of("series.csv")] == ["SAG_FLUID_FS", "SAG_T1"] * 5
    for shard in ("0/2", "1/2"):
        cli(
            "cache",
            "volumes.csv",
            "--out",
            "cache",
            "--recipe",
            "tiny",
            *flags(MICRO),
            "--shard",
            shard,
            "--workers",
            1,
        )
    cache = kneekit.open_cache("cache")
    assert {uid: (study.side, study.status) for uid, study in cache.items()} == dict.fromkeys(UIDS, ("L", "ok"))
    assert [uid for uid in UIDS if set(cache.patient_keys(uid)) & set(cache.patient_keys("007"))] == UIDS[:2]
    assert not any(b"Roe" in content or b"MRN" in content for content in contents("cache").values())
    for data in ("volumes.csv", "cache"):
        cli("predict", data, "--package", package_dir, "--out", f"from-{data}.csv", "--workers", 1)
    direct, cached = (kneekit.read_labels(f"from-{data}.csv").scores for data in ("volumes.csv", "cache"))
    assert list(direct.index) == UIDS and np.allclose(direct, cached.loc[UIDS], atol=1e-5)
    assert json.loads(cli("bench", "volumes.csv", "--recipe", "tiny", "--workers", 1, "--json").stdout)["timed"] == 5


def test_a_workbook_and_a_dataframe_are_lists_too(volumes, package_dir, tmp_path, monkeypatch):
    frame = pd.read_csv(volumes, dtype={"StudyInstanceUID": str})
    frame.to_excel(volumes.with_suffix(".xlsx"), index=False)
    assert kneekit.build_cache(volumes.with_suffix(".xlsx"), tmp_path / "cache", **SETTINGS).outcomes == {"built": 5}
    with pytest.raises(KneekitError, match=r"^The DataFrame: all 5 studies failed.*is missing"):
        kneekit.scan(frame, workers=1)
    monkeypatch.chdir(volumes.parent)
    assert kneekit.build_cache(frame, tmp_path / "cache", **SETTINGS).outcomes == {"reused": 5}
    assert kneekit.predict(frame, package_dir, only=["007"], workers=1).table.uids == ["007"]


def test_an_edited_row_or_a_changed_file_rebuilds_and_moving_or_sorting_does_not(volumes, tmp_path):
    def run():
        return kneekit.build_cache(volumes, tmp_path / "cache", **SETTINGS).outcomes

    run()
    volumes = shutil.move(volumes.parent, tmp_path / "moved") / "volumes.csv"
    write_rows(volumes, rows_of(volumes)[::-1])
    assert run() == {"reused": 5}
    edit(volumes, -1, weighting="T1")  # which has no slot with fat suppression: the user asks for less
    edit(volumes, 0, side="R")
    write_knee(volumes.parent / "images" / "Roe_Jane_2_PD.nii.gz", seed=99)
    assert run() == {"rebuilt": 3, "reused": 2}
    cache = kneekit.open_cache(tmp_path / "cache")
    assert list(cache["007"].slots) == ["SAG_T1"] and "no-slot" in codes(cache["007"].notices)
    assert cache[UIDS[-1]].side == "R"
    (volumes.parent / "images" / "Roe_Jane_1_PD.nii.gz").write_bytes(b"\x1f\x8b")
    assert run() == {"kept": 1, "reused": 4}


def test_a_lost_file_degrades_its_study_and_the_last_one_fails_it(volumes, tmp_path):
    for name in ("0_PD", "1_PD", "1_T1"):
        (volumes.parent / "images" / f"Roe_Jane_{name}.nii.gz").unlink()
    edit(volumes, 4, side="L")
    edit(volumes, 5, side="R")
    expected = dict(zip(UIDS, ["degraded", "failed", "failed", "ok", "ok"], strict=True))
    assert kneekit.scan(volumes, workers=1).tally.status == expected
    assert kneekit.build_cache(volumes, tmp_path / "cache", **SETTINGS).tally.status == expected
    assert not any(b"Roe" in content for content in contents(tmp_path / "cache").values())


def test_corrections_apply(volumes, tmp_path):
    kneekit.scan(volumes, tmp_path / "series.csv", workers=1)
    assert rows_of(tmp_path / "series.csv")[0]["description"] == "Roe_Jane_0_PD.nii.gz"
    edit(tmp_path / "series.csv", 0, side="R", slot="SAG_FLUID_NOFS")
    kneekit.build_cache(volumes, tmp_path / "cache", corrections=tmp_path / "series.csv", only=["007"], **SETTINGS)
    (study,) = kneekit.open_cache(tmp_path / "cache").values()
    assert (study.side, list(study.slots)) == ("R", ["SAG_FLUID_NOFS", "SAG_T1"])


@pytest.mark.parametrize(
    ("command", "out"),
    [("scan", "volumes.csv"), ("scan", "images/Roe_Jane_0_PD.nii.gz"), ("cache", "images"), ("cache", ".")],
)
def test_no_output_replaces_the_list_or_lands_among_the_volumes(volumes, cli, command, out):
    before = contents(volumes.parent, "**/*")
    cli(command, volumes, "--out", volumes.parent / out, status=1)
    assert contents(volumes.parent, "**/*") == before


@pytest.mark.parametrize(
    "cells",
    [
        {"plane": "oblique"},
        {"weighting": "bright"},
        {"fat_suppressed": "0.5"},
        {"side": "both"},
        {"spacing_mm": "0"},
        {"step_mm": "3x4"},
        {"path": ""},
        {"path": "knee.mha"},
        {"path": "images/Roe_Jane_0_PD.nii.gz"},
        {"PatientID": "MRN-9"},
    ],
)
def test_a_cell_that_cannot_be_right_is_refused_with_its_line(volumes, cells):
    edit(volumes, 1, **cells)
    with pytest.raises(TableError, match="line 3"):
        kneekit.scan(volumes, workers=1)


@pytest.mark.slow
def test_a_finding_of_the_users_own_is_learned_from_nifti(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = []
    for number in range(72):
        torn = number % 2
        write_knee(tmp_path / f"{number}.nii", seed=number, x_mm=90 if number % 3 else -90, spot=torn)
        cells = {"weighting": "PD", "fat_suppressed": 1, "PCL": torn}
        rows.append({"StudyInstanceUID": f"knee {number}", "path": f"{number}.nii", **cells})
    write_rows("train.csv", rows[:48])
    write_rows("new.csv", rows[48:])
    cli("cache", "train.csv", "--out", "cache", "--recipe", "tiny", *flags(MICRO), "--workers", 1)
    cli("train", "cache", "--labels", "train.csv", "--finding", "PCL", "--set", "train.epochs=6", "--out", "package")
    cli("predict", "new.csv", "--package", "package", "--out", "predictions.csv", "--workers", 1)
    assert list(rows_of("predictions.csv")[0]) == ["StudyInstanceUID", "PCL"]
    assert json.loads(cli("evaluate", "predictions.csv", "--truth", "new.csv", "--json").stdout)["macro_auc"] > 0.9


def test_the_mrnet_example_fills_three_slots_and_trains(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw, findings = np.random.default_rng(0), ["abnormal", "acl", "meniscus"]
    for split, cases in (("train", range(12)), ("valid", range(12, 16))):
        for plane in ("axial", "coronal", "sagittal"):
            (tmp_path / "MRNet" / split / plane).mkdir(parents=True)
            for case in cases:
                np.save(f"MRNet/{split}/{plane}/{case:04d}.npy", draw.integers(0, 256, (7, 32, 32), np.uint8))
        for place, finding in enumerate(findings):
            lines = [f"{case:04d},{(case + place) % 2}\n" for case in cases]
            (tmp_path / "MRNet" / f"{split}-{finding}.csv").write_text("".join(lines))
    runpy.run_path(REPOSITORY / "examples" / "mrnet.py")["convert"](tmp_path / "MRNet", tmp_path / "lists")

    cli("cache", "lists/volumes.csv", "--out", "cache", "--recipe", "tiny", *flags(MICRO), "--workers", 1)
    slots = {uid: list(study.slots) for uid, study in kneekit.open_cache("cache").items()}
    assert slots == {f"{case:04d}": ["SAG_FLUID_FS", "AX_FLUID_FS", "COR_T1"] for case in range(16)}
    named = [part for finding in findings for part in ("--finding", finding)]
    cli("train", "cache", "--labels", "lists/train.csv", *named, "--out", "package")
    cli("predict", "cache", "--only", "lists/valid.csv", "--package", "package", "--out", "predictions.csv")
    scores = kneekit.read_labels("predictions.csv").scores
    assert list(scores.columns) == findings and scores.shape == (4, 3) and scores.notna().all(axis=None)
    cli("evaluate", "predictions.csv", "--truth", "lists/valid.csv")
