import inspect
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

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
    assert plain("a\x1b[2J\x9b\r\u202eb\udcff\tΡ") == "a\\x1b[2J\\x9b\\r\\u202eb\\udcff\tΡ"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("verify NAME", 1), ("verify X NAME", 2), ("--NAME", 2), ("lab agree NAME X", 1), ("labels X --out NAME/o/", 1)],
)
def test_no_error_passes_an_escape_on(cli, tmp_path, monkeypatch, arguments, status):
    monkeypatch.chdir(tmp_path)
    said = cli(*arguments.replace("NAME", "a\x1b]0;b\x07").split(), status=status).stderr
    assert "\x1b" not in said and "\x07" not in said and said.count("Error") == 1


def test_greek_is_spelled_out_on_a_console_that_lacks_it():
    result = CliRunner(charset="cp1252").invoke(main, ["explain", "--text", "Ρήξη έσω μηνίσκου."])
    assert result.exit_code == 0 and "\\u03a1" in result.stdout


def all_commands(group, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from all_commands(command, (*path, name))
        else:
            yield (*path, name), command


def test_no_option_of_any_command_drops_a_value(cli):
    tried = set()
    for path, command in all_commands(main):
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple and not option.is_flag:
                flag, more = max(option.opts, key=len), ["1"] * (option.nargs - 1)
                is_number = option.type.name.startswith(("integer", "float"))
                result = cli(*path, flag, "1", *more, "X", f"{flag}=2", *more, "--help", status=0 if is_number else 2)
                assert f"{flag} is given more than once" in result.stderr
                assert f"{' '.join(path)} [OPTIONS]" in result.output
                tried.add((path[0], flag))
    assert {("lab", "--seed"), ("evaluate", "--truth"), ("link", "--out")} <= tried


def test_a_repeat_that_loses_nothing_is_allowed_and_a_changed_setting_is_said(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = ("--set", "image.size=64", "--set", "image.slices=3", "--set", "image.size=96")
    said = cli("scan", "X", "--out", "o", "--out", "o", *settings, status=1).stderr.splitlines()
    assert said[0] == "--set gives image.size more than once, and only the last value is used."
    assert said[1].startswith("Error: X: ")
