"""``kneekit labels``, and the options that the commands which read reports share."""

from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import NAMED_AT_MOST, progress_display, report_notices, say
from kneekit.findings import REPORT, STUDY_UID, State
from kneekit.notices import Status

lexicons = click.option(
    "--lexicon", "lexicons", type=options.PATH, multiple=True, metavar="FILE", help="Add a TOML file of terms."
)
scores = click.option("--scores", type=options.PATH, metavar="FILE", help="Use this score table, not the built-in one.")
id_column = click.option("--id-column", default=STUDY_UID, show_default=True, help="The column that names each report.")
report_column = click.option("--report-column", default=REPORT, show_default=True, help="The column of report text.")


@click.command("labels")
@click.argument("studies", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The label table to write.")
@click.option("--sides", type=options.PATH, help="A table with a 'side' column, to pick the half of a two-knee report.")
@lexicons
@scores
@options.encoding
@id_column
@report_column
@options.max_failed
def command(
    studies: Path,
    out: Path,
    sides: Path | None,
    lexicons: tuple[Path, ...],
    scores: Path | None,
    encoding: str | None,
    id_column: str,
    report_column: str,
    max_failed: int,
) -> None:
    """Read reports into a score, a confidence and a state for each finding.

    A report of over 100,000 characters is refused by name and its scores are left blank.

    \b
    Example:
      kneekit labels train.csv --out labels.csv
    """
    from kneekit.workflows.labels import labels

    with progress_display() as progress:
        table = labels(
            studies,
            out,
            sides=sides,
            lexicons=lexicons,
            scores=scores,
            encoding=encoding,
            id_column=id_column,
            report_column=report_column,
            progress=progress,
        )
    assert table.states is not None and table.sidecar is not None
    shares = ", ".join(f"{(table.states == state).to_numpy().mean():.0%} {state}" for state in State)
    say(f"Wrote {out}: {len(table.uids):,} {'report' if len(table.uids) == 1 else 'reports'}; findings {shares}.")
    refused = [notice for notice in table.sidecar.notices if table.sidecar.status[notice.where] is Status.FAILED]
    report_notices(notice for notice in table.sidecar.notices if notice not in refused)
    if refused:
        say(f"  {len(refused):>5} {refused[0].code}")
        for notice in refused[:NAMED_AT_MOST]:
            say(f"          {notice}")
    if len(refused) > max_failed:
        raise SystemExit(3)
