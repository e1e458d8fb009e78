import shutil

import numpy as np

import kneekit
from kneekit.tables.sidecar import read_sidecar
from kneekit.testing import assert_conforms, read_manifest
from tests.series import write_series
from tests.support import contents, rows_of, write_rows

COLUMNS = """
StudyInstanceUID SeriesInstanceUID stack_id n_slices step_mm plane weighting fat_suppressed slot side side_source notes
"""


def test_a_competition_root(corpus, cli, tmp_path):
    result = cli("scan", corpus, "--split", "test", "--out", tmp_path / "series.csv", "--workers", 1)
    rows = rows_of(tmp_path / "series.csv")
    assert list(rows[0])[:12] == COLUMNS.split() and result.stdout == ""
    for study in read_manifest(corpus)[-5:]:
        assert_conforms(study, rows)
    assert list(read_sidecar(tmp_path / "series.csv").status.values()) == ["ok"] * 5


def test_header_text_stays_text_in_a_spreadsheet(cli, tmp_path):
    write_series(tmp_path / "data", SeriesDescription="=cmd|'/c calc'!A1")
    cli("scan", tmp_path / "data", "--out", tmp_path / "series.csv", "--workers", 1)
    assert rows_of(tmp_path / "series.csv")[0]["description"] == "'=cmd|'/c calc'!A1"


def test_an_edited_table_corrects_the_cache(cli, tmp_path):
    data, table, cache = tmp_path / "data", tmp_path / "series.csv", tmp_path / "cache"
    write_series(data, "Coronal", centre_mm=(0, 0, 0))
    build = ("cache", data, "--out", cache, "--recipe", "tiny", "--workers", 1)
    cli("scan", data, "--out", table, "--workers", 1)
    assert "1 side unknown" in cli(*build).stderr
    assert "1 reused" in cli(*build, "--corrections", table).stderr
    before = kneekit.open_cache(cache)["1.2.3"].pixels["COR_FLUID_FS"].copy()

    write_rows(table, [row | {"side": "r", "slot": "COR_T1"} for row in rows_of(table)])
    assert "1 rebuilt" in cli(*build, "--corrections", table).stderr
    study = kneekit.open_cache(cache)["1.2.3"]
    assert (study.side, study.side_source, list(study.pixels)) == ("R", "user", ["COR_T1"])
    assert np.abs(study.pixels["COR_T1"].astype(int) - before[..., ::-1]).max() <= 1

    (row,) = rows_of(table)
    write_rows(table, [row, row | {"StudyInstanceUID": "1.2.4"}])
    said = " ".join(cli(*build, "--corrections", table).stderr.split())
    assert "1 unused-correction 1.2.4: is in the corrections but not in the data" in said
    for column, value in (("slot", "COR_T2"), ("slot", "?"), ("side", "?")):
        write_rows(table, [row | {column: value}])
        assert f"line 2: '{column}' is '{value}'" in cli(*build, "--corrections", table, status=1).stderr


def test_what_the_scan_wrote_is_no_edit_and_edits_are_never_overwritten(corpus, cli, tmp_path):
    table, options = tmp_path / "series.csv", {"split": "test", "workers": 1}
    kneekit.scan(corpus, table, **options)
    assert kneekit.scan(corpus, recipe="windows", corrections=table, **options) == kneekit.scan(
        corpus, recipe="windows", **options
    )
    write_rows(table, rows_of(table)[1:])
    assert "has been edited" in cli("scan", corpus, "--out", table, status=1).stderr


def test_a_run_can_be_limited_to_a_list(corpus, cli, tmp_path):
    uids = [row["StudyInstanceUID"] for row in rows_of(corpus / "train.csv")[3:5]]
    scan = ("scan", corpus, "--out", tmp_path / "series.csv", "--workers", 1, "--only", tmp_path / "list")
    for text in ("\r\n".join(uids), "\n".join(["n,StudyInstanceUID", *(f"1,{uid}" for uid in uids)])):
        (tmp_path / "list").write_text(text)
        cli(*scan)
        assert {row["StudyInstanceUID"] for row in rows_of(tmp_path / "series.csv")} == set(uids)
    (tmp_path / "list").write_text("7.7.7")
    assert "lacks 1 of the listed studies: 7.7.7" in cli(*scan, status=1).stderr


def test_nothing_is_written_inside_the_data(own_corpus, cli):
    before = contents(own_corpus)
    for command in ("scan", "cache"):
        result = cli(command, own_corpus, "--split", "test", "--out", own_corpus / "test.csv", status=1)
        assert "lies inside the input" in result.stderr
    assert "would be lost" in cli("labels", own_corpus / "train.csv", "--out", own_corpus / "test.csv", status=1).stderr
    assert contents(own_corpus) == before


def test_a_real_knee_goes_from_scan_to_prediction(real_dicom, package_dir, cli, tmp_path):
    data = shutil.copytree(real_dicom / "knee-ge-multiecho", tmp_path / "knee")
    stacks = kneekit.scan(data, workers=1).stacks
    seen = [(s.n_slices, round(s.step_mm, 2), s.plane, s.side, s.side_source, s.fat_suppressed) for s in stacks]
    assert seen == [(24, 4, "Sagittal", "R", "geometry", 0)] * 8

    cli("cache", data, "--out", tmp_path / "cache", "--workers", 1)
    (study,) = kneekit.open_cache(tmp_path / "cache").values()
    assert {slot: volume.shape for slot, volume in study.pixels.items()} == {"SAG_FLUID_NOFS": (12, 336, 336)}
    # The fibula lies at the most negative x. Its head is bright marrow, low and posterior; at the medial end is muscle.
    assert np.all(np.diff(study.slots["SAG_FLUID_NOFS"].positions_mm) > 0)
    fibula = study.pixels["SAG_FLUID_NOFS"][:, 265:295, 235:265].mean((1, 2))
    assert fibula[:2].min() > 1.5 * fibula[3:8].max()

    cli("predict", data, "--package", package_dir, "--out", tmp_path / "out.csv", "--workers", 1)
    assert kneekit.read_labels(tmp_path / "out.csv").scores.notna().to_numpy().tolist() == [[True] * 12]
