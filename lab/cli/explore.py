from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display
from lab.cli import shared


@click.command("explore")
@click.option("--out", type=options.PATH, default="explorer.html", show_default=True, help="The page.")
@click.option("--lam", type=float, multiple=True, help="A lambda to offer. Repeat it.  [default: 0, 0.2, 0.55, 1]")
@click.option("--steps", type=int, default=8000, show_default=True, help="Of Adam, in each run.")
@click.option("--seed", type=click.IntRange(min=0), default=11, show_default=True, help="Draws the labels.")
@options.workers
@options.as_json
def command(out: Path, lam: tuple[float, ...], as_json: bool, **settings: Any) -> None:
    """Write pixel, toy and hsic as one interactive page.

    It holds a training run for every preset, lambda and start, and needs no network.

    Example: kneekit lab explore --out explorer.html
    """
    from lab.workflows.explore import LAMBDAS, explore

    with progress_display() as progress:
        page = explore(out, lams=lam or LAMBDAS, progress=progress, **settings)
    summary = f"{out}: a page of {page.runs} runs."
    shared.report(as_json, {"out": str(out), "runs": page.runs}, lambda: shared.line(summary), page.notices)
