"""Adding a trained member to a package. The manifest is written last, so a package is never half there."""

import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.files.atomic import write_bytes, write_text
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import set_aside, sidecar_path
from kneekit.notices import Code, Notice
from kneekit.packages.export.files import remove_export
from kneekit.packages.manifest import OUT_OF_FOLD, Member, training_facts, write_members
from kneekit.packages.members import tensors_to_bytes
from kneekit.packages.runs import runs_folder
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.label_files import read_labels, save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import remove_output
from kneekit.tables.sidecar import Sidecar, inherited_marks
from kneekit.training.loop import Fitted, diverged
from kneekit.training.training_set import TrainingSet
from kneekit.training.workspace import manifest_lock, members_of

SET_ASIDE_FOLDER = "set-aside"


def add_member(folder: Path, member: Member, fitted: Fitted, data: TrainingSet) -> tuple[Member, list[Notice]]:
    """Write a member's files, then list it in place of any that it supersedes. Returns it with its checksums."""
    if not all(map(math.isfinite, member.model_fingerprint)):
        raise diverged("the model's answers are NaN or infinite", member.epoch)
    runs, weights = runs_folder(folder), tensors_to_bytes(fitted.model.state_dict())
    remove_export(folder, member)  # of an earlier member with this name
    write_bytes(folder / member.weights, weights)
    write_text(runs / member.metrics_file, "".join(f"{record.model_dump_json()}\n" for record in fitted.history.epochs))
    attachments, notices = [member.metrics_file], []
    if len(fitted.out_of_fold):
        scores = fitted.out_of_fold.copy()
        scores[member.unlearned] = np.nan
        marks = {
            "in_sample": list(scores.index) if data.taught else [],
            "trained_on": member.trained_on,
            "test_set": sorted(data.test_set),
            "patient_groups": {uid: group for uid, group in data.patient_groups.items() if uid in scores.index},
        }
        notices += _write_predictions(runs / member.oof_file, scores, [member], marks)
        attachments.append(member.oof_file)
    checksums = {file: sha256_of(runs / file) for file in attachments}
    member = member.model_copy(update={"sha256": hashlib.sha256(weights).hexdigest(), "attachments": checksums})

    def why_it_leaves(other: Member) -> str | None:
        if not member.has_findings(other.findings):
            return f"has other findings than the new {member.name}"
        if member.supersedes(other):
            return f"has the recipe, fold and seed of the new {member.name}, which supersedes it"
        return None

    return member, notices + _change_members(folder, why_it_leaves, [member])


def keep_outdated(folder: Path, member: Member) -> list[Notice]:
    """Copy a member aside before one of the same name is written over it. It still works with the code that made it."""
    detail = "no longer answers as it did when trained, as after an edit to its code, so it was trained again"
    return [Notice(Code.SET_ASIDE, detail, member.name, f"the earlier one is now in {_copy_aside(folder, member)}")]


def keep_only(folder: Path, names: set[str]) -> list[Notice]:
    """Take every other member out of the package."""
    return _change_members(folder, lambda member: None if member.name in names else "is dropped, as --replace asks")


def _change_members(
    folder: Path, why_it_leaves: Callable[[Member], str | None], new: Sequence[Member] = ()
) -> list[Notice]:
    """A member that leaves is first copied to a package of its own. Its files go once it is no longer listed."""
    with manifest_lock(folder):
        earlier = [member for member in members_of(folder) if member.name not in {each.name for each in new}]
        reasons = {member.name: why_it_leaves(member) or "" for member in earlier}
        leaving = [member for member in earlier if reasons[member.name]]
        members = [*(member for member in earlier if not reasons[member.name]), *new]
        notices = [Notice(Code.SET_ASIDE, reasons[m.name], m.name, f"now in {_copy_aside(folder, m)}") for m in leaving]
        notices += _write_out_of_fold(runs_folder(folder), members)
        write_members(folder, members)
        for member in leaving:
            remove_export(folder, member)
            for file in (folder / member.weights, *_run_files(folder, member)):
                file.unlink(missing_ok=True)
    return notices


def _run_files(folder: Path, member: Member) -> list[Path]:
    files = [runs_folder(folder) / name for name in member.attachments]
    return [path for file in files for path in (file, sidecar_path(file)) if path.is_file()]


def _copy_aside(folder: Path, member: Member) -> Path:
    target = runs_folder(folder) / SET_ASIDE_FOLDER / member.name
    for earlier in (target, runs_folder(target)):
        if earlier.exists():
            set_aside(earlier)
        earlier.mkdir(parents=True)
    if (folder / member.weights).is_file():
        shutil.copy(folder / member.weights, target)
    for file in _run_files(folder, member):
        shutil.copy(file, runs_folder(target))
    _write_out_of_fold(runs_folder(target), [member])
    write_members(target, [member])
    return target


def _write_out_of_fold(runs: Path, members: list[Member]) -> list[Notice]:
    """The package's out-of-fold table: for each study, the mean of the members that held it out."""
    holders, notices = [], []
    for member in (member for member in members if member.oof_file in member.attachments):
        path = runs / member.oof_file
        if path.is_file() and sha256_of(path) == member.attachments[member.oof_file]:
            holders.append(member)
        else:
            detail = f"its out-of-fold table is gone or changed, so {OUT_OF_FOLD} is made without it"
            notices.append(Notice(Code.PARTIAL_INPUT, detail, member.name))
    if not holders:
        return notices + remove_output(runs / OUT_OF_FOLD)
    tables = [read_labels(runs / member.oof_file).with_findings(members[0].findings) for member in holders]
    scores = weighted_mean([table.scores for table in tables]).sort_index()
    marks = inherited_marks(table.sidecar for table in tables)
    return notices + _write_predictions(runs / OUT_OF_FOLD, scores, holders, marks)


def _write_predictions(path: Path, scores: pd.DataFrame, members: list[Member], marks: dict[str, Any]) -> list[Notice]:
    recipes = {member.name: member.recipe.shareable().model_dump(mode="json") for member in members}
    sidecar = Sidecar(
        made_by="train",
        values="probabilities",
        settings={"members": dict(recipes), **training_facts(members)},
        unscored_findings=list(scores.columns[scores.isna().all()]),
        **marks | {"holds_predictions": True},
    )
    return save_labels(path, LabelTable(scores, sidecar=sidecar))
