"""Adding a trained member to a package. The manifest is written last, so a package is never half there."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from kneekit.errors import OutputError, TrainingError
from kneekit.files.atomic import write_bytes, write_text
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_own_folder
from kneekit.files.sidecar import Sidecar, sidecar_path
from kneekit.imaging.fingerprint import PixelFingerprint
from kneekit.models.fingerprint import model_fingerprint
from kneekit.models.manifest import (
    MANIFEST,
    OUT_OF_FOLD,
    WORK_FOLDER,
    Member,
    is_package,
    read_members,
    uid_hash,
    write_members,
)
from kneekit.models.package import tensors_to_bytes
from kneekit.scoring.label_files import read_labels, write_labels
from kneekit.scoring.labels import LabelTable
from kneekit.scoring.ranks import weighted_mean
from kneekit.training.loop import Fitted, diverged


def members_of(folder: Path) -> list[Member]:
    """The members of a package that may not exist yet. Any other non-empty folder is refused."""
    check_own_folder(folder, (MANIFEST, WORK_FOLDER), "package")
    return read_members(folder) if is_package(folder) else []


def checkpoint_path(folder: Path, fold: int | None) -> Path:
    return folder / WORK_FOLDER / f"{fold_name(fold)}.checkpoint.safetensors"


def fold_name(fold: int | None) -> str:
    return "all" if fold is None else f"fold{fold}"


@contextmanager
def sole_trainer(folder: Path, fold: int | None) -> Iterator[None]:
    """Different folds may train into one package at once, but one fold has one checkpoint."""
    lock = FileLock(checkpoint_path(folder, fold).with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise TrainingError(f"{folder}: another process is training {fold_name(fold)} into it. Wait for it.") from error
    except OSError as error:
        raise OutputError(f"{folder}: cannot be written ({error.strerror}). Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def add_member(
    folder: Path, name: str, fitted: Fitted, fold: int | None, pixels: PixelFingerprint, trained_on: set[str]
) -> Member:
    """Write a member's files, then list it. ``trained_on`` holds hashed UIDs."""
    journal, recipe = fitted.journal, fitted.model.recipe
    weights = tensors_to_bytes(fitted.model.state_dict())
    member = Member(
        name=name,
        weights=f"{name}.safetensors",
        sha256=hashlib.sha256(weights).hexdigest(),
        recipe=recipe,
        model_fingerprint=model_fingerprint(fitted.model),
        pixel_fingerprint=pixels,
        fold=fold,
        epoch=journal.best_epoch,
        holdout_auc=journal.epochs[journal.best_epoch - 1].holdout_auc,
        trained_on=sorted(trained_on),
        objective=fitted.objective.settings() | fitted.objective.learned(),
    )
    if not all(map(math.isfinite, member.model_fingerprint)):
        raise diverged("the model's answers are", journal.best_epoch)
    write_bytes(folder / member.weights, weights)
    write_text(folder / member.metrics_file, "".join(f"{record.model_dump_json()}\n" for record in journal.epochs))
    attachments = [member.metrics_file]
    if len(fitted.out_of_fold):
        _write_predictions(folder / member.oof_file, fitted.out_of_fold, [member], [fitted.out_of_fold])
        attachments.append(member.oof_file)
    member.attachments = {file: sha256_of(folder / file) for file in attachments}
    with FileLock(folder / WORK_FOLDER / "manifest.lock"):
        _list(folder, [*(other for other in members_of(folder) if other.name != name), member])
    return member


def keep_only(folder: Path, names: set[str]) -> None:
    """Drop every other member, and its files once the manifest no longer names them."""
    with FileLock(folder / WORK_FOLDER / "manifest.lock"):
        members = read_members(folder)
        _list(folder, [member for member in members if member.name in names])
        for member in members:
            for file in () if member.name in names else (member.weights, *member.attachments):
                (folder / file).unlink(missing_ok=True)
                sidecar_path(folder / file).unlink(missing_ok=True)


def _list(folder: Path, members: list[Member]) -> None:
    """Write the manifest, and the package's out-of-fold table: for each study, the mean of those who held it out."""
    holders = [member for member in members if (folder / member.oof_file).is_file()]
    if tables := [read_labels(folder / member.oof_file).scores for member in holders]:
        _write_predictions(folder / OUT_OF_FOLD, weighted_mean(tables).sort_index(), holders, tables)
    else:
        (folder / OUT_OF_FOLD).unlink(missing_ok=True)
        sidecar_path(folder / OUT_OF_FOLD).unlink(missing_ok=True)
    write_members(folder, members)


def _write_predictions(path: Path, scores: pd.DataFrame, members: list[Member], tables: list[pd.DataFrame]) -> None:
    """A held-out study is still in-sample if the member started from one that had trained on it."""
    in_sample: set[str] = set()
    for member, table in zip(members, tables, strict=True):
        seen = set(member.trained_on)
        in_sample |= {uid for uid in table.index if uid_hash(uid) in seen}
    recipes = {member.name: member.recipe.model_dump(mode="json") for member in members}
    sidecar = Sidecar(
        made_by="train",
        values="probabilities",
        settings={"members": dict(recipes)},
        holds_predictions=True,
        in_sample=sorted(in_sample),
    )
    write_labels(path, LabelTable(scores, sidecar=sidecar))
