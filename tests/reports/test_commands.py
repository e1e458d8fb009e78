"""``labels``, ``explain`` and ``coverage``, as a user runs them."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

import kneekit
from kneekit.cli.main import main
from kneekit.findings import FINDINGS
from kneekit.tables.csv_writer import write_table
from kneekit.tables.label_files import read_labels

REPORTS = {
    "001": "The anterior cruciate ligament is torn.\nThere is no effusion, and the medial meniscus is wobbly.",
    "002": "Right knee: there is a patellar fracture. Left knee: there is no fracture.",
    "003": "Παρατηρείται ρήξη του έσω μηνίσκου.",
    "004": "",
}


def run(*arguments, **options):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False, **options)


@pytest.fixture(autouse=True)
def in_a_folder_with_train_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("train.csv", ["StudyInstanceUID", "Report", "ACL", "MCL"], [(*row, 0, 1) for row in REPORTS.items()])


def test_labels_writes_the_table_from_the_reports_and_never_the_annotations():
    result = run("labels", "train.csv", "--out", "labels.csv")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "004: the report has no words" in result.stderr
    assert list(pd.read_csv("labels.csv"))[:13] == ["StudyInstanceUID", *FINDINGS]
    table = read_labels("labels.csv")
    assert table.uids == list(REPORTS)
    assert table.states.loc["001", ["ACL", "MCL", "Effusion"]].tolist() == ["present", "silent", "absent"]
    assert table.scores.loc["001", "ACL"] > 0.5 > table.scores["MCL"].max()
    assert table.sidecar.status == {"001": "ok", "002": "side unknown", "003": "ok", "004": "degraded"}
    assert {notice.code for notice in table.sidecar.notices} == {"empty-report", "two-knee-report"}


@pytest.mark.parametrize(
    ("sides", "state"), [(["R", "unknown"], "present"), (["left"], "absent"), (["L", "R"], "uncertain")]
)
def test_the_series_table_picks_the_knee(sides, state):
    write_table("series.csv", ["StudyInstanceUID", "side"], [("002", side) for side in sides])
    assert run("labels", "train.csv", "--out", "labels.csv", "--sides", "series.csv").exit_code == 0
    assert read_labels("labels.csv").states.loc["002", "Fracture"] == state


def test_an_unread_report_is_named_blank_and_degraded():
    unread = {"empty": "N/A", "garbled": "?n ?apraz ba?da y?rt?k", "finnish": "Polven nivelkierukassa on repeämä."}
    unread |= {"attached": "See attached.", "other": "MRI left knee. ACL torn."}
    rows = [(uid, text, "R") for uid, text in (unread | {"normal": "Normal knee MRI."}).items()]
    write_table("train.csv", ["StudyInstanceUID", "Report", "side"], rows)
    result = run("labels", "train.csv", "--out", "labels.csv", "--sides", "train.csv")
    assert result.exit_code == 0 and all(f" {uid}: " in result.stderr for uid in unread)
    cells = pd.read_csv("labels.csv", index_col=0)
    assert cells.loc[list(unread)].isna().all(axis=None) and cells.loc["normal"].notna().all()
    assert read_labels("labels.csv").sidecar.status == dict.fromkeys(unread, "degraded") | {"normal": "ok"}


def test_when_no_report_can_be_read_there_is_no_table(tmp_path):
    result = run("labels", "train.csv", "--out", "labels.csv", "--report-column", "ACL")
    assert result.exit_code == 1 and "no report could be read (4 empty-report)" in result.stderr
    assert not (tmp_path / "labels.csv").exists()


def test_the_sidecar_has_each_reports_knee_and_its_duplicates():
    reports = {"c": "Left knee:  ACL torn.", "b": "Left knee:\nACL torn. ", "a": REPORTS["002"], "d": "ACL torn."}
    write_table("train.csv", ["StudyInstanceUID", "Report"], (reports | {"e": "N/A", "f": "N/A"}).items())
    kneekit.labels("train.csv", "labels.csv")
    sidecar = read_labels("labels.csv").sidecar
    assert sidecar.report_sides == {"a": "both", "b": "L", "c": "L"}
    assert sidecar.report_groups == {"b": "b", "c": "b"}


def test_studies_that_the_sides_lack_are_named():
    write_table("series.csv", ["StudyInstanceUID", "side"], [("002", "R"), ("003", "L"), ("004", "L")])
    assert "gives no side for 001," in run("labels", "train.csv", "--out", "l.csv", "--sides", "series.csv").stderr


@pytest.mark.parametrize("command", ["labels train.csv --out t.csv", "coverage train.csv --out t.csv"])
def test_a_table_is_replaced_until_the_user_edits_it(tmp_path, command):
    assert [run(*command.split()).exit_code for _ in range(2)] == [0, 0]
    edited = (tmp_path / "t.csv").read_text().replace("ACL", "acl")
    (tmp_path / "t.csv").write_text(edited)
    assert run(*command.split()).exit_code == 1 and (tmp_path / "t.csv").read_text() == edited


def test_explain_gives_an_unread_report_no_numbers():
    findings = json.loads(run("explain", "--text", "See attached.", "--json").stdout)["findings"]
    assert {(each["state"], each["score"], each["confidence"]) for each in findings.values()} == {("silent", None, 0)}
    assert ["ACL", "silent", "not", "read"] in map(str.split, run("explain", "--text", "N/A").stdout.splitlines())


def test_coverage_does_not_blame_a_language_for_garbled_reports():
    write_table("train.csv", ["StudyInstanceUID", "Report"], [("a", REPORTS["001"]), ("b", "The A\ufffdL is torn.")])
    assert kneekit.coverage("train.csv").reports == {"en": 1, "garbled": 1, "all": 2}


def test_other_column_names_and_a_legacy_code_page(tmp_path):
    (tmp_path / "ris.csv").write_bytes(f"Accession;Text\nA1;{REPORTS['003']}\n".encode("cp1253"))
    arguments = ["labels", "ris.csv", "--out", "labels.csv", "--id-column", "Accession", "--report-column", "Text"]
    assert "--encoding" in run(*arguments).stderr
    assert run(*arguments, "--encoding", "cp1253").exit_code == 0
    assert pd.read_csv("labels.csv", index_col="Accession").loc["A1", "Medial Meniscus__state"] == "present"


def test_an_over_long_report_is_named_and_left_blank_and_the_rest_are_written():
    write_table("train.csv", ["StudyInstanceUID", "Report"], [("huge", "tear " * 30_000), ("fine", "ACL tear.")])
    result = run("labels", "train.csv", "--out", "labels.csv")
    assert result.exit_code == 3 and "huge: The report has 150,000 characters" in result.stderr
    table = read_labels("labels.csv")
    assert table.scores.loc["huge"].isna().all() and table.scores.loc["fine"].notna().all()
    assert table.sidecar.status == {"huge": "failed", "fine": "ok"}
    assert run("labels", "train.csv", "--out", "labels.csv", "--max-failed", 1).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("labels train.csv --out train.csv", "is the input"),
        ("labels train.csv --out l.csv --report-column Reprot", "Did you mean 'Report'"),
        ("labels train.csv --out l.csv --lexicon none.toml", "none.toml: cannot be read"),
        ("labels train.csv --out l.csv --sides train.csv", "'side'"),
        ("explain train.csv", "Choose one with --study"),
        ("explain train.csv --study 009", "has no StudyInstanceUID '009'"),
        ("explain none.txt", "--text"),
        ("coverage train.csv --plot map.jpg", "ends in .png"),
        ("coverage train.csv --out train.csv", "is the input"),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(tmp_path, arguments, complaint):
    before = (tmp_path / "train.csv").read_bytes()
    result = run(*arguments.split())
    assert result.exit_code == 1 and complaint in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_explain_marks_the_evidence_and_names_the_rule():
    output = run("explain", "train.csv", "--study", "001", "--terms").stdout
    assert "The [anterior cruciate ligament is torn]." in output
    lines = [line.split() for line in output.splitlines()]
    assert ["ACL", "present", "0.84", "0.90", "tear", "anterior", "cruciate", "ligament", "is", "torn"] in lines
    assert ["wobbly", "?"] in lines


def test_explain_reads_a_file_or_standard_input_and_gives_json(tmp_path):
    (tmp_path / "report.txt").write_text(REPORTS["002"], encoding="utf-16")
    from_file = json.loads(run("explain", "report.txt", "--side", "r", "--json").stdout)
    assert from_file == json.loads(run("explain", "-", "--side", "R", "--json", input=REPORTS["002"]).stdout)
    assert {"text": "fracture", "tags": ["fracture"]} in from_file["terms"]
    assert from_file["sides"] == ["L", "R"]
    assert from_file["findings"]["Fracture"]["mentions"][0]["text"] == "there is a patellar fracture"


def test_explain_does_not_let_a_report_steer_the_terminal():
    output = run("explain", "--text", "ACL \x1b]0;x\x07 [bold] torn", color=True).stdout
    assert "\x1b]" not in output and "\x07" not in output and output.count("[bold]") == 2


def test_coverage_counts_silence_by_language_and_names_the_missing_word(tmp_path):
    result = json.loads(run("coverage", "train.csv", "--json", "--plot", "map.png", "--out", "rates.csv").stdout)
    assert result["reports"] == {"en": 2, "el": 1, "none": 1, "all": 4}
    assert [result["silence"][language]["ACL"] for language in result["reports"]] == [0.5, 1, 1, 0.75]
    assert result["unmatched"] == {"en": {"wobbly": 1}}
    assert pd.read_csv("rates.csv", index_col="language").loc["el", "Medial Meniscus"] == 0
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "wobbly 1" in run("coverage", "train.csv").stdout


@pytest.mark.parametrize("source", [["--text", "ACL tear."], ["-"]])
def test_explain_does_not_pass_over_a_study_that_it_cannot_use(source):
    result = run("explain", *source, "--study", "001", input="ACL tear.")
    assert result.exit_code == 2 and "--study" in result.stderr


def test_one_lexicon_needs_no_list(tmp_path):
    (tmp_path / "mine.toml").write_text('language = "en"\n[terms]\ntear = ["wobbly"]')
    table = kneekit.labels("train.csv", "labels.csv", lexicons="mine.toml")
    assert table.states.loc["001", "Medial Meniscus"] == "present"
    assert len(table.sidecar.settings["lexicons_sha256"]) == 1
    assert kneekit.explain("Wobbly ACL.", lexicons=tmp_path / "mine.toml").reading["ACL"].state == "present"
    assert kneekit.coverage("train.csv", out="rates.csv", lexicons="mine.toml").unmatched == {}


@pytest.mark.parametrize("command", ["explain --terms --study a", "explain --terms --study b", "coverage"])
def test_no_escape_in_a_table_of_reports_reaches_the_terminal(tmp_path, command):
    report = "ACL \x1b]52;c;eA==\x07 zo\x1b[8mnular torn.\x1b[2J No effusion."
    (tmp_path / "reports.csv").write_text(
        f"StudyInstanceUID,Report\na,{report}\nb,ACL \x9b2J\x1bc no\x08t torn\n", encoding="utf-8"
    )
    result = run(*command.split(), tmp_path / "reports.csv", color=True)
    assert result.exit_code == 0 and "ACL" in result.stdout
    assert not any(code in result.output for code in ("\x1b]", "\x07", "\x1b[8m", "\x9b", "\x1bc", "\x1b[2J", "\x08"))
