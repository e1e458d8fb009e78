from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option


@click.command("qc", cls=SectionedCommand)
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@option("--out", type=options.PATH, default="qc.html", metavar="HTML", show_default=True, help="The page to write.")
@option(
    "--study", "studies", multiple=True, metavar="UID", help="Show the slices of this study. Repeat it for several."
)
@option(
    "--sheets",
    type=click.IntRange(min=0),
    default=6,
    metavar="N",
    show_default=True,
    help="Without --study, show the slices of this many of the most doubtful studies.",
)
def command(cache: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Write a page for checking a cache by eye before you train.

    CACHE is the folder that `kneekit cache` wrote, or several such folders. The quality-control page names the studies
    that failed or are in doubt, each with its reason. It also shows which kinds of series the studies have, their
    sides, notices and brightness, mean images, and the slices of some studies. It holds no patient's name.

    \b
    Example:
      kneekit qc cache --out qc.html
    """
    from kneekit.cache.store import open_cache
    from kneekit.workflows.qc import qc

    opened = open_cache(cache)
    with progress_display() as progress:
        doubts = qc(opened, out, progress=progress, **settings)
    say(f"Wrote {out}: {len(doubts)} studies, {sum(bool(doubt.reasons) for doubt in doubts)} of them in doubt.")
    report_notices(opened.failures)
