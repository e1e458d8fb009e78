"""``PACKAGE.runs/``: what training knows about single studies. It lies beside the package, which can then be shared."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from kneekit.errors import PackageError, TableError
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import sidecar_path
from kneekit.packages.manifest import OUT_OF_FOLD, Member, read_members
from kneekit.tables.sidecar import read_sidecar, sidecar_problems

Given = TypeVar("Given")

RUNS_SUFFIX = ".runs"
CALIBRATION_STUDIES = "calibration.csv"


def runs_folder(package: PathLike) -> Path:
    """``package`` has its out-of-fold tables, logs and checkpoints in ``package.runs``."""
    return Path(f"{Path(package).resolve()}{RUNS_SUFFIX}")


def run_file(package: PathLike, name: str) -> Path:
    """Where one of those files is, or would be. A package of format 1 holds them itself."""
    inside = Path(package) / name
    return inside if inside.is_file() and not (runs_folder(package) / name).is_file() else runs_folder(package) / name


def intact_run_file(package: PathLike, member: Member, name: str) -> Path | None:
    """One of a member's files, if it is there and is as the member's training wrote it."""
    path = run_file(package, name)
    return path if path.is_file() and sha256_of(path) == member.attachments.get(name) else None


def run_file_problems(package: PathLike, members: Sequence[Member]) -> Iterator[str]:
    """What is wrong with the logs and the out-of-fold tables. A package, or a member, may have come without any."""
    combined = run_file(package, OUT_OF_FOLD)
    files = {member.name: [run_file(package, name) for name in member.attachments] for member in members}
    traced = {name for name, paths in files.items() if any(map(_left_a_trace, paths))} | _members_in(combined)
    made_by_calibrate = (runs_folder(package) / CALIBRATION_STUDIES).is_file()
    if not traced and runs_folder(package).is_dir() and not made_by_calibrate:
        traced = set(files)
    expected = [member for member in members if member.name in traced]
    for member in expected:
        for path, digest in zip(files[member.name], member.attachments.values(), strict=True):
            if path.is_file() and sha256_of(path) != digest:
                yield f"{path}: does not match its checksum"
            else:
                yield from _file_problems(path, has_sidecar=path.name == member.oof_file)
    if _left_a_trace(combined) or any(member.oof_file in member.attachments for member in expected):
        yield from _file_problems(combined, has_sidecar=True)


def _left_a_trace(path: Path) -> bool:
    return path.is_file() or sidecar_path(path).is_file()


def _members_in(table: Path) -> set[str]:
    try:
        sidecar = read_sidecar(table)
    except TableError:  # which is then named among the table's own problems
        return set()
    made_by = sidecar.settings.get("members") if sidecar else None
    return set(made_by) if isinstance(made_by, dict) else set()


def _file_problems(path: Path, *, has_sidecar: bool) -> list[str]:
    missing = [file for file in (path, *([sidecar_path(path)] if has_sidecar else [])) if not file.is_file()]
    return [f"{missing[0]}: is missing"] if missing else list(sidecar_problems(path))


def out_of_fold_table(package: PathLike) -> Path:
    """The table of a package's predictions for the studies that it held out, checked against the package."""
    members, path = read_members(package), run_file(package, OUT_OF_FOLD)
    if all(member.fold is None for member in members):
        raise TableError(
            f"{package}: has no out-of-fold predictions, as its models were trained on every study. Train it with "
            "--fold all."
        )
    sidecar = read_sidecar(path)
    if sidecar is None or not path.is_file():
        raise TableError(
            f"{package}: has no out-of-fold predictions, as {path} or its sidecar is gone. If the package was moved "
            f"or renamed, do the same with its {RUNS_SUFFIX} folder. Otherwise train it again with --restart."
        )
    for problem in sidecar_problems(path):
        raise PackageError(f"{problem}. Restore it from a copy, or train again.")
    made_by = sidecar.settings.get("members")
    if not isinstance(made_by, dict) or not made_by.keys() <= {member.name for member in members}:
        raise PackageError(f"{path}: is left over from other members than those of {package}. Train it again.")
    return path


def table_or_out_of_fold(table: Given) -> Given | Path:
    """Wherever a command takes a table of predictions, a package stands for its out-of-fold table."""
    return out_of_fold_table(table) if isinstance(table, str | os.PathLike) and Path(table).is_dir() else table
