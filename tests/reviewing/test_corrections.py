import shutil

import pandas as pd
import pytest

import kneekit
from kneekit.imaging.study import StudyFacts
from kneekit.training.screening import screen
from kneekit.training.targets import make_targets
from tests.support import codes

HEADER = "StudyInstanceUID,finding,answer,reviewer,comment\n"


@pytest.fixture
def correct(cli, reports, tmp_path):
    """Run ``labels`` with a corrections file for each text."""

    def run(*texts, status=0):
        flags = []
        for number, text in enumerate(texts):
            (tmp_path / f"fixes{number}.csv").write_text(text)
            flags += ["--corrections", tmp_path / f"fixes{number}.csv"]
        return cli("labels", reports, "--out", tmp_path / "labels.csv", *flags, status=status)

    return run


def test_answers_become_labels_and_each_cell_says_who_decided_it(correct, reports, tmp_path):
    first = HEADER + "001,ACL,no,AB,Mrs Jones has a graft\n002,ACL,unsure,AB,\n003,MCL,?,AB,\n002,MCL,,AB,\n"
    second = HEADER + "001,acl,No,Dr. Ünal,\n003,MCL,YES,,\n004,Baker’s,y,seen with Mrs Jones on her ward,\n"
    assert "decided 3 cells, and was unsure of 1" in correct(first, second).stderr
    labels, plain = kneekit.read_labels(tmp_path / "labels.csv"), kneekit.labels(reports)
    decided = {("001", "ACL"): (0, "absent"), ("003", "MCL"): (1, "present"), ("004", "Baker's"): (1, "present")}
    for cell, (score, state) in decided.items():
        assert (labels.scores.at[cell], labels.confidence.at[cell], labels.states.at[cell]) == (score, 1, state)
    assert labels.edited.to_numpy().sum() == 3
    set_or_blank = labels.edited | plain.scores.isna()
    pd.testing.assert_frame_equal(labels.scores.mask(labels.edited), plain.scores.mask(labels.edited))
    pd.testing.assert_frame_equal(labels.confidence.mask(set_or_blank), plain.confidence.mask(set_or_blank))
    by = labels.decided_by()
    assert list(by.ACL) == ["reviewer: AB; Dr. Ünal", "lexicon", "lexicon", ""] and by.MCL["003"] == "reviewer"
    assert "Jones" not in (tmp_path / "labels.csv.json").read_text() + (tmp_path / "labels.csv").read_text()

    copy = pd.read_csv(shutil.copy(tmp_path / "labels.csv", tmp_path / "copy.csv"), dtype=str)
    copy.loc[2, "MCL"] = "0"
    copy.to_csv(tmp_path / "copy.csv", index=False)
    by = kneekit.read_labels(tmp_path / "copy.csv").decided_by()
    assert by.MCL["003"] == "edit" and by.ACL["001"].startswith("reviewer")


