import numpy as np
import pytest

from kneekit.errors import TableError
from kneekit.scoring.coding import Coding
from kneekit.scoring.labels import read_labels, write_labels


def table(tmp_path, text, coding=None):
    (tmp_path / "t.csv").write_text(f"StudyInstanceUID,{text}")
    return read_labels(tmp_path / "t.csv", coding=coding)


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
    scores = table(tmp_path, text, Coding.parse(0, ["acl:torn=1,none=0.1", "0=0,1=0,2=1,3=1"])).scores
    np.testing.assert_array_equal(
        scores[["Medial OA", "ACL", "MCL"]], [[0, 1, np.nan], [1, 0, np.nan], [0, 0.1, np.nan]]
    )
    with pytest.raises(TableError, match=r"line 3: 'Medial OA' is '3\.0'\. Add it"):
        table(tmp_path, text, Coding.parse(None, ["ACL:torn=1", "1=0"]))


@pytest.mark.parametrize("grades", ["1=2", "1", "ALC:1=1", ""])
def test_unreadable_grades_are_refused(grades):
    with pytest.raises(TableError, match="--grades"):
        Coding.parse(None, [grades])
