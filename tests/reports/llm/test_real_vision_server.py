"""The protocol for images, against a real server.

No accuracy is measured. With llama.cpp, the gguf package and SmolVLM-256M-Instruct:

    python tests/reports/llm/smollm_to_gguf.py smolvlm.gguf projector.gguf
    llama-server -m smolvlm.gguf --mmproj projector.gguf --no-jinja --chat-template smolvlm \\
        --host 127.0.0.1 --port 8081 -t 1 -c 8192 -np 1 &
    KNEEKIT_TEST_VISION_ENDPOINT=http://127.0.0.1:8081/v1 pytest -m slow tests/reports/llm/test_real_vision_server.py
"""

import os

import pytest

from kneekit.vision.reader import scaled

ENDPOINT = os.environ.get("KNEEKIT_TEST_VISION_ENDPOINT")
MODEL = os.environ.get("KNEEKIT_TEST_MODEL", "HuggingFaceTB/SmolVLM-256M-Instruct")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not ENDPOINT, reason="KNEEKIT_TEST_VISION_ENDPOINT names no server")]


def test_a_real_model_takes_the_sheets_keeps_to_the_schema_and_is_paid_once(cli, scans, tmp_path):
    scans.add("a", "Large effusion. The ACL is intact.", slots={"SAG_FLUID_FS": 9})
    (tmp_path / "two.toml").write_text("[findings.ACL]\n[findings.Effusion]\n")
    server = ["--endpoint", ENDPOINT, "--model", MODEL, "--timeout=900"]
    server += ["--key-env=KNEEKIT_TEST_KEY"] * ("KNEEKIT_TEST_KEY" in os.environ)
    command = ["labels", scans.table, "--images", scans.cache, "--out", scans.out, *server]
    assert "1 sent to the model" in cli(*command, "--definitions", tmp_path / "two.toml").stderr
    assert "0 sent to the model" in cli(*command, "--definitions", tmp_path / "two.toml").stderr

    assert [row["finding"] for row in scans.evidence] == ["ACL", "Effusion"]
    for row in scans.evidence:
        assert scans.labels.scores.loc["a", row["finding"]] == scaled(float(row["probability"]), 0.77)
        assert set(map(int, row["slices"].split())) <= set(range(1, 10))
