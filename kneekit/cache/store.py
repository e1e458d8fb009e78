"""Opening a cache. It works moved, read-only, without its DICOM, and as several folders given together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kneekit.arguments import as_list
from kneekit.cache.entry import SUFFIX, StudyFile, read_entry
from kneekit.cache.failures import read_failures
from kneekit.cache.memory import free_memory_bytes
from kneekit.cache.pseudonyms import pseudonyms, user_key
from kneekit.cache.recipe_file import RECIPE_FILE, read_stored_recipe
from kneekit.errors import CacheError
from kneekit.files.atomic import PathLike
from kneekit.imaging.fingerprint import PixelFingerprint
from kneekit.imaging.study import StudyFacts, StudyImages
from kneekit.notices import Notice
from kneekit.recipe import ImageSettings, Recipe, differences, load_recipe


class Cache(Mapping[str, StudyImages]):
    """Studies by UID. Their pixels are mapped from disk on each look-up, unless :meth:`hold` has read them.

    The first look-up of a study checks its pixels against their checksum, and raises ``CacheError`` if they differ.
    """

    def __init__(self, folders: Sequence[Path], entries: dict[str, StudyFile]) -> None:
        self.folders = tuple(folders)
        self.entries = entries
        self._held: dict[str, StudyImages] = {}
        self._checked: set[str] = set()

    def __getitem__(self, uid: str) -> StudyImages:
        return self._held.get(uid) or self._load(uid, mapped=True)

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, uid: object) -> bool:
        return uid in self.entries

    def __repr__(self) -> str:
        return f"<Cache of {len(self)} studies in {', '.join(map(str, self.folders))}>"

    def only(self, uids: Iterable[str]) -> "Cache":
        """The same cache with just these studies, so that no other can be read through it."""
        return Cache(self.folders, {uid: self.entries[uid] for uid in uids})

    def facts(self, uid: str) -> StudyFacts:
        """All of a study but its pixels, with no read of its file."""
        return self.entries[uid].description.study

    def patient_keys(self, uid: str) -> tuple[str, ...]:
        """Two studies are of one patient if they share any of these. A study without a patient's ID has none."""
        description = self.entries[uid].description
        plain_hash = description.study.patient_hash  # only files of format 1 have one
        if not plain_hash:
            return description.pseudonyms
        return plain_hash, *pseudonyms(plain_hash, self._keys_across_formats)

    def content_keys(self, uid: str) -> tuple[str, ...]:
        """Two studies hold the same scan if they share any of these digests of their slots' pixels."""
        stored = self.entries[uid].description.content_keys
        return self[uid].content_keys if stored is None else stored

    @cached_property
    def _keys_across_formats(self) -> list[bytes]:
        key = user_key() if any(entry.description.pseudonyms for entry in self.entries.values()) else None
        return [key] if key else []

    @property
    def failures(self) -> list[Notice]:
        """Why each study that ``kneekit cache`` failed on is not here. ``where`` is its UID, if that could be read."""
        return [notice for notice in read_failures(self.folders) if notice.where not in self]

    def check(self, uids: Iterable[str]) -> None:
        """Raise ``CacheError`` now, and not at some later look-up, if the pixels of any of these are damaged."""
        for uid in uids:
            if uid not in self._checked:
                self._load(uid, mapped=True)

    def _load(self, uid: str, *, mapped: bool) -> StudyImages:
        entry = self.entries[uid]
        study = entry.load(mapped=mapped)
        if uid not in self._checked:
            entry.check(study)
            self._checked.add(uid)
        return study

    @property
    def settings(self) -> ImageSettings:
        return next(iter(self.entries.values())).description.image

    @property
    def fingerprint(self) -> PixelFingerprint:
        """The preprocessing's fingerprint, as it was when the cache was built."""
        return next(iter(self.entries.values())).description.fingerprint

    @property
    def recipe(self) -> Recipe:
        """The recipe that built the cache. If its file is gone: the default, with the studies' own settings."""
        stored = [folder / RECIPE_FILE for folder in self.folders if (folder / RECIPE_FILE).is_file()]
        recipe = read_stored_recipe(stored[0]) if stored else load_recipe()
        return recipe.model_copy(update={"image": self.settings})

    def hold(self, uids: Iterable[str], share_of_free_memory: float) -> bool:
        """Read these studies into memory if they fit in the given share of what is free, and say whether they did."""
        entries = {uid: self.entries[uid] for uid in uids}
        if sum(entry.pixel_bytes for entry in entries.values()) > share_of_free_memory * free_memory_bytes():
            return False
        self._held = {uid: self._load(uid, mapped=False) for uid in entries}
        return True


def open_cache(path: PathLike | Sequence[PathLike] | Cache) -> Cache:
    """Open one cache folder, or several as one. Studies that were built with different settings are refused.

    Args:
        path: The ``--out`` folder of ``kneekit cache``, or several, such as those of its shards.

    Returns:
        A mapping from UID to study. A study's ``pixels`` are ``(slices, size, size)`` uint8 arrays, by slot.

    Example:
        >>> cache = kneekit.open_cache("cache")
        >>> {uid: study.status for uid, study in cache.items()}
    """
    if isinstance(path, Cache):
        return path
    folders = [Path(folder) for folder in as_list(path)]
    entries: dict[str, StudyFile] = {}
    first = None
    for folder in folders:
        if not (files := entry_files(folder)):
            raise CacheError(f"{folder}: holds no cached study. Give the --out folder of `kneekit cache`.")
        for entry in map(read_entry, files):
            first = first or entry
            _check_alike(first, entry)
            # Thousands of copies of the same settings would only cost memory.
            shared = {"image": first.description.image, "fingerprint": first.description.fingerprint}
            entry = replace(entry, description=entry.description.model_copy(update=shared))
            twin = entries.setdefault(entry.description.study.uid, entry)
            if twin is not entry and not _are_copies(twin, entry):
                raise CacheError(f"{twin.path} and {entry.path}: are different versions of one study. Delete one.")
    if not entries:
        raise CacheError("No cache folder was given. Name at least one.")
    return Cache(folders, dict(sorted(entries.items())))


def entry_files(folder: PathLike) -> list[Path]:
    return sorted(path for path in Path(folder).glob(f"*{SUFFIX}") if not path.name.startswith("."))


def is_cache(folder: PathLike) -> bool:
    return (Path(folder) / RECIPE_FILE).is_file() or any(Path(folder).glob(f"*{SUFFIX}"))


def _are_copies(first: StudyFile, other: StudyFile) -> bool:
    """Whether two files of a study agree, but for their format and the one grey level by which machines may round."""
    a, b = first.description.study, other.description.study
    if (a.side, a.slots, a.status, first.shapes) != (b.side, b.slots, b.status, other.shapes):
        return False
    if first.pixel_digest == other.pixel_digest:
        return True
    one, two = first.load().pixels, other.load().pixels
    return all(np.abs(one[name].astype(np.int16) - two[name]).max() <= 1 for name in one)


def _check_alike(first: StudyFile, other: StudyFile) -> None:
    one, two = first.description, other.description
    if one.image != two.image:
        key, (a, b) = next(iter(differences(one.image, two.image).items()))
        difference = f"different {key}" if key in ("slots", "close_ups") else f"image.{key} = {a} and {b}"
    elif one.fingerprint != two.fingerprint and not one.fingerprint.matches(two.fingerprint):
        difference = "different versions of the preprocessing"
    else:
        return
    raise CacheError(
        f"{first.path} and {other.path}: were built with {difference}. "
        "Run `kneekit cache` again to finish the rebuild, or delete the studies that are left over."
    )
