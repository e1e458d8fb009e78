"""The manual's pages, and the examples in them."""

import re
import shlex
from typing import NamedTuple

import click

from kneekit.cli.main import main
from tests.support import REPOSITORY

PAGES = {page.name: page for page in (REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md")))}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


class Step(NamedTuple):
    """One thing that a reader does: types a shell line (``sh``), runs code (``python``) or saves a ``file``."""

    kind: str
    text: str
    path: str = ""


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return [code for own, code in FENCE.findall(text_of(page)) if own == language]


def steps(page):
    """A page's examples in their order. A block that starts with a comment such as ``# mine.toml`` is that file."""
    found = []
    for language, code in FENCE.findall(text_of(page)):
        if name := re.match(r"# ([\w/-]+\.(py|toml))\n", code):
            found.append(Step("file", code, name[1]))
        elif language in ("python", "py"):
            found.append(Step("python", code))
        elif language == "sh":
            lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
            found += [Step("sh", shlex.join(words)) for words in lines if words]
    return found


def command_of(words):
    """The command that a line such as ``kneekit lab fuse a.csv`` runs, and the words that follow its name."""
    command, rest = main, list(words[1:])
    while isinstance(command, click.Group) and rest and not rest[0].startswith("-"):
        name = rest.pop(0)
        command = command.get_command(click.Context(command), name)
        assert command is not None, f"there is no command '{name}'"
    return command, rest


def flags_of(command):
    return {"--help"} | {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
