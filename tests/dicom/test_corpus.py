import shutil
from pathlib import Path

import pytest

from kneekit.dicom import headers
from kneekit.dicom.corpus import find_dicom_studies
from kneekit.errors import DataError
from kneekit.notices import Code
from tests.series import write_series
from tests.support import codes, rows_of, write_rows


def test_a_competition_root_keeps_its_tables_order_and_reads_no_file(own_corpus, monkeypatch):
    rows = rows_of(own_corpus / "test.csv")
    write_rows(own_corpus / "test.csv", rows[:0:-1])
    monkeypatch.setattr(headers, "_parsed", None)
    found = find_dicom_studies(own_corpus, "test")
    assert [study.uid for study in found.studies] == [row["StudyInstanceUID"] for row in rows[:0:-1]]
    assert [(n.code, Path(n.where).name) for n in found.notices] == [(Code.UNLISTED_STUDY, rows[0]["StudyInstanceUID"])]


def test_a_missing_split_names_the_other(own_corpus):
    with pytest.raises(DataError, match="Pass --split test"):
        find_dicom_studies(own_corpus, "train")


def test_a_row_cannot_name_a_folder_outside_the_root(own_corpus):
    write_rows(own_corpus / "test.csv", [{"StudyInstanceUID": "../elsewhere"}])
    with pytest.raises(DataError, match="cannot be the name of a study's folder"):
        find_dicom_studies(own_corpus, "test")


def test_a_tree_is_grouped_by_uid_whatever_its_folders(tmp_path):
    write_series(tmp_path / "a" / "deep", StudyInstanceUID="2.1")
    write_series(tmp_path / "b", number=2, StudyInstanceUID="2.1")
    write_series(tmp_path / "b", number=3, StudyInstanceUID="2.2")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "readme").write_text("hello")
    found = find_dicom_studies(tmp_path)
    assert [(study.uid, len(study.list_files()[0])) for study in found.studies] == [("2.1", 24), ("2.2", 12)]
    assert (found.is_competition, codes(found.notices)) == (False, [Code.NOT_DICOM])


@pytest.mark.parametrize(("ruined", "files", "failed"), [("one/sag", 24, 0), ("two", 24, 1)])
def test_damaged_files_count_against_their_study_or_as_a_lost_one(tmp_path, ruined, files, failed):
    write_series(tmp_path / "one" / "cor", "Coronal")
    write_series(tmp_path / "one" / "sag", number=2)
    if ruined == "two":
        shutil.copytree(tmp_path / "one", tmp_path / "two")
    for path in (tmp_path / ruined).rglob("*.dcm"):
        path.write_bytes(path.read_bytes()[:200])
    found = find_dicom_studies(tmp_path)
    assert ([len(study.list_files()[0]) for study in found.studies], codes(found.notices).count(Code.STUDY_FAILED)) == (
        [files],
        failed,
    )


@pytest.mark.parametrize(
    ("name", "said"), [("missing", "is not a folder"), ("", r"no readable MR study \(1 not-dicom")]
)
def test_no_study_is_an_error(tmp_path, name, said):
    (tmp_path / "studies.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(DataError, match=said):
        find_dicom_studies(tmp_path / name)
