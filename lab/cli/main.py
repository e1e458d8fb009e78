"""The ``kneekit lab`` group. ``kneekit --help`` loads it, so nothing heavy is imported here."""

import importlib

import click

NAMES = ("pixel", "toy", "hsic", "explore", "agree", "fuse", "simulate", "train", "interval", "compare", "plan")


class _LabCommands(click.Group):
    """One module of ``lab.cli`` a command, listed in the order in which they are best met."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in NAMES:
            return None
        found: click.Command = importlib.import_module(f"lab.cli.{cmd_name}").command
        return found


@click.group("lab", cls=_LabCommands)
def command() -> None:
    """Model label noise, and tell whether one label table beats another.

    \b
    To see how the trace penalty behaves:  pixel, toy, hsic, explore
    To learn from several sources:         agree, fuse, simulate, train
    To choose between label tables:        interval, compare, plan

    Example: kneekit lab compare lexicon.csv llm.csv --truth train.csv
    """
