from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from lab.cli import shared


@click.command("plan")
@shared.tables
@shared.truth
@click.option("--budget", type=int, required=True, help="How many (study, finding) cells can be annotated.")
@click.option("--out", type=options.PATH, required=True, help="The worklist.")
@shared.blank_score
@options.seed
@shared.plot
@options.findings
@options.id_column
@options.encoding
@shared.truth_blank
@options.empty_rows
@options.grades
@options.as_json
def command(
    tables: tuple[Path, ...], truth: Path, out: Path, plot: Path | None, as_json: bool, **settings: Any
) -> None:
    """List the cells whose annotation would best settle a comparison.

    Fill in the list's label column from the images, with 1 or 0, and give it to `kneekit lab compare --worklist`.
    Keep it out of train.csv: its cells are picked for being disputed, and would bias a plain AUC.

    Example: kneekit lab plan rules.csv llm.csv --truth data/train.csv --budget 696 --out worklist.csv
    """
    if len(tables) < 2:
        raise click.UsageError("Give two or more tables.")
    from lab.workflows.plan import plan

    shared.check_plot(plot, [*tables, truth, out])
    result = plan(tables, truth, out, **settings)

    def show() -> None:
        shared.line(f"{out}: {result.cells} cells in {result.studies} studies.\n")
        print_table(["finding", "cells"], ([finding, str(count)] for finding, count in result.by_finding.items()))
        shared.line()
        for pair in result.pairs:
            shared.line(
                f"{pair.first} minus {pair.second}: known to ±{pair.half_width_now:.3f} now, "
                f"and to about ±{pair.half_width_expected:.3f} once the list is filled in."
            )

    shared.report(as_json, asdict(result), show, result.notices)
    if plot:
        from lab.plots.comparison import plan_figure

        shared.save_plot(plan_figure(result), plot)
