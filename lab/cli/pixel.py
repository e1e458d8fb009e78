from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from lab.cli import shared


@click.command("pixel")
@click.option("--t", type=float, default=0.8, show_default=True, help='How often the annotator writes "lesion".')
@click.option("--constraint", type=click.Choice(["none", "row", "column"]), default="none", show_default=True)
@shared.plot
@options.as_json
@shared.unused_seed
def command(t: float, constraint: Any, plot: Path | None, as_json: bool) -> None:
    """Find the trace's minimum among one pixel's perfect fits.

    The model says "lesion" with probability s, and gives the annotator two error rates. A constraint makes each
    diagonal entry of the confusion matrix the largest of its row, or of its column.

    Example: kneekit lab pixel --t 0.8 --constraint column --plot band.png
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
        print_table(["s", "false-positive rates that fit", "lowest trace"], rows)
        place = "at any s" if not best.unique else f"at s = {best.s:g}" if best.attained else "as s approaches 0"
        shared.line(f"\nLowest trace: {best.trace:.3f}, {place}, with FPR {best.fpr:g} and FNR {best.fnr:g}.")
        shared.line(best.meaning)

    shared.report(as_json, best.as_json(), show)
    if plot:
        from lab.plots.explorer import pixel_figure

        shared.save_plot(pixel_figure(best), plot)
