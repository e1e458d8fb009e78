"""``kneekit labels --reader llm``, from the table of reports to the label table and the exit status."""

import csv
import signal
import subprocess
import sys
from threading import Semaphore

import pytest

import kneekit
from kneekit.findings import FINDINGS, SILENT_CONFIDENCE
from kneekit.notices import Status
from kneekit.reports import MAX_REPORT_CHARACTERS, load_scores
from kneekit.reports.llm import LlmError
from kneekit.tables.label_files import read_labels
from tests.reports.llm.stub import KEY, TORN, completion, content, error, report, reports


def write_table(path, rows, column="Report"):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("StudyInstanceUID", column), *rows.items()])
    return path


def rows_of(path):
    with path.open(newline="") as file:
        return {row.pop("StudyInstanceUID"): row for row in csv.DictReader(file)}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def command(stub, tmp_path, out):
    def command(texts, endpoint=stub.url):
        studies = write_table(tmp_path / "train.csv", texts)
        return ["labels", studies, "--out", out, "--reader", "llm", "--endpoint", endpoint, "--model", "m"]

    return command


def test_the_table_is_the_lexicons_with_the_same_priors_for_silence(cli, stub, command, out, tmp_path):
    text = f"{TORN} Large effusion."
    claims = {"ACL": (TORN, "present", 91), "Effusion": ("large effusion", "present", 95), "MCL": ("", "silent", 77)}
    stub.respond = lambda call: completion(content(claims))
    cli(*command({"a": text}))
    cli("labels", tmp_path / "train.csv", "--out", tmp_path / "lexicon.csv")

    ours, theirs = rows_of(out)["a"], rows_of(tmp_path / "lexicon.csv")["a"]
    assert list(ours) == list(theirs)
    assert (ours["ACL"], ours["ACL__state"], ours["ACL__conf"]) == ("0.91", "present", theirs["ACL__conf"])
    table, scores = read_labels(out), load_scores()
    silent = [finding for finding in FINDINGS if finding not in ("ACL", "Effusion", "Synovitis")]
    assert table.scores.loc["a", silent].to_dict() == {finding: scores.silent[finding] for finding in silent}
    assert set(table.confidence.loc["a", [*silent, "Synovitis"]]) == {SILENT_CONFIDENCE}
    assert table.scores.loc["a", "Synovitis"] > scores.silent["Synovitis"]
    assert {"reader": "llm", "model": "m", "endpoint": stub.url}.items() <= table.sidecar.settings.items()
    (call,) = stub.calls
    assert (call.path, call.report) == ("/v1/chat/completions", text)
    assert call.body["response_format"]["json_schema"]["schema"]["required"] == list(FINDINGS)


def test_a_failed_answer_is_named_left_blank_and_sets_the_status(cli, stub, command, out, tmp_path):
    stub.fail([report(1)], error(400, f"too long for {KEY}"))
    arguments = [*command({**reports(3), "twin": report(1)}), "--key-env=OPENAI_API_KEY"]
    result = cli(*arguments, status=3)
    assert "s1: HTTP 400" in result.stderr and "twin: HTTP 400" in result.stderr
    assert set(rows_of(out)["s1"].values()) == {""}
    assert list(read_labels(out).sidecar.status.values()) == [Status.OK, Status.FAILED, Status.OK, Status.FAILED]
    cli(*arguments, "--max-failed=1", status=3)
    cli(*arguments, "--max-failed=2")
    assert KEY not in result.output + "".join(path.read_text() for path in tmp_path.iterdir())


def test_an_invented_quotation_blanks_one_finding(cli, stub, command, out):
    stub.respond = lambda call: completion(content({"ACL": (TORN, "present", 95), "MCL": ("MCL torn", "present", 90)}))
    assert "quote-not-found" in cli(*command(reports(1))).stderr
    assert [name for name, cell in rows_of(out)["s0"].items() if not cell] == ["MCL", "MCL__conf", "MCL__state"]
    assert read_labels(out).sidecar.status == {"s0": Status.DEGRADED}
    cli(*command(reports(1)), "--max-degraded=0", status=3)


