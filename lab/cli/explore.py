from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared


@click.command("explore", cls=SectionedCommand)
@option(
    "--out",
    type=options.PATH,
    metavar="FILE",
    default="explorer.html",
    show_default=True,
    help="The web page to write.",
)
@option(
    "--lam",
    type=float,
    metavar="NUMBER",
    multiple=True,
    help="A weight of the trace penalty (lambda) for the page to offer. Repeat the option for several.  "
    "[default: 0, 0.2, 0.55, 1]",
)
@shared.toy_steps
@shared.toy_seed
@options.workers
@options.as_json
def command(out: Path, lam: tuple[float, ...], as_json: bool, **settings: Any) -> None:
    """Write an interactive web page that teaches the trace penalty.

    The trace penalty is a way to train on labels from several unreliable annotators. The page explains it from the
    beginning, with the experiments of the pixel, toy and hsic commands. It is one file, and needs no network.

    \b
    Example:
      kneekit lab explore --out explorer.html
    """
    from lab.workflows.explore import LAMBDAS, explore

    with progress_display() as progress:
        page = explore(out, lams=lam or LAMBDAS, progress=progress, **settings)
    summary = f"Wrote {out}, with {page.runs} training runs. Open it in a web browser."
    shared.report(as_json, {"out": str(out), "runs": page.runs}, lambda: shared.line(summary), page.notices)
