from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.commands.evaluate import print_scorecard
from kneekit.cli.console import progress_display, say


@click.command("demo")
@click.argument("folder", metavar="[DIR]", type=options.PATH, default="demo")
@options.seed
@click.option("--studies", type=click.IntRange(min=10), default=600, show_default=True, help="Training studies.")
@click.option("--test-studies", type=click.IntRange(min=1), default=150, show_default=True, help="Unseen studies.")
@options.overrides
@options.workers
def command(folder: Path, **settings: Any) -> None:
    """Run the whole pipeline on phantom knees.

    It takes a few minutes on two cores, and needs no network and no GPU. DIR, by default `demo`, gets the data,
    labels, cache, package, submission and report.html. An earlier demo there is replaced; results that you have
    changed are moved aside.

    Example: kneekit demo
    """
    from kneekit.workflows.demo import CAVEAT, demo

    with progress_display() as progress:
        result = demo(folder, progress=progress, on_step=lambda step: say(f"kneekit {step}"), **settings)
    print_scorecard(result.card)
    for notice in result.notices:
        say(f"{notice.code}: {notice}")
    say(f"{CAVEAT}\nDone in {result.seconds:.0f} s. Open {result.report}.")
