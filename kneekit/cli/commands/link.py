from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_csv, progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.cli.summary import notice_log


@click.command("link", cls=SectionedCommand)
@click.argument("data", type=options.PATH)
@click.argument("table", type=options.PATH)
@option("--out", type=options.PATH, metavar="CSV", show_default="standard output", help="The table to write.")
@option(
    "--id-column",
    default="AccessionNumber",
    metavar="COLUMN",
    show_default=True,
    help="The column of accession numbers. Or name a column of patient IDs, to match by patient and study date.",
)
@option(
    "--report-column",
    multiple=True,
    metavar="COLUMN",
    help="The column of report text. It is renamed to Report, as the other commands expect. Repeat it to join several "
    "columns.",
)
@option("--ignore-leading-zeros", is_flag=True, help="Let 123 match 000123, for a spreadsheet that has lost the zeros.")
@options.split("train")
@options.encoding
@options.workers
@options.log
def command(data: Path, table: Path, out: Path | None, log: Path | None, **settings: Any) -> None:
    """Match the rows of a hospital's table to their DICOM studies.

    DATA is a folder of DICOM files, and TABLE holds reports or labels by accession number. The output is that table
    with a StudyInstanceUID column, by which the other commands know a study.

    A row is kept only if it matches exactly one study, and any patient ID, name, birth date or study date in it agrees
    with that study. The other rows and studies are listed, and left out.

    \b
    Example:
      kneekit link dicom reports.xlsx --out studies.csv \\
          --id-column Accession --report-column Text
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
