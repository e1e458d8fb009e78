"""Copy the program's own words into the manual: each command's ``--help``, and the advice for each notice.

The pages are committed, so that they can be read as plain Markdown too. ``--check`` fails if one is out of date.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from kneekit.cli.advice import ADVICE, NOTHING
from kneekit.cli.help import USUAL
from kneekit.cli.main import main as kneekit

FOLDER = Path(__file__).parents[1] / "docs/reference"
REFRESH = "python scripts/reference_pages.py"
HEADER = f"""<!-- Generated from the commands' --help by `{REFRESH}`. Do not edit it by hand. -->

# Commands

Each command prints the same text with `--help`, and is also a [Python function](api.md). The [glossary](glossary.md)
defines the terms."""
KEEP_LINES = "\b\n"  # click's mark on a paragraph that must not be wrapped again
NOTICE_ROW = re.compile(r"^(\| `(?P<code>[\w-]+)`[^|]*\|[^|]*\|).*$", re.MULTILINE)


def commands_under(context: click.Context) -> Iterator[click.Context]:
    """The context of a command, and then those of all its subcommands, in the order of ``--help``."""
    yield context
    if isinstance(context.command, click.Group):
        for name in context.command.list_commands(context):
            command = context.command.get_command(context, name)
            if command is not None and not command.hidden:
                yield from commands_under(click.Context(command, parent=context, info_name=name))


def prose(text: str) -> str:
    """Help text on one line, with whatever Markdown would take for markup escaped. Code in backticks stays as it is."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    pieces[::2] = [re.sub(r"([*\[\]\\])", r"\\\1", piece).replace("<", "&lt;") for piece in pieces[::2]]
    return "".join(pieces)


def paragraph(text: str) -> str:
    """One paragraph of a command's help. Examples, and lines that click keeps as they are, become a code block."""
    lines = text.removeprefix(KEEP_LINES)
    title, _, commands = lines.partition(":")
    if title in ("Example", "Examples"):
        commands = textwrap.dedent(commands) if text.startswith(KEEP_LINES) else " ".join(commands.split())
        return f"{title}:\n\n```shell\n{commands.strip()}\n```"
    return f"```text\n{lines}\n```" if text.startswith(KEEP_LINES) else prose(text)


def option_lists(context: click.Context) -> list[str]:
    """The options under their titles. They are lists and not tables, since many have a ``|`` between their choices."""
    sections: dict[str, list[str]] = {USUAL: []}
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            spelling, meaning = record
            meaning = re.sub(r"(?:^|\s\s)\[(.*)\]$", r" (\1)", meaning.replace("]  [", "; "))
            line = f"- `{spelling}`: {prose(meaning)}".removesuffix(": ")
            sections.setdefault(getattr(option, "section", USUAL), []).append(line)
    return [f"**{title}**\n\n" + "\n".join(lines) for title, lines in sections.items() if lines]


def section(context: click.Context) -> list[str]:
    """The blocks of Markdown for one command."""
    command = context.command
    texts = [inspect.cleandoc(text) for text in (command.help, command.epilog) if text]
    summary, *rest = "\n\n".join(texts).split("\n\n")
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    blocks = [f"## {context.command_path}", prose(summary), f"```text\n{usage}\n```", *map(paragraph, rest)]
    return blocks + option_lists(context)


def commands_page() -> str:
    """The whole page: a table of the commands, and a section for each."""
    contexts = list(commands_under(click.Context(kneekit, info_name="kneekit")))
    table = ["| Command | What it does |", "|---|---|"]
    for context in contexts[1:]:
        name, summary = context.command_path, context.command.get_short_help_str(limit=200)
        table.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {prose(summary)} |")
    return "\n\n".join([HEADER, "\n".join(table), *(block for each in contexts for block in section(each))]) + "\n"


def with_advice(notices_page: str) -> str:
    """The page of notices, in which each row keeps its first two cells and gets the advice that the commands print."""

    def row(match: re.Match[str]) -> str:
        advice = ADVICE[match["code"]]
        return f"{match[1]} {'Nothing.' if advice == NOTHING else prose(advice)} |"

    return NOTICE_ROW.sub(row, notices_page)


@click.command()
@click.option("--check", is_flag=True, help="Write nothing, and fail if a page is out of date.")
def main(check: bool) -> None:
    """Write docs/reference/commands.md, and the last column of docs/reference/notices.md."""
    commands, notices = FOLDER / "commands.md", FOLDER / "notices.md"
    for page, text in ((commands, commands_page()), (notices, with_advice(notices.read_text(encoding="utf-8")))):
        if not check:
            page.write_text(text, encoding="utf-8")
        elif page.read_text(encoding="utf-8") != text:
            raise click.ClickException(f"{page.name} no longer matches the code. Run `{REFRESH}`.")


if __name__ == "__main__":
    main()