def test_when_all_fail_there_is_no_table(cli, stub, command, out):
    stub.respond = lambda call: completion("Sorry.")
    assert "all 3 reports failed" in cli(*command(reports(3)), "--max-failed=99", status=1).stderr
    assert not out.exists()


def test_empty_and_overlong_reports_are_not_sent_but_other_languages_are(cli, stub, command, out):
    chinese = "前交叉韧带完全断裂。"
    stub.respond = lambda call: completion(content({"ACL": ("韧带完全断裂", "present", 95)}))
    cli(*command({"empty": " [REDACTED] ", "long": "x" * (MAX_REPORT_CHARACTERS + 1), "zh": chinese}), status=3)
    rows = rows_of(out)
    assert [call.report for call in stub.calls] == [chinese]
    assert (rows["empty"]["ACL__state"], rows["long"]["ACL"], rows["zh"]["ACL"]) == ("", "", "0.95")
    assert [notice.code for notice in read_labels(out).sidecar.notices] == ["empty-report", "report-too-long"]


def test_the_side_is_given_only_for_a_report_on_two_knees(cli, stub, command, out, tmp_path):
    both = f"Right knee: {TORN} No fracture. Left knee: normal."
    sides = write_table(tmp_path / "sides.csv", {"a": "L", "b": "R", "c": "L", "d": "R"}, "side")
    cli(*command({"a": both, "b": both, "c": report(0), "d": report(0)}), "--sides", sides, "--concurrency=1")
    prompts = [call.body["messages"][0]["content"] for call in stub.calls]
    told = [("concerns the left knee" in prompt, "concerns the right knee" in prompt) for prompt in prompts]
    assert told == [(True, False), (False, True), (False, False)]
    assert [notice.code for notice in read_labels(out).sidecar.notices] == ["two-knee-report"] * 2


def test_request_fields_can_be_set_and_taken_out(cli, stub, command):
    cli(*command(reports(1)), "--request=temperature=null", "--request=seed=7", "--request=reasoning_effort=low")
    body = stub.calls[0].body
    assert ("temperature" in body, body["seed"], body["reasoning_effort"]) == (False, 7, "low")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--reader=llm", "--model=m"], "needs --endpoint"),
        (["--reader=llm", "--endpoint={url}"], "needs --model"),
        (["--endpoint={url}", "--model=m"], "Add --reader llm"),
        (["--reader=llm", "--endpoint={url}", "--model=m", "--request=seed"], "KEY=JSON"),
    ],
)
def test_nothing_is_sent_unasked(cli, stub, tmp_path, out, monkeypatch, arguments, message):
    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    studies = write_table(tmp_path / "train.csv", reports(1))
    result = cli("labels", studies, "--out", out, *(word.format(url=stub.url) for word in arguments), status=2)
    assert message in result.stderr
    with pytest.raises(LlmError, match="needs --endpoint"):
        kneekit.labels(studies, out, reader="llm", model="m")
    assert not stub.calls and not out.exists()


@pytest.mark.parametrize("name", ["train.csv", "labels.csv", "labels.csv.json"])
def test_the_journal_is_no_input_and_no_other_output(cli, stub, command, tmp_path, name):
    cli(*command(reports(1)), "--journal", tmp_path / name, status=1)
    assert not stub.calls and [path.name for path in tmp_path.iterdir()] == ["train.csv"]


