"""One call of ``train``: its settings, checked against the cache and the package, and then its members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, cast

import torch

from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import CacheError, TrainingError, some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.models.devices import device_notices
from kneekit.models.preflight import check_model
from kneekit.notices import Notice
from kneekit.packages.calibration import outdated_calibration
from kneekit.packages.manifest import read_members
from kneekit.progress import Progress, no_progress, start_part
from kneekit.recipe import Overrides, Recipe, RecipeLike, load_recipe
from kneekit.tables.folds_file import FoldsFile, read_folds
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions
from kneekit.training import publish
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.distributed import join_group
from kneekit.training.fine_tuning import StartingPackage
from kneekit.training.given_folds import folds_to_hold_out, refuse_locked, refuse_members_that_saw, trainable_part
from kneekit.training.loop import task_name
from kneekit.training.objectives import Objective, SoftLabels
from kneekit.training.page import write_run_page
from kneekit.training.summary import OutOfFoldScore, RunSummary, count_studies, read_epochs, score_folds
from kneekit.training.tables import TrainingTables
from kneekit.training.trainer import FoldPlan, TrainedMember, Trainer
from kneekit.training.training_set import TrainingSet, training_set
from kneekit.training.workspace import check_workspace, manifest_lock, members_of, prepare_workspace

Fold: TypeAlias = int | Literal["all", "none"]
OnEpoch: TypeAlias = Callable[[str, EpochRecord], None]
OnStart: TypeAlias = Callable[[list[Notice]], None]


class TrainingOptions(TableOptions, total=False):
    """The keywords of every function that trains a package. :func:`kneekit.train` explains them."""

    recipe: RecipeLike | None
    overrides: Overrides
    fold: Fold
    folds: TableLike | None
    init: PathLike | None
    device: str
    restart: bool
    replace: bool
    progress: Progress
    on_epoch: OnEpoch
    on_start: OnStart


def _ignore_epoch(name: str, record: EpochRecord) -> None:
    """The default for ``on_epoch``."""


def _ignore_start(notices: list[Notice]) -> None:
    """The default for ``on_start``."""


@dataclass(frozen=True)
class JobSettings:
    """Those of the :class:`TrainingOptions` that are not about reading tables, with their defaults."""

    recipe: RecipeLike | None = None
    overrides: Overrides = ()
    fold: Fold = 0
    folds: FoldsFile | None = None
    init: PathLike | None = None
    device: str = "auto"
    restart: bool = False
    replace: bool = False
    progress: Progress = no_progress
    on_epoch: OnEpoch = _ignore_epoch
    on_start: OnStart = _ignore_start


def split_options(options: TrainingOptions) -> tuple[JobSettings, TableOptions]:
    """The job's settings, and the rest of the keywords, which are for ``TableReader.for_tables``."""
    given: Mapping[str, Any] = options
    names = {field.name for field in fields(JobSettings)}
    own = {key: value for key, value in given.items() if key in names}
    table_options = cast(TableOptions, {key: value for key, value in given.items() if key not in names})
    if own.get("folds") is not None:
        own["folds"] = read_folds(own["folds"], table_options)
    return JobSettings(**own), table_options


@dataclass(frozen=True)
class TrainResult:
    trained: list[TrainedMember]
    members_in_package: int
    held_in_memory: bool
    device: str
    notices: list[Notice]
    run: RunSummary
    """These members with any that differ from them only in their fold, and the studies that they learned from."""
    page: Path | None
    """The page about the run; None if it could not be written."""

    @property
    def out_of_fold(self) -> OutOfFoldScore | None:
        """One score over all of the run's folds that have been trained; None if there is no fair one."""
        return self.run.out_of_fold

    def as_json(self) -> dict[str, object]:
        return {
            "members": [
                each.member.model_dump(include={"name", "fold", "epoch", "holdout_auc"}) for each in self.trained
            ],
            "out_of_fold": self.out_of_fold.as_json() if self.out_of_fold else None,
            "page": str(self.page) if self.page else None,
        }


