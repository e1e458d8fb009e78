"""The two folders that training writes, ``PACKAGE`` and ``PACKAGE.runs``: checking, preparing and locking them."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kneekit.errors import TrainingError
from kneekit.files.outputs import check_output, check_own_folder, set_aside, sidecar_path
from kneekit.packages.manifest import FORMAT_1_WORK, MANIFEST, OUT_OF_FOLD, Member, is_package, read_members
from kneekit.packages.runs import CALIBRATION_STUDIES, runs_folder

LOCKS = ".locks"
"""The first thing in a runs folder, by which it is known as ours."""
CHECKPOINT_SUFFIX = ".checkpoint.safetensors"


def check_workspace(folder: Path, inputs: Iterable[object]) -> None:
    """Refuse, before any work, folders that cannot be written or that hold something else."""
    runs, sources = runs_folder(folder), list(inputs)
    for path in (folder, runs):
        check_output(path, sources, folder=True)
    markers = [LOCKS, f"*{OUT_OF_FOLD}", "*.metrics.jsonl", f"*{CHECKPOINT_SUFFIX}", CALIBRATION_STUDIES]
    check_own_folder(runs, markers, "package's runs folder")  # a copy may have lost the hidden one
    if not (runs / LOCKS).is_dir():  # else a run may have been killed between the weights and the first manifest
        check_own_folder(folder, [MANIFEST, FORMAT_1_WORK], "package")
    members_of(folder)


def members_of(folder: Path) -> list[Member]:
    """The members of a package that may not exist yet."""
    return read_members(folder) if is_package(folder) else []


def prepare_workspace(folder: Path) -> None:
    """Make the runs folder, and move into it what a package of format 1 holds of single studies."""
    runs = runs_folder(folder)
    (runs / LOCKS).mkdir(parents=True, exist_ok=True)
    with manifest_lock(folder):
        names = [OUT_OF_FOLD, *(name for member in members_of(folder) for name in member.attachments)]
        files = [path for name in names for path in (folder / name, sidecar_path(folder / name)) if path.is_file()]
        for file in (*files, *(folder / FORMAT_1_WORK).glob(f"*{CHECKPOINT_SUFFIX}")):
            if (runs / file.name).exists():
                set_aside(runs / file.name)
            shutil.move(file, runs / file.name)
        for lock in (folder / FORMAT_1_WORK).glob("*.lock"):
            lock.unlink()
        with suppress(OSError):
            (folder / FORMAT_1_WORK).rmdir()


def fold_name(fold: int | None) -> str:
    return "all" if fold is None else f"fold{fold}"


def checkpoint_path(folder: Path, fold: int | None) -> Path:
    return runs_folder(folder) / f"{fold_name(fold)}{CHECKPOINT_SUFFIX}"


def has_checkpoint(folder: Path, fold: int | None) -> bool:
    path = checkpoint_path(folder, fold)
    return path.is_file() or (folder / FORMAT_1_WORK / path.name).is_file()


def manifest_lock(folder: Path) -> FileLock:
    return FileLock(runs_folder(folder) / LOCKS / "manifest")


@contextmanager
def sole_trainer(folder: Path, fold: int | None) -> Iterator[None]:
    """Different folds may train into one package at once, but one fold has one checkpoint."""
    lock = FileLock(runs_folder(folder) / LOCKS / fold_name(fold))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise TrainingError(f"{folder}: another process is training {fold_name(fold)} into it. Wait for it.") from error
    try:
        yield
    finally:
        lock.release()
