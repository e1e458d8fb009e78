from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of
from lab.cli import shared

if TYPE_CHECKING:
    from lab.fusion.fused import Fused

METHODS = ("auto", "mean", "majority", "bwa", "dawid-skene", "stack")


@click.command("fuse", cls=SectionedCommand)
@shared.tables
@option("--out", type=options.PATH, required=True, metavar="CSV", help="Write the combined labels to this table.")
@option(
    "--method",
    type=click.Choice(METHODS),
    default="auto",
    metavar="NAME",
    show_default=True,
    help="How to combine the sources; the methods are listed above.",
)
@option(
    "--label-table",
    is_flag=True,
    help="From a long table of yes-or-no labels, write a label table, which `kneekit train` can read.",
)
@shared.optional_truth
@shared.folds
@shared.plot
@shared.sources
@shared.source_column
@options.label_tables
@options.patient_column
@options.as_json
@shared.unused_seed
def command(tables: tuple[Path, ...], out: Path, plot: Path | None, as_json: bool, **settings: Any) -> None:
    """Combine the labels of several sources into one table.

    A source is anyone or anything that labels studies, such as a reader, a rule set or a model. TABLES are two or
    more label tables, one for each source, or one long table with the columns item, source, label and optionally
    finding. For one spreadsheet with a column or a row for each source, add --source or --source-column.

    A blank, a silent cell and a score of 0.5 are no vote.

    \b
    auto         Choose one of the methods below, and say which and why.
    mean         Average the scores, which is safe if sources copy each other.
    majority     Take the label with the most votes.
    bwa          Learn one weight for each source, which suits a large crowd.
    dawid-skene  Learn the error rates of sources that err independently.
    stack        Learn what each source is worth from the studies in --truth.

    \b
    Example:
      kneekit lab fuse a.csv b.csv c.csv --truth train.csv --out fused.csv
    """
    from lab.workflows.fuse import fuse

    shared.check_plot(plot, [*tables, settings["truth"], settings["folds"], out])
    fused = fuse(tables, out, **settings)
    if fused.reason:
        say(f"Chose {fused.method}. {fused.reason}")
    result = fused.as_json() | {"rates": shared.rates_as_json(fused.rates)}
    shared.report(as_json, result, lambda: _show(fused, out), fused.notices)
    if plot:
        from lab.plots.fusion import fusion_figure

        shared.save_plot(fusion_figure(fused), plot)


def _show(fused: "Fused", out: Path) -> None:
    from lab.fusion.votes import BINARY

    shared.line(f"{out}: {count_of(fused.items, 'item')} from {len(fused.sources)} sources, by {fused.method}.")
    if fused.gain and fused.method == "stack":
        aucs = fused.gain.aucs
        kind = ("finding", "findings") if len(fused.classes) == 2 else ("class", "classes")
        shared.line(
            f"\nAUC on the {fused.gain.studies} annotated studies, over {count_of(fused.gain.findings, *kind)} with "
            f"enough positives: {aucs.first:.3f} for the stack, and {aucs.second:.3f} for the mean.\n"
            f"The cross-validated gain is {fused.gain.shown()}.\n"
            "Those studies' rows are out of fold, so `kneekit lab compare` can judge the table by the same truth."
        )
    elif len(fused.sources) > shared.MOST_SOURCES_SHOWN and (fused.weights or fused.models):
        shared.line("--json gives what was learned about each source.")
    elif fused.weights:
        shared.line()
        print_table(["source", "weight"], ([name, f"{weight:.2f}"] for name, weight in fused.weights.items()))
    elif fused.rates:
        shared.line()
        shared.show_rates(fused.rates)
    elif fused.models:
        shared.line("\nThe estimated share of each class:")
        rows = ([name or "all", *map(shared.number, model.priors_)] for name, model in fused.models.items())
        print_table(["finding", *fused.classes], rows)
    if fused.labels is None and tuple(fused.classes) == BINARY:
        first = "" if all(fused.votes) else "give the sources' table a column 'finding', and "
        shared.line(f"\nThis is a long table. For one to train on, {first}fuse again with --label-table.")
