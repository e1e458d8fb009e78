import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kneekit.cli import options
from kneekit.cli.console import print_json, progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of
from kneekit.notices import Notice
from kneekit.progress import no_progress

if TYPE_CHECKING:
    from kneekit.training.checkpoint import EpochRecord
    from kneekit.training.job import TrainResult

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
    shown: set[Notice] = set()

    def show_start(notices: list[Notice]) -> None:
        """Once, and not for each fold."""
        if speaks():
            report_notices(notice for notice in notices if notice not in shown)
        shown.update(notices)

    with progress_display() as progress:
        listeners = {"progress": progress if speaks() else no_progress, "on_epoch": _show_epoch, "on_start": show_start}
        return train(*arguments, **listeners, **settings)


def _show_scores(result: "TrainResult") -> None:
    from kneekit.training.page import held_out_score

    for each in result.trained:
        member, card = each.member, each.annotated
        score = "" if member.holdout_auc is None else f", holdout AUC {member.holdout_auc:.3f}"
        click.echo(f"{member.name}: {'already trained; ' * each.already_there}kept epoch {member.epoch}{score}")
        if card and card.macro:
            low, high = card.macro.interval
            click.echo(
                f"  {card.studies} annotated studies in the holdout: macro AUC {card.macro.auc:.3f}, 95% interval "
                f"{low:.3f} to {high:.3f}. This figure is not used to choose the model."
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


@click.command("train", cls=SectionedCommand)
@click.argument("cache", type=options.PATH, nargs=-1, required=True)
@option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="DIR",
    help="The package to write. If it exists, the new models are added to it.",
)
@option(
    "--labels",
    type=options.PATH,
    multiple=True,
    metavar="TABLE",
    help="A label table to learn from, such as `kneekit labels` writes. Repeat it for several.",
)
@option(
    "--studies",
    type=options.PATH,
    metavar="TABLE",
    help="A table of reports and any annotations (labels that were read from the images), such as the competition's "
    "train.csv. Studies with the same report stay in one fold. Without --labels, the reports are labelled first.",
)
@options.training
@options.as_json
def command(cache: tuple[Path, ...], out: Path, as_json: bool, **settings: Any) -> None:
    """Train a model on cached images and their labels.

    CACHE is the folder that `kneekit cache` wrote, or several such folders. Give --labels, --studies or both. The
    output is a package: a folder of trained models, called its members, with all that `kneekit predict` needs. Logs and
    a page about the run, report.html, go to the folder OUT.runs.

    If the command is interrupted, run it again and it resumes.

    \b
    Examples:
      kneekit train cache --labels labels.csv --out package
      kneekit train cache --labels labels.csv --studies data/train.csv \\
          --out package --fold all

    \b
    On several GPUs:
      torchrun --nproc-per-node 2 -m kneekit train ...
    """
    if not settings["labels"] and settings["studies"] is None:
        raise click.UsageError("Give --labels, --studies or both.")
    from kneekit.workflows.train import train

    result = run_training(train, cache, out, **settings)
    if speaks():
        show_result(result, out, as_json)