@dataclass(frozen=True)
class TrainingJob:
    """Make one with :meth:`open`, read the tables, and hand them to :meth:`train`."""

    cache: Cache
    folder: Path
    recipe: Recipe
    """Resolved: the one that was named, or that of ``init``, or the cache's, with the overrides."""
    start: StartingPackage | None
    settings: JobSettings

    @classmethod
    def open(cls, cache: PathLike | Sequence[PathLike] | Cache, out: PathLike, settings: JobSettings) -> Self:
        """Check all that can be checked without the tables. Nothing is written."""
        opened, folder = open_cache(cache), Path(out)
        check_workspace(folder, [*opened.folders, settings.init])
        start = None if settings.init is None else StartingPackage.read(settings.init)
        default = start.recipe_for(opened.settings) if start else opened.recipe
        recipe = load_recipe(settings.recipe or default, settings.overrides)
        check_cache(opened, recipe)
        return cls(opened, folder, recipe, start.fitting(recipe) if start else None, settings)

    @property
    def default_findings(self) -> tuple[str, ...]:
        """What is learned if neither the user nor a table's sidecar names the findings."""
        return self.start.members[0].findings if self.start else FINDINGS

    @property
    def trainable(self) -> list[str]:
        """The cached studies that the run may learn anything from."""
        return list(self.cache if self.settings.folds is None else trainable_part(self.cache, self.settings.folds))

    def train(self, tables: TrainingTables, objective: Objective | None = None) -> TrainResult:
        """Train the members that ``fold`` asks for, and add them to the package."""
        cache, folder, settings = self.cache, self.folder, self.settings
        self._check_findings(tables.findings)
        check_model(self.recipe, tables.findings)
        data = training_set(cache, tables, self.recipe.train, settings.folds)
        self._check_test_set(data, tables)
        if settings.folds is None:
            folds = _folds(settings.fold, data, self.recipe)
        else:
            cache, folds = cache.only(data.uids), folds_to_hold_out(settings.fold, settings.folds, data.fold)
        with (
            join_group(settings.device) as group,
            torch.random.fork_rng(devices=[group.device] if group.device.type == "cuda" else []),
        ):
            trainer = Trainer(cache, data, self.recipe, objective or SoftLabels(), group, folder, self.start)
            plans = group.by_leader(lambda: [trainer.plan(fold, settings.restart) for fold in folds])
            held = cache.hold(data.uids, self.recipe.train.memory_share / group.size)
            cache.check(data.uids)
            group.by_leader(lambda: prepare_workspace(folder))
            trained: list[TrainedMember] = []
            for plan in plans:
                start_part(settings.progress, task_name(trainer.name_of(plan)), "Folds", len(trained), len(plans))
                each = trainer.member_for(
                    plan, settings.restart, settings.progress, settings.on_epoch, settings.on_start
                )
                trained.append(each)
            notices = data.notices + device_notices(settings.device)
            notices += [notice for each in trained for notice in each.notices]
            if settings.replace:
                notices += group.by_leader(lambda: publish.keep_only(folder, {each.member.name for each in trained}))
            notices += group.by_leader(lambda: outdated_calibration(folder))
            count = group.by_leader(lambda: len(read_members(folder)))
            run, page, notices = group.by_leader(lambda: self._sum_up(trainer, plans[0], tables, notices))
        return TrainResult(trained, count, held, str(group.device), notices, run, page)

    def _sum_up(
        self, trainer: Trainer, plan: FoldPlan, tables: TrainingTables, notices: list[Notice]
    ) -> tuple[RunSummary, Path | None, list[Notice]]:
        """Under the lock, so that of folds that train side by side, the last to get here describes them all."""
        with manifest_lock(self.folder):
            name, members = trainer.run_of(plan)
            out_of_fold, of_score = score_folds(self.folder, members, trainer.data)
            run = RunSummary(
                name=name,
                members=members,
                epochs={member.name: read_epochs(self.folder, member) for member in members},
                out_of_fold=out_of_fold,
                studies=count_studies(self.cache, trainer.data, tables, self.settings.folds is not None),
                started_from=[member.name for member in self.start.members] if self.start else [],
                device=str(trainer.group.device),
                processes=trainer.group.size,
            )
            notices = list(dict.fromkeys(notices + of_score))
            page, of_page = write_run_page(self.folder, run, notices)
        return run, page, notices + of_page

    def _check_test_set(self, data: TrainingSet, tables: TrainingTables) -> None:
        """No model that this one starts from or joins may have seen its test set, nor may it see theirs."""
        folds, parents, members = self.settings.folds, self.start.members if self.start else [], members_of(self.folder)
        if folds is None:
            refuse_locked(data.uids, [*members, *parents], tables.sources)
            return
        if self.start:
            refuse_members_that_saw(self.cache, folds, parents, str(self.start.folder), "Start from another package.")
        if not self.settings.replace:
            remedy = "Choose another --out, or pass --replace to set its members aside."
            refuse_members_that_saw(self.cache, folds, members, str(self.folder), remedy)
            refuse_locked(data.uids, members, [])

    def _check_findings(self, findings: Sequence[str]) -> None:
        others = [member for member in members_of(self.folder) if not member.has_findings(findings)]
        if others and not self.settings.replace:
            raise TrainingError(
                f"{self.folder}: predicts {some_of(others[0].findings, 12)}, and this run would learn "
                f"{some_of(findings, 12)}. A package has one list of findings. Name the package's with --finding, "
                "choose another --out, or pass --replace to set its members aside."
            )


def check_cache(cache: Cache, recipe: Recipe) -> None:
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
    used = set(data.fold.values())
    if len(used) == 1 and (recipe.train.group_by or used <= set(folds)):
        raise TrainingError(
            f"All {len(data.uids)} studies fall in one fold, so they cannot be split. Pass --fold none"
            + (", or change train.group_by." if recipe.train.group_by else ".")
        )
    if recipe.train.group_by and not set(folds) <= used:
        raise TrainingError(
            f"train.group_by={recipe.train.group_by} makes only {len(used)} groups, which cannot fill {count} folds. "
            f"Pass --set train.folds={len(used)}."
        )
    return folds
