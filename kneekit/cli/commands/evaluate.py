from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_json, print_table, report_notices

if TYPE_CHECKING:
    from kneekit.scoring.auc import Estimate, Scorecard


def _cells(estimate: "Estimate | None") -> list[str]:
    return [f"{estimate.auc:.3f}", "{:.3f} to {:.3f}".format(*estimate.interval)] if estimate else ["-", "-"]


def print_scorecard(card: "Scorecard") -> None:
    rows = [[name, *_cells(s.estimate), str(s.positives), str(s.negatives)] for name, s in card.findings.items()]
    rows.append([f"Macro, on {card.studies} studies", *_cells(card.macro), "", ""])
    print_table(["Finding", "AUC", "95% interval", "Positives", "Negatives"], rows)


@click.command("evaluate")
@click.argument("table", metavar="TABLE_OR_PACKAGE", type=options.PATH)
@click.option("--truth", type=options.PATH, required=True, help="train.csv, or any label table.")
@options.label_tables
@options.as_json
def command(table: Path, truth: Path, as_json: bool, **settings: Any) -> None:
    """Score a submission or a label table by AUC, with intervals.

    A package stands for its out-of-fold predictions. Studies that the model was trained on are left out.

    Example: kneekit evaluate labels.csv --truth data/train.csv
    """
    from kneekit.workflows.evaluate import evaluate

    result = evaluate(table, truth, **settings)
    if as_json:
        print_json(result.as_json())
    else:
        print_scorecard(result.card)
    report_notices(result.notices)
