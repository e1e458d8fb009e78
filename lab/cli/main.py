"""The ``kneekit lab`` group. ``kneekit --help`` loads it, so nothing heavy is imported here."""

import importlib

import click

from kneekit.cli.help import write_sections

# The commands by the user's question, in the order in which they are best met.
JOBS = {
    "Judge and combine several sources of labels": ("agree", "fuse"),
    "Choose between label tables": ("compare", "plan", "interval"),
    "Train a model on several sources": ("train", "simulate"),
    "Learn how a model of label errors behaves": ("explore", "pixel", "toy", "hsic"),
}
NAMES = tuple(name for names in JOBS.values() for name in names)


class _LabCommands(click.Group):
    """Each command is a module of ``lab.cli``."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in NAMES else None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by job, and only then the options."""
        summaries = {name: _command(name).get_short_help_str(limit=200) for name in NAMES}
        write_sections(formatter, {job: [(name, summaries[name]) for name in names] for job, names in JOBS.items()})
        click.Command.format_options(self, ctx, formatter)


def _command(name: str) -> click.Command:
    found: click.Command = importlib.import_module(f"lab.cli.{name}").command
    return found


@click.group("lab", cls=_LabCommands)
def command() -> None:
    """Find out which labels to trust, and combine labels from several sources.

    Labels have errors, whether they come from a reader, a rule set or a model. These commands measure those errors
    and work around them. Most do best with annotations: labels that you trust for a few of the studies, given with
    --truth. Each command has a --help of its own.

    \b
    Example:
      kneekit lab agree rules.csv llm.csv --truth train.csv
    """
