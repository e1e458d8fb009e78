"""The ``kneekit`` command: it finds the subcommands, and turns expected failures into one message."""

import importlib
import pkgutil
from importlib.metadata import entry_points

import click

from kneekit.cli import commands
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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KneekitError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}. Check the path and the disk.") from error


def _built_in() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(commands.__path__)]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="kneekit")
def main() -> None:
    """Knee MRI studies and their reports in, twelve probabilities a study out.

    Start with `kneekit demo`. Exit status: 0 done, 1 failed, 2 wrong usage, 3 written but too many studies failed.
    """
