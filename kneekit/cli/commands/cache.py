import re
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display
from kneekit.cli.summary import finish, notice_log


def _shard(ctx: click.Context, parameter: click.Parameter, value: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", value)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write I/N with I counting from 0, as in 0/4 to 3/4")
    return int(match[1]), int(match[2])


@click.command("cache")
@click.argument("data", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The cache folder.")
@click.option(
    "--split", type=click.Choice(["train", "test"]), help="Of a competition root.  [default: the cache's, or train]"
)
@options.recipe
@options.overrides
@options.only
@options.corrections
@options.workers
@click.option("--shard", default="0/1", metavar="I/N", callback=_shard, help="Every N-th study, from the I-th.")
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, which must share the disk.")
@options.log
@options.max_failed
@options.max_degraded
def command(
    data: Path, out: Path, log: Path | None, max_failed: int, max_degraded: int | None, **settings: Any
) -> None:
    """Decode every study once, into the canonical view.

    DATA is a competition root, any folder tree of DICOM files, or a table that lists NIfTI or .npy files.

    Running it again resumes: it builds only the studies that are new, whose files or settings have changed, whose
    files could not all be opened, or whose cached pixels are damaged. The cache's own recipe and corrections hold
    unless others are given, and a good study is never replaced by a worse one.

    Example: kneekit cache data --out cache --set image.size=224
    """
    from kneekit.workflows.cache import build_cache

    with notice_log(log, [data, out]) as notices, progress_display() as progress:
        result = build_cache(data, out, progress=progress, **settings)
        notices += result.tally.notices
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(result.outcomes.items()))
    finish(f"Cache {out}: {outcomes or 'no study in this shard'}.", result.tally, max_failed, max_degraded)
