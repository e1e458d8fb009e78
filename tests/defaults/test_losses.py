"""Every command that writes a file keeps the user's own, runs twice, and finds an unwritable folder before it works."""

import errno
from pathlib import Path

import pytest

from tests.support import contents

COMMANDS = {
    "labels": "labels {data}/train.csv --out {}.csv",
    "coverage": "coverage {data}/train.csv --out {}.csv",
    "coverage plot": "coverage {data}/train.csv --plot {}.png",
    "scan": "scan {data} --split test --workers 1 --out {}.csv",
    "link": "link {data} {data}/reports.csv --out {}.csv",
    "qc": "qc {cache} --sheets 0 --out {}.html",
    "predict": "predict {cache} --package {package} --out {}.csv",
    "blend": "blend {data}/truth.csv {package} --out {}.csv",
    "regress": "regress --export {}.csv",
    "lab fuse": "lab fuse {data}/truth.csv {data}/train.csv --out {}.csv",
    "lab agree": "lab agree {data}/truth.csv {data}/train.csv --out {}.csv",
    "lab plot": "lab hsic --plot {}.svg",
}
FOLDERS = {
    "cache": "cache {data} --recipe tiny --workers 1 --out {}",
    "train": "train {cache} --labels {data}/truth.csv --out {}",
    "synth": "synth --studies 1 {}",
    "bundle": "bundle {package} --skip-wheel all --out {}",
}


@pytest.fixture
def words(corpus, cache_dir, package_dir, tmp_path):
    places = {"data": corpus, "cache": cache_dir, "package": package_dir}
    return lambda command: [word.format(tmp_path / "out", **places) for word in command.split()]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_output_and_nothing_else(words, cli, tmp_path, name):
    command = words(COMMANDS[name])
    out = Path(command[-1])
    out.write_text("StudyInstanceUID,ACL\n1,1\n")
    assert "would be lost" in cli(*command, status=1).stderr
    assert contents(tmp_path) == {out.name: b"StudyInstanceUID,ACL\n1,1\n"}

    out.unlink()
    cli(*command)
    first = contents(tmp_path)
    cli(*command)
    assert contents(tmp_path) == first

    out.write_bytes(first[out.name] + b"\n")
    edited = contents(tmp_path)
    assert "would be lost" in cli(*command, status=1).stderr
    assert contents(tmp_path) == edited


@pytest.mark.parametrize("name", COMMANDS | FOLDERS)
def test_a_folder_that_cannot_be_written_is_found_before_any_work(words, cli, tmp_path, monkeypatch, name):
    """Permission bits do not bind root, so the refusal is made to come from the system call."""

    def read_only(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "touch", read_only)
    assert "cannot be written (Read-only" in cli(*words((COMMANDS | FOLDERS)[name]), status=1).stderr
    assert not list(tmp_path.iterdir())
