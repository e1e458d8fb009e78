"""The ``kneekit`` command: it finds the subcommands, and turns expected failures into one message."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

import click

from kneekit.cli import commands
from kneekit.cli.console import plain, spell_out_unprintable_letters
from kneekit.cli.help import write_sections
from kneekit.cli.repeats import check_repeated_options
from kneekit.errors import KneekitError, did_you_mean
from kneekit.version import __version__

PLUGIN_GROUP = "kneekit.commands"

# The commands by the user's job, in the order in which a project needs them.
JOBS = {
    "Try kneekit without any data": ("demo", "synth"),
    "Prepare the images": ("scan", "cache", "qc", "bench"),
    "Make labels from the reports": ("link", "labels", "explain", "coverage", "regress"),
    "Train and measure a model": ("split", "train", "evaluate", "calibrate"),
    "Improve the labels": ("review", "blend", "lab"),
    "Use a trained model": ("predict", "results", "export", "bundle", "verify"),
}
OTHER_JOBS = "Commands from other packages"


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

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by job, and only then the few options."""
        summaries = {
            name: command.get_short_help_str(limit=200)
            for name in self.list_commands(ctx)
            if (command := self.get_command(ctx, name)) and not command.hidden
        }
        jobs = {
            job: [(name, summaries.pop(name)) for name in names if name in summaries] for job, names in JOBS.items()
        }
        write_sections(formatter, {**jobs, OTHER_JOBS: list(summaries.items())})
        click.Command.format_options(self, ctx, formatter)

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
        message = plain(_with_our_suggestion(error))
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


def _with_our_suggestion(error: click.ClickException) -> str:
    """The error's text. Click's own suggestions are far-fetched, and it knows no command that is loaded on demand."""
    if isinstance(error, click.NoSuchOption) and error.ctx:
        parameters = error.ctx.command.get_params(error.ctx)
        flags = [flag for each in parameters for flag in (*each.opts, *each.secondary_opts) if flag.startswith("--")]
        return f"No such option '{error.option_name}'.{did_you_mean(error.option_name, flags)}"
    unknown = getattr(error, "command_name", None)  # click.NoSuchCommand, which is new in click 8.4
    if unknown and isinstance(error, click.UsageError) and error.ctx and isinstance(error.ctx.command, click.Group):
        return f"No such command '{unknown}'.{did_you_mean(unknown, error.ctx.command.list_commands(error.ctx))}"
    return error.format_message()


def _built_in() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(commands.__path__)]


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="The exit status is 0 when a command is done, 1 when it failed, and 2 when it was called wrongly. It is 3 "
    "when the output was written, but too many studies failed.",
)
@click.version_option(__version__, prog_name="kneekit")
def main() -> None:
    """Train and run models that give a knee MRI study a probability for each finding, such as an ACL tear.

    Start with `kneekit demo`, which runs every step on synthetic knees. On your own data, the usual order is labels,
    cache, train, predict and evaluate. `kneekit COMMAND --help` explains a command and gives an example.
    """
