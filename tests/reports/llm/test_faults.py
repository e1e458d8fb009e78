"""What each way in which a server can fail costs: nothing, one report, or the run."""

import socket
import sys
import time
from email.utils import formatdate
from threading import Barrier

import pytest

from kneekit.notices import Code
from kneekit.reports.llm import LlmError
from kneekit.reports.llm.asking import FAILURES_IN_A_ROW
from kneekit.reports.llm.failures import retry_after_s
from kneekit.reports.llm.server import MAX_RESPONSE_BYTES
from tests.reports.llm.stub import HANG_UP, Reply, completion, error, report, reports


def failed(result):
    notices = [notice for reading in result.readings.values() for notice in reading.notices]
    return {
        notice.where: f"{notice.detail}: {notice.private}".rstrip(": ")
        for notice in notices
        if notice.code == Code.ANSWER_FAILED
    }


def test_calls_overlap_up_to_the_concurrency_and_no_further(stub, ask):
    three = Barrier(3)

    def respond(call):
        if call.number:
            three.wait(20)
            time.sleep(0.02)
        return completion()

    stub.respond = respond
    assert failed(ask(reports(10), concurrency=3)) == {}
    assert (stub.most_at_once, len(stub.calls)) == (3, 10)


@pytest.mark.parametrize(
    "reply", [error(429), error(500), error(503), HANG_UP, Reply(body=b"{", headers={"Content-Length": 99})]
)
def test_a_passing_fault_is_retried(stub, ask, reply):
    stub.respond = lambda call: reply if call.number < 2 else completion()
    assert failed(ask(reports(1))) == {}
    assert len(stub.calls) == 3


def test_retry_after_holds_back_every_thread(stub, ask):
    both = Barrier(2)

    def respond(call):
        if call.number in (1, 2):
            both.wait(20)
            if call.number == 1:
                return error(429, Retry_After="1")
            time.sleep(0.5)
        return completion()

    stub.respond = respond
    assert failed(ask(reports(5), concurrency=2)) == {}
    assert len(stub.calls) == 6
    assert min(call.at for call in stub.calls[3:]) - stub.calls[2].at >= 1


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after_s(text) for text in ("7", "0.5", "", "soon", "-3", "nan")] == [7, 0.5, 0, 0, 0, 0]
    assert retry_after_s(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)
    assert retry_after_s(formatdate(time.time() - 100, usegmt=True)) == 0


@pytest.mark.parametrize(
    ("reply", "calls", "reason"),
    [
        (error(500, "crashed"), 3, "HTTP 500: crashed"),
        (HANG_UP, 3, "hung up"),
        (error(400, "context too long"), 1, "HTTP 400: context too long"),
        (error(400, "half a pair: \ud83d"), 1, "half a pair: ?"),
        (error(403, "flagged"), 1, "HTTP 403: flagged"),
        (Reply(body=b"<html>Welcome</html>"), 1, "not a chat completion"),
        (Reply(body=b'{"choices": []}'), 1, "not a chat completion"),
        (Reply(body=b" " * (MAX_RESPONSE_BYTES + 1)), 1, "over the limit"),
        (completion("I cannot say."), 1, "not a JSON object"),
        (completion(""), 1, "wrote nothing"),
        (completion(finish_reason="length"), 1, "max_tokens"),
        (completion('{"ACL', finish_reason="content_filter"), 1, "content filter"),
        (Reply(body=b'{"choices": [{"finish_reason": "content_filter"}]}'), 1, "content filter"),
        (error(400, code="content_filter"), 1, "content filter"),
        (completion(finish_reason="abort"), 1, "aborted"),
    ],
)
def test_a_lasting_fault_costs_one_report(stub, ask, reply, calls, reason):
    stub.fail([report(1)], reply)
    result = ask(reports(3), retries=2)
    assert list(failed(result)) == ["s1"]
    assert reason in failed(result)["s1"]
    assert [len(reading) for reading in result.readings.values()] == [12, 0, 12]
    assert len(stub.calls) == 2 + calls


@pytest.mark.parametrize("trickles", [False, True])
def test_a_slow_report_times_out_even_if_it_is_the_first(stub, ask, trickles):
    def trickle():
        while not stub.released.wait(0.05):
            yield b" "

    stub.fail([report(0)], (lambda call: Reply(body=trickle())) if trickles else stub.hang)
    assert failed(ask(reports(2), timeout=1, retries=0)) == {"s0": "no answer within 1 s; --timeout allows more"}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (error(401), "refuses access.*--key-env"),
        (error(403), "refuses access"),
        (error(404, "no such model"), "no such model.*--model"),
        (error(429, code="insufficient_quota"), "no credit"),
        (error(429, Retry_After="86400"), "pause of 86,400 s"),
    ],
)
def test_a_refusal_stops_the_run_at_the_first_call(stub, ask, reply, message):
    stub.respond = lambda call: reply
    with pytest.raises(LlmError, match=message):
        ask(reports(50))
    assert len(stub.calls) == 1


