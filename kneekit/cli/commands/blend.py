from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import report_notices, say


def _weights(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[dict[str, float]]:
    try:
        pairs = [[part.rpartition("=") for part in value.split(",")] for value in values]
        weights = [{name.strip() or "*": float(number) for name, _, number in own} for own in pairs]
        if list(map(len, weights)) != list(map(len, pairs)):
            raise ValueError("a weight is given twice, as a decimal comma would do")
        return weights
    except ValueError as error:
        raise click.BadParameter(
            "write one number with a decimal point, and any exceptions after it, as in 0.5,ACL=0.3"
        ) from error


@click.command("blend")
@click.argument("inputs", type=options.PATH, nargs=-1, required=True)
@click.option("--out", type=options.PATH, required=True, help="The table to write.")
@click.option(
    "--weight",
    "weights",
    multiple=True,
    callback=_weights,
    metavar="W[,FINDING=W]...",
    help="One for each input, in order.",
)
@click.option("--combine", type=click.Choice(["probability", "rank"]), default="probability", show_default=True)
@options.label_tables
def command(inputs: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Average label tables, out-of-fold predictions or submissions.

    A package stands for its out-of-fold predictions. Predictions for studies that their model was trained on are
    refused. Use --combine rank for submissions, and never for a table that will be trained on.

    Example: kneekit blend labels.csv package --weight 0.5 --weight 0.5,Synovitis=1.5 --out blended.csv
    """
    from kneekit.workflows.blend import blend

    table = blend(inputs, out, **settings)
    say(f"Wrote {out}: the {settings['combine']} mean of {len(inputs)} inputs, for {len(table.uids)} studies.")
    report_notices(table.sidecar.notices if table.sidecar else ())
