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
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, Recipe, RecipeLike, load_recipe
from kneekit.tables.folds_file import FoldsFile, read_folds
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions
from kneekit.training import publish
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.distributed import join_group
from kneekit.training.fine_tuning import StartingPackage
from kneekit.training.given_folds import folds_to_hold_out, refuse_locked, refuse_members_that_saw, trainable_part
from kneekit.training.objectives import Objective, SoftLabels
from kneekit.training.tables import TrainingTables
from kneekit.training.trainer import TrainedMember, Trainer
from kneekit.training.training_set import TrainingSet, training_set
from kneekit.training.workspace import check_workspace, members_of, prepare_workspace

Fold: TypeAlias = int | Literal["all", "none"]
OnEpoch: TypeAlias = Callable[[str, EpochRecord], None]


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


def _ignore_epoch(name: str, record: EpochRecord) -> None:
    """The default for ``on_epoch``."""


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
            trained = [trainer.member_for(p, settings.restart, settings.progress, settings.on_epoch) for p in plans]
            notices = data.notices + device_notices(settings.device)
            notices += [notice for each in trained for notice in each.notices]
            if settings.replace:
                notices += group.by_leader(lambda: publish.keep_only(folder, {each.member.name for each in trained}))
            notices += group.by_leader(lambda: outdated_calibration(folder))
            count = group.by_leader(lambda: len(read_members(folder)))
        return TrainResult(trained, count, held, str(group.device), list(dict.fromkeys(notices)))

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
                f"{some_of(findings, 12)}. A package has one list of findings. Name its own with --finding, choose "
                "another --out, or pass --replace to set its members aside."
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
            + (", or group by something else than train.group_by does." if recipe.train.group_by else ".")
        )
    if recipe.train.group_by and not set(folds) <= used:
        raise TrainingError(
            f"train.group_by={recipe.train.group_by} makes only {len(used)} groups, which cannot fill {count} folds. "
            f"Pass --set train.folds={len(used)}."
        )
    return folds
