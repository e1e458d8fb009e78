"""One member's way into a package: claim its fold, resume or start, fit, and publish."""

import copy
import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
import xxhash

from kneekit.cache.store import Cache
from kneekit.errors import PackageError, TrainingError
from kneekit.files.checksums import sha256_of, short_hash
from kneekit.findings import FINDINGS
from kneekit.models.encoders.sources import Normalisation, read_normalisation, weights_file
from kneekit.models.encoders.timm_models import usual_normalisation
from kneekit.models.network import KneeModel
from kneekit.models.parts import augmentation_parts, encoder_part, prediction_parts
from kneekit.models.registry import ModelPart
from kneekit.notices import Code, Notice
from kneekit.packages.fingerprint import fingerprints
from kneekit.packages.manifest import Member, file_problems, pixel_hashes, study_hashes, uid_hash
from kneekit.packages.members import build_model
from kneekit.packages.runs import run_file, runs_folder
from kneekit.progress import Progress
from kneekit.recipe import CHECKSUM_PREFIX, SPEED_SETTINGS, Recipe
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.tables.label_files import read_labels
from kneekit.training import publish, workspace
from kneekit.training.batches import Batches
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.distributed import DistributedGroup
from kneekit.training.divergence import refuse_diverged
from kneekit.training.features import FEATURES_FOLDER, FeatureStore
from kneekit.training.fine_tuning import StartingPackage
from kneekit.training.identity import digest_of
from kneekit.training.loop import Fitted, MemberRun, fit
from kneekit.training.objectives import Objective, SoftLabels
from kneekit.training.summarising import Summariser
from kneekit.training.training_set import TrainingSet


@dataclass(frozen=True)
class TrainedMember:
    member: Member
    annotated: Scorecard | None
    """On the annotated studies of its holdout, if there are any. It is reported, and has decided nothing."""
    already_there: bool
    """The package had this very member, so it was not trained again."""
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class FoldPlan:
    """What one member learns from and is scored on."""

    fold: int | None
    parent: Member | None
    """The member of ``--init`` that it starts from."""
    rows: list[int]
    """Its training studies, as places in the training set."""
    holdout: list[str]
    seen_by_parent: list[str]
    """The studies of its fold that cannot be in the holdout, since the parent was trained on them."""
    unlearned: list[str]
    """The findings that its training studies cannot teach."""


