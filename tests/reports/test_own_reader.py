"""``labels`` with the user's own extractor, and with tables that are DataFrames."""

import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner

import kneekit
from kneekit.cli.main import main
from kneekit.findings import FINDINGS
from kneekit.reports import ReportError, read_report

REPORTS = {
    "torn": "Right knee: the PCL is torn.",
    "copy": "Right knee:  the PCL is torn.",
    "quiet": "Left knee: small effusion.",
    "empty": "N/A",
    "garbled": "Kein Erguss, unauff\ufffdllig.",
}


def frame(reports=REPORTS):
    return pd.DataFrame({"Case": list(reports), "Report": list(reports.values())})


def labels(extractor, reports=REPORTS, **options):
    return kneekit.labels(frame(reports), id_column="Case", extractor=extractor, **options)


def pcl(text):
    return {"PCL": 0.9} if "PCL" in text else {}


def test_own_findings_become_the_columns_behind_every_guard():
    seen = []
    sides = pd.DataFrame({"Case": ["torn", "copy"], "side": ["R", "L"]})
    table = labels(lambda text: seen.append(text) or pcl(text), sides=sides)
    assert seen == [REPORTS["torn"], REPORTS["quiet"]]
    assert table.findings == ("PCL",) and table.scores["PCL"].dropna().to_dict() == {"torn": 0.9}
    assert list(table.states["PCL"]) == ["present", "", "silent", "", ""]
    assert [uid for uid, status in table.sidecar.status.items() if status == "ok"] == ["torn", "quiet"]
    assert table.sidecar.report_sides == {"torn": "R", "copy": "R", "quiet": "L"}
    assert table.sidecar.report_groups == {"torn": "copy", "copy": "copy"}


@pytest.mark.parametrize("silence", [{}, {"MCL": None}, {"MCL": "silent"}, {"MCL": float("nan")}])
def test_a_finding_left_out_is_no_negative(silence):
    table = labels(lambda text: {"ACL": "absent", **silence})
    assert table.findings == FINDINGS
    assert table.scores.loc["torn"].dropna().to_dict() == {"ACL": 0}


def test_the_built_in_reader_as_an_extractor_gives_the_built_in_table():
    theirs, ours = labels(read_report), labels(None)
    for part in ("scores", "confidence", "states"):
        pd.testing.assert_frame_equal(getattr(theirs, part), getattr(ours, part))
    assert theirs.sidecar.status == ours.sidecar.status


def test_named_findings_are_the_columns_and_the_others_are_named():
    table = labels(lambda text: {"PCL": 1, "Plica": 0, "Fractures": 0}, findings=["Fractures", "PCL", "LCL"])
    assert table.findings == ("Fractures", "PCL", "LCL")
    said = {notice.code: str(notice) for notice in table.sidecar.notices}
    assert "Plica" in said["unused-column"] and "LCL" in said["unlabelled-finding"]


@pytest.mark.parametrize("name", ["acl", "ALC", "Efusion", "Fractures", "Bakers", "medial_meniscus", "Medial Menicus"])
def test_a_slip_in_a_name_is_no_new_finding(name):
    with pytest.raises(ReportError, match=r"Did you mean .*--finding"):
        labels(lambda text: {name: 1})


def test_a_longer_name_for_one_of_the_twelve_is_pointed_out():
    table = labels(lambda text: {"ACL tear": 1, "PCL": 1, "LCL": 0, "Medial Plica": 0})
    assert ["'ACL'" in notice.detail for notice in table.sidecar.notices if notice.code == "similar-names"] == [True]


@pytest.mark.parametrize(
    "answer",
    [
        {"PCL": 1.5},
        {"PCL": -0.1},
        {"PCL": float("inf")},
        {"PCL": SimpleNamespace(score=1, confidence=90)},
        {"PCL": 1, "pcl": 1},
        {"PCL__conf": 1},
        {REPORTS["torn"]: 1},
        {},
        None,
    ],
)
def test_an_answer_that_cannot_be_right_is_refused(answer):
    with pytest.raises(ReportError) as refusal:
        labels(lambda text: answer)
    assert "is torn" not in str(refusal.value)


def test_two_knees_are_not_ok_for_an_extractor_that_cannot_be_told_the_side():
    both, sides = {"a": "Right knee: ACL torn. Left knee: normal."}, pd.DataFrame({"Case": ["a"], "side": ["L"]})
    assert labels(lambda text: {"ACL": 1}, both, sides=sides).sidecar.status == {"a": "side unknown"}
    told = labels(lambda text, side: {"ACL": side == "R"}, both, sides=sides)
    assert (told.sidecar.status, told.scores.loc["a", "ACL"]) == ({"a": "ok"}, 0)


def test_a_report_on_which_it_raises_fails_alone_and_is_not_quoted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    frame().to_csv("reports.csv", index=False)
    (tmp_path / "my_pcl_rules.py").write_text(
        "def read(text):\n    print('reading')\n    assert 'PCL' in text, text\n    return {'PCL': 'present'}"
    )
    command = "labels reports.csv --id-column Case --out out.csv --extractor my_pcl_rules:read"
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (3, "")
    assert "quiet: the extractor raised AssertionError (in my_pcl_rules.py, line 3)" in result.stderr
    assert "small effusion" not in result.stderr + (tmp_path / "out.csv.json").read_text()
    table = kneekit.read_labels("out.csv")
    assert (table.findings, table.sidecar.status["quiet"], table.scores["PCL"].sum()) == (("PCL",), "failed", 2)


def test_several_report_columns_are_all_read(tmp_path):
    reports = pd.DataFrame({"Case": ["a"], "Findings": ["No effusion"], "Impression": ["ACL tear"]})
    reports.to_csv(tmp_path / "two.csv", index=False)
    flags = ["--id-column", "Case", "--report-column", "Findings", "--report-column", "Impression"]
    CliRunner().invoke(main, ["labels", str(tmp_path / "two.csv"), "--out", str(tmp_path / "out.csv"), *flags])
    assert list(kneekit.read_labels(tmp_path / "out.csv").states.loc["a", ["Effusion", "ACL"]]) == ["absent", "present"]
    options = {"id_column": "Case", "report_column": ["Findings", "Impression"]}
    assert kneekit.explain(reports, **options).text == "No effusion\n\nACL tear"
    assert list(kneekit.coverage(reports, **options).silence.loc["all", ["Effusion", "ACL", "MCL"]]) == [0, 0, 1]
