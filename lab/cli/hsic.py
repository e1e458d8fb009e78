from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from lab.cli import shared


@click.command("hsic")
@click.option("--fpr", type=float, default=0.1, show_default=True, help="The annotator's false-positive rate.")
@click.option("--fnr", type=float, default=0.2, show_default=True, help="The annotator's false-negative rate.")
@click.option("--prevalence", type=float, default=0.5, show_default=True, help="The share of cases with a lesion.")
@click.option("--swap", is_flag=True, help="Swap the labels that the annotator writes.")
@shared.plot
@options.as_json
@shared.unused_seed
def command(fpr: float, fnr: float, prevalence: float, swap: bool, plot: Path | None, as_json: bool) -> None:
    """Set one annotator's trace beside its HSIC.

    The trace measures agreement with the truth, and HSIC dependence on it, so a swap moves only the trace.

    Example: kneekit lab hsic --fpr 0.1 --fnr 0.2 --prevalence 0.5 --swap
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
        print_table(["labels", "FPR", "FNR", "trace", "HSIC"], rows)

    settings = {"fpr": rates.fpr, "fnr": rates.fnr, "prevalence": prevalence, "swapped": swap}
    shared.report(as_json, settings | measured[name].as_json(), show)
    if plot:
        from lab.plots.explorer import hsic_figure

        shared.save_plot(hsic_figure(rates, prevalence), plot)
