from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.errors import count_of


@click.command("results")
@click.argument("predictions", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The workbook (.xlsx) or the page (.html) to write.")
@click.option("--data", type=options.PATH, help="The DICOM files, or a table, for accession numbers and dates.")
@click.option(
    "--threshold",
    multiple=True,
    metavar="X",
    help="A number, or ACL=0.2 for one finding.  [default: the calibrated package's, or 0.5]",
)
@options.findings
@options.id_column
@options.encoding
def command(predictions: Path, out: Path, **settings: Any) -> None:
    """List each study's findings for a colleague, for research only.

    A study has its accession number, date, side and status. One that failed has its reason, and no scores.

    Example: kneekit results predictions.csv --data dicom --out results.xlsx
    """
    from kneekit.workflows.results import results

    with progress_display() as progress:
        result = results(predictions, out, progress=progress, **settings)
    hint = "" if settings["data"] else " Pass --data to add accession numbers and dates."
    say(f"Wrote {out}: {count_of(len(result.table), 'study', 'studies')}.{hint}")
    report_notices(result.notices)
