from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, report_notices, say
from kneekit.cli.help import SectionedCommand, option


@click.command("split", cls=SectionedCommand)
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="CSV",
    help="The table of each study's fold. If it exists, new studies are added to it.",
)
@option(
    "--labels",
    type=options.PATH,
    multiple=True,
    metavar="TABLE",
    help="The label table whose findings are balanced. Repeat it for several.",
)
@option(
    "--studies",
    type=options.PATH,
    metavar="TABLE",
    help="A table with the studies' reports, annotations or other columns, such as the competition's train.csv.",
)
@option(
    "--test",
    type=float,
    metavar="SHARE",
    show_default="0.2",
    help="The share of the studies that goes into the test set.",
)
@option("--folds", type=int, metavar="K", show_default="train.folds in the cache's recipe", help="The number of folds.")
@option(
    "--hold-out",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="In place of a share, make one site the test set, as in Site=North, or one scanner, as in scanner=NAME. "
    "Repeat it for several.",
)
@option(
    "--group-by",
    metavar="COLUMN",
    help="Also keep together the studies that share a value in this column of --studies. 'scanner' keeps each "
    "scanner's studies together.",
)
@option(
    "--keep",
    type=options.PATH,
    metavar="FILE",
    help="Another table of folds. The studies in it keep the folds that it gives them.",
)
@options.seed
@options.label_tables
@options.report_column
def command(cache: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Divide the studies into folds for training, and a test set.

    CACHE is the folder that `kneekit cache` wrote, or several such folders. A fold is a part of the studies that one
    model is scored on and the others are trained on. The test set is never trained on, once you give the output to
    `kneekit train --folds`.

    Each part gets its share of every finding. Studies with the same patient, report or pixels stay together. Run the
    command again when more studies arrive: it places the new ones, and moves no other.

    \b
    Example:
      kneekit split cache --labels labels.csv --test 0.2 --out folds.csv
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
