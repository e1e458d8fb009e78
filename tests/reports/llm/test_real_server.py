"""The protocol, against a real server.

Nothing here measures accuracy. The tests skip unless KNEEKIT_TEST_ENDPOINT is set, and KNEEKIT_TEST_MODEL names
another model. With llama.cpp and SmolLM2-135M-Instruct:

    pip install gguf
    python tests/reports/llm/smollm_to_gguf.py smollm.gguf
    llama-server -m smollm.gguf --host 127.0.0.1 --port 8080 -t 1 -c 4096 -np 1 --api-key local &
    export KNEEKIT_TEST_ENDPOINT=http://127.0.0.1:8080/v1 KNEEKIT_TEST_KEY=local
    pytest -m slow tests/reports/llm/test_real_server.py
"""

import json
import os

import pytest

from kneekit.findings import FINDINGS, State
from kneekit.reports.llm.server import Server
from kneekit.tables.label_files import read_labels

ENDPOINT = os.environ.get("KNEEKIT_TEST_ENDPOINT")
MODEL = os.environ.get("KNEEKIT_TEST_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
REPORT = "Complete tear of the ACL. No fracture."

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not ENDPOINT, reason="KNEEKIT_TEST_ENDPOINT names no server")]


@pytest.fixture
def command(tmp_path):
    (tmp_path / "train.csv").write_text(f"StudyInstanceUID,Report\na,{REPORT}\nb,{REPORT}\n")
    server = ["--endpoint", ENDPOINT, "--model", MODEL, "--key-env", "KNEEKIT_TEST_KEY", "--timeout=600"]
    return ["labels", tmp_path / "train.csv", "--out", tmp_path / "labels.csv", "--reader", "llm", *server]


def test_a_real_answer_keeps_to_the_schema_and_is_paid_for_once(cli, command, tmp_path, monkeypatch):
    written, complete = [], Server.complete
    monkeypatch.setattr(Server, "complete", lambda *a, **k: written.append(complete(*a, **k)) or written[-1])
    cli(*command)
    first = (tmp_path / "labels.csv").read_bytes()
    cli(*command)

    ((content, served_by),) = written
    claims, table = json.loads(content), read_labels(tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_bytes() == first
    assert list(claims) == list(FINDINGS)
    assert table.sidecar.settings["served_by"] == [served_by]
    for finding, claim in claims.items():
        assert set(claim) == {"quote", "state", "percent"}
        assert table.states.loc["b", finding] in (claim["state"], "")
        if table.states.loc["b", finding] not in (State.SILENT, ""):
            assert table.scores.loc["b", finding] == claim["percent"] / 100


@pytest.mark.skipif(not os.environ.get("KNEEKIT_TEST_KEY"), reason="the server wants no key")
def test_a_real_server_refuses_a_wrong_key(cli, command, monkeypatch):
    monkeypatch.setenv("KNEEKIT_TEST_KEY", "wrong")
    assert "Check the key in KNEEKIT_TEST_KEY" in cli(*command, status=1).stderr
