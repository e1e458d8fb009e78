from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared


@click.command("pixel", cls=SectionedCommand)
@option(
    "--t",
    type=float,
    metavar="NUMBER",
    default=0.8,
    show_default=True,
    help='The chance that the annotator writes "lesion" here.',
)
@option(
    "--constraint",
    type=click.Choice(["none", "row", "column"]),
    default="none",
    show_default=True,
    help="Which error rates are allowed. row (row dominance): their sum is at most 1. column (column dominance): "
    "each is at most 1/2.",
)
@shared.plot
@options.as_json
@shared.unused_seed
def command(t: float, constraint: Any, plot: Path | None, as_json: bool) -> None:
    """Show what the trace penalty makes of one pixel's label.

    A model gives the pixel a probability s of being lesion, and gives its annotator a false-positive rate (FPR) and a
    false-negative rate (FNR). Many such models predict the annotator's label perfectly. This command finds the one
    that the penalty prefers, which has the lowest trace. The trace is 2 - FPR - FNR.

    \b
    Example:
      kneekit lab pixel --t 0.8 --constraint column --plot band.png
    """
    from lab.explorer.pixel import band, pixel_minimum, trace_on_band

    shared.check_plot(plot)
    best = pixel_minimum(t, constraint=constraint)

    def show() -> None:
        rows = []
        for s in (0.1, 0.25, 0.5, 0.75, 0.9, 1.0):
            low, high = band(t, s, constraint)
            fits = [f"{low:.3f} to {high:.3f}", f"{trace_on_band(t, s, high):.3f}"] if low <= high else ["none", "-"]
            rows.append([f"{s:g}", *fits])
        print_table(["probability of lesion, s", "false-positive rates that fit", "lowest trace"], rows)
        rates = f"a false-positive rate of {best.fpr:g} and a false-negative rate of {best.fnr:g}"
        shared.line(f"\nLowest trace: {best.trace:.3f}, {best.place}, with {rates}.")
        shared.line(best.meaning)

    shared.report(as_json, best.as_json(), show)
    if plot:
        from lab.plots.explorer import pixel_figure

        shared.save_plot(pixel_figure(best), plot)
