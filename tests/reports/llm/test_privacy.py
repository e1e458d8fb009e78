"""Reports and the key go to the endpoint that was named, and nowhere else."""

import logging
import traceback

import pytest

from kneekit.reports.llm import LlmError, LlmSettings
from tests.reports.llm.stub import KEY, completion, error, report, reports


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(stub, bystander, ask, status):
    stub.respond = lambda call: error(status, Location=f"{bystander.url}/chat/completions")
    with pytest.raises(LlmError, match=f"redirects to {bystander.url}"):
        ask(reports(3))
    assert (bystander.calls, bystander.gets) == ([], 0)


def test_the_environment_neither_diverts_a_call_nor_adds_to_it(stub, bystander, ask, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, bystander.origin)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "for-another-server")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: for-another-server")
    ask({"1.2.840.99": report(0)})
    (call,) = stub.calls
    assert bystander.calls == []
    assert call.headers["authorization"] == f"Bearer {KEY}"
    assert "for-another-server" not in str(call) and "1.2.840.99" not in str(call)


def test_a_proxy_is_used_when_it_is_asked_for(stub, bystander, ask):
    ask(reports(1), proxy=bystander.origin)
    assert (stub.calls, [call.path for call in bystander.calls]) == ([], [f"{stub.url}/chat/completions"])
    with pytest.raises(LlmError, match="--proxy"):
        ask(reports(2), proxy="nonsense")


def test_only_the_named_variable_gives_the_key(stub, ask, monkeypatch):
    monkeypatch.delenv("OWN_KEY", raising=False)
    ask(reports(1), key_env="OWN_KEY")
    monkeypatch.setenv("OWN_KEY", "own\n")
    ask(reports(2), key_env="OWN_KEY")
    assert [call.headers.get("authorization") for call in stub.calls] == [None, "Bearer own"]


def test_a_key_that_the_server_repeats_is_not_kept(stub, ask, journal, caplog):
    caplog.set_level(logging.DEBUG)
    replies = [completion(model=KEY), error(400, f"{'x' * 190} {KEY}"), completion(KEY), error(401, f"Bad: {KEY}")]
    stub.respond = lambda call: replies[min(call.number, 3)]
    result = ask(reports(3), concurrency=1)
    with pytest.raises(LlmError, match=r"Bad: \[key\]") as stopped:
        ask(reports(3))
    everything = [repr(result), journal.read_text(), caplog.text, *traceback.format_exception(stopped.value)]
    assert KEY[:8] not in "".join(everything)


def test_a_broken_key_is_refused_without_being_shown(stub, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-first\nsecond")
    with pytest.raises(LlmError, match="line break") as stopped:
        ask(reports(1))
    assert "sk-first" not in str(stopped.value) and not stub.calls


def test_the_journal_holds_no_report_and_no_uid(ask, journal):
    ask({"1.2.840.99": report(0)})
    assert not any(words in journal.read_text() for words in ("1.2.840.99", "torn", "No fracture"))


@pytest.mark.parametrize(
    "endpoint",
    [
        "",
        "127.0.0.1:1/v1",
        "ftp://127.0.0.1/",
        "http://",
        "http://127.0.0.1:x",
        "http://[",
        "http://127.0.0.1/\x01",
        f"http://me:{KEY}@127.0.0.1/v1",
        f"http://127.0.0.1/v1?key={KEY}",
    ],
)
def test_an_endpoint_is_a_bare_http_url(endpoint):
    with pytest.raises(LlmError, match="--endpoint") as stopped:
        LlmSettings(endpoint, "m")
    assert KEY not in str(stopped.value)
