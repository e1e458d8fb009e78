"""``kneekit train``: fit members on a cache, and add them to a package."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd
import torch

from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import CacheError, TrainingError
from kneekit.files.atomic import PathLike
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.notices import Notice
from kneekit.packages.manifest import read_members
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, Recipe, RecipeLike, load_recipe
from kneekit.tables.labels import LabelsLike, LabelTable
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions, TableReader
from kneekit.training import publish
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.distributed import join_group
from kneekit.training.objectives import Objective, SoftLabels
from kneekit.training.tables import read_training_tables
from kneekit.training.trainer import TrainedMember, Trainer
from kneekit.training.training_set import TrainingSet, training_set
from kneekit.training.workspace import check_workspace, prepare_workspace
from kneekit.workflows.labels import label_table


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
    studies: TableLike | None = None,
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    fold: int | Literal["all", "none"] = 0,
    init: PathLike | None = None,
    objective: Objective | None = None,
    device: str = "auto",
    restart: bool = False,
    replace: bool = False,
    progress: Progress = no_progress,
    on_epoch: Callable[[str, EpochRecord], None] = lambda name, record: None,
    **table_options: Unpack[TableOptions],
) -> TrainResult:
    """Train a member for ``fold``, for every fold, or with nothing held out, and add it to the package ``out``.

    Targets come from ``labels``. ``studies`` supplies annotations and the reports that group the folds; alone, its
    reports are labelled on the spot. ``init`` is a package to fine-tune. An interrupted run resumes unless ``restart``
    is set. A new member supersedes one with the same recipe, fold and seed, and with ``replace`` all the others; those
    are set aside in ``<out>.runs``. ``blank``, ``grades`` and ``empty_rows`` say what blanks and grades mean.
    """
    opened, folder = open_cache(cache), Path(out)
    given = [labels] if isinstance(labels, LabelTable | pd.DataFrame | str | os.PathLike) else list(labels or ())
    check_workspace(folder, [*opened.folders, init])
    parents = read_members(init) if init is not None else []
    resolved = load_recipe(recipe or (parents[0].recipe if parents else opened.recipe), overrides)
    _check_cache(opened, resolved)
    reader = TableReader.for_tables([*given, *([] if studies is None else [studies])], **table_options)
    sides = {uid: opened.facts(uid).side for uid in opened}
    tables = read_training_tables(reader, given, studies, lambda reports: label_table(reports, sides))
    data = training_set(opened, tables, resolved.train)
    folds = _folds(fold, data, resolved)

    with (
        join_group(device) as processes,
        torch.random.fork_rng(devices=[processes.device] if processes.device.type == "cuda" else []),
    ):
        trainer = Trainer(opened, data, resolved, objective or SoftLabels(), processes, folder, init, parents)
        plans = processes.by_leader(lambda: [trainer.plan(own, restart) for own in folds])
        held = opened.hold(data.uids, resolved.train.memory_share / processes.size)
        opened.check(data.uids)
        processes.by_leader(lambda: prepare_workspace(folder))
        trained = [trainer.member_for(plan, restart, progress, on_epoch) for plan in plans]
        notices = list(dict.fromkeys(data.notices + [notice for each in trained for notice in each.notices]))
        if replace:
            notices += processes.by_leader(lambda: publish.keep_only(folder, {each.member.name for each in trained}))
        count = processes.by_leader(lambda: len(read_members(folder)))
    return TrainResult(trained, count, held, str(processes.device), notices)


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
