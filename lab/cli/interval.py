from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from lab.cli import shared

USUAL_GAPS = (0.1, 0.05, 0.02, 0.01)


@click.command("interval")
@click.option("--auc", type=float, required=True, help="From 0 to 1.")
@click.option("--positives", type=int, required=True, help="Annotated studies with the finding.")
@click.option("--negatives", type=int, required=True, help="Annotated studies without it.")
@click.option("--gap", type=float, multiple=True, help="A gap to detect. Repeat it.  [default: 0.1, 0.05, 0.02, 0.01]")
@click.option("--correlation", type=float, default=0.0, show_default=True, help="Between the two AUCs, if paired.")
@click.option("--power", type=float, default=0.8, show_default=True, help="The chance of seeing the gap.")
@shared.plot
@options.as_json
@shared.unused_seed
def command(
    auc: float,
    positives: int,
    negatives: int,
    gap: tuple[float, ...],
    correlation: float,
    power: float,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Give an AUC's interval, and the studies that a gap needs.

    The standard error is Hanley and McNeil's.

    Example: kneekit lab interval --auc 0.8 --positives 9 --negatives 49 --gap 0.02
    """
    from lab.comparison.interval import SampleSize, auc_interval

    shared.check_plot(plot)
    estimate, studies = auc_interval(auc, positives=positives, negatives=negatives), positives + negatives
    size = SampleSize(auc, prevalence=positives / studies, correlation=correlation, power=power)
    needed = {each: size.studies_for(each) for each in gap or USUAL_GAPS}
    low, high = estimate.interval

    def show() -> None:
        shared.line(f"AUC {auc:.3f}, standard error {estimate.se:.4f}, 95% interval {low:.3f} to {high:.3f}.")
        if auc in (0, 1):
            shared.line("The formula gives no width at an AUC of 0 or 1. The true uncertainty is not nil.")
        shared.line(f"\nTo see a gap in one finding, {power:.0%} of the time, at a correlation of {correlation:g}:")
        print_table(["gap", "studies"], ([f"{each:g}", f"{count:,}"] for each, count in needed.items()))

    gaps = [{"gap": each, "studies": count} for each, count in needed.items()]
    shared.report(as_json, {"auc": auc, "se": estimate.se, "low": low, "high": high, "studies_needed": gaps}, show)
    if plot:
        from lab.plots.comparison import sample_size_figure

        shared.save_plot(sample_size_figure(size, studies), plot)
