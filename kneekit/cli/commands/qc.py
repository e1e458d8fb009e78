from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say


@click.command("qc")
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@click.option("--out", type=options.PATH, default="qc.html", show_default=True, help="The page to write.")
@click.option("--study", "studies", multiple=True, metavar="UID", help="Show this study. May be repeated.")
@click.option(
    "--sheets", type=click.IntRange(min=0), default=6, show_default=True, help="Else, show the most doubtful."
)
def command(cache: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Write one page that shows whether a cache is sound.

    It names the studies that failed or are in doubt, each with its reason, and has slot coverage, sides, notices,
    histograms, mean images and contact sheets. It holds no patient's name.

    Example: kneekit qc cache --out qc.html
    """
    from kneekit.cache.store import open_cache
    from kneekit.workflows.qc import qc

    opened = open_cache(cache)
    with progress_display() as progress:
        doubts = qc(opened, out, progress=progress, **settings)
    say(f"Wrote {out}: {len(doubts)} studies, {sum(bool(doubt.reasons) for doubt in doubts)} of them in doubt.")
    report_notices(opened.failures)
