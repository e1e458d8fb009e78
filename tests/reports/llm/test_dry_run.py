"""``kneekit labels --dry-run``."""

import base64
import json
import sys

import pytest

import kneekit
from kneekit.reports.llm.questions import pictures_in
from tests.reports.llm.stub import report


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "preview"


def requests_in(folder):
    return [json.loads(path.read_bytes()) for path in sorted(folder.glob("request-*.json"))]


def test_it_writes_what_the_image_reader_then_sends(stub, scans, look, folder):
    scans.add("a", slots={"SAG_FLUID_FS": 9, "AX_FLUID_FS": 3})
    scans.list("uncached", "Effusion.")
    said = look("--dry-run", folder).stderr
    assert "1 request with 2 pictures" in said and "uncached-study" in said
    assert not stub.calls and not stub.gets and not list(folder.parent.glob("labels*"))
    look()
    assert requests_in(folder) == [stub.calls[0].body]
    files = [base64.b64encode(path.read_bytes()).decode() for path in sorted(folder.glob("*.jpg"))]
    assert [url.partition(",")[2] for url in pictures_in(stub.calls[0].body)] == files
    tokens = json.loads((folder / "estimate.json").read_text())["input_tokens"]
    assert 12 * 256 * 256 / 784 + 1000 < tokens < 6000
    assert (folder / "index.csv").read_text().splitlines()[1] == f"a,request-00001.json,2,{tokens}"

    scans.add("b")  # and now only what the journal lacks
    assert "The journal answers 1 more" in look("--dry-run", folder).stderr
    look()
    assert requests_in(folder) == [stub.calls[1].body] and len(list(folder.glob("*.jpg"))) == 1


def test_it_writes_what_the_text_reader_then_sends(cli, stub, scans, folder):
    for uid, text in {"a": report(0), "twin": report(0), "empty": "", "b": report(1)}.items():
        scans.list(uid, text)
    options = {"reader": "llm", "endpoint": stub.url, "model": "m", "request": {"seed": 1}, "concurrency": 1}
    result = kneekit.labels_dry_run(scans.table, folder, **options)
    assert (result.studies, result.requests, result.pictures, result.max_output_tokens) == (3, 2, 0, 4000)
    assert [notice.where for notice in result.notices] == ["empty"] and not stub.calls
    kneekit.labels(scans.table, scans.out, **options)
    assert requests_in(folder) == [call.body for call in stub.calls]


@pytest.mark.parametrize("reader", ["--reader=llm", "--images=cache"])
def test_it_needs_no_key_no_server_and_no_client(cli, scans, folder, monkeypatch, reader):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setitem(sys.modules, "openai", None)
    scans.add("a")
    cli("labels", scans.table, reader, "--dry-run", folder, "--key-env=NO_SUCH_VARIABLE")
    assert len(requests_in(folder)) == 1
    assert "Missing option '--out'" in cli("labels", scans.table, status=2).stderr


@pytest.mark.parametrize("name", ["notes.txt", "request-00001.json"])
def test_it_loses_nothing_of_the_users(scans, look, folder, name):
    scans.add("a")
    look("--dry-run", folder)
    (folder / name).write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert name in look("--dry-run", folder, status=1).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert "lies inside" in look("--dry-run", scans.cache / "preview", status=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_it_is_as_private_as_the_reports(scans, look, folder):
    scans.add("a")
    scans.table.chmod(0o600)
    look("--dry-run", folder)
    assert {path.stat().st_mode & 0o777 for path in folder.glob("[!.]*")} == {0o600}
    assert folder.stat().st_mode & 0o777 == 0o700
