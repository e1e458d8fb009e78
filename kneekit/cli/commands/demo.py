from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.commands.evaluate import print_scorecard
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option


@click.command("demo", cls=SectionedCommand)
@click.argument("folder", metavar="[DIR]", type=options.PATH, default="demo")
@option(
    "--studies",
    type=click.IntRange(min=10),
    default=600,
    metavar="N",
    show_default=True,
    help="The number of studies to train on.",
)
@option(
    "--test-studies",
    type=click.IntRange(min=1),
    default=150,
    metavar="N",
    show_default=True,
    help="The number of further studies to score the model on.",
)
@options.seed
@options.overrides
@options.workers
def command(folder: Path, **settings: Any) -> None:
    """Run the whole pipeline on synthetic knees, to see how it works.

    The demo makes studies and reports, labels and caches them, trains a small model, and scores it. It prints the
    command for each step. It takes a few minutes on two cores, and needs no network and no GPU.

    Everything is written to DIR, which is `demo` by default. Open report.html there when it has finished. An earlier
    demo in DIR is replaced, and any result that you have changed is moved aside.

    \b
    Example:
      kneekit demo
    """
    from kneekit.workflows.demo import CAVEAT, demo

    with progress_display() as progress:
        result = demo(folder, progress=progress, on_step=lambda step: say(f"kneekit {step}"), **settings)
    print_scorecard(result.card)
    report_notices(result.notices)
    say(f"{CAVEAT}\nDone in {result.seconds:.0f} s. Open {result.report}.")
