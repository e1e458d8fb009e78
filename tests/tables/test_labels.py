import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.tables.coding import Coding
from kneekit.tables.label_files import read_labels, write_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.reader import TableReader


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
    assert [
        kneekit.evaluate(truth, own, blank=0, empty_rows="fill").card.auc["ACL"] for own in (truth, tmp_path / "t.csv")
    ] == [1, 1]


def test_a_label_table_cannot_be_made_from_frames_that_do_not_line_up():
    scores = findings_frame(["a"], np.zeros(12))
    with pytest.raises(TableError, match=r"read_labels\(frame\)"):
        LabelTable(scores, confidence=scores.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("cells", "grades", "expected"),
    [
        ("none,None,yes", [], [0, 0, 1]),
        ("none,small,large", ["small=0.2,large=1"], [0, 0.2, 1]),
        ("none,2,3", ["none=0,2=1,3=1"], [0, 1, 1]),
        ("NA,n/a,1", [], [np.nan, np.nan, 1]),
    ],
)
def test_none_among_words_is_a_negative(tmp_path, cells, grades, expected):
    text = "Effusion\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells.split(",")))
    np.testing.assert_array_equal(table(tmp_path, text, grades=grades).scores.Effusion, expected)


@pytest.mark.parametrize("other", ["1", "0.5", "True"])
def test_none_among_numbers_is_a_question(tmp_path, other):
    with pytest.raises(TableError, match="line 3: 'ACL' is 'None', which may mean absent or not read"):
        table(tmp_path, f"ACL\n1,{other}\n2,None\n")


def test_blank_does_not_label_an_empty_row_until_the_user_says(tmp_path):
    text = "ACL,MCL\n1,1,\n2,,\n"
    with pytest.raises(TableError, match=r"1 of its 2 rows have no label at all \(lines 3\).*--empty-rows"):
        table(tmp_path, text, blank=0)
    found = [table(tmp_path, text, blank=0, empty_rows=said).scores.MCL for said in ("fill", "skip")]
    np.testing.assert_array_equal(found, [[0, 0], [0, np.nan]])


def test_grades_and_blanks_can_be_given_for_each_table(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "c.csv"]
    for path, cells in zip(paths, ("yes,0\n2,,1", "1,2\n2,3,"), strict=True):
        path.write_text(f"StudyInstanceUID,ACL,MCL\n1,{cells}\n")

    def read(blank, *grades):
        reader = TableReader.for_tables(paths, blank=blank, grades=grades)
        return [reader.labels(path).scores[["ACL", "MCL"]] for path in paths]

    for shared in ("0=0,1=0,2=1,3=1", "ACL:0=0,1=0,2=1,3=1"):
        with pytest.raises(TableError, match=r"a\.csv: 'ACL' has no grade above 1.*erase"):
            read(None, shared)
    np.testing.assert_array_equal(
        read(["a.csv:0"], f"{paths[1]}:0=0,1=0,2=1,3=1"), [[[1, 0], [0, 1]], [[0, 1], [1, np.nan]]]
    )
    for blank, grades in ((["b.csv:0"], []), (None, ["b.csv:1=1"]), (None, ["b.csv:ACL:1=1"])):
        with pytest.raises(TableError, match="none of this command's tables"):
            read(blank, *grades)
