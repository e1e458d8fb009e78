"""A study's files in a cache folder: the one in use, and earlier ones that were set aside as ``.stale``.

A file is set aside when it cannot stay, because it is damaged or has other settings, and the data cannot replace it
with one as good. It comes back if a later run asks for its settings.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kneekit.cache.entry import CACHE_FORMAT, SUFFIX, NewerCacheError, StudyFile, read_header, rewrite_description
from kneekit.cache.pseudonyms import pseudonyms
from kneekit.errors import CacheError
from kneekit.files.outputs import set_aside
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings
from kneekit.stacks.reader import READING_RULES

STALE = "stale"

# In format 1, the notices of files quote libraries and headers, and name the file by a plain hash.
_PLAIN_DETAILS: dict[str, str] = {
    Code.BAD_FILE: "has a damaged or unreadable file",
    Code.NOT_DICOM: "has a file that is not DICOM",
    Code.NOT_MR: "has a file that is not an MR image",
    Code.FOREIGN_FILE: "has a file of another study",
    Code.STRAY_SLICE: "has a slice that does not fit its series",
    Code.NOT_A_KNEE: "may not be a knee",
}


def study_files(folder: Path) -> dict[Path, tuple[Path, ...]]:
    """For every study that has any file here: the path of its file in use, and its files that were set aside."""
    found: dict[Path, tuple[Path, ...]] = {}
    for file in sorted(folder.glob(f"[!.]*{SUFFIX}*")):
        if file.name.endswith(SUFFIX):
            found.setdefault(file, ())
        elif f"{SUFFIX}.{STALE}" in file.name:
            path = folder / (file.name.rpartition(SUFFIX)[0] + SUFFIX)
            found[path] = (*found.get(path, ()), file)
    return found


def readable(paths: Iterable[Path]) -> Iterator[StudyFile]:
    """Those of the files whose headers can be read."""
    for path in paths:
        try:
            yield read_header(path)
        except NewerCacheError:
            raise
        except CacheError:
            continue


def read_versions(path: Path, aside: Sequence[Path], keys: Sequence[bytes]) -> list[StudyFile]:
    """The file in use and then the others, the latest first. Files of format 1 are rewritten in today's format."""
    entries = list(readable([path, *aside]))
    entries.sort(key=lambda entry: (entry.path != path, -entry.written_ns))
    return [_upgraded(entry, keys) if entry.format == 1 else entry for entry in entries]


def _upgraded(entry: StudyFile, keys: Sequence[bytes]) -> StudyFile:
    """With the same pixels, and without any hash from which a name or an ID could be found."""
    study = entry.description.study
    notices = tuple(
        Notice(notice.code, _PLAIN_DETAILS[notice.code], study.uid) if notice.code in _PLAIN_DETAILS else notice
        for notice in study.notices
    )
    changes = {
        "study": replace(study, patient_hash="", notices=notices),
        "pseudonyms": pseudonyms(study.patient_hash, keys),
        "source": "",
    }
    return rewrite_description(entry, entry.description.model_copy(update=changes))


def built_with(entry: StudyFile, settings: ImageSettings) -> bool:
    """Whether it has these settings and today's preprocessing."""
    return entry.description.image == settings and entry.description.fingerprint.matches(pixel_fingerprint(settings))


def has_todays_rules(entry: StudyFile) -> bool:
    return entry.description.reading_rules == READING_RULES


def is_outdated(path: Path, files: Mapping[Path, Sequence[Path]], settings: ImageSettings) -> bool:
    """Whether a study's file in use has other settings, or any of its :func:`study_files` has an older format."""
    return path in files and any(
        entry.format < CACHE_FORMAT or (entry.path == path and not built_with(entry, settings))
        for entry in readable([path, *files[path]])
    )


def is_sound(entry: StudyFile) -> bool:
    try:
        entry.check(entry.load(mapped=False))
    except CacheError:
        return False
    return True


def retire(path: Path, detail: str, where: str) -> list[Notice]:
    """Set a file aside, and say so."""
    with suppress(FileNotFoundError):  # another shard's job has just done the same
        return [Notice(Code.SET_ASIDE, detail, where, f"as {set_aside(path, STALE).name}")]
    return []


def put_in_use(entry: StudyFile, path: Path) -> None:
    with suppress(FileNotFoundError):  # another shard's job has just done the same
        if entry.path != path and entry.path.exists():
            if path.exists():
                set_aside(path, STALE)
            entry.path.rename(path)


def settle(
    path: Path,
    aside: Sequence[Path],
    settings: ImageSettings,
    keys: Sequence[bytes],
    kept: Notice | None,
    *,
    refused: bool = False,
) -> list[Notice]:
    """Make the files of a study that cannot be built fit the cache. ``kept`` is what to say if it stays in it.

    ``refused`` says that today's rules refuse the study's files, so that what older rules made of them is a misread.
    """
    versions = read_versions(path, aside, keys)
    trusted = [entry for entry in versions if has_todays_rules(entry) or not refused]
    usable = next((entry for entry in trusted if built_with(entry, settings) and is_sound(entry)), None)
    if usable:
        put_in_use(usable, path)
        return [kept] if kept else []
    if not path.exists():
        return []
    if versions and versions[0] not in trusted:
        detail = "was read by older rules from files that are now refused, so it is set aside"
    elif versions and versions[0].path == path and not built_with(versions[0], settings):
        detail = "has other settings and cannot be built again, so it is set aside until those settings are asked for"
    else:
        detail = "is damaged and cannot be built again, so it is set aside"
    return retire(path, detail, str(path))
