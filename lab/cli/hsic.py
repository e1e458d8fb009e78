from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared


@click.command("hsic", cls=SectionedCommand)
@option(
    "--fpr",
    type=float,
    metavar="NUMBER",
    default=0.1,
    show_default=True,
    help="False-positive rate: the share of background marked.",
)
@option(
    "--fnr",
    type=float,
    metavar="NUMBER",
    default=0.2,
    show_default=True,
    help="False-negative rate: the share of lesion missed.",
)
@option(
    "--prevalence",
    type=float,
    metavar="NUMBER",
    default=0.5,
    show_default=True,
    help="The share of pixels that are lesion.",
)
@option("--swap", is_flag=True, help="Also measure an annotator who always writes the opposite of this one.")
@shared.plot
@options.as_json
@shared.unused_seed
def command(fpr: float, fnr: float, prevalence: float, swap: bool, plot: Path | None, as_json: bool) -> None:
    """Compare two measures of an annotator: the trace and HSIC.

    The trace, 2 - FPR - FNR, measures how well the labels agree with the truth. HSIC (the Hilbert-Schmidt independence
    criterion) measures how much they depend on the truth, whether they agree with it or not. So swapping "lesion" and
    "background" changes the trace, and leaves HSIC as it was.

    \b
    Example:
      kneekit lab hsic --fpr 0.1 --fnr 0.2 --prevalence 0.5 --swap
    """
    from lab.confusion import Rates, binary_dependence

    shared.check_plot(plot)
    given = Rates(fpr, fnr)
    cases = {"as given": given} | ({"swapped": given.swapped()} if swap else {})
    measured = {name: binary_dependence(rates, prevalence) for name, rates in cases.items()}
    name, rates = list(cases.items())[-1]

    def show() -> None:
        rows = (
            [case, f"{cases[case].fpr:g}", f"{cases[case].fnr:g}", f"{own.trace:.2f}", f"{own.hsic:.4f}"]
            for case, own in measured.items()
        )
        print_table(["labels", "false-positive rate", "false-negative rate", "trace", "HSIC"], rows)
        shared.line("\nThe trace is 2 for an annotator who is always right, and 0 for one who is always wrong.")
        shared.line("An annotator who ignores the truth has a trace of 1 and an HSIC of 0.")

    settings = {"fpr": rates.fpr, "fnr": rates.fnr, "prevalence": prevalence, "swapped": swap}
    shared.report(as_json, settings | measured[name].as_json(), show)
    if plot:
        from lab.plots.explorer import hsic_figure

        shared.save_plot(hsic_figure(given, prevalence), plot)
