"""The ``kneekit`` command: it finds the subcommands, and turns expected failures into one message."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

import click

from kneekit.cli import commands
from kneekit.cli.console import plain, spell_out_unprintable_letters
from kneekit.cli.repeats import check_repeated_options
from kneekit.errors import KneekitError
from kneekit.version import __version__

PLUGIN_GROUP = "kneekit.commands"


class _Commands(click.Group):
    """The modules of ``kneekit.cli.commands``, and the commands that other packages add through an entry point."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_built_in(), *entry_points(group=PLUGIN_GROUP).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in _built_in():
            command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        elif plugins := entry_points(group=PLUGIN_GROUP, name=cmd_name):
            command = plugins[cmd_name].load()
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spell_out_unprintable_letters()
        with _as_one_plain_message():
            return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:  # as while the shell completes a word
            check_repeated_options(command, arguments, ctx)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> object:
        with _as_one_plain_message():
            return super().invoke(ctx)


@contextmanager
def _as_one_plain_message() -> Iterator[None]:
    """Have click show an expected failure. Any message may quote a file's name or a cell, and so is made plain."""
    try:
        yield
    except click.ClickException as error:
        message = plain(error.format_message())
        if message == error.format_message():
            raise
        if isinstance(error, click.UsageError):
            raise click.UsageError(message, error.ctx) from error
        raise click.ClickException(message) from error
    except KneekitError as error:
        raise click.ClickException(plain(str(error))) from error
    except BrokenPipeError:
        raise  # click ends quietly when the reader of our output has gone
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(plain(f"{where}{error.strerror or error}. Check the path and the disk.")) from error


def _built_in() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(commands.__path__)]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="kneekit")
def main() -> None:
    """Knee MRI studies and their reports in, a probability for each finding out.

    Start with `kneekit demo`. Exit status: 0 done, 1 failed, 2 wrong usage, 3 written but too many studies failed.
    """
