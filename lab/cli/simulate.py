from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from kneekit.cli import options
from kneekit.cli.console import print_table, progress_display
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of
from lab.cli import shared

if TYPE_CHECKING:
    from lab.simulation.sources import Scenario

SCENARIOS = ("decent", "unequal", "shared-errors", "one-report")
METHODS = ("truth", "mean", "majority", "dawid-skene", "auto", "confusion", "trace", "joint", "hsic", "unconstrained")
FOR_COMPARING = ("methods", "studies", "annotated", "seeds", "plot")
FOR_WRITING = ("findings", "id_column", "encoding", "blank", "empty_rows", "grades")


@click.command("simulate", cls=SectionedCommand)
@option(
    "--scenario",
    type=click.Choice(SCENARIOS),
    multiple=True,
    help="A built-in set of four sources. Repeat it for each.  [default: all; with --out, unequal]",
)
@option(
    "--source",
    type=shared.Numbers(2, 4),
    multiple=True,
    metavar="FPR,FNR[,SILENCE[,READS]]",
    help="A source of your own: its false-positive rate, its false-negative rate, the share of cells on which it is "
    "silent, and the number of an earlier source that it copies from. Repeat it for each.",
)
@option(
    "--report",
    type=shared.Numbers(2, 3),
    metavar="FPR,FNR[,SILENCE]",
    help="A flawed report that your sources all read in place of the truth.",
)
@option(
    "--method",
    "methods",
    type=click.Choice(METHODS),
    multiple=True,
    help="A way to train. `confusion` is the default of `lab train`, and `auto` that of `lab fuse`. "
    "Repeat it for each.  [default: all]",
)
@option("--studies", type=int, metavar="N", default=4407, show_default=True, help="How many studies to train on.")
@option(
    "--annotated", type=int, metavar="N", help="How many of them have their truth known in training.  [default: 58]"
)
@options.seed
@option(
    "--seeds",
    type=click.IntRange(1, 1000),
    metavar="N",
    default=3,
    show_default=True,
    help="How many seeds to try, counting up from --seed.",
)
@option(
    "--truth",
    type=options.PATH,
    metavar="TABLE",
    help="With --out: the true labels, such as a synthetic corpus's truth.csv.",
)
@option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="Write noisy tables of --truth into this folder, and compare nothing.",
)
@shared.plot
@options.findings
@options.id_column
@options.encoding
@shared.truth_blank
@options.empty_rows
@options.grades
@options.as_json
def command(truth: Path | None, out: Path | None, plot: Path | None, as_json: bool, **settings: Any) -> None:
    """Try the ways of learning from noisy labels on simulated data.

    A small linear model is trained by each method, and scored on the true labels of studies that it has not seen. With
    --truth and --out, the command instead writes noisy copies of a true label table, to try `lab train` on.

    \b
    Examples:
      kneekit lab simulate --scenario unequal --seeds 5
      kneekit lab simulate --source 0.05,0.1 --source 0.3,0.1,0.2 --truth data/truth.csv --out sources
    """
    if (truth is None) != (out is None):
        raise click.UsageError("Give --truth and --out together.")
    _refuse_idle(FOR_COMPARING if out else FOR_WRITING, "with" if out else "without")
    if out and len(set(settings["scenario"])) + bool(settings["source"]) > 1:
        raise click.UsageError("--out writes the tables of one scenario. Give one --scenario, or only --source.")
    shared.check_plot(plot)
    scenarios = _scenarios(settings["scenario"], settings["source"], settings["report"])
    if truth and out:
        _write(truth, out, scenarios.get("unequal") or next(iter(scenarios.values())), as_json, settings)
    else:
        _compare(scenarios, plot, as_json, settings)


def _refuse_idle(names: tuple[str, ...], relation: str) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        if parameter.name in names and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{parameter.opts[0]} does nothing {relation} --out. Leave it out.")


def _scenarios(
    names: tuple[str, ...], sources: tuple[tuple[float, ...], ...], report: tuple[float, ...] | None
) -> dict[str, "Scenario"]:
    from lab.simulation import sources as simulated

    if report and not sources:
        raise click.UsageError("--report is what your own sources read. Give them with --source.")
    if any(not numbers[3].is_integer() for numbers in sources if numbers[3:]):
        raise click.UsageError("The fourth number of a --source says which source it copies. Give a whole number.")

    def source(numbers: tuple[float, ...]) -> simulated.Source:
        reads = int(numbers[3]) if numbers[3:] else None
        return simulated.Source(numbers[0], numbers[1], silence=sum(numbers[2:3]), reads=reads)

    chosen = {name: simulated.SCENARIOS[name] for name in names or (() if sources else SCENARIOS)}
    if sources:
        chosen["own"] = simulated.Scenario(tuple(map(source, sources)), report=source(report) if report else None)
    return chosen


def _write(truth: Path, out: Path, scenario: "Scenario", as_json: bool, settings: dict[str, Any]) -> None:
    from lab.workflows.sources import write_sources

    written = write_sources(truth, out, scenario=scenario, **{key: settings[key] for key in ("seed", *FOR_WRITING)})
    rows = [[each.path, *map(shared.number, (each.fpr, each.fnr, each.silence))] for each in written]
    header = ["table", "false-positive rate", "false-negative rate", "silence"]
    sources = [{"path": each.path, "fpr": each.fpr, "fnr": each.fnr, "silence": each.silence} for each in written]
    notices = [notice for each in written for notice in each.notices]
    shared.report(as_json, {"sources": sources}, lambda: print_table(header, rows), notices)


def _compare(scenarios: dict[str, "Scenario"], plot: Path | None, as_json: bool, settings: dict[str, Any]) -> None:
    from lab.simulation.methods import simulate

    methods, studies = list(dict.fromkeys(settings["methods"] or METHODS)), settings["studies"]
    seeds = range(settings["seed"], settings["seed"] + settings["seeds"])
    with progress_display() as progress:
        found = simulate(
            scenarios, methods=methods, seeds=seeds, studies=studies, annotated=settings["annotated"], progress=progress
        )

    def show() -> None:
        rows = []
        for method in methods:
            outcomes = [own[method] for own in found.values()]
            cells = (
                f"{o.mean:.3f}{'' if o.sd is None else f' ±{o.sd:.3f}'}{'*' if o.failures else ' '}" for o in outcomes
            )
            rows.append([method, *cells])
        print_table(["method", *found], rows)
        over = count_of(len(seeds), "seed")
        shared.line(f"\nSimulated data. Each figure is the macro AUC on unseen studies, as a mean over {over}.")
        if len(seeds) > 1:
            shared.line("After the ± comes its standard deviation between seeds.")
        if any(outcome.failures for own in found.values() for outcome in own.values()):
            shared.line("* For some findings the model came out inverted, or told no studies apart.")

    scored = {
        name: {m: {"mean": o.mean, "sd": o.sd} | asdict(o) for m, o in own.items()} for name, own in found.items()
    }
    shared.report(as_json, {"seeds": list(seeds), "studies": studies, "scenarios": scored}, show)
    if plot:
        from lab.plots.sources import simulation_figure

        shared.save_plot(simulation_figure(found), plot)
