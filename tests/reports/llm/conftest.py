import pytest

from kneekit.reports.llm import LlmSettings, ask_about_reports
from tests.reports.llm.scans import Scans, sightings
from tests.reports.llm.stub import KEY, Stub


@pytest.fixture
def stub(monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("kneekit.reports.llm.server.FIRST_BACKOFF_S", 0.001)
    server = Stub()
    yield server
    server.close()


@pytest.fixture
def bystander():
    """A second server, which the user did not name."""
    server = Stub()
    yield server
    server.close()


@pytest.fixture
def scans(tmp_path):
    return Scans(tmp_path)


@pytest.fixture
def look(cli, stub, scans):
    """Run ``labels --images`` on the scans, against a server that answers whatever it is asked."""
    stub.respond = sightings

    def look(*more, status=0):
        server = ["--endpoint", stub.url, "--model", "m"]
        return cli("labels", scans.table, "--images", scans.cache, "--out", scans.out, *server, *more, status=status)

    return look


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "answers.jsonl"


@pytest.fixture
def ask(stub, journal):
    def ask(reports, sides=None, **settings):
        return ask_about_reports(
            reports, sides, LlmSettings(**{"endpoint": stub.url, "model": "m", **settings}), journal
        )

    return ask
