from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display
from kneekit.cli.help import SectionedCommand, option
from kneekit.cli.summary import finish, notice_log


@click.command("scan", cls=SectionedCommand)
@click.argument("data", type=options.PATH)
@option("--out", type=options.PATH, required=True, metavar="CSV", help="The table to write.")
@options.recipe
@options.overrides
@options.split("train")
@options.only
@options.corrections
@options.workers
@options.log
@options.max_failed
@options.max_degraded
def command(
    data: Path, out: Path, log: Path | None, max_failed: int, max_degraded: int | None, **settings: Any
) -> None:
    """List the series in your data, and which ones a model would see.

    DATA is a folder in the competition's layout, any folder of DICOM files, or a table that lists NIfTI or .npy files.
    The scan is quick, because it reads the headers and only a few slices.

    The output has a row for each stack, which is a set of parallel slices from one series. The row gives its plane,
    contrast, side and slot. A slot is one of the model's inputs, such as the sagittal T1 series, and a stack with no
    slot is not used.

    To correct a side or a slot, edit the table and give it to `kneekit cache` or `kneekit predict` as --corrections.

    \b
    Example:
      kneekit scan data --out series.csv
    """
    from kneekit.workflows.scan import scan

    with notice_log(log, [data, out]) as notices, progress_display() as progress:
        result = scan(data, out, progress=progress, **settings)
        notices += result.tally.notices
    chosen = sum(bool(stack.slot) for stack in result.stacks)
    finish(
        f"Wrote {out}: {len(result.stacks)} stacks, {chosen} of them in slots.", result.tally, max_failed, max_degraded
    )
