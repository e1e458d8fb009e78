"""Finding studies in a cache. Unlike ``open_cache``, a damaged file here costs only its own study."""

from collections.abc import Collection, Sequence
from pathlib import Path

from kneekit.cache.entry import NewerCacheError, StudyFile, entry_path, read_entry
from kneekit.cache.store import entry_files
from kneekit.errors import CacheError, some_ids, some_of
from kneekit.imaging.study import StudyImages
from kneekit.notices import Code, Notice, shows_another_part


def find_studies(folders: Sequence[Path], uids: Collection[str]) -> dict[str, StudyFile | Notice]:
    """Each study's file, or why it has none that can be read. No pixels are read."""
    entries: dict[str, StudyFile] = {}
    damaged: dict[str, CacheError] = {}
    for path in (path for folder in folders for path in _files_in(folder)):
        try:
            entry = read_entry(path)
        except NewerCacheError:
            raise
        except CacheError as error:
            damaged[path.name] = error
            continue
        uid = entry.description.study.uid
        if uid in uids and entries.setdefault(uid, entry).pixel_digest != entry.pixel_digest:
            raise CacheError(f"{entries[uid].path} and {path}: are different versions of one study. Delete one.")
    if not entries and not damaged:
        raise CacheError(
            f"{some_of(folders)}: holds none of the table's studies, such as {some_ids(uids)}. "
            "Check --images and --id-column."
        )
    return {uid: _usable(uid, entries.get(uid), damaged.get(entry_path(Path(), uid).name)) for uid in uids}


def checked_pixels(entry: StudyFile) -> StudyImages:
    """Raises CacheError if they are not the pixels that were written."""
    study = entry.load()
    entry.check(study)
    return study


def damage_notice(uid: str, error: CacheError) -> Notice:
    return Notice(Code.STUDY_FAILED, "its file in the cache cannot be used, so it is left blank", uid, str(error))


def _files_in(folder: Path) -> list[Path]:
    files = entry_files(folder)
    if not files:
        raise CacheError(f"{folder}: holds no cached study. Give --images the --out folder of `kneekit cache`.")
    return files


def _usable(uid: str, entry: StudyFile | None, damage: CacheError | None) -> StudyFile | Notice:
    if entry is None and damage is not None:
        return damage_notice(uid, damage)
    if entry is None:
        return Notice(Code.UNCACHED_STUDY, "is not in the cache, so it is left blank", uid)
    if shows_another_part(entry.description.study.notices):
        return Notice(Code.OTHER_BODY_PART, "shows another body part, so it is left blank", uid)
    return entry