def test_a_dead_server_stops_the_run(ask):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # held but not listening, so the port is nobody else's
        with pytest.raises(LlmError, match=r"cannot be reached.*--endpoint"):
            ask(reports(50), endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")


def test_a_hanging_server_stops_the_run_at_the_first_call(stub, ask):
    stub.respond = stub.respond_to_get = stub.hang
    with pytest.raises(LlmError, match="is not responding"):
        ask(reports(50), timeout=0.5)
    assert len(stub.calls) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("lists_its_models", "concurrency"), [(False, 1), (False, 4), (True, 4)])
def test_a_server_that_hangs_midway_stops_the_run_before_any_report_is_used_up(
    stub, ask, lists_its_models, concurrency
):
    stub.respond = lambda call: completion() if call.number < 1 else stub.hang()
    if not lists_its_models:
        stub.respond_to_get = stub.hang
    with pytest.raises(LlmError, match=r"has answered nothing for 1 s.*keeps 1 of 40 answers"):
        ask(reports(40), timeout=1, concurrency=concurrency)
    hung = [call.report for call in stub.calls[1:]]
    assert len(set(hung)) == concurrency and len(hung) < 2 * concurrency
    stub.respond = lambda call: completion()
    assert failed(ask(reports(40))) == {}


@pytest.mark.slow
def test_a_report_that_freezes_the_server_stops_one_run_and_not_the_next(stub, ask):
    stub.fail([report(1)], stub.hang)
    stub.respond_to_get = stub.hang
    with pytest.raises(LlmError, match="has answered nothing"):
        ask(reports(4), timeout=1, retries=0, concurrency=1)
    assert list(failed(ask(reports(4), timeout=1, retries=0, concurrency=1))) == ["s1"]


@pytest.mark.slow
def test_slow_reports_that_are_left_at_the_end_do_not_cost_the_table(stub, ask):
    stub.fail([report(1), report(2), report(3)], stub.hang)
    assert list(failed(ask(reports(6), timeout=1, retries=1))) == ["s1", "s2", "s3"]


def test_a_server_that_fails_midway_stops_the_run_and_the_next_goes_on(stub, ask):
    stub.respond = lambda call: completion() if call.number < 5 else error(500)
    with pytest.raises(LlmError, match=r"in a row failed.*keeps 5 of 40 answers"):
        ask(reports(40), concurrency=1, retries=0)
    assert len(stub.calls) == 5 + FAILURES_IN_A_ROW + 1
    stub.respond = lambda call: completion()
    result = ask(reports(40))
    assert (result.asked, result.from_journal, failed(result)) == (35, 5, {})


def test_answers_in_flight_are_kept_when_the_run_stops(stub, ask):
    both = Barrier(2)

    def respond(call):
        if call.number in (1, 2):
            both.wait(20)
            time.sleep(0.3 * (call.number == 2))
        return completion() if call.number in (0, 2) else error(401)

    stub.respond = respond
    with pytest.raises(LlmError, match="keeps 2 of 9 answers"):
        ask(reports(9), concurrency=2)


def test_hopeless_reports_do_not_block_later_runs(stub, ask):
    hopeless = [report(number) for number in range(1, 40, 2)]
    stub.fail(hopeless, error(400))
    assert len(failed(ask(reports(40), concurrency=1))) == 20
    stub.fail(hopeless, error(403))
    assert len(failed(ask(reports(40), concurrency=1))) == 20
    assert len(stub.calls) == 60


def test_a_run_in_which_every_answer_fails_has_no_result(stub, ask):
    stub.respond = lambda call: completion("Sorry.")
    with pytest.raises(LlmError, match="all 2 reports failed, such as s0"):
        ask({**reports(2), "empty": ""})


def test_a_missing_client_is_named(ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(LlmError, match=r"'llm' extra.*pip install openai"):
        ask(reports(1))


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("endpoint", "http://127.0.0.999/v1"),
        ("proxy", "http://127.0.0.1:port"),
        ("model", " "),
        ("concurrency", 0),
        ("concurrency", 10_000),
        ("timeout", float("nan")),
        ("timeout", 1e300),
        ("retries", -1),
        ("request", {"messages": []}),
        ("request", {"temperature": float("nan")}),
    ],
)
def test_a_bad_setting_is_named(stub, ask, setting, value):
    with pytest.raises(LlmError, match=f"--{setting}"):
        ask(reports(1), **{setting: value})
    assert stub.calls == []
