from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.errors import count_of
from lab.cli import shared

SHOWN = 10


@click.command("agree")
@shared.tables
@click.option("--out", type=options.PATH, help="Write every disagreement to this table.")
@shared.plot
@options.label_tables
@options.as_json
@shared.unused_seed
def command(tables: tuple[Path, ...], out: Path | None, plot: Path | None, as_json: bool, **settings: Any) -> None:
    """Measure kappa between sources, and list their disagreements.

    TABLES are label tables, or one long item,source,label table. No truth is needed. A score above 0.5 is positive,
    and a blank or silent cell is left out. Sources that share a mistake agree, so kappa is not accuracy.

    Example: kneekit lab agree rules.csv llm.csv --out disagreements.csv
    """
    from lab.workflows.agree import agree

    shared.check_plot(plot, [*tables, out])
    result = agree(tables, out, **settings)

    def show() -> None:
        rows = []
        for finding, kappa in result.kappa.items():
            pairs = result.pairs[finding].values()
            lowest = min((pair.kappa for pair in pairs if pair.kappa is not None), default=None)
            disputed = sum(each.finding == finding for each in result.disagreements)
            shared_items = max(pair.items for pair in pairs)
            rows.append(
                [finding or "all", shared.number(kappa), shared.number(lowest), str(shared_items), str(disputed)]
            )
        header = ["finding", "kappa", "lowest pair's", "most items shared", "disputed"]
        if len(result.sources) == 2:
            header, rows = ["finding", "kappa", "items shared", "disputed"], [row[:2] + row[3:] for row in rows]
        print_table(header, rows)
        shared.line(f"\n{count_of(len(result.disagreements), 'disagreement')}{f', all in {out}' if out else ''}.")
        for each in result.disagreements[:SHOWN]:
            by_label = {label: [s for s, own in each.labels.items() if own == label] for label in each.labels.values()}
            sides = (
                f"{label} from {', '.join(who) if len(who) < 4 else len(who)}"
                for label, who in sorted(by_label.items())
            )
            shared.line(f"  {each.item}{f', {each.finding}' if each.finding else ''}: {'; '.join(sides)}")
        if len(result.disagreements) > SHOWN and not out:
            shared.line("  --out FILE lists them all.")

    shared.report(as_json, result.as_json(), show, result.notices)
    if plot:
        from lab.plots.agreement import kappa_figure

        shared.save_plot(kappa_figure(result), plot)
