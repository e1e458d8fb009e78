"""No answer is paid for twice, and none is served for another question."""

from string import Template

import pytest

from kneekit.errors import OutputError
from kneekit.notices import Code
from kneekit.reports.llm.answers import check_answer
from kneekit.reports.llm.journal import open_journal
from tests.reports.llm.stub import completion, content, error, report, reports

ANSWER = check_answer(content(), report(0), "modèle")


def test_each_distinct_text_is_asked_once_across_studies_and_runs(stub, ask):
    first = ask({"a": report(0), "b": report(1), "c": report(0)})
    again = ask({"other": report(0), "b": report(1)}, endpoint=f"{stub.url}/", concurrency=2, timeout=9)
    assert sorted(call.report for call in stub.calls) == [report(0), report(1)]
    assert (first.asked, first.from_journal, again.asked, again.from_journal) == (2, 0, 0, 2)
    assert dict(again.readings["other"]) == dict(first.readings["a"]) == dict(first.readings["c"])


@pytest.mark.parametrize("change", ["model", "endpoint", "request", "instructions", "schema", "text"])
def test_whatever_could_change_an_answer_asks_again(stub, bystander, ask, monkeypatch, change):
    ask(reports(1))
    if change == "instructions":
        monkeypatch.setattr("kneekit.reports.llm.prompt.TEMPLATE", Template("Another."))
    if change == "schema":
        monkeypatch.setattr("kneekit.reports.llm.prompt._FINDING_SCHEMA", {})
    settings = {"model": "m2", "endpoint": bystander.url, "request": {"temperature": 1}}
    text = report(0) + " " * (change == "text")
    result = ask({"s0": text}, **{name: value for name, value in settings.items() if name == change})
    assert (result.from_journal, len(stub.calls + bystander.calls)) == (0, 2)


def test_only_failures_are_asked_again(stub, ask):
    stub.fail([report(1)], error(400))
    ask(reports(3))
    stub.respond = lambda call: completion()
    assert len(ask(reports(3)).readings["s1"]) == 12
    assert [call.report for call in stub.calls[3:]] == [report(1)]


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines_and_takes_more(journal, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    with open_journal(journal) as kept:
        kept.record("a", ANSWER)
        kept.record("b", ANSWER)
    whole = journal.read_bytes()
    _, end_of_a, end_of_b = (place for place, byte in enumerate(whole) if byte == ord("\n"))
    for length in range(len(whole) + 1):
        journal.write_bytes(whole[:length])
        with open_journal(journal) as kept:
            kept.record("c", ANSWER)
        with open_journal(journal) as kept:
            expected = "a" * (length >= end_of_a) + "b" * (length >= end_of_b) + "c"
            assert (kept.answers, kept.damaged_lines) == (dict.fromkeys(expected, ANSWER), 0)


@pytest.mark.parametrize("damage", [(b"answer", b"\xff\x00"), (b'"ACL"', b'"PCL"'), (b":95", b":950")])
def test_a_damaged_line_is_counted_and_costs_one_call(ask, journal, damage):
    ask(reports(3))
    journal.write_bytes(journal.read_bytes().replace(*damage, 1))
    result = ask(reports(3))
    assert (result.asked, [notice.code for notice in result.notices]) == (1, [Code.JOURNAL_DAMAGED])


def test_answers_of_a_model_that_has_been_replaced_are_asked_for_again(stub, ask):
    assert ask(reports(2)).notices == []
    stub.respond = lambda call: completion(model="stub-2")
    result = ask(reports(3))
    assert (result.served_by, result.asked, result.from_journal) == (["stub-2"], 3, 0)
    assert [notice.code for notice in result.notices] == [Code.MIXED_MODELS]
    assert (ask(reports(3)).notices, len(stub.calls)) == ([], 5)


def test_a_server_that_shares_its_work_among_models_is_not_asked_twice(stub, ask):
    stub.respond = lambda call: completion(model=f"stub-{call.number % 2}")
    result = ask(reports(4), concurrency=1)
    assert (result.served_by, len(stub.calls)) == (["stub-0", "stub-1"], 4)
    assert [notice.code for notice in result.notices] == [Code.MIXED_MODELS]


def test_somebody_elses_file_is_left_alone(stub, ask, journal):
    journal.write_text("my notes")
    with pytest.raises(OutputError, match="is not a journal"):
        ask(reports(1))
    assert (journal.read_text(), stub.calls) == ("my notes", [])


def test_two_runs_cannot_share_a_journal_at_once(stub, ask, journal):
    with open_journal(journal), pytest.raises(OutputError, match="another run"):
        ask(reports(1))
    assert stub.calls == []


def test_a_full_disk_stops_the_spending(stub, ask, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    ask(reports(1))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OutputError, match="No space left"):
        ask(reports(30))
    assert len(stub.calls) == 2
