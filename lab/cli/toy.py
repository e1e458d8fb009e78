from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, progress_display
from kneekit.cli.help import SectionedCommand, option
from kneekit.notices import Notice
from lab.cli import shared

if TYPE_CHECKING:
    from lab.explorer.toy import ToyRun, ToySummary

MEASURES = ("dice", "peak_dice", "majority_dice", "weighted_dice", "rate_error")
SWEEP_KEY = """\
last, best: the model's Dice (overlap with the truth, from 0 to 1) at its last step, and at its best.
majority, weighted: the Dice of the majority vote, and of a vote that knows the true error rates.
rate error: the mean distance between the learned error rates and the true ones.
swapped, collapsed: how many runs ended with lesion and background exchanged, or told no pixels apart."""


@click.command("toy", cls=SectionedCommand)
@option(
    "--preset",
    type=click.Choice(["sloppy", "blank", "equal"]),
    help="Three ready-made annotators. sloppy: one is careful, and two mark far too much. blank: one is careful, one "
    "marks far too much, and one marks nothing. equal: each is wrong on one pixel in ten.  [default: sloppy]",
)
@option(
    "--annotator",
    type=shared.Numbers(2, 2),
    multiple=True,
    metavar="FPR,FNR",
    help="An annotator's false-positive and false-negative rates, such as 0.4,0.05. Repeat the option for each "
    "annotator, in place of a preset.",
)
@option(
    "--lam",
    type=float,
    metavar="NUMBER",
    multiple=True,
    help="The penalty's weight (lambda); 0 turns it off. Repeat the option to compare weights.  [default: 0.55]",
)
@option(
    "--start",
    type=click.Choice(["warmup", "identity", "uniform"]),
    default="warmup",
    show_default=True,
    help="What the model first assumes of the annotators. identity: they are almost always right. warmup: the same, "
    "and a high trace is rewarded for 300 steps. uniform: they toss a coin.",
)
@option(
    "--objective",
    type=click.Choice(["trace", "hsic", "joint"]),
    default="trace",
    show_default=True,
    help="What to train with. trace: a penalty on agreement with the truth. hsic: a penalty on dependence on the "
    "truth. joint: Dawid and Skene's model, which explains a pixel's labels together and has no penalty.",
)
@option("--column-dominant", is_flag=True, help="Keep every learned error rate under 1/2, which prevents a swap.")
@shared.toy_steps
@shared.toy_seed
@option(
    "--seeds",
    type=click.IntRange(1, 1000),
    metavar="N",
    default=1,
    show_default=True,
    help="Train with this many seeds, counting up from --seed, and report the means.",
)
@shared.plot
@options.as_json
def command(
    preset: str | None,
    annotator: tuple[tuple[float, float], ...],
    lam: tuple[float, ...],
    seed: int,
    seeds: int,
    plot: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train on a small image that simulated annotators have labelled.

    The model learns which of 48 x 48 pixels are lesion, and each annotator's false-positive rate (FPR) and
    false-negative rate (FNR), without seeing the truth. Its mask is scored by Dice, the overlap with the truth from 0
    to 1, beside the majority vote and a vote that knows the true rates. The defaults show the trace penalty failing:
    it finds the lesion, and then swaps lesion and background.

    \b
    Example:
      kneekit lab toy --preset sloppy --lam 0.55 --start warmup --plot run.png
    """
    if preset and annotator:
        raise click.UsageError("Give --preset or --annotator, not both.")
    from lab.confusion import Rates
    from lab.explorer.toy import sweep_toy, train_toy

    shared.check_plot(plot)
    annotators = [Rates(*pair) for pair in annotator] or preset or "sloppy"
    if len(set(lam)) <= 1 and seeds == 1:
        _report_run(train_toy(annotators, lam=lam[0] if lam else None, seed=seed, **settings), plot, as_json)
    else:
        with progress_display() as progress:
            runs = sweep_toy(annotators, lams=lam, seeds=range(seed, seed + seeds), progress=progress, **settings)
        _report_sweep(runs, plot, as_json)


def _report_run(run: "ToyRun", plot: Path | None, as_json: bool) -> None:
    from lab.health import EXPLANATIONS

    summary, learned = run.summary, run.model.rates_[-1].tolist()
    planted = [[rates.fpr, rates.fnr] for rates in run.scene.annotators]

    def show() -> None:
        dice = {
            "model, at the end": summary.dice,
            f"model, at its best (step {summary.peak_step:,})": summary.peak_dice,
            "majority vote": summary.majority_dice,
            "vote weighted by the true rates": summary.weighted_dice,
        }
        print_table(["mask", "Dice"], ([name, f"{value:.3f}"] for name, value in dice.items()))
        shared.line()
        pairs = enumerate(zip(planted, learned, strict=True), 1)
        rows = ([str(n), *(f"{rate:.2f}" for rate in (*true, *own))] for n, (true, own) in pairs)
        print_table(["annotator", "true FPR", "true FNR", "learned FPR", "learned FNR"], rows)
        shared.line("\nDice is the overlap with the truth, from 0 to 1.")
        shared.line("FPR is the share of background that is marked, and FNR the share of lesion that is missed.")

    history = {"step": run.model.steps_.tolist(), "dice": run.dice_curve.tolist(), "trace": run.trace_curve.tolist()}
    result = asdict(summary) | {"true_rates": planted, "learned_rates": learned, "history": history}
    failure = run.failure_at()
    shared.report(as_json, result, show, [Notice(failure, EXPLANATIONS[failure])] if failure else [])
    if plot:
        from lab.plots.explorer import toy_figure

        shared.save_plot(toy_figure(run), plot)


def _means(runs: list["ToySummary"]) -> dict[str, float]:
    means = {name: fmean(getattr(run, name) for run in runs) for name in MEASURES}
    return means | {outcome: sum(run.outcome == outcome for run in runs) for outcome in ("swapped", "collapsed")}


def _report_sweep(runs: list["ToySummary"], plot: Path | None, as_json: bool) -> None:
    by_lam = {lam: _means([run for run in runs if run.lam == lam]) for lam in sorted({run.lam for run in runs})}

    def show() -> None:
        rows = (
            [f"{lam:g}", *(f"{own[name]:.3f}" for name in MEASURES), str(own["swapped"]), str(own["collapsed"])]
            for lam, own in by_lam.items()
        )
        print_table(["lambda", "last", "best", "majority", "weighted", "rate error", "swapped", "collapsed"], rows)
        shared.line(f"\nSeeds for each lambda: {len(runs) // len(by_lam)}. The scores are means over them.")
        shared.line(SWEEP_KEY)

    sweep = [{"lam": lam} | own for lam, own in by_lam.items()]
    shared.report(as_json, {**_means(runs), "sweep": sweep, "runs": [asdict(run) for run in runs]}, show)
    if plot:
        from lab.plots.explorer import sweep_figure

        shared.save_plot(sweep_figure(runs), plot)
