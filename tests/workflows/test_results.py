import datetime
import stat

import openpyxl
import pandas as pd
import pytest

import kneekit
from kneekit.notices import Code
from kneekit.tables.sidecar import Sidecar
from tests.series import ball, write_series
from tests.support import codes

ACCESSIONS = {"1.1": "000123", "1.2": "=1+1", "1.3": "<b>3</b>"}


@pytest.fixture(scope="module")
def day(package_dir, tmp_path_factory):
    """A left knee, a right knee with a gap, and a study whose one series is too short, with their predictions."""
    folder = tmp_path_factory.mktemp("results")
    layouts = [{}, {"centre_mm": (-90, 0, 0), "offsets_mm": [-24, -16, -8, 0, 24, 32, 40]}, {"offsets_mm": [0]}]
    for number, ((uid, accession), layout) in enumerate(zip(ACCESSIONS.items(), layouts, strict=True), 1):
        tags = {"StudyInstanceUID": uid, "AccessionNumber": accession, "StudyDate": f"2024010{number}"}
        write_series(folder / "dicom" / uid, number=number, scene=ball((0, 9 * number, 0)), **layout, **tags)
    kneekit.predict(folder / "dicom", package_dir, folder / "p.csv", workers=1)
    return folder


def test_the_workbook_lists_every_study_and_its_text_stays_text(day, cli, tmp_path):
    arguments = ["results", day / "p.csv", "--data", day / "dicom", "--threshold", 1, "--threshold", "MCL=0"]
    for _ in range(2):
        cli(*arguments, "--out", tmp_path / "r.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "r.xlsx")
    header, failed, degraded, whole = workbook.worksheets[0].values
    mcl = kneekit.read_labels(day / "p.csv").scores.MCL["1.1"]
    assert whole[:3] == ("000123", datetime.datetime(2024, 1, 1), "left") and whole[4] == f"MCL ({mcl:.2f})"
    assert whole[header.index("MCL")] == pytest.approx(mcl) and "research only" in header[4]
    assert (degraded[0], *degraded[2:4]) == ("=1+1", "right", "degraded") and "slices" in degraded[5]
    assert failed[3:5] == ("failed", None) and failed[5] and set(failed[7:]) == {None}
    assert "f" not in {cell.data_type for sheet in workbook for row in sheet for cell in row}
    assert "000123" not in (tmp_path / "r.xlsx.json").read_text()
    workbook.save(tmp_path / "r.xlsx")
    assert "would be lost" in cli(*arguments, "--out", tmp_path / "r.xlsx", status=1).stderr


def test_the_page_escapes_text_and_is_as_private_as_its_sources(day, tmp_path):
    table = pd.DataFrame({"StudyInstanceUID": ["1.1", "1.3"], "Accession": ["A1", "<b>3</b>"], "Exam date": "1/2/24"})
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.csv").chmod(0o600)
    result = kneekit.results(day / "p.csv", tmp_path / "r.html", data=tmp_path / "t.csv")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;3" in page and "<b>" not in page and "1/2/24" in page and "research only" in page
    assert codes(result.notices) == [Code.UNKNOWN_STUDY] and stat.S_IMODE((tmp_path / "r.html").stat().st_mode) == 0o600


def test_stored_thresholds_are_used_and_filled_rows_and_ranks_get_no_findings(day):
    scores = pd.DataFrame({"ACL": [0.3, 0.1, 0.9], "MCL": [0.6, 0.4, 0.9]}, list(ACCESSIONS))
    sidecar = Sidecar(made_by="predict", values="probabilities", thresholds={"ACL": 0.2}, unscored=["1.3"])
    table = kneekit.results(kneekit.LabelTable(scores, sidecar=sidecar), data=day / "dicom").table[::-1]
    assert table.iloc[:, 4].tolist() == ["MCL (0.60), ACL (0.30)", "none", ""] and pd.isna(table.ACL.iloc[2])
    assert table.Side.tolist()[:2] == ["left", "right"] and table.Status.iloc[2] == "failed"
    with pytest.raises(kneekit.KneekitError, match="holds ranks"):
        kneekit.results(kneekit.LabelTable(scores, sidecar=Sidecar(made_by="predict", values="ranks")))


def test_other_data_a_cache_and_other_endings_are_refused(day, corpus, cache_dir, tmp_path):
    for wrong, message in (({"data": corpus}, "none of the 3"), ({"data": cache_dir}, "is a cache")):
        with pytest.raises(kneekit.KneekitError, match=message):
            kneekit.results(day / "p.csv", tmp_path / "r.html", **wrong)
    with pytest.raises(kneekit.KneekitError, match="ends in"):
        kneekit.results(day / "p.csv", tmp_path / "r.csv")
    assert not list(tmp_path.iterdir())


def test_scores_that_are_whole_numbers_reach_the_workbook(tmp_path):
    kneekit.results(kneekit.LabelTable(pd.DataFrame({"ACL": [0, 1]}, ["a", "b"])), tmp_path / "r.xlsx")
    assert [row[-1] for row in openpyxl.load_workbook(tmp_path / "r.xlsx").worksheets[0].values] == ["ACL", 0, 1]
