from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import plain, print_json, print_table, report_notices, say
from kneekit.cli.help import SectionedCommand, option

if TYPE_CHECKING:
    from kneekit.scoring.auc import Estimate, Scorecard
    from kneekit.scoring.evaluation import Evaluation, OperatingPoints
    from kneekit.scoring.performance import Performance


def _cells(estimate: "Estimate | None") -> list[str]:
    return [f"{estimate.auc:.3f}", "{:.3f} to {:.3f}".format(*estimate.interval)] if estimate else ["-", "-"]


def print_scorecard(card: "Scorecard") -> None:
    rows = [[name, *_cells(s.estimate), str(s.positives), str(s.negatives)] for name, s in card.findings.items()]
    rows.append([f"Macro, on {card.studies} studies", *_cells(card.macro), "", ""])
    print_table(["Finding", "AUC", "95% interval", "Positives", "Negatives"], rows)


def _print_performance(performance: "Performance", points: "OperatingPoints") -> None:
    from kneekit.scoring.performance import AT_THRESHOLD, METRICS

    print_scorecard(performance.card)
    figures, overall, at_threshold = performance.figures, [], []
    for finding in performance.card.findings:
        own = [figures[metric][finding] for metric in ("average_precision", "brier")]
        if any(own):
            overall.append([finding, *(figure.shown() if figure else "-" for figure in own)])
        own = [figures[metric][finding] for metric in AT_THRESHOLD]
        if any(own):
            percents = ("{:.0f} ({:.0f}-{:.0f})".format(*(100 * end for end in each)) if each else "-" for each in own)
            at_threshold.append([finding, points.shown(finding), *percents])
    tables = (
        ([METRICS["average_precision"], METRICS["brier"]], overall),
        (["Threshold", *(f"{title} %" for title in AT_THRESHOLD.values())], at_threshold),
    )
    for titles, rows in tables:
        if rows:
            click.echo()
            print_table(["Finding", *titles], rows)


def _print_evaluation(result: "Evaluation", by: str | None) -> None:
    from kneekit.scoring.paired import GAP_TITLES

    _print_performance(result.overall, result.points)
    for value, performance in result.by.items():
        click.echo(plain(f"\n{by}: {value}"))
        _print_performance(performance, result.points)
    if result.comparison:
        click.echo(plain(f"\nAgainst {result.compared[1]}, on {result.comparison.studies} studies"))
        print_table(["Finding", *GAP_TITLES], [[name, *gap.shown()] for name, gap in result.comparison.gaps])
    studies, patients = result.card.studies, result.overall.patients
    whose = f"are of {patients} patients" if patients < studies else "are taken to be of different patients"
    say(f"The {studies} studies {whose}. {result.points.in_words}")


@click.command("evaluate", cls=SectionedCommand)
@click.argument("table", metavar="TABLE_OR_PACKAGE", type=options.PATH)
@option(
    "--truth",
    type=options.PATH,
    required=True,
    metavar="TABLE",
    help="The true labels, with a column for each finding, as in the competition's train.csv.",
)
@option("--report", type=options.PATH, metavar="HTML", help="Also write a page with the tables, curves and methods.")
@option(
    "--figures",
    type=options.PATH,
    metavar="DIR",
    help="Also write that page's figures as SVG and its tables as CSV, into this folder.",
)
@option("--by", metavar="COLUMN", help="Also score each subgroup that this column of --truth names, such as each site.")
@option(
    "--against",
    type=options.PATH,
    metavar="TABLE_OR_PACKAGE",
    help="Also compare the AUCs with those of this table or package, on the same studies.",
)
@option("--folds", type=options.PATH, metavar="FILE", help="Score only the test set of this file from `kneekit split`.")
@option(
    "--threshold",
    multiple=True,
    metavar="X",
    show_default="the one from `kneekit calibrate`, otherwise 0.5",
    help="A score above this is positive. Give a number, or ACL=0.2 for one finding. Or have it chosen on out-of-fold "
    "predictions: 'youden' makes sensitivity plus specificity largest, and sensitivity=0.9 finds that share of "
    "the positives.",
)
@option(
    "--threshold-from",
    type=options.PATH,
    metavar="PACKAGE",
    help="When a table is scored, the package whose out-of-fold predictions choose the threshold.",
)
@options.as_json
@options.label_tables
@options.patient_column
def command(table: Path, truth: Path, as_json: bool, **settings: Any) -> None:
    """Measure how well predictions or labels agree with the truth.

    For each finding, the command prints the AUC, average precision, Brier score, sensitivity, specificity and
    predictive values, with 95% intervals. Patients whom the model was trained on are left out.

    Give a table from `kneekit predict` or `kneekit labels`, or a package from `kneekit train`. A package stands for its
    out-of-fold predictions: those that each of its models made for the studies that it was not trained on.

    \b
    Examples:
      kneekit evaluate labels.csv --truth train.csv
      kneekit evaluate predictions.csv --truth truth.csv --report report.html
    """
    from kneekit.workflows.evaluate import evaluate

    result = evaluate(table, truth, **settings)
    if as_json:
        print_json(result.as_json())
    else:
        _print_evaluation(result, settings["by"])
    for written in filter(None, (settings["report"], settings["figures"])):
        say(f"Wrote {written}.")
    report_notices(result.notices)
