from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared


@click.command("plan", cls=SectionedCommand)
@shared.tables
@shared.truth
@option("--budget", type=int, metavar="N", required=True, help="How many cells you can annotate, from 10 up.")
@option("--out", type=options.PATH, metavar="FILE", required=True, help="The worklist to write, as a CSV file.")
@shared.blank_score
@options.seed
@shared.plot
@shared.compared_tables
@options.as_json
def command(
    tables: tuple[Path, ...], truth: Path, out: Path, plot: Path | None, as_json: bool, **settings: Any
) -> None:
    """List the cells whose annotation would best settle a comparison.

    A cell is one finding of one study. TABLES are two or more label tables, or packages. The cells are drawn at
    random, with higher chances for those on which the tables disagree.

    Read each listed study's images, and put 1 (present) or 0 (absent) in the label column. Then give the list to
    `kneekit lab compare --worklist`. Do not copy these labels into train.csv: they are the disputed cells, and would
    bias an ordinary AUC.

    \b
    Example:
      kneekit lab plan a.csv b.csv --truth train.csv --budget 696 --out list.csv
    """
    if len(tables) < 2:
        raise click.UsageError("A plan settles a comparison, so give two or more tables.")
    from lab.workflows.plan import plan

    shared.check_plot(plot, [*tables, truth, out])
    result = plan(tables, truth, out, **settings)

    def show() -> None:
        shared.line(f"{out}: {result.cells} cells in {result.studies} studies.\n")
        print_table(["finding", "cells"], ([finding, str(count)] for finding, count in result.by_finding.items()))
        shared.line()
        for pair in result.pairs:
            shared.line(
                f"The difference between {pair.first} and {pair.second} is known to ±{pair.half_width_now:.3f} now, "
                f"and will be to about ±{pair.half_width_expected:.3f} once the list is filled in."
            )
        shared.line(
            "Put 1 (present) or 0 (absent) in its label column, and give it to `kneekit lab compare --worklist`."
        )

    shared.report(as_json, asdict(result), show, result.notices)
    if plot:
        from lab.plots.comparison import plan_figure

        shared.save_plot(plan_figure(result), plot)