@dataclass(frozen=True)
class Trainer:
    cache: Cache
    data: TrainingSet
    recipe: Recipe
    objective: Objective
    group: DistributedGroup
    folder: Path
    start: StartingPackage | None

    def plan(self, fold: int | None, restart: bool) -> FoldPlan:
        """Decide a member's studies and starting point, and refuse one that could not be learned or scored."""
        data = self.data
        rows = [row for row, uid in enumerate(data.uids) if data.fold[uid] != fold]
        hashes = {uid: study_hashes(uid, data.content_keys[uid]) for uid in data.uids if data.fold[uid] == fold}
        held_out, candidates = list(hashes), self.start.members if self.start else []
        seen_by = {member.name: _among(member.seen_hashes(), hashes) for member in candidates}
        parent = min(candidates, key=lambda member: (len(seen_by[member.name]), member.fold != fold), default=None)
        seen = seen_by[parent.name] if parent else set()
        if self.start and held_out and len(seen) == len(held_out):
            raise TrainingError(
                f"{self.start.folder}: was trained on all {len(seen)} studies of fold {fold}, so none is left to "
                "hold out. Pass --fold none, or hold out studies that it has not seen."
            )
        unlearned = data.targets.take(rows).unlearnable(data.findings)
        if len(unlearned) == len(data.findings):
            raise TrainingError(
                f"No finding has both positive and negative labels among the {len(rows)} studies to train on, so "
                "nothing can be learned. Check the labels, and any --grades."
            )
        if parent is None and (restart or not workspace.has_checkpoint(self.folder, fold)):
            _refuse_frozen_and_random(self.recipe)
        holdout = [uid for uid in held_out if uid not in seen]
        return FoldPlan(fold, parent, rows, holdout, sorted(seen), unlearned)

    def member_for(
        self,
        plan: FoldPlan,
        restart: bool,
        progress: Progress,
        on_epoch: Callable[[str, EpochRecord], None],
        on_start: Callable[[list[Notice]], None],
    ) -> TrainedMember:
        group, run = self.group, self._run(plan)
        notices: list[Notice] = []
        with ExitStack() as locks:
            member = group.by_leader(lambda: self._claim(locks, run, plan.fold, restart))
            outdated = member if group.by_leader(partial(self._is_outdated, member)) else None
            already_there = member is not None and outdated is None
            if member is None or outdated:
                model = self._starting_model(plan.parent)
                fitted = fit(run, model, copy.deepcopy(self.objective), progress, on_epoch, on_start)
                group.by_leader(lambda: refuse_diverged(fitted))
                if outdated:
                    notices += group.by_leader(lambda: publish.keep_outdated(self.folder, outdated))
                member, of_publishing = group.by_leader(
                    lambda: publish.add_member(self.folder, self._describe(run, plan, fitted), fitted, self.data)
                )
                notices += of_publishing + fitted.notices
                group.by_leader(run.checkpoint.unlink)
        annotated = group.by_leader(lambda: self._annotated(member))
        return TrainedMember(member, annotated, already_there, notices + self._notices(member, plan))

    def run_of(self, plan: FoldPlan) -> tuple[str, list[Member]]:
        """The name of the run that a plan is part of, and those of its members that the package has, by fold.

        They are the members that this command would train with any ``--fold`` but ``none``, which is a run by itself.
        """
        parents: list[Member | None] = list(self.start.members) if self.start else [None]

        def names(fold: int | None) -> set[str]:
            return {self.name_of(replace(plan, fold=fold, parent=parent)) for parent in parents}

        alike = (each for each in workspace.members_of(self.folder) if (each.fold is None) == (plan.fold is None))
        members = sorted((each for each in alike if each.name in names(each.fold)), key=lambda each: each.fold or 0)
        if plan.fold is None:
            return self.name_of(plan), members
        return f"{self._title}-folds-{short_hash(json.dumps(sorted(names(0))))[:8]}", members

    @property
    def _title(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]+", "", self.recipe.shareable().name).lstrip("_-")[:40] or "recipe"

    def name_of(self, plan: FoldPlan) -> str:
        """The name that the plan's member gets."""
        return f"{self._title}-{workspace.fold_name(plan.fold)}-{short_hash(json.dumps(self._identity(plan)))[:8]}"

    def _run(self, plan: FoldPlan) -> MemberRun:
        data, identity, name = self.data, self._identity(plan), self.name_of(plan)
        uids = [data.uids[row] for row in plan.rows]
        batches = Batches(self.cache, uids, data.targets.take(plan.rows), self.recipe, self.group)
        unscored = data.findings if data.taught else plan.unlearned
        holdout = data.reference.loc[plan.holdout].copy()
        holdout[list(unscored)] = np.nan
        store = partial(FeatureStore, runs_folder(self.folder) / FEATURES_FOLDER, self.cache, [*uids, *plan.holdout])
        checkpoint = workspace.checkpoint_path(self.folder, plan.fold)
        return MemberRun(name, batches, holdout, identity, checkpoint, store, has_parent=plan.parent is not None)

    def _claim(self, locks: ExitStack, run: MemberRun, fold: int | None, restart: bool) -> Member | None:
        """Lock the fold, and return its member if an earlier run has finished it."""
        locks.enter_context(workspace.sole_trainer(self.folder, fold))
        if restart:
            run.checkpoint.unlink(missing_ok=True)
            return None
        same = (member for member in workspace.members_of(self.folder) if member.name == run.name)
        return next((member for member in same if not any(file_problems(self.folder, member))), None)

    def _is_outdated(self, member: Member | None) -> bool:
        """Whether today's code cannot run a finished member as it was trained, so that ``predict`` would refuse it.

        An edit to one of kneekit's own parts shows only here. Were their code in the identity, each upgrade would
        train everything again.
        """
        try:
            if member is not None:
                build_model(self.folder, member, "cpu")
        except PackageError:
            return True
        return False

    def _identity(self, plan: FoldPlan) -> dict[str, str]:
        """A digest of each thing that decides the weights."""
        # Without defaults, so that the keys which a later release adds do not count.
        recipe = self.recipe.model_dump_json(exclude=SPEED_SETTINGS, exclude_defaults=True)
        targets = xxhash.xxh3_64(b"".join(tensor.numpy().tobytes() for tensor in self.data.targets)).hexdigest()
        parts = {
            "settings": [recipe, self.objective.settings()],
            "images": [self.cache.entries[uid].pixel_digest for uid in self.data.uids],
            "labels": targets,
            "folds": [plan.fold, self.data.fold],
            "starting weights": plan.parent and plan.parent.sha256,
            "number of processes": self.group.size,
        }
        if self.data.findings != FINDINGS:  # so that the digests of a run of format 1 stay as they were
            parts["findings"] = self.data.findings
        if self._weights_checksum:
            parts["weights file"] = self._weights_checksum
            normalisation = read_normalisation(weights_file(self.recipe.model.weights))
            if normalisation not in (Normalisation(), usual_normalisation(self.recipe.model.encoder)):
                parts["normalisation"] = normalisation.model_dump(exclude_defaults=True)
        if self._plugin_parts:
            parts["plug-ins"] = [(str(part), digest_of(part.cls)) for part in self._plugin_parts]
        if self._objective_digest != digest_of(SoftLabels()):
            parts["objective"] = self._objective_digest
        return {name: short_hash(json.dumps(part, sort_keys=True)) for name, part in parts.items()}

    @cached_property
    def _plugin_parts(self) -> list[ModelPart]:
        return [part for part in (*prediction_parts(self.recipe), *augmentation_parts(self.recipe)) if part.plugin]

    @cached_property
    def _summariser(self) -> Summariser:
        return Summariser(self.cache, self.data.patient_groups)

    @cached_property
    def _objective_digest(self) -> str:
        return digest_of(self.objective)

    @cached_property
    def _weights_checksum(self) -> str:
        """Of the file that ``model.weights`` names, if training starts from one."""
        if self.start or not self.recipe.model.weights:
            return ""
        return CHECKSUM_PREFIX + sha256_of(weights_file(self.recipe.model.weights))

    def _starting_model(self, parent: Member | None) -> KneeModel:
        torch.manual_seed(self.recipe.train.seed)
        model = KneeModel(self.recipe, self.data.findings, pretrained=parent is None)
        if self.start and parent:
            self.start.copy_into(model, parent)
        return model

    def _describe(self, run: MemberRun, plan: FoldPlan, fitted: Fitted) -> Member:
        """The member's entry in the manifest, but for the checksums of its files."""
        history, answers = fitted.history, fingerprints(fitted.model)
        pixels = pixel_hashes(key for uid in run.batches.uids for key in self.data.content_keys[uid])
        return Member(
            name=run.name,
            weights=f"{run.name}.safetensors",
            sha256="",
            findings=self.data.findings,
            recipe=self.recipe.shareable(self._weights_checksum),
            plugins=[part.plugin for part in self._plugin_parts if part.plugin],
            model_fingerprint=answers.model,
            head_fingerprint=answers.head,
            pixel_fingerprint=self.cache.fingerprint,
            fold=plan.fold,
            epoch=history.best_epoch,
            holdout_auc=history.epochs[history.best_epoch - 1].holdout_auc,
            trained_on=sorted({*map(uid_hash, run.batches.uids), *(plan.parent.trained_on if plan.parent else ())}),
            trained_on_pixels=sorted(pixels.union(plan.parent.trained_on_pixels if plan.parent else ())),
            test_set=sorted(map(uid_hash, self.data.test_set)),
            label_origins=sorted(
                {*map(str, self.data.label_origins), *(plan.parent.label_origins if plan.parent else ())}
            ),
            summaries=self._summariser.summaries(run.batches.uids, plan.parent),
            unlearned=list(dict.fromkeys(plan.unlearned + fitted.objective.unlearned())),
            objective=fitted.objective.settings() | fitted.objective.learned(),
            objective_settings=list(fitted.objective.settings()),
        )

    def _annotated(self, member: Member) -> Scorecard | None:
        """Only annotated studies that had no part in the member may score it."""
        path = run_file(self.folder, member.oof_file)
        if not path.is_file():
            return None
        table = read_labels(path).with_findings(self.data.findings)
        card = scorecard(table.scores.drop(table.in_sample), self.data.annotations, self.data.patient_groups)
        return card if card.studies else None

    def _notices(self, member: Member, plan: FoldPlan) -> list[Notice]:
        left_out = "is left out of the holdout, as the package given as --init was trained on it"
        notices = [Notice(Code.IN_SAMPLE, left_out, uid) for uid in plan.seen_by_parent]
        unlearned = "could not be learned from its labels, as when they are missing or all alike, so it gets no scores"
        notices += [Notice(Code.UNLABELLED_FINDING, unlearned, finding) for finding in member.unlearned]
        if plan.fold is not None and self.data.taught:
            detail = "its labels hold predictions of models that saw its holdout, which therefore gets no AUC"
            notices.append(Notice(Code.TAUGHT_HOLDOUT, f"{detail}; --fold none trains on all of it", member.name))
        elif plan.fold is not None and member.holdout_auc is None:
            detail = f"no finding has both classes among its {len(plan.holdout)} held-out studies"
            kept = "the last epoch is kept" if member.epoch == self.recipe.train.epochs else "it gets no AUC"
            notices.append(Notice(Code.NO_HOLDOUT_SCORE, f"{detail}, so {kept}", member.name))
        return notices


def _among(known: set[str], hashes: dict[str, set[str]]) -> set[str]:
    return {uid for uid, own in hashes.items() if not known.isdisjoint(own)}


def _refuse_frozen_and_random(recipe: Recipe) -> None:
    model = recipe.model
    brings_weights = model.pretrained and encoder_part(recipe).cls.has_pretrained_weights  # type: ignore[attr-defined]
    is_random = not (brings_weights or model.weights)
    if is_random and recipe.has_frozen_encoder:
        frozen_by = "model.trained_blocks=0" if model.trained_blocks == 0 else "train.encoder_rate=0"
        raise TrainingError(
            f"The encoder {model.encoder} starts from random weights, and {frozen_by} freezes it, so it would never "
            "learn to see. Let it train, or start from weights: model.pretrained=true with a timm encoder, "
            "model.weights, or --init."
        )
