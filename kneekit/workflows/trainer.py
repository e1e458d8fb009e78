"""One member's way into a package: claim its fold, resume or start, fit, and publish."""

import copy
import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
import xxhash

from kneekit.cache.store import Cache
from kneekit.errors import TrainingError
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import short_hash
from kneekit.models.manifest import Member, file_problems, uid_hash
from kneekit.models.network import KneeModel
from kneekit.models.package import load_member
from kneekit.progress import Progress
from kneekit.recipe import Recipe
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.scoring.label_files import read_labels
from kneekit.training import publish
from kneekit.training.batches import Batches
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.loop import Run, fit
from kneekit.training.objectives import Objective
from kneekit.training.team import Team
from kneekit.workflows.training_set import TrainingSet


@dataclass(frozen=True)
class TrainedMember:
    member: Member
    annotated: Scorecard | None
    """On the annotated studies of its holdout, if there are any. It is reported, and has decided nothing."""
    already_there: bool
    """The package had this very member, so it was not trained again."""


@dataclass(frozen=True)
class Trainer:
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
        # Without defaults, so that the keys which a later release adds do not count.
        recipe = self.recipe.model_dump_json(exclude=speed, exclude_defaults=True)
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
