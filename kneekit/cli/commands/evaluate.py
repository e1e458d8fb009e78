from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import plain, print_json, print_table, report_notices, say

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
        click.echo(f"\nAgainst the other table, on {result.comparison.studies} studies")
        print_table(["Finding", *GAP_TITLES], [[name, *gap.shown()] for name, gap in result.comparison.gaps])
    studies, patients = result.card.studies, result.overall.patients
    whose = f"are of {patients} patients" if patients < studies else "are taken to be of different patients"
    say(f"The {studies} studies {whose}. {result.points.in_words}")


@click.command("evaluate")
@click.argument("table", metavar="TABLE_OR_PACKAGE", type=options.PATH)
@click.option("--truth", type=options.PATH, required=True, help="train.csv, or any label table.")
@click.option(
    "--threshold",
    multiple=True,
    metavar="X",
    help="A score above it is positive: 0.3, or ACL=0.2 for one finding. Or choose it on out-of-fold predictions: "
    "youden, or sensitivity=0.9.  [default: the calibrated package's, or 0.5]",
)
@click.option("--threshold-from", type=options.PATH, metavar="PACKAGE", help="Choose it on this package's folds.")
@click.option("--by", metavar="COLUMN", help="Also score each subgroup in this column of the truth.")
@click.option("--against", type=options.PATH, metavar="TABLE_OR_PACKAGE", help="Compare the AUCs with another's.")
@click.option("--folds", type=options.PATH, metavar="FILE", help="Score only this folds file's test set.")
@options.patient_column
@click.option("--report", type=options.PATH, metavar="HTML", help="Write a page with tables, curves and methods.")
@click.option("--figures", type=options.PATH, metavar="FOLDER", help="Write its figures as SVG, and tables as CSV.")
@options.label_tables
@options.as_json
def command(table: Path, truth: Path, as_json: bool, **settings: Any) -> None:
    """Score predictions or labels: AUC, precision, calibration, sensitivity and more, with intervals.

    A package stands for its out-of-fold predictions. Patients whom the model was trained on are left out.

    Example: kneekit evaluate predictions.csv --truth truth.csv --by Site --report report.html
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
