from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.errors import count_of
from lab.cli import shared


@click.command("fuse")
@shared.tables
@click.option("--method", type=click.Choice(["mean", "majority", "dawid-skene"]), default="mean", show_default=True)
@click.option("--out", type=options.PATH, required=True, help="The fused table.")
@shared.plot
@options.label_tables
@options.as_json
@shared.unused_seed
def command(tables: tuple[Path, ...], out: Path, plot: Path | None, as_json: bool, **settings: Any) -> None:
    """Fuse several sources' labels into one table.

    TABLES are label tables, or one long table with the columns item, source, label and optionally finding. Blank and
    silent cells are abstentions. Dawid-Skene learns whom to trust, but is misled by sources that share their errors.

    Example: kneekit lab fuse a.csv b.csv c.csv --method dawid-skene --out fused.csv
    """
    from lab.workflows.fuse import fuse

    shared.check_plot(plot, [*tables, out])
    fused = fuse(tables, out, **settings)

    def show() -> None:
        shared.line(f"{out}: {count_of(fused.items, 'item')} from {len(fused.sources)} sources, by {fused.method}.")
        if fused.rates:
            shared.line()
            shared.show_rates(fused.rates)
        elif fused.models:
            shared.line()
            rows = ([name or "all", *map(shared.number, model.priors_)] for name, model in fused.models.items())
            print_table(["prior", *fused.classes], rows)

    shared.report(as_json, fused.as_json() | {"rates": shared.rates_as_json(fused.rates)}, show, fused.notices)
    if plot:
        from lab.plots.sources import fusion_figure

        shared.save_plot(fusion_figure(fused), plot)
