from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display
from kneekit.cli.summary import finish, notice_log


@click.command("scan")
@click.argument("data", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The series table to write.")
@options.split("train")
@options.recipe
@options.overrides
@options.only
@options.corrections
@options.workers
@options.log
@options.max_failed
@options.max_degraded
def command(
    data: Path, out: Path, log: Path | None, max_failed: int, max_degraded: int | None, **settings: Any
) -> None:
    """List every stack with its plane, contrast, side and slot.

    DATA is a competition root or any folder tree of DICOM files, or a table that lists NIfTI or .npy files. The
    headers are read, and the middle slice of each slot. To correct a side or a slot, edit the output and pass it to
    `cache` or `predict` as --corrections.

    Example: kneekit scan data --out series.csv
    """
    from kneekit.workflows.scan import scan

    with notice_log(log, [data, out]) as notices, progress_display() as progress:
        result = scan(data, out, progress=progress, **settings)
        notices += result.tally.notices
    chosen = sum(bool(stack.slot) for stack in result.stacks)
    finish(
        f"Wrote {out}: {len(result.stacks)} stacks, {chosen} of them in slots.", result.tally, max_failed, max_degraded
    )
