from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of


@click.command("export", cls=SectionedCommand)
@click.argument("package", type=options.PATH)
@option(
    "--check-on",
    type=options.PATH,
    metavar="DATA_OR_CACHE",
    show_default="the training cache, if it lies beside the package",
    help="The studies on which the 8-bit version is checked. Without any, it is not kept.",
)
@option("--int8/--no-int8", default=True, show_default=True, help="Whether to try the 8-bit version at all.")
@options.split("train")
@options.workers
def command(package: Path, **settings: Any) -> None:
    """Make a package predict faster on a machine with no GPU.

    PACKAGE is the folder that `kneekit train` wrote. The command adds an ONNX copy of each of its models. Where there
    is no GPU, `kneekit predict` then runs those with ONNX Runtime, and does not load torch. This needs kneekit's `onnx`
    extra.

    It also tries a version that computes in 8-bit integers (INT8), and keeps it only if it is faster and agrees with
    the original on your studies.

    \b
    Example:
      kneekit export package --check-on cache
    """
    from kneekit.workflows.export import export

    with progress_display() as progress:
        result = export(package, progress=progress, **settings)
    say(f"{package}: has ONNX models of {count_of(len(result.members), 'member')}.")
    for member in result.members:
        say(f"  {member.name}: {'INT8' if member.int8 else 'fp32'}. {member.reason}")
    report_notices(result.notices, lost={notice.where for notice in result.notices})
