from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.errors import count_of


@click.command("export")
@click.argument("package", type=options.PATH)
@click.option(
    "--check-on",
    type=options.PATH,
    metavar="DATA_OR_CACHE",
    help="The studies on which INT8 must agree with fp32.  [default: the training cache, if it is beside the package]",
)
@click.option("--int8/--no-int8", default=True, show_default=True, help="Whether to try the encoder in 8-bit integers.")
@options.split("train")
@options.workers
def command(package: Path, **settings: Any) -> None:
    """Add ONNX models to a package, for prediction on a CPU.

    `predict` then uses ONNX Runtime where there is no GPU, and does not import torch. An encoder is kept in INT8 only
    if that is faster and agrees with fp32 on real studies.

    Example: kneekit export package --check-on cache
    """
    from kneekit.workflows.export import export

    with progress_display() as progress:
        result = export(package, progress=progress, **settings)
    say(f"{package}: has ONNX models of {count_of(len(result.members), 'member')}.")
    for member in result.members:
        say(f"  {member.name}: {'INT8' if member.int8 else 'fp32'}. {member.reason}")
    report_notices(result.notices, lost={notice.where for notice in result.notices})
