from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_csv, progress_display, report_notices, say
from kneekit.cli.summary import notice_log


@click.command("link")
@click.argument("data", type=options.PATH)
@click.argument("table", type=options.PATH)
@click.option("--out", type=options.PATH, help="The table to write.  [default: standard output]")
@click.option(
    "--id-column",
    default="AccessionNumber",
    show_default=True,
    help="The column of accession numbers, or of patients' IDs.",
)
@click.option("--report-column", multiple=True, help="The column to rename to Report. Repeat it to join several.")
@click.option("--ignore-leading-zeros", is_flag=True, help="Let 123 match 000123.")
@options.split("train")
@options.encoding
@options.workers
@options.log
def command(data: Path, table: Path, out: Path | None, log: Path | None, **settings: Any) -> None:
    """Join a table to its studies by accession number, or by patient and date.

    Each row that matches exactly one study gets its StudyInstanceUID. Any patient ID, name, birth date or study
    date in the table must agree with that study. The other rows and studies are left out, and listed here and in any
    --log.

    Example: kneekit link dicom reports.xlsx --id-column Accession --report-column Text --out studies.csv
    """
    from kneekit.tables.csv_writer import format_table
    from kneekit.workflows.link import link

    with notice_log(log, [data, table, out]) as notices, progress_display() as progress:
        result = link(data, table, out, progress=progress, **settings)
        notices += result.notices
    if out is None:
        print_csv(format_table(result.header, result.rows))
    say(f"Linked {len(result.rows)} rows to their studies{f' in {out}' if out else ''}.")
    report_notices(result.notices)
