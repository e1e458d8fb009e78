"""``kneekit coverage``."""

from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import plain, print_json, print_table, progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.findings import FINDINGS


@click.command("coverage", cls=SectionedCommand)
@click.argument("studies", type=options.PATH)
@option("--plot", type=options.PATH, metavar="PNG", help="Also draw the shares of silent reports as a heat map.")
@option("--out", type=options.PATH, metavar="CSV", help="Also write the shares of silent reports as a table.")
@option(
    "--top",
    type=click.IntRange(min=1),
    default=15,
    metavar="N",
    show_default=True,
    help="How many unknown words to list for each language.",
)
@options.lexicons
@options.as_json
@options.id_column
@options.report_column
@options.encoding
def command(studies: Path, plot: Path | None, out: Path | None, as_json: bool, **settings: Any) -> None:
    """Show what the built-in report reader may miss in your reports.

    STUDIES is a table with a report in each row. For each language and finding, the command prints the share of reports
    that are silent, which means that the reader found nothing in them about that finding. It then lists common words
    that the reader does not know. You can teach it those with --lexicon.

    \b
    Example:
      kneekit coverage train.csv --plot coverage.png
    """
    from kneekit.workflows.coverage import coverage

    with progress_display() as progress:
        result = coverage(studies, out=out, plot=plot, progress=progress, **settings)
    if as_json:
        print_json(result.as_json())
    else:
        rows = [[finding, *(f"{share:.0%}" for share in result.silence[finding])] for finding in FINDINGS]
        rows.append(["Mean", *(f"{share:.0%}" for share in result.silence.mean(axis=1))])
        print_table(["Silent on", *result.reports], [*rows, ["Reports", *map("{:,}".format, result.reports.values())]])
        if result.unmatched:
            click.echo(
                "\nUnmatched words, which stand near knee anatomy and are unknown to the reader, with the number of "
                "reports that have each:"
            )
        for language, words in result.unmatched.items():
            click.echo(plain(f"  {language}  " + ", ".join(f"{word} {count}" for word, count in words)))
    for path in filter(None, (out, plot)):
        say(f"Wrote {path}.")
    report_notices(result.notices)
