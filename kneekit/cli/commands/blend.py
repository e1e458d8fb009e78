from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import report_notices, say
from kneekit.cli.help import SectionedCommand, option


def _weights(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[dict[str, float]]:
    try:
        pairs = [[part.rpartition("=") for part in value.split(",")] for value in values]
        weights = [{name.strip() or "*": float(number) for name, _, number in own} for own in pairs]
        if list(map(len, weights)) != list(map(len, pairs)):
            raise ValueError("a weight is given twice, as a decimal comma would do")
        return weights
    except ValueError as error:
        raise click.BadParameter(
            "write one number with a decimal point, followed by any findings that differ, as in 0.5,ACL=0.3."
        ) from error


@click.command("blend", cls=SectionedCommand)
@click.argument("inputs", type=options.PATH, nargs=-1, required=True)
@option("--out", type=options.PATH, required=True, metavar="CSV", help="The table to write.")
@option(
    "--weight",
    "weights",
    multiple=True,
    callback=_weights,
    metavar="W[,FINDING=W]...",
    show_default="equal weights",
    help="An input's weight. Give it once for each input, in their order. 0.5,ACL=0.3 means 0.3 for ACL and 0.5 for "
    "the other findings.",
)
@option(
    "--combine",
    type=click.Choice(["probability", "rank"]),
    default="probability",
    show_default=True,
    help="Average the scores themselves, or their ranks among the studies. Ranks suit a submission, and cannot be "
    "trained on.",
)
@options.label_tables
def command(inputs: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Average several tables of labels or predictions into one.

    INPUTS are two or more tables, or packages from `kneekit train`. A package stands for its out-of-fold predictions:
    those that each of its models made for the studies that it was not trained on. Predictions for a model's own
    training studies are refused, because they only repeat the labels.

    \b
    Example:
      kneekit blend labels.csv package --out blended.csv \\
          --weight 0.5 --weight 0.5,Synovitis=1.5
    """
    from kneekit.workflows.blend import blend

    table = blend(inputs, out, **settings)
    say(f"Wrote {out}: the {settings['combine']} mean of {len(inputs)} inputs, for {len(table.uids)} studies.")
    report_notices(table.sidecar.notices if table.sidecar else ())
