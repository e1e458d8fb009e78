from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.commands.train import run_training, show_result, speaks
from kneekit.cli.console import print_table
from lab.cli import shared

if TYPE_CHECKING:
    from lab.learning.learned_rates import SourcesResult


@click.command("train")
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@click.option("--source", "sources", type=options.PATH, multiple=True, required=True, help="A label table. Repeat it.")
@click.option("--out", type=options.PATH, default="lab-package", show_default=True, help="The package.")
@click.option("--penalty", type=click.Choice(["trace", "hsic", "none"]), default="trace", show_default=True)
@click.option("--lam", type=float, help="The penalty's weight.  [default: 0.01]")
@click.option(
    "--likelihood",
    type=click.Choice(["per-source", "joint"]),
    help="[default: per-source with a penalty, joint with none]",
)
@click.option("--column-dominant/--unconstrained", default=True, show_default=True, help="Hold rates under 1/2.")
@click.option("--warmup", type=float, default=0.1, show_default=True, help="The share of the run with fixed matrices.")
@click.option("--per-study", is_flag=True, help="Predict the matrices from each study's images.")
@click.option("--studies", type=options.PATH, help="Annotations, as anchors, and reports, which group the folds.")
@options.training
@shared.plot
@options.as_json
def command(cache: tuple[Path, ...], out: Path, plot: Path | None, as_json: bool, **rest: Any) -> None:
    """Train the imaging model through the sources' error rates.

    It writes an ordinary package, and shows the error rates that it learned. To measure the rates of three or more
    independent sources, use --penalty none, which trains on their joint likelihood.

    Example: kneekit lab train cache --source rules.csv --source llm.csv --studies data/train.csv --out package
    """
    from lab.learning.settings import ConfusionSettings

    shared.check_plot(plot, [*cache, *rest["sources"], rest["studies"], rest["init"]])
    settings = ConfusionSettings(**{field.name: rest.pop(field.name) for field in fields(ConfusionSettings)})
    from lab.workflows.train import train_on_sources

    result = run_training(train_on_sources, cache, out, settings=settings, **rest)
    if not speaks():
        return
    summary = {
        "package": str(out),
        "findings": list(result.findings),
        **result.training.as_json(),
        "rates": shared.rates_as_json(result.rates),
        "rates_identified": result.rates_identified,
    }
    notices = result.notices + result.training.notices * as_json  # show_result counts those of the training itself
    shared.report(as_json, summary, lambda: _show(result, out), notices)
    if plot:
        from lab.plots.sources import rates_figure

        shared.save_plot(rates_figure(result.rates), plot)


def _show(result: "SourcesResult", out: Path) -> None:
    show_result(result.training, out)
    shared.line()
    rows = (
        [
            finding,
            *(
                f"{own[finding].fpr:.2f} / {own[finding].fnr:.2f}" if finding in own else "-"
                for own in result.rates.values()
            ),
        ]
        for finding in result.findings
    )
    print_table(["FPR / FNR", *result.rates], rows)
    shared.line()
    shared.show_rates(result.rates)
    if not result.rates_identified:
        shared.line(
            "\nThese are the loss's own parameters. They do not measure the sources, and can be off by 0.1 or more."
        )
        shared.line("To measure them, give three or more independent sources and --penalty none.")
