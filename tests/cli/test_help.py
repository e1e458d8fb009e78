import re
import shlex
from importlib.metadata import EntryPoint, EntryPoints

import click
import pytest

from kneekit.cli import commands, options
from kneekit.cli import main as entry
from kneekit.recipe import built_in_recipes

CONTEXT = click.Context(entry.main)
COMMANDS = {name: entry.main.get_command(CONTEXT, name) for name in entry.main.list_commands(CONTEXT)}
OWN = [name for name, command in COMMANDS.items() if command.callback.__module__.startswith(commands.__name__)]


def listed_by_title(text):
    blocks = (block.partition(":\n") for block in text.split("\n\n"))
    return {title: re.findall(r"^  (\S+)", rows, re.MULTILINE) for title, _, rows in blocks if rows}


def test_every_command_stands_once_under_a_job(cli):
    listed = listed_by_title(cli("--help").stdout)
    assert list(listed) == [*entry.JOBS, "Options"]
    assert sorted(name for job in entry.JOBS for name in listed[job]) == sorted(COMMANDS)


def test_another_package_s_command_is_listed_too(cli, monkeypatch):
    added = EntryPoints([EntryPoint("mine", "kneekit.cli.commands.verify:command", entry.PLUGIN_GROUP)])
    monkeypatch.setattr(entry, "entry_points", added.select)
    assert listed_by_title(cli("--help").stdout)[entry.OTHER_JOBS] == ["mine"]


@pytest.mark.parametrize("name", OWN)
def test_every_option_is_explained_once_and_the_required_ones_come_first(cli, name):
    listed = listed_by_title(cli(name, "--help").stdout)
    shown = [flag for flags in listed.values() for flag in flags if flag.startswith("--")]
    own = [parameter for parameter in COMMANDS[name].params if isinstance(parameter, click.Option)]
    assert sorted(shown) == sorted(option.opts[0] for option in own)
    required = [option.opts[0] for option in own if option.required]
    assert shown[: len(required)] == required
    for option in own:
        assert re.fullmatch(r"[A-Z].* .*\.", option.help), option.opts
        has_default = option.to_info_dict()["default"] not in (None, False, ())
        assert option.show_default or not has_default, option.opts


@pytest.mark.parametrize("name", OWN)
def test_the_examples_are_valid_commands(name):
    examples = re.findall(rf"^ +kneekit {name}\b(.*)", COMMANDS[name].help.replace("\\\n", ""), re.MULTILINE)
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example))


def test_the_help_names_the_built_in_recipes():
    (option,) = click.command(options.recipe(lambda recipe: None)).params
    assert re.findall(r"\w+", option.help.partition("recipes ")[2].replace(" and ", " ")) == sorted(built_in_recipes())
