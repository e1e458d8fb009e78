from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared

USUAL_GAPS = (0.1, 0.05, 0.02, 0.01)


@click.command("interval", cls=SectionedCommand)
@option("--auc", type=float, metavar="NUMBER", required=True, help="The AUC that was measured, from 0 to 1.")
@option("--positives", type=int, metavar="N", required=True, help="How many annotated studies have the finding.")
@option("--negatives", type=int, metavar="N", required=True, help="How many annotated studies do not have it.")
@option(
    "--gap",
    type=float,
    metavar="NUMBER",
    multiple=True,
    help="A difference between two AUCs that you want to be able to see. Repeat it for several.  "
    "[default: 0.1, 0.05, 0.02, 0.01]",
)
@option(
    "--correlation",
    type=float,
    metavar="NUMBER",
    default=0.0,
    show_default=True,
    help="How alike the two AUCs' errors are: 0 on separate studies, often 0.5 for two tables of the same reports.",
)
@option(
    "--power",
    type=float,
    metavar="NUMBER",
    default=0.8,
    show_default=True,
    help="The chance that you want of seeing the gap.",
)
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
    """Tell how sure one AUC is, and how many studies a comparison needs.

    The 95% interval holds for few studies, and at an AUC of 1 too. Hanley and McNeil's standard error and their plain
    interval, which papers often quote, are shown beside it. If you have the scores, `kneekit evaluate` is more exact.

    \b
    Example:
      kneekit lab interval --auc 0.8 --positives 9 --negatives 49 --gap 0.02
    """
    from lab.comparison.interval import SampleSize, auc_interval

    shared.check_plot(plot)
    estimate, studies = auc_interval(auc, positives=positives, negatives=negatives), positives + negatives
    size = SampleSize(auc, prevalence=positives / studies, correlation=correlation, power=power)
    needed = {each: size.studies_for(each) for each in gap or USUAL_GAPS}
    (low, high), (plain_low, plain_high) = estimate.interval, estimate.plain_interval

    def show() -> None:
        shared.line(f"AUC {auc:.3f}, 95% interval {low:.3f} to {high:.3f}.")
        shared.line(
            f"Hanley and McNeil's standard error is {estimate.se:.4f}, and their plain interval {plain_low:.3f} to "
            f"{plain_high:.3f}. That one misses too often with few studies, or near an AUC of 1."
        )
        shared.line(
            f"\nAnnotated studies needed to see a gap in one finding {power:.0%} of the time, "
            f"at a correlation of {correlation:g}:"
        )
        print_table(["gap", "studies"], ([f"{each:g}", f"{count:,}"] for each, count in needed.items()))

    gaps = [{"gap": each, "studies": count} for each, count in needed.items()]
    result = {"auc": auc, "se": estimate.se, "low": low, "high": high, "studies_needed": gaps}
    shared.report(as_json, result | {"hanley_mcneil_low": plain_low, "hanley_mcneil_high": plain_high}, show)
    if plot:
        from lab.plots.comparison import sample_size_figure

        shared.save_plot(sample_size_figure(size, studies), plot)
