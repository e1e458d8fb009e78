"""``kneekit train``: fit members on a cache, and add them to a package."""

import copy
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
import xxhash

from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import CacheError, TrainingError
from kneekit.files.atomic import PathLike, check_output
from kneekit.files.checksums import short_hash
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.models.manifest import Member, file_problems, read_members, uid_hash
from kneekit.models.network import KneeModel
from kneekit.models.package import load_member
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, Recipe, RecipeLike, load_recipe
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.scoring.coding import Coding
from kneekit.scoring.labels import LabelsLike, read_labels
from kneekit.training import publish
from kneekit.training.batches import Batches
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.loop import Run, fit
from kneekit.training.objectives import Objective, SoftLabels
from kneekit.training.team import Team, join_team
from kneekit.workflows.sources import files_among
from kneekit.workflows.training_set import TrainingSet, training_set


@dataclass(frozen=True)
class TrainedMember:
    member: Member
    annotated: Scorecard | None
    """On the annotated studies of its holdout, if there are any. It is reported, and has decided nothing."""
    already_there: bool
    """The package had this very member, so it was not trained again."""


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
    check_output(out, [*opened.folders, *files_among(init)], folder=True)
    parents = read_members(init) if init is not None else []
    resolved = load_recipe(recipe or (parents[0].recipe if parents else opened.recipe), overrides)
    _check_cache(opened, resolved)
    data = training_set(opened, labels, studies, resolved.train, encoding, Coding.parse(blank, grades))
    folds = _folds(fold, data, resolved)
    with join_team(device) as team, torch.random.fork_rng(devices=[team.device] if team.device.type == "cuda" else []):
        team.by_leader(lambda: publish.members_of(folder))
        held = opened.hold(data.uids, resolved.train.memory_share / team.size)
        trainer = _Trainer(opened, data, resolved, objective or SoftLabels(), team, folder, init, parents)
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
        raise TrainingError(f"There is no fold {fold}: train.folds is {count}. Give 0 to {count - 1}, all or none.")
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


@dataclass(frozen=True)
class _Trainer:
    cache: Cache
    data: TrainingSet
    recipe: Recipe
    objective: Objective
    team: Team
    folder: Path
    init: PathLike | None
    parents: list[Member]

    def member_for(
        self, fold: int | None, restart: bool, progress: Progress, on_epoch: Callable[[str, EpochRecord], None]
    ) -> TrainedMember:
        team, data, folder = self.team, self.data, self.folder
        # The member that held out the same fold has not seen this holdout.
        parent = min(self.parents, key=lambda member: member.fold != fold, default=None)
        identity = self._identity(fold, parent)
        title = re.sub(r"[^A-Za-z0-9_-]+", "", self.recipe.name).lstrip("_-")[:40] or "recipe"
        name = f"{title}-{publish.fold_name(fold)}-{short_hash(json.dumps(identity))[:8]}"
        rows = [row for row, uid in enumerate(data.uids) if data.fold[uid] != fold]
        holdout = [uid for uid in data.uids if data.fold[uid] == fold]
        batches = Batches(self.cache, [data.uids[row] for row in rows], data.targets.take(rows), self.recipe, team)
        run = Run(name, batches, data.reference.loc[holdout], identity, publish.checkpoint_path(folder, fold))

        with ExitStack() as locks:
            member = team.by_leader(lambda: self._claim(locks, run, fold, restart))
            already_there = member is not None
            if member is None:
                fitted = fit(run, self._starting_model(parent), copy.deepcopy(self.objective), progress, on_epoch)
                seen = {*map(uid_hash, batches.uids), *(parent.trained_on if parent else ())}
                member = team.by_leader(
                    lambda: publish.add_member(folder, name, fitted, fold, self.cache.fingerprint, seen)
                )
                team.by_leader(run.checkpoint.unlink)
        return TrainedMember(member, team.by_leader(lambda: self._annotated(member)), already_there)

    def _claim(self, locks: ExitStack, run: Run, fold: int | None, restart: bool) -> Member | None:
        """Lock the fold, and return its member if an earlier run has finished it."""
        locks.enter_context(publish.sole_trainer(self.folder, fold))
        if restart:
            run.checkpoint.unlink(missing_ok=True)
            return None
        same = (member for member in publish.members_of(self.folder) if member.name == run.name)
        return next((member for member in same if not any(file_problems(self.folder, member))), None)

    def _identity(self, fold: int | None, parent: Member | None) -> dict[str, str]:
        """What decides the weights. The share of memory and gradient checkpointing only decide the speed."""
        speed = {"train": {"memory_share", "recompute", "compile"}}
        recipe = self.recipe.model_dump_json(
            exclude=speed, exclude_defaults=True
        )  # so a later release's keys do not count
        targets = xxhash.xxh3_64(b"".join(tensor.numpy().tobytes() for tensor in self.data.targets)).hexdigest()
        parts = {
            "settings": [recipe, self.objective.settings()],
            "images": [self.cache.entries[uid].pixel_digest for uid in self.data.uids],
            "labels": targets,
            "folds": [fold, self.data.fold],
            "starting weights": parent and parent.sha256,
            "number of processes": self.team.size,
        }
        return {name: short_hash(json.dumps(part, sort_keys=True)) for name, part in parts.items()}

    def _starting_model(self, parent: Member | None) -> KneeModel:
        torch.manual_seed(self.recipe.train.seed)
        model = KneeModel(self.recipe, pretrained=parent is None)
        if parent is not None and self.init is not None:
            start = load_member(Path(self.init), parent, torch.device("cpu")).model
            shapes = [{name: tensor.shape for name, tensor in each.state_dict().items()} for each in (start, model)]
            if shapes[0] != shapes[1] or parent.recipe.image.slots != self.recipe.image.slots:
                raise TrainingError(
                    f"{self.init}: {parent.name} has another architecture or other slots than the recipe. "
                    "Leave --recipe out, so that the package's own is used."
                )
            model.load_state_dict(start.state_dict())
        return model

    def _annotated(self, member: Member) -> Scorecard | None:
        """Only annotated studies that the member never trained on may score it."""
        if not (path := self.folder / member.oof_file).is_file():
            return None
        scores, seen = read_labels(path).scores, set(member.trained_on)
        card = scorecard(scores.loc[[uid for uid in scores.index if uid_hash(uid) not in seen]], self.data.annotations)
        return card if card.studies else None
