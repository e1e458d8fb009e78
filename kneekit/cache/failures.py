"""The studies that could not be cached. Each has a small file of its own, so that shards need no lock."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from kneekit.cache.entry import SUFFIX, entry_path
from kneekit.files.atomic import write_bytes
from kneekit.notices import Code, Notice

FAILED_SUFFIX = ".failed.json"
NO_UID = ""
"""Stands for the studies whose files are too damaged to give a UID."""

_NOTICES = TypeAdapter(list[Notice])


def record_failures(folder: Path, uid: str, notices: Iterable[Notice]) -> None:
    """Store why a study failed, without any path. If none of its notices says that it did, forget that it ever has."""
    failures = [notice.shareable(uid) for notice in notices if notice.code == Code.STUDY_FAILED]
    if failures:
        write_bytes(_path(folder, uid), _NOTICES.dump_json(failures))
    else:
        _path(folder, uid).unlink(missing_ok=True)


def forget_other_failures(folder: Path, uids: Iterable[str]) -> None:
    """Forget the failures of all studies but these."""
    for path in set(_files(folder)) - {_path(folder, uid) for uid in (*uids, NO_UID)}:
        path.unlink(missing_ok=True)


def read_failures(folders: Sequence[Path]) -> Iterator[Notice]:
    """Each notice's ``where`` is the study's UID, or empty if that is not known."""
    for folder in folders:
        for path in _files(folder):
            try:
                yield from _NOTICES.validate_json(path.read_bytes())
            except (OSError, ValidationError):
                yield Notice(
                    Code.STUDY_FAILED,
                    "it could not be cached, and the file that gave the reason is damaged",
                    path.name.removesuffix(FAILED_SUFFIX),
                )


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[!.]*{FAILED_SUFFIX}"))


def _path(folder: Path, uid: str) -> Path:
    return folder / (entry_path(folder, uid).name.removesuffix(SUFFIX) + FAILED_SUFFIX)
