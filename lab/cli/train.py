from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.commands.train import run_training, show_result, speaks
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared

if TYPE_CHECKING:
    from lab.learning.learned_rates import SourcesResult

METHOD = "Other methods, for study and comparison"


@click.command("train", cls=SectionedCommand)
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@option(
    "--source",
    "sources",
    type=options.PATH,
    metavar="TABLE",
    multiple=True,
    required=True,
    help="A label table. Repeat it for each.",
)
@option(
    "--out", type=options.PATH, metavar="DIR", default="lab-package", show_default=True, help="The package to write."
)
@option(
    "--studies",
    type=options.PATH,
    metavar="TABLE",
    help="A table such as train.csv. Its annotations show how each source errs, and its reports group the folds.",
)
@options.training
@option(
    "--likelihood",
    section=METHOD,
    type=click.Choice(["consensus", "per-source", "joint"]),
    help="How the labels teach the model. consensus: by what the sources say together, allowing for shared errors. "
    "per-source: one at a time. joint: together, taking the sources for independent.  "
    "[default: consensus; per-source if you name a penalty; joint with --penalty none]",
)
@option(
    "--penalty",
    section=METHOD,
    type=click.Choice(["trace", "hsic", "none"]),
    help="A term that pushes the error rates up, so that the model has less noise to explain.  "
    "[default: none for the consensus; otherwise trace]",
)
@option(
    "--lam",
    section=METHOD,
    type=float,
    metavar="NUMBER",
    help="The penalty's weight. On its own, it means --penalty trace.  [default: 0.01]",
)
@option(
    "--column-dominant/--unconstrained",
    section=METHOD,
    default=True,
    show_default=True,
    help="Keep the sum of each source's two error rates under 1, so that yes and no cannot swap.",
)
@option(
    "--warmup",
    section=METHOD,
    type=float,
    metavar="SHARE",
    default=0.1,
    show_default=True,
    help="The share of the run for which the error rates stay where they started.",
)
@option("--per-study", section=METHOD, is_flag=True, help="Let the error rates depend on each study's images.")
@shared.plot
@options.as_json
def command(cache: tuple[Path, ...], out: Path, plot: Path | None, as_json: bool, **rest: Any) -> None:
    """Train the imaging model on several noisy label tables.

    It learns how often each table is wrong, and which tables share their errors, and trusts each accordingly. It writes
    an ordinary package, and shows the error rates. Where all tables were read from the same reports, expect about the
    result of `kneekit train` on their mean.

    \b
    Example:
      kneekit lab train cache --source rules.csv --source llm.csv --studies data/train.csv --out package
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
    print_table(["false-positive / false-negative rate", *result.rates], rows)
    shared.line()
    shared.show_rates(result.rates)
    if not result.rates_identified:
        shared.line(
            "\nThese rates served the training, but do not measure the sources: they can be off by 0.1 or more."
        )
        shared.line("Measuring takes three or more independent sources, and no --penalty trace or hsic.")
        shared.line("`kneekit lab agree --truth` measures any source against annotations.")
