"""Caching one study: decide whether its file is current, and build it if not. This runs in the workers."""

import os
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from kneekit.cache.entry import Entry, NewerCacheError, entry_path, read_entry, write_entry
from kneekit.dicom.corpus import StudySource
from kneekit.dicom.study import failure, failures_as_notices, read_study
from kneekit.errors import UNREADABLE, CacheError
from kneekit.files.checksums import short_hash
from kneekit.files.overlap import overlap_waits
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.imaging.study import prepare_study
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings


class Outcome(StrEnum):
    BUILT = "built"
    REBUILT = "rebuilt"
    REUSED = "reused"
    FAILED = "failed"


@dataclass(frozen=True)
class Job:
    source: StudySource
    folder: Path
    settings: ImageSettings
    corrections: Corrections | None = None


@dataclass(frozen=True)
class Cached:
    uid: str
    outcome: Outcome
    notices: tuple[Notice, ...]


def cache_study(job: Job) -> Cached:
    """Bring one study's file up to date."""
    result = failures_as_notices(job.source.uid, lambda: _cache_study(job))
    return _failed(job, result) if isinstance(result, Notice) else result


def crashed(job: Job) -> Cached:
    """The result for a study that kills the process that reads it."""
    return _failed(job, failure(job.source.uid))


def _failed(job: Job, notice: Notice) -> Cached:
    """An older file of a study that now fails is set aside, so that it cannot pass for current."""
    path = entry_path(job.folder, job.source.uid)
    if path.exists():
        path.replace(path.with_name(f"{path.name}.stale"))
    return Cached(job.source.uid, Outcome.FAILED, (notice,))


def _cache_study(job: Job) -> Cached:
    uid, path = job.source.uid, entry_path(job.folder, job.source.uid)
    if not job.source.folder.is_dir() and (entry := _current(path, job.settings)):
        gone = Notice(Code.LEFTOVER_STUDY, "its folder is gone, and its cached file is kept as it is", uid)
        return Cached(uid, Outcome.REUSED, (*entry.description.study.notices, gone))
    listing = job.source.list_files()
    paths = [*listing[0], *(notice.where for notice in listing[1])]
    names = _relative_names(paths)
    source = _source_identity(job, paths, names)
    existed = path.exists()
    if existed and (entry := _current(path, job.settings)) and _is_final(entry, source):
        notices = entry.description.study.notices
        return Cached(uid, Outcome.REUSED, _renamed(notices, dict(zip(map(_alias, names), paths, strict=True))))

    study = prepare_study(read_study(job.source, listing), job.settings, job.corrections)
    aliases = {path: _alias(name) for path, name in zip(paths, names, strict=True) if study.notices}
    write_entry(job.folder, replace(study, notices=_renamed(study.notices, aliases)), job.settings, source)
    path.with_name(f"{path.name}.stale").unlink(missing_ok=True)
    return Cached(uid, Outcome.REBUILT if existed else Outcome.BUILT, study.notices)


def _current(path: Path, settings: ImageSettings) -> Entry | None:
    """The study's file, if it is whole and was built with these settings and this preprocessing."""
    try:
        entry = read_entry(path)
    except NewerCacheError:
        raise
    except CacheError:
        return None
    stored = entry.description
    return entry if stored.image == settings and stored.fingerprint.matches(pixel_fingerprint(settings)) else None


def _is_final(entry: Entry, source: str) -> bool:
    """Whether building again would give the same. A file that a mount or its permissions withheld may now be there."""
    withheld = any(notice.detail.startswith(UNREADABLE) for notice in entry.description.study.notices)
    return entry.description.source == source and not withheld


def _relative_names(paths: list[str]) -> list[str]:
    """Names below the folder that holds all of the study, so that moving the data rebuilds nothing."""
    shared = os.path.commonprefix(paths).rfind(os.sep) + 1  # noqa: RUF071 - cut back to a whole folder here
    return [path[shared:] for path in paths]


def _source_identity(job: Job, paths: list[str], names: list[str]) -> str:
    def size_and_time(path: str) -> tuple[int, int] | None:
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    hints = sorted(
        (uid, str(hint.plane), hint.fluid_sensitive, hint.fat_suppressed) for uid, hint in job.source.hints.items()
    )
    edits = job.corrections or Corrections()
    corrections = sorted(edits.slots.items()), sorted((stack, str(side)) for stack, side in edits.sides.items())
    return short_hash(repr((names, overlap_waits(size_and_time, paths), hints, corrections)))


def _alias(name: str) -> str:
    """File and folder names often hold a patient's name, so the cache keeps a digest in their place."""
    return f"file {short_hash(name)}"


def _renamed(notices: tuple[Notice, ...], names: dict[str, str]) -> tuple[Notice, ...]:
    return tuple(replace(notice, where=names.get(notice.where, notice.where)) for notice in notices)
