import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kneekit.cli import options
from kneekit.cli.console import print_json, progress_display, report_notices, say
from kneekit.errors import count_of
from kneekit.progress import no_progress

if TYPE_CHECKING:
    from kneekit.training.checkpoint import EpochRecord
    from kneekit.workflows.train import TrainResult

Result = TypeVar("Result")


def speaks() -> bool:
    """Under torchrun, only the first process prints."""
    return os.environ.get("RANK", "0") == "0"


def _show_epoch(name: str, record: "EpochRecord") -> None:
    score = "" if record.holdout_auc is None else f", holdout AUC {record.holdout_auc:.3f}"
    if speaks():
        say(f"{name}, epoch {record.epoch}: loss {record.loss:.4f}{score} ({record.seconds:.1f} s)")


def run_training(train: Callable[..., Result], *arguments: Any, seed: int | None, **settings: Any) -> Result:
    """Call a training function with the values of ``options.training``, and show its progress."""
    if seed is not None:
        settings["overrides"] = (*settings["overrides"], f"train.seed={seed}")
    with progress_display() as progress:
        return train(*arguments, progress=progress if speaks() else no_progress, on_epoch=_show_epoch, **settings)


def _show_scores(result: "TrainResult") -> None:
    from kneekit.training.page import held_out_score

    for each in result.trained:
        member, card = each.member, each.annotated
        score = "" if member.holdout_auc is None else f", holdout AUC {member.holdout_auc:.3f}"
        click.echo(f"{member.name}: {'already trained; ' * each.already_there}kept epoch {member.epoch}{score}")
        if card and card.macro:
            low, high = card.macro.interval
            click.echo(
                f"  {card.studies} annotated studies in the holdout: macro AUC {card.macro.auc:.3f}, "
                f"95% interval {low:.3f} to {high:.3f} (Hanley-McNeil). This decides nothing."
            )
        elif card:
            click.echo(f"  {card.studies} annotated studies in the holdout: too few for an AUC.")
    click.echo(held_out_score(result.run))


def show_result(result: "TrainResult", out: Path, as_json: bool = False) -> None:
    if as_json:
        print_json({"package": str(out), **result.as_json()})
    else:
        _show_scores(result)
    members = count_of(result.members_in_package, "member")
    pixels = "held in memory" if result.held_in_memory else "mapped from disk"
    say(f"Package {out}: {members}. Trained on {result.device}, with the cache {pixels}.")
    report_notices(result.notices)
    if result.page:
        say(f"Open {result.page} for each finding's score, the curves and the studies.")


@click.command("train")
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@click.option("--out", type=options.PATH, required=True, help="The package. If it exists, the new members join it.")
@click.option("--labels", type=options.PATH, multiple=True, help="A label table to learn from. May be repeated.")
@click.option("--studies", type=options.PATH, help="Reports, which group the folds, and annotations, as in train.csv.")
@options.training
@options.as_json
def command(cache: tuple[Path, ...], out: Path, as_json: bool, **settings: Any) -> None:
    """Train on one or more caches, and write a package.

    The recipe defaults to the cache's. With --studies alone, its reports are labelled on the spot. Running an
    interrupted command again resumes it. A page about the run is written to OUT.runs/report.html.
    For several GPUs: torchrun --nproc-per-node N -m kneekit train ...

    Example: kneekit train cache --labels labels.csv --studies data/train.csv --out package --fold all
    """
    if not settings["labels"] and settings["studies"] is None:
        raise click.UsageError("Give --labels, --studies or both.")
    from kneekit.workflows.train import train

    result = run_training(train, cache, out, **settings)
    if speaks():
        show_result(result, out, as_json)
