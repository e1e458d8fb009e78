from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of


@click.command("results", cls=SectionedCommand)
@click.argument("predictions", type=options.PATH)
@option(
    "--out", type=options.PATH, required=True, metavar="FILE", help="The workbook (.xlsx) or the page (.html) to write."
)
@option(
    "--data",
    type=options.PATH,
    help="Where to find the accession numbers and dates: the folder of DICOM files, or a table that has them.",
)
@option(
    "--threshold",
    multiple=True,
    metavar="X",
    show_default="the one from `kneekit calibrate`, otherwise 0.5",
    help="A score above this is positive. Give a number, or ACL=0.2 for one finding.",
)
@options.findings
@options.id_column
@options.encoding
def command(predictions: Path, out: Path, **settings: Any) -> None:
    """Turn predictions into a list that a colleague can read.

    PREDICTIONS is the table that `kneekit predict` wrote. Each study is listed with its accession number, date, side
    and status, and the findings that are over their thresholds. A study that failed is listed with the reason, and with
    no scores. The list is for research only.

    \b
    Example:
      kneekit results predictions.csv --data dicom --out results.xlsx
    """
    from kneekit.workflows.results import results

    with progress_display() as progress:
        result = results(predictions, out, progress=progress, **settings)
    hint = "" if settings["data"] else " Pass --data to add accession numbers and dates."
    say(f"Wrote {out}: {count_of(len(result.table), 'study', 'studies')}.{hint}")
    report_notices(result.notices)