def test_the_function_takes_the_same_arguments(stub, tmp_path, out, journal):
    studies = write_table(tmp_path / "train.csv", reports(2))
    table = kneekit.labels(studies, out, reader="llm", endpoint=stub.url, model="m", concurrency=1, journal=journal)
    assert list(table.scores["ACL"]) == [0.95, 0.95] and len(journal.read_text().splitlines()) == 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_killed_run_goes_on_without_paying_twice(cli, stub, command, out, name):
    held = Semaphore(0)
    stub.respond = lambda call: completion() if call.number < 7 else stub.hang(held.release())
    arguments = [*map(str, command(reports(20))), "--concurrency=3"]
    # A shell starts its background jobs with interrupts ignored, and a child would inherit that.
    script = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); from kneekit.cli.main import main; main()"
    process = subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE, text=True)
    try:
        assert all(held.acquire(timeout=50) for _ in range(3))
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate(timeout=20)[1]
    finally:
        process.kill()
    assert process.returncode and not out.exists()
    with out.with_name("labels.csv.journal.jsonl").open("ab") as file:
        file.write(b'{"request":"a line that the kill to')

    stub.respond = lambda call: completion()
    cli(*arguments)
    answered = [call.report for call in stub.calls[:7] + stub.calls[10:]]
    assert sorted(answered) == sorted(reports(20).values())
    assert list(read_labels(out).scores["ACL"]) == [0.95] * 20


def test_what_gives_no_label_is_blank_and_only_sent_if_the_model_might_read_it(cli, stub, command, out, tmp_path):
    unread = {"garbled": f"{TORN} Unauff\ufffdllig.", "other": f"Left knee: {TORN}", "nan": "nan", "see": "See fax."}
    stub.fail(["See fax."], completion(content({})))
    sides = write_table(tmp_path / "sides.csv", {"other": "R"}, "side")
    cli(*command({"a": report(0), "b": report(0), **unread}), "--sides", sides)
    assert [call.report for call in stub.calls] == [report(0), "See fax."]
    assert {cell for uid in unread for cell in rows_of(out)[uid].values()} == {""}
    sidecar = read_labels(out).sidecar
    assert sidecar.status == {"a": "ok", "b": "ok"} | dict.fromkeys(unread, "degraded")
    assert (sidecar.report_sides, sidecar.report_groups) == ({"other": "L"}, {"a": "a", "b": "a"})


def test_without_a_side_each_knee_is_asked_about(cli, stub, command, out):
    left = content({"ACL": ("normal", "absent", 3)})
    stub.respond = lambda call: completion(left if "concerns the left" in call.body["messages"][0]["content"] else None)
    cli(*command({"a": f"Right knee: {TORN} No fracture. Left knee: normal."}))
    assert (rows_of(out)["a"]["ACL__state"], read_labels(out).sidecar.status) == ("uncertain", {"a": "side unknown"})


def test_no_secret_and_none_of_the_servers_words_is_stored(cli, stub, bystander, command, tmp_path):
    replies = [completion(model="/home/PLANTED/m.gguf"), completion(model="a PLANTED report"), error(400, "PLANTED")]
    bystander.respond = lambda call: replies[min(call.number, 2)]
    proxy = bystander.origin.replace("//", "//me:PLANTED@")
    secrets = [*command(reports(3), f"{stub.origin}/PLANTED/v1"), "--proxy", proxy, "--request=user=PLANTED"]
    assert "HTTP 400 (PLANTED)" in cli(*secrets, "--concurrency=1", status=3).stderr
    assert "planted" not in "".join(path.read_text() for path in tmp_path.iterdir()).lower()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("journal_is_there", [False, True])
def test_no_output_is_more_readable_than_the_reports(cli, command, tmp_path, journal_is_there):
    arguments = command(reports(1))
    if journal_is_there:
        cli(*arguments)
    (tmp_path / "train.csv").chmod(0o600)
    cli(*arguments)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("labels.csv*")] == [0o600] * 3


def test_nothing_is_sent_if_the_answers_could_not_be_kept(cli, stub, command, out, tmp_path):
    cli(*command(reports(1)), "--journal", tmp_path / "train.csv" / "journal", status=1)
    cli("labels", tmp_path / "train.csv", "--out", out)
    out.write_text(out.read_text().replace("silent", "absent", 1))
    assert "has been edited" in cli(*command(reports(1)), status=1).stderr
    assert not stub.calls