@pytest.mark.parametrize("saved_as", ["semicolons", "utf-16 tabs", "workbook", "frame"])
def test_a_queue_that_was_filled_in_is_applied_and_not_queued_again(reports, tmp_path, saved_as):
    labels, queue = tmp_path / "labels.csv", tmp_path / "queue.csv"
    model = 1 - kneekit.labels(reports, labels).scores
    before = kneekit.review(labels, model, queue, studies=reports)
    filled = pd.read_csv(queue, dtype={"StudyInstanceUID": str, "answer": object})
    filled.loc[:2, "answer"] = [True, " no ", "Not sure"]
    answers = {"workbook": tmp_path / "queue.xlsx", "frame": filled}.get(saved_as, queue)
    if saved_as == "workbook":
        filled.to_excel(answers, index=False)
    elif saved_as != "frame":
        sep, encoding = (";", "utf-8-sig") if saved_as == "semicolons" else ("\t", "utf-16")
        filled.to_csv(queue, sep=sep, decimal=",", encoding=encoding, lineterminator="\r\n", index=False)
    table = kneekit.labels(reports, labels, corrections=answers)
    cells = list(filled.iloc[:3, :2].itertuples(index=False, name=None))
    assert [table.scores.at[cell] for cell in cells] == [1, 0, pytest.approx(filled.current_score[2])]
    after = kneekit.review(labels, model)
    assert after.total == before.total - 3
    assert set(cells).isdisjoint(after.cells.iloc[:, :2].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "text", ["StudyInstanceUID,finding,label\n001,ACL,0.0\n002,MCL,1\n", "StudyInstanceUID,ACL,MCL\n001,0,\n002,,1\n"]
)
def test_a_table_of_your_own_may_be_long_or_wide(correct, tmp_path, text):
    correct(text)
    labels = kneekit.read_labels(tmp_path / "labels.csv")
    assert (labels.scores.ACL["001"], labels.scores.MCL["002"], labels.edited.to_numpy().sum()) == (0, 1, 2)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([HEADER + "001,ACL,yes,,\n", HEADER + "002,ACL,no,,\n001,acl,no,,\n"], "line 3: says no"),
        ([HEADER + "001,ACL,maybe,,\n"], "line 2: 'answer' is 'maybe'"),
        ([HEADER + "001,ACL,0.7,,\n"], "line 2: 'answer' is '0.7'"),
        ([HEADER + "001,Efusion,yes,,\n"], "Did you mean 'Effusion'"),
        ([HEADER + "002,ACL,no,,\n1,ACL,yes,,\n"], "dropped its zeros"),
        ([HEADER + ",ACL,yes,,\n"], "no 'StudyInstanceUID'"),
        ([HEADER + "777,ACL,yes,,\n"], "shares no study"),
        ([HEADER + "001,ACL,,,\n"], "has no answer"),
        (["StudyInstanceUID,finding,answer,label\n001,ACL,yes,0\n"], "different answers"),
        (["StudyInstanceUID,finding,current_score\n001,ACL,1\n"], "no column 'answer'"),
        (["StudyInstanceUID,side\n001,L\n"], "neither"),
    ],
)
def test_unusable_corrections_are_refused(correct, tmp_path, texts, message):
    assert message in correct(*texts, status=1).stderr and not (tmp_path / "labels.csv").exists()


def test_answers_on_other_studies_and_findings_are_named(reports):
    cells = {"StudyInstanceUID": ["001", "777", "002"], "finding": ["ACL", "ACL", "MCL"], "answer": "no"}
    table = kneekit.labels(reports, corrections=pd.DataFrame(cells), findings=["ACL"])
    unused = [notice.private for notice in table.sidecar.notices if notice.code == "unused-correction"]
    assert unused == ["The DataFrame, line 2: 777", "The DataFrame, line 3: 002"] and table.scores.ACL["001"] == 0


@pytest.mark.parametrize("from_file", [True, False])
def test_a_correction_is_trained_on_where_the_report_is_empty_or_of_the_other_knee(tmp_path, from_file):
    uids, out = ["empty", "other"], tmp_path / "labels.csv"
    studies = pd.DataFrame({"StudyInstanceUID": uids, "Report": ["", "MRI of the left knee. ACL intact. Effusion."]})
    answers = pd.DataFrame({"StudyInstanceUID": uids, "finding": "ACL", "answer": "yes"})
    labels = kneekit.labels(studies, out, corrections=answers)
    labels, nothing = kneekit.read_labels(out if from_file else labels), labels.scores.iloc[:0]
    facts = {uid: StudyFacts(uid, kneekit.Side.RIGHT, "geometry", {}, "", "", ()) for uid in uids}
    screened = screen(facts, [labels], nothing, {})
    targets = make_targets(uids, screened.sources, nothing, kneekit.load_recipe().train)
    assert codes(screened.notices) == ["report-side"]
    assert targets.weights[:, 0].tolist() == targets.scores[:, 0].tolist() == [[1] + [0] * 11] * 2


def test_a_blend_keeps_what_people_decided_unless_they_disagree(reports, tmp_path):
    def corrected(name, *rows):
        answers = pd.DataFrame(rows, columns=["StudyInstanceUID", "finding", "answer", "reviewer"])
        kneekit.labels(reports, tmp_path / name, corrections=answers)
        return tmp_path / name

    first = corrected("first.csv", ("001", "ACL", "no", "AB"), ("002", "MCL", "yes", "AB"), ("003", "ACL", "?", "AB"))
    second = corrected("second.csv", ("002", "MCL", "no", "CD"))
    kneekit.blend([first, second], tmp_path / "blend.csv")
    blend = kneekit.read_labels(tmp_path / "blend.csv")
    assert (blend.scores.ACL["001"], blend.confidence.ACL["001"]) == (0, 1)
    assert (blend.decided_by().ACL["001"], blend.answered().ACL["003"]) == ("reviewer: AB", True)
    assert (blend.scores.MCL["002"], blend.decided_by().MCL["002"]) == (0.5, "blend")
    assert kneekit.blend([first, second], weights=[{"ACL": 0}, 1]).scores.ACL["001"] > 0.5
