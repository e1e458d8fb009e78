"""``kneekit train``: fit members on a cache, and add them to a package."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import CacheError, TrainingError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import REPORT, STUDY_UID
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.models.manifest import Member, read_members, uid_hash
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, Recipe, RecipeLike, load_recipe
from kneekit.scoring.coding import Coding
from kneekit.scoring.labels import LabelsLike
from kneekit.training import publish
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.objectives import Objective, SoftLabels
from kneekit.training.team import join_team
from kneekit.workflows.trainer import TrainedMember, Trainer
from kneekit.workflows.training_set import TrainingSet, training_set


@dataclass(frozen=True)
class TrainResult:
    trained: list[TrainedMember]
    members_in_package: int
    held_in_memory: bool
    device: str
    notices: list[Notice]


def train(
    cache: PathLike | Sequence[PathLike] | Cache,
    out: PathLike,
    *,
    labels: LabelsLike | Sequence[LabelsLike] | None = None,
    studies: PathLike | None = None,
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    fold: int | Literal["all", "none"] = 0,
    init: PathLike | None = None,
    objective: Objective | None = None,
    device: str = "auto",
    restart: bool = False,
    replace: bool = False,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
    encoding: str | None = None,
    blank: float | None = None,
    grades: Iterable[str] = (),
    progress: Progress = no_progress,
    on_epoch: Callable[[str, EpochRecord], None] = lambda name, record: None,
) -> TrainResult:
    """Train a member for ``fold``, for every fold, or with nothing held out, and add it to the package ``out``.

    Targets come from ``labels``. ``studies`` supplies annotations and the reports that group the folds; alone, its
    reports are labelled on the spot. ``init`` is a package to fine-tune. An interrupted run resumes unless ``restart``
    is set, and ``replace`` drops the package's other members once the new ones are in. ``blank`` and ``grades``
    say what the labels' blanks and grades mean.
    """
    opened, folder = open_cache(cache), Path(out)
    check_output(out, [*opened.folders, init], folder=True)
    parents = read_members(init) if init is not None else []
    resolved = load_recipe(recipe or (parents[0].recipe if parents else opened.recipe), overrides)
    _check_cache(opened, resolved)
    coding = Coding.parse(blank, grades)
    data = training_set(opened, labels, studies, resolved.train, encoding, coding, id_column, report_column)
    folds = _folds(fold, data, resolved)
    with join_team(device) as team, torch.random.fork_rng(devices=[team.device] if team.device.type == "cuda" else []):
        team.by_leader(lambda: publish.members_of(folder))
        held = opened.hold(data.uids, resolved.train.memory_share / team.size)
        trainer = Trainer(opened, data, resolved, objective or SoftLabels(), team, folder, init, parents)
        trained = [trainer.member_for(own, restart, progress, on_epoch) for own in folds]
        if replace:
            team.by_leader(lambda: publish.keep_only(folder, {each.member.name for each in trained}))
        count = team.by_leader(lambda: len(read_members(folder)))
    notices = data.notices + [notice for each in trained for notice in _member_notices(each.member, data)]
    return TrainResult(trained, count, held, str(team.device), notices)


def _check_cache(cache: Cache, recipe: Recipe) -> None:
    require_pixels_for(cache, recipe, f"the recipe '{recipe.name}'")
    if not cache.fingerprint.matches(pixel_fingerprint(recipe.image)):
        raise CacheError(
            f"{cache.folders[0]}: was built by another version of the preprocessing, so a model trained on it would be "
            f"shown other pixels when it predicts. Build it again: {cache_command(recipe)}"
        )


def _folds(fold: int | str, data: TrainingSet, recipe: Recipe) -> list[int | None]:
    count = recipe.train.folds
    if fold == "none":
        return [None]
    if fold != "all" and not (isinstance(fold, int) and 0 <= fold < count):
        raise TrainingError(f"There is no fold {fold!r}: train.folds is {count}. Give 0 to {count - 1}, all or none.")
    folds: list[int | None] = list(range(count)) if fold == "all" else [int(fold)]
    if len(used := set(data.fold.values())) == 1 and (only := used.pop()) in folds:
        raise TrainingError(
            f"All {len(data.uids)} studies fall in fold {only}, leaving none to train on. Pass --fold none."
        )
    return folds


def _member_notices(member: Member, data: TrainingSet) -> list[Notice]:
    if member.fold is None:
        return []
    seen, holdout = set(member.trained_on), [uid for uid in data.uids if data.fold[uid] == member.fold]
    notices = [
        Notice(Code.IN_SAMPLE, "is held out, but the package given as --init was trained on it", uid)
        for uid in holdout
        if uid_hash(uid) in seen
    ]
    if data.taught:
        detail = "its labels hold the predictions of models that saw its holdout, so its holdout AUC is too good"
        notices.append(Notice(Code.TAUGHT_HOLDOUT, detail, member.name))
    if member.holdout_auc is None:
        detail = f"no finding has both classes among its {len(holdout)} held-out studies, so the last epoch is kept"
        notices.append(Notice(Code.NO_HOLDOUT_SCORE, detail, member.name))
    return notices
