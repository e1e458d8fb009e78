"""Reports and the key go to the endpoint that was named, and nowhere else."""

import logging
import os
import traceback

import pytest

from kneekit.reports.llm import LlmError, LlmSettings
from kneekit.reports.llm.keys import read_key
from tests.reports.llm.stub import HANG_UP, KEY, completion, error, report, reports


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
    names = ("X-Token", "Authorization", "User-Agent", "Accept", "Host", "Content-Type", "X-Stainless-Raw-Response")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{name}: for-another-server" for name in names))
    stub.respond = lambda call: completion() if call.number else HANG_UP  # which makes kneekit ask for /models
    ask({"1.2.840.99": report(0)})
    assert (bystander.calls, stub.gets) == ([], 1)
    assert "authorization" not in stub.calls[0].headers | stub.get_headers
    assert not any(secret in str([stub.calls, stub.get_headers]) for secret in ("for-another-server", "1.2.840.99"))
    assert os.environ["OPENAI_API_KEY"] == KEY


@pytest.mark.parametrize(
    ("endpoint", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("HTTPS://API.OpenAI.com:443/v1/", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://not-api.openai.com/v1", False),
        ("https://gateway.example/api.openai.com/v1", False),
        ("https://gateway.example\\.api.openai.com/v1", False),
        ("https://api.\N{CYRILLIC SMALL LETTER O}penai.com/v1", False),
    ],
)
def test_openais_key_is_for_openai_alone(monkeypatch, endpoint, gets_it):
    """No connection is made: this is the function that gives the client its key."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert read_key(LlmSettings(endpoint, "m")) == (KEY if gets_it else "")


@pytest.mark.parametrize("host", ["api.openai.com", "1.2.3.4:8080"])
def test_no_key_is_given_out_for_plain_http_over_the_internet(monkeypatch, host):
    monkeypatch.setenv("OWN_KEY", KEY)
    with pytest.raises(LlmError, match="Use https"):
        read_key(LlmSettings(f"http://{host}/v1", "m", key_env="OWN_KEY"))


@pytest.mark.parametrize("spell", [str, ascii])
def test_an_error_does_not_quote_a_report_that_the_server_repeats(stub, ask, spell):
    stub.respond = lambda call: error(400, f"Bad input: {spell(call.report)}")
    with pytest.raises(LlmError, match="HTTP 400: Bad input") as stopped:
        ask({"a": f"Zoë Quist\nWexford. {report(0)}"})
    assert not any(word in str(stopped.value) for word in ("Zo", "Quist", "Wexford", "torn"))


def test_a_proxy_is_used_when_it_is_asked_for(stub, bystander, ask):
    ask(reports(1), proxy=bystander.origin)
    assert (stub.calls, [call.path for call in bystander.calls]) == ([], [f"{stub.url}/chat/completions"])
    with pytest.raises(LlmError, match="--proxy"):
        ask(reports(2), proxy="nonsense")


def test_only_the_named_variable_gives_the_key(stub, ask, monkeypatch):
    monkeypatch.delenv("OWN_KEY", raising=False)
    for unset in ("OWN_KEY", KEY):
        with pytest.raises(LlmError, match=r"--key-env: .* is unset") as stopped:
            ask(reports(1), key_env=unset)
        assert KEY not in str(stopped.value)
    ask(reports(1))
    monkeypatch.setenv("OWN_KEY", "own\n")
    ask(reports(2), key_env="OWN_KEY")
    ask(reports(3), key_env="OPENAI_API_KEY")
    assert [call.headers.get("authorization") for call in stub.calls] == [None, "Bearer own", f"Bearer {KEY}"]


def test_a_key_that_the_server_repeats_is_not_kept(stub, ask, journal, caplog):
    caplog.set_level(logging.DEBUG)
    replies = [completion(model=KEY), error(400, f"{'x' * 190} {KEY}"), completion(KEY), error(401, f"Bad: {KEY}")]
    stub.respond = lambda call: replies[min(call.number, 3)]
    result = ask(reports(3), concurrency=1, key_env="OPENAI_API_KEY")
    with pytest.raises(LlmError, match=r"Bad: \[key\]") as stopped:
        ask(reports(3), key_env="OPENAI_API_KEY")
    everything = [repr(result), journal.read_text(), caplog.text, *traceback.format_exception(stopped.value)]
    assert KEY[:8] not in "".join(everything)


def test_a_broken_key_is_refused_without_being_shown(stub, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-first\nsecond")
    with pytest.raises(LlmError, match="line break") as stopped:
        ask(reports(1), key_env="OPENAI_API_KEY")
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
        "https://api.openai.com@gateway.example/v1",
        f"http://me:{KEY}@127.0.0.1/v1",
        f"http://127.0.0.1/v1?key={KEY}",
        f"http://127.0.0.1/v1?api-version=1&key={KEY}",
    ],
)
def test_an_endpoint_is_a_bare_http_url(endpoint):
    with pytest.raises(LlmError, match="--endpoint") as stopped:
        LlmSettings(endpoint, "m")
    assert KEY not in str(stopped.value)
