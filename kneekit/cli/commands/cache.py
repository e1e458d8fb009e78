import re
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display
from kneekit.cli.help import SectionedCommand, option
from kneekit.cli.summary import finish, notice_log


def _shard(ctx: click.Context, parameter: click.Parameter, value: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", value)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write it as I/N, with I counting from 0. Four jobs are 0/4, 1/4, 2/4 and 3/4.")
    return int(match[1]), int(match[2])


@click.command("cache", cls=SectionedCommand)
@click.argument("data", type=options.PATH)
@option("--out", type=options.PATH, required=True, metavar="DIR", help="The cache folder to write or bring up to date.")
@options.recipe
@options.overrides
@option(
    "--split",
    type=click.Choice(["train", "test"]),
    show_default="the cache's if there is one, otherwise train",
    help="Which studies to read from a folder in the competition's layout.",
)
@options.only
@options.corrections
@options.workers
@option(
    "--shard",
    default="0/1",
    metavar="I/N",
    callback=_shard,
    section=options.MACHINE,
    show_default="all the studies",
    help="Share the work among N jobs, of which this is number I, counting from 0.",
)
@option(
    "--scheduler",
    metavar="ADDRESS",
    section=options.MACHINE,
    help="Do the work on this Dask cluster. Its workers must see DATA and --out under the same paths.",
)
@options.log
@options.max_failed
@options.max_degraded
def command(
    data: Path, out: Path, log: Path | None, max_failed: int, max_degraded: int | None, **settings: Any
) -> None:
    """Prepare the images once, as a cache that training reads quickly.

    DATA is a folder in the competition's layout, any folder of DICOM files, or a table that lists NIfTI or .npy files.
    The cache has one file for each study, with its chosen series cropped, scaled and turned to one standard view, in
    which every knee looks like a left knee.

    Run the command again to resume it or to add studies. It rebuilds a study only if its files or settings have
    changed, some of its files could not be opened, or its cached file is damaged. The cache remembers its recipe and
    corrections, and a good study is never replaced by a worse one.

    \b
    Example:
      kneekit cache data --out cache --set image.size=224
    """
    from kneekit.workflows.cache import build_cache

    with notice_log(log, [data, out]) as notices, progress_display() as progress:
        result = build_cache(data, out, progress=progress, **settings)
        notices += result.tally.notices
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(result.outcomes.items()))
    finish(f"Cache {out}: {outcomes or 'no study in this shard'}.", result.tally, max_failed, max_degraded)
