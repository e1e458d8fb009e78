"""Findings are a table's columns: any number of them, under any names, by any id column, in a file or a DataFrame."""

import json

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.findings import is_sided
from kneekit.notices import Code

NAMES = ["PCL", "Ödem, groß", "T2", "T2*", "Cartilage state", "Cartilage", "=1+1", "%"]


@pytest.fixture
def truth():
    return pd.DataFrame({"Case": list("abcd"), "Age": [31, 44, 52, 67], **dict.fromkeys(NAMES, (0, 0, 1, 1))})


@pytest.fixture
def scores(truth):
    """The first finding has an AUC of 1, and each later one of 0.75."""
    return truth.drop(columns="Age").assign(**dict.fromkeys(NAMES[1:], (0.1, 0.6, 0.4, 0.9)))


def test_any_names_go_through_a_blend_and_its_sidecar_to_evaluate(truth, scores, cli, tmp_path):
    kneekit.blend([scores, scores], tmp_path / "b.csv", findings=NAMES, id_column="Case", weights=[1, {"PCL": 2}])
    truth.to_csv(tmp_path / "truth.csv", index=False)
    assert list(pd.read_csv(tmp_path / "b.csv"))[:2] == ["Case", "PCL"]
    said = cli("evaluate", tmp_path / "b.csv", "--truth", tmp_path / "truth.csv", "--id-column", "Case", "--json")
    assert json.loads(said.stdout)["auc"] == dict.fromkeys(NAMES, 0.75) | {"PCL": 1}
    assert kneekit.read_labels(tmp_path / "b.csv").findings == tuple(NAMES)


def test_the_id_column_in_the_sidecar_comes_before_the_usual_one(scores, tmp_path):
    for key in ("Case", "Exam", "Scan", "Knee", "Visit", "Order"):  # several, so that no order holds by chance
        own, path = scores.rename(columns={"Case": key}), tmp_path / f"{key}.csv"
        kneekit.blend([own, own], path, findings="PCL", id_column=key)
        pd.read_csv(path).assign(StudyInstanceUID=list("wxyz")).to_csv(path, index=False)
        assert kneekit.read_labels(path, id_column="Accession").uids == list("abcd")


def test_a_dataframe_may_have_its_ids_in_a_column_or_its_index(truth, scores):
    for frame in (scores, scores.set_index("Case"), scores.set_index("Case").rename_axis(None)):
        assert kneekit.evaluate(frame, truth, findings="T2*", id_column="Case").auc == {"T2*": 0.75}


def test_a_column_that_looks_like_labels_and_is_not_used_is_named(truth, cli, tmp_path):
    extra = {"ACL": truth.PCL, "Grade": [0, 2, 3, 1], "Loose body": ["no", "", "yes", "none"], "Site": list("wxyz")}
    truth[["Case", "Age", "PCL"]].assign(**extra, fold=[0, 1, 2, 3]).to_csv(table := tmp_path / "t.csv")
    said = cli("evaluate", table, "--truth", table, "--id-column", "Case").stderr
    assert "--finding names them: PCL, Grade, Loose body (t.csv)" in said


def test_a_table_of_other_findings_is_refused_with_the_option_to_pass(truth):
    with pytest.raises(TableError, match='--finding "PCL"'):
        kneekit.read_labels(truth, id_column="Case")


@pytest.mark.parametrize(
    ("findings", "said"),
    [
        (["PCL", "PLC"], "--finding PLC: no table has labels.*Did you mean 'PCL'"),
        (["PCL", "pcl"], "given twice"),
        (["Case"], "the id column"),
        (["PCL__conf"], "belongs to a finding"),
        ([" "], "is not a usable name"),
    ],
)
def test_a_finding_that_cannot_be_meant_is_refused(truth, findings, said):
    with pytest.raises(TableError, match=said):
        kneekit.evaluate(truth, truth, findings=findings, id_column="Case")


def test_marks_and_edits_follow_a_finding_by_name_when_only_some_are_read(tmp_path):
    frame = pd.DataFrame({"StudyInstanceUID": ["a", "b"], "X": [0.2, 0.3], "Y": [0.6, 0.7], "Y__conf": 0.05})
    kneekit.blend([frame, frame], tmp_path / "b.csv", findings=["X", "Y"])
    pd.read_csv(tmp_path / "b.csv").assign(Y=[0.6, 1]).to_csv(tmp_path / "b.csv", index=False)
    table = kneekit.read_labels(tmp_path / "b.csv", findings=["y"])
    np.testing.assert_array_equal(table.opinions(), [[np.nan], [1]])
    assert [notice.code for notice in table.notices] == [Code.UNUSED_COLUMN]


def test_a_finding_is_sided_if_its_name_says_so():
    sided = ["MCL", "LCL tear", "lcl_tear", "Medial Meniscus", "Posterolateral corner", "med_plica"]
    assert all(map(is_sided, sided))
    assert not any(map(is_sided, ["ACL", "PCL", "meniscus", "Plateau", "Bilateral", "Cyst over 10 mm", "Intermediate"]))
