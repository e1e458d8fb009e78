import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.files.sidecar import Sidecar
from kneekit.notices import Code
from kneekit.scoring.coding import Coding
from kneekit.scoring.label_files import read_labels, write_labels
from kneekit.scoring.labels import LabelTable, findings_frame
from tests.support import codes


def table(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(f"StudyInstanceUID,{text}")
    return read_labels(tmp_path / "t.csv", **options)


def test_a_table_may_hold_some_findings_and_survives_a_round_trip(tmp_path):
    labels = table(tmp_path, "MCL,ACL,ACL__conf,acl__STATE\n1,0.9,0.28,0.05,Silent\n2,,1,,\n")
    write_labels(tmp_path / "again.csv", labels)
    for each in (labels, read_labels(tmp_path / "again.csv")):
        assert each.scores.notna().sum().loc[lambda count: count > 0].to_dict() == {"ACL": 2, "MCL": 1}
        assert (each.confidence.ACL.tolist(), each.confidence.MCL.tolist()) == ([0.05, 1], [1, 1])
        assert each.states.ACL.tolist() == ["silent", ""]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Report\n1,x\n", "no column for any finding"),
        ("ACL,Bakers cyst\n1,1,1\n", "has 'Bakers cyst' but no"),
        ("ACL,ACL__state\n1,1,maybe\n", "'maybe'"),
    ],
)
def test_what_is_no_label_table_is_refused(tmp_path, text, said):
    with pytest.raises(TableError, match=said):
        table(tmp_path, text)


def test_grades_and_blanks_mean_what_the_user_says(tmp_path):
    text = "Medial OA,ACL\n1,1,Torn\n2,3.0,\n3,,none\n"
    with pytest.raises(TableError, match="--grades"):
        table(tmp_path, text)
    scores = table(tmp_path, text, blank=0, grades=["acl:torn=1,none=0.1", "0=0,1=0,2=1,3=1"]).scores
    np.testing.assert_array_equal(
        scores[["Medial OA", "ACL", "MCL"]], [[0, 1, np.nan], [1, 0, np.nan], [0, 0.1, np.nan]]
    )
    with pytest.raises(TableError, match=r"line 3: 'Medial OA' is '3\.0'\. Add it"):
        table(tmp_path, text, grades=["ACL:torn=1", "1=0"])


@pytest.mark.parametrize("grades", ["1=2", "1", "ALC:1=1", ""])
def test_unreadable_grades_are_refused(grades):
    with pytest.raises(TableError, match="--grades"):
        Coding.parse(None, [grades])


@pytest.mark.parametrize("index", [None, "StudyInstanceUID", "unnamed"])
def test_a_dataframe_is_read_as_its_file_would_be(tmp_path, index):
    frame = pd.DataFrame({"StudyInstanceUID": ["1.10", "007"], "acl": [True, False], "MCL": [0.123456789012, None]})
    frame = frame.convert_dtypes()
    if index:
        frame = frame.set_index("StudyInstanceUID").rename_axis(None if index == "unnamed" else index)
    scores = read_labels(frame).scores
    assert (list(scores.index), list(scores.ACL), scores.MCL.iloc[0]) == (["1.10", "007"], [1, 0], 0.123456789012)
    write_labels(tmp_path / "t.csv", frame)
    pd.testing.assert_frame_equal(read_labels(tmp_path / "t.csv").scores, scores)
    assert kneekit.evaluate(frame, frame).card.auc["ACL"] == 1


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"ACL": [1, 0]}, "no column 'StudyInstanceUID'"),
        ({"StudyInstanceUID": ["a", "b"], "ACL": [1, 2]}, "line 2: 'ACL' is '2'"),
        ({"StudyInstanceUID": ["a", "a"], "ACL": [1, 0]}, "also on line 1"),
    ],
)
def test_a_bad_dataframe_is_refused(columns, said):
    with pytest.raises(TableError, match=said):
        read_labels(pd.DataFrame(columns))


def test_blanks_mean_the_same_in_a_table_that_was_read_before(tmp_path):
    truth = table(tmp_path, "ACL\n1,1\n2,\n")
    assert [kneekit.evaluate(truth, own, blank=0).card.auc["ACL"] for own in (truth, tmp_path / "t.csv")] == [1, 1]


def test_a_label_table_cannot_be_made_with_its_findings_out_of_order():
    with pytest.raises(TableError, match=r"read_labels\(frame\)"):
        LabelTable(findings_frame(["a"], np.zeros(12)).iloc[:, ::-1])


def test_a_sidecar_outlives_saving_again_and_an_edit_is_counted(tmp_path):
    path, scores = tmp_path / "t.csv", findings_frame(list("abc"), np.random.default_rng(0).random((3, 12)))
    write_labels(path, LabelTable(scores, sidecar=Sidecar(made_by="predict", in_sample=["a"])))
    saved = pd.read_csv(path, dtype=str).iloc[::-1, ::-1]
    saved.to_csv(path, sep=";", encoding="utf-16", lineterminator="\r\n")
    assert (read_labels(path).sidecar.in_sample, read_labels(path).notices) == (["a"], ())
    saved[:2].to_csv(path)
    assert read_labels(path).sidecar is None
    assert Code.STALE_SIDECAR in codes(kneekit.evaluate(path, scores.round()).notices)
    assert Code.STALE_SIDECAR in codes(kneekit.blend([path, path]).sidecar.notices)
