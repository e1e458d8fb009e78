"""What real services do: rate limits, loading, reasoning models, Azure's addresses and Ollama's context."""

import pytest

from kneekit.reports.choice import ReaderChoice
from kneekit.reports.labelling import label_table
from kneekit.reports.llm import LlmError, LlmSettings
from kneekit.reports.llm.prompt import ReportQuestion
from tests.reports.llm.stub import KEY, completion, error, report, reports
from tests.reports.llm.test_faults import failed


def test_a_pause_in_milliseconds_is_kept_to(stub, ask):
    limited = error(429, retry_after_ms="300", retry_after="30")
    stub.respond = lambda call: completion() if call.number else limited
    assert failed(ask(reports(1))) == {}
    assert 0.3 <= stub.calls[1].at - stub.calls[0].at < 20


@pytest.mark.parametrize(("status", "first"), [(429, 0), (429, 2), (503, 0), (503, 2)])
def test_a_busy_server_is_waited_for_beyond_the_retries(stub, ask, status, first):
    stub.respond = lambda call: error(status) if first <= call.number < first + 7 else completion()
    assert failed(ask(reports(4), retries=1, concurrency=1)) == {}


def test_a_server_that_stays_busy_stops_the_run_and_fails_no_report(stub, ask, monkeypatch):
    monkeypatch.setattr("kneekit.reports.llm.server.BUSY_S_PER_RETRY", 0.1)
    stub.respond = lambda call: completion() if call.number < 2 else error(429)
    with pytest.raises(LlmError, match=r"has been busy for .*HTTP 429.*keeps 2 of 9"):
        ask(reports(9), concurrency=1)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_503_for_one_report_costs_only_that_report(stub, ask, monkeypatch, concurrency):
    monkeypatch.setattr("kneekit.reports.llm.server.BUSY_S_PER_RETRY", 1)
    stub.fail([report(1)], error(503))
    assert list(failed(ask(reports(6), concurrency=concurrency))) == ["s1"]


def reasoning_model(names_the_field):
    def respond(call):
        for field in {"max_tokens", "temperature"} & call.body.keys():
            return error(400, "Unsupported", param=field if names_the_field else None)
        return completion()

    return respond


@pytest.mark.parametrize(("names_the_field", "refusals"), [(True, 2), (False, 1)])
def test_a_reasoning_model_is_asked_in_its_own_way(stub, ask, names_the_field, refusals):
    stub.respond = reasoning_model(names_the_field)
    assert failed(ask(reports(3))) == {}
    assert len(stub.calls) == refusals + 3 and stub.calls[-1].body["max_completion_tokens"] == 16_000
    assert ask(reports(4)).from_journal == 3


def test_a_reasoning_model_gets_the_users_own_limit_and_temperature(stub, ask):
    stub.respond = reasoning_model(names_the_field=True)
    ask(reports(1), request={"max_tokens": 5000})
    assert stub.calls[-1].body["max_completion_tokens"] == 5000
    with pytest.raises(LlmError, match="Unsupported"):
        ask(reports(1), request={"temperature": 0.3})


def test_a_refusal_for_another_reason_changes_no_later_request(stub, ask):
    stub.fail([report(0)], error(400, "too long"))
    assert list(failed(ask(reports(2)))) == ["s0"]
    assert (stub.calls[-1].body["temperature"], stub.calls[-1].body["max_tokens"]) == (0, 2000)


@pytest.mark.parametrize("route", ["", "/chat/completions"])
def test_azure_gets_its_version_and_its_key_header(stub, ask, route):
    ask(
        reports(1),
        endpoint=f"{stub.origin}/openai/deployments/d{route}?api-version=2024-10-21",
        key_env="OPENAI_API_KEY",
    )
    assert stub.calls[0].path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert stub.calls[0].headers["api-key"] == KEY


@pytest.mark.parametrize("padding", ["The bones are normal. " * 250, "Τα οστά απεικονίζονται φυσιολογικά. " * 70])
def test_a_prompt_that_the_server_cut_is_refused_and_not_kept(stub, ask, padding):
    def ollama(context):
        def respond(call):
            tokens = sum(len(message["content"].encode()) for message in call.body["messages"]) / 3.7
            return completion(prompt_tokens=int(tokens) if tokens <= context else context // 2 + 2)

        return respond

    texts = {"short": report(0), "long": f"{report(1)} {padding}"}
    stub.respond = ollama(context=2048)
    refused = failed(ask(texts))
    assert list(refused) == ["long"] and "OLLAMA_CONTEXT_LENGTH" in refused["long"]
    stub.respond = ollama(context=4096)
    assert ask(texts).asked == 1


def test_a_request_has_the_digest_that_released_journals_hold():
    settings = LlmSettings("http://127.0.0.1:8080/v1", "m")
    assert ReportQuestion(report(0)).digest(settings) == (
        "626ac0d6302def4963a0588cb55d04fd4a649c08e658b166fd8392fa932243c5"
    )


def test_rtf_is_sent_as_its_text_unless_the_journal_has_an_answer_to_it_as_it_was(stub, ask, journal):
    exported = {study: rf"{{\rtf1 {text}}}" for study, text in reports(2).items()}
    ask({"s0": exported["s0"]})
    table = label_table(exported, choice=ReaderChoice(llm=LlmSettings(stub.url, "m"), journal=journal))
    assert [call.report for call in stub.calls] == [exported["s0"], report(1)]
    assert list(table.states["ACL"]) == ["present", "present"]
