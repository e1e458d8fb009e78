import inspect
import subprocess
import sys

import click
import pytest

import kneekit
from kneekit.cli.console import plain
from kneekit.cli.main import main

COMMANDS = main.list_commands(click.Context(main))


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy():
    loaded = modules_after("from kneekit.cli.main import main\nmain(['--help'], standalone_mode=False)")
    assert "kneekit.cli.commands.train" in loaded and loaded.isdisjoint({"torch", "numpy", "pandas", "pydicom"})


def test_reading_caching_and_scoring_import_no_torch():
    loaded = modules_after("from kneekit import blend, build_cache, evaluate, labels, link, open_cache, scan, verify")
    assert "cv2" in loaded and loaded.isdisjoint({"torch", "pydicom", "imagecodecs"})


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(cli, name):
    assert f"kneekit {name}" in cli(name, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize("name", kneekit.__all__)
def test_every_public_name_is_there_and_documented(name):
    value = getattr(kneekit, name)
    assert not inspect.ismodule(value) and (not callable(value) or inspect.getdoc(value))


@pytest.mark.parametrize(
    "arguments",
    [
        "scan X --out o",
        "cache X --out o",
        "train X --labels X --out o",
        "predict X --package X --out o",
        "evaluate X --truth X",
        "verify X",
        "qc X",
        "blend X X --out o",
        "link X X",
        "bench X",
        "labels X --out o",
    ],
)
def test_a_missing_input_is_one_message_and_status_1(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    said = cli(*arguments.split(), status=1).stderr
    assert said.startswith("Error: X: ") and said.count("\n") == 1 and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments", ["cache X", "cache X --out o --shard 2/2", "train X --labels X --out o --fold x", "nothing"]
)
def test_wrong_usage_is_status_2(cli, arguments):
    assert "Usage:" in cli(*arguments.split(), status=2).stderr


def test_the_shell_completes_commands_and_flags(monkeypatch, capsys):
    for words, expected in (
        ("kneekit pre", "plain,predict\n"),
        ("kneekit cache --sha", "plain,--shard\n"),
        ("kneekit cache --recipe w", "plain,windows\n"),
    ):
        for name, value in {
            "_KNEEKIT_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": words.count(" "),
        }.items():
            monkeypatch.setenv(name, str(value))
        with pytest.raises(SystemExit):
            main([], prog_name="kneekit")
        assert capsys.readouterr().out == expected


def test_header_text_cannot_steer_the_terminal():
    assert plain("a\x1b[2Jb\udcff") == "a\ufffd[2Jb\ufffd"
