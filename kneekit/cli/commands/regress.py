"""``kneekit regress``."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kneekit.cli import options
from kneekit.cli.console import NAMED_AT_MOST, print_json, print_table, progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import some_of

if TYPE_CHECKING:
    from kneekit.testing.regression import Figures, Regression

_OTHER_TOOL = "Testing a tool that is not a Python function"


@click.command("regress", cls=SectionedCommand)
@click.argument("golden", type=options.PATH, required=False)
@option(
    "--extractor",
    metavar="MODULE:FUNCTION",
    help="Test your own Python function, which takes a report's text and returns its findings.",
)
@option(
    "--baseline",
    type=options.PATH,
    metavar="CSV",
    show_default="for the built-in reader, GOLDEN/baseline.csv",
    help="The earlier answers to compare with.",
)
@option(
    "--save",
    type=options.PATH,
    metavar="CSV",
    help="Save the answers as a baseline. Saving over the current baseline accepts the changes.",
)
@option(
    "--finding",
    "findings",
    multiple=True,
    metavar="NAME",
    show_default="the competition's twelve, or your own that the golden reports list",
    help="A finding to test. Repeat it for each finding.",
)
@options.lexicons
@options.scores
@options.as_json
@option(
    "--export",
    type=options.PATH,
    metavar="CSV",
    section=_OTHER_TOOL,
    help="First, write the golden reports as a table for the tool to read. Nothing is tested.",
)
@option(
    "--table",
    type=options.PATH,
    metavar="TABLE",
    section=_OTHER_TOOL,
    help="Then test the label table that the tool made from them.",
)
@options.id_column
@options.encoding
def command(
    golden: Path | None,
    extractor: str | None,
    table: Path | None,
    baseline: Path | None,
    save: Path | None,
    export: Path | None,
    findings: tuple[str, ...],
    id_column: str,
    encoding: str | None,
    lexicons: tuple[Path, ...],
    scores: Path | None,
    as_json: bool,
) -> None:
    """Test a report reader on reports whose right answers are known.

    GOLDEN is a TOML file of such golden reports, or a folder of them. The default is kneekit's own set, which is
    model-written and model-labelled.

    The exit status is 1 if the reader does worse than its baseline, which is a table of its earlier answers. With no
    baseline it must do well above chance, unless you save its answers as the first baseline.

    \b
    Examples:
      kneekit regress --lexicon mine.toml
      kneekit regress --extractor my_rules:extract --save before.csv
      kneekit regress --extractor my_rules:extract --baseline before.csv
    """
    from kneekit.reports import ReportError
    from kneekit.testing.regression_run import check_one_reader
    from kneekit.workflows.regress import export_golden, regress

    if export is not None:
        if extractor or table or baseline or save or lexicons or scores or as_json:
            raise click.UsageError("--export only writes the reports. Run it alone, and then score with --table.")
        say(f"Wrote {export}: {export_golden(export, golden, findings):,} reports.")
        return
    try:
        check_one_reader(extractor, table, lexicons, scores)
    except ReportError as error:
        raise click.UsageError(str(error)) from error
    with progress_display() as progress, redirect_stdout(sys.stderr):  # an extractor's prints are no part of the result
        regression = regress(
            golden,
            extractor=extractor,
            table=table,
            baseline=baseline,
            save=save,
            findings=findings,
            id_column=id_column,
            encoding=encoding,
            lexicons=lexicons,
            scores=scores,
            progress=progress,
        )
    if as_json:
        print_json(regression.as_json())
    else:
        _print(regression)
    if golden is None and extractor is None and table is None:
        say("kneekit's own reader was developed on these reports, so its figures on them are not its accuracy.")
    if regression.unanswered:
        say(f"{table}: lacks {some_of(regression.unanswered)}, which count as silent.")
    if regression.new:
        say(f"{regression.baseline}: lacks {some_of(regression.new)}, which are not compared.")
    if regression.baseline is None:
        say(f"{regression.reports:,} reports, and no baseline to compare with.")
    else:
        auc = "" if regression.auc_change is None else f", macro AUC {regression.auc_change:+.4f}"
        verdict = "Regression" if regression.got_worse else "No regression"
        counts = f"{regression.overall.worse} cells worse, {regression.overall.better} better{auc}"
        say(f"{verdict} against {regression.baseline}: {counts}.")
    if regression.worthless is not None:
        unsaved = "" if save is None else " Nothing was saved."
        say(f"Failed: {table or extractor or 'the reader'} {regression.worthless}.{unsaved}")
        raise SystemExit(1)
    if regression.unproven is not None:
        say(f"Failed: {regression.unproven}. To start from these answers, --save them and give that as --baseline.")
    if save is not None:
        say(f"Saved the baseline {save}.")
    report_notices(regression.notices)
    accepted = (
        save is not None and regression.baseline is not None and save.resolve() == Path(regression.baseline).resolve()
    )
    if regression.regressed and not accepted:
        raise SystemExit(1)


def _print(regression: "Regression") -> None:
    groups = {
        "Language": {**regression.by_language, "all": regression.overall},
        "Finding": regression.by_finding,
        "Kind": regression.by_kind,
    }
    for title, group in groups.items():
        if group:
            header = [title, "Cells", "AUC", "Missed", "False", "Right", "Better", "Worse"]
            print_table(header, (_row(name, figures) for name, figures in group.items()))
            click.echo()
    if changes := regression.changes:
        rows = (
            [c.report, c.finding, c.golden, c.before, c.now, "worse" if c.worse else "better"]
            for c in changes[:NAMED_AT_MOST]
        )
        print_table(["Report", "Finding", "Golden", "Before", "Now", "Change"], rows, left=6)
        if len(changes) > NAMED_AT_MOST:
            click.echo(f"and {len(changes) - NAMED_AT_MOST} more; --json lists them all")


def _row(name: str, figures: "Figures") -> list[str]:
    shares = ["" if share is None else f"{share:.1%}" for share in (figures.missed, figures.false, figures.right)]
    auc = "" if figures.macro_auc is None else f"{figures.macro_auc:.3f}"
    return [name, f"{figures.cells:,}", auc, *shares, str(figures.better or ""), str(figures.worse or "")]
