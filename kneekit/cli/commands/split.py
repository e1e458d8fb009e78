from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, report_notices, say


@click.command("split")
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@click.option("--out", type=options.PATH, required=True, help="The folds file. If it exists, new studies join it.")
@click.option("--labels", type=options.PATH, multiple=True, help="The labels to balance. May be repeated.")
@click.option("--studies", type=options.PATH, help="Reports, annotations and other columns, as in train.csv.")
@click.option("--test", type=float, metavar="SHARE", help="The share of the studies to lock away.  [default: 0.2]")
@click.option("--folds", type=int, metavar="K", help="The number of folds.  [default: the recipe's train.folds]")
@click.option(
    "--hold-out",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Lock away a site, as in Site=North, or a scanner, as in scanner=NAME. May be repeated.",
)
@click.option("--group-by", metavar="COLUMN", help="Also keep this column's groups whole, or each 'scanner'.")
@click.option("--keep", type=options.PATH, metavar="FOLDS", help="Another folds file, whose studies stay as they are.")
@options.seed
@options.label_tables
@options.report_column
def command(cache: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Make folds and a locked test set, balanced over the findings.

    Studies of one patient, with one report or with the same pixels stay together. Run it again when more studies
    arrive: it places those, and moves no other.

    Example: kneekit split cache --labels labels.csv --test 0.2 --out folds.csv
    """
    if not settings["labels"] and settings["studies"] is None:
        raise click.UsageError("Give --labels, --studies or both.")
    from kneekit.workflows.split import split

    result = split(cache, out, **settings)
    header = ["", *(f"Fold {part}" if part.isdecimal() else part.capitalize() for part in result.counts.columns)]
    print_table(header, [[str(cell) for cell in row] for row in result.counts.itertuples(name=None)])
    kept = f" The {result.kept} that were placed before have stayed where they were." if result.kept else ""
    say(f"Wrote {out}: {len(result.fold)} studies, {len(result.test)} of them in the test set.{kept}")
    report_notices(result.notices)
