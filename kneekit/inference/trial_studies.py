"""Real studies for ``export`` to try a member on: the user's choice, or else the cache that it was trained on."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import cast

from kneekit.cache.recipe_file import RECIPE_FILE, read_stored_recipe
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import CacheError, KneekitError
from kneekit.inference.feed import Decoded, from_cache, from_files
from kneekit.inference.inputs import DataLike, as_cache, require_cache_for
from kneekit.models.sampling import SlotPixels
from kneekit.packages.manifest import Member, uid_hash
from kneekit.progress import Progress
from kneekit.sources.selection import data_name, find_studies
from kneekit.tables.competition import Split
from kneekit.tables.parsing import TableLike

TRIAL_STUDIES = 20


@dataclass(frozen=True)
class TrialStudies:
    name: str
    """What a message calls the data."""
    member: Member
    uids: Sequence[str]
    read: Callable[[list[str]], Generator[Decoded, None, None]]

    def pixels(self, progress: Progress) -> Generator[SlotPixels, None, None]:
        """Knees that can be read. Those that the member has not seen come first, as they are what it will meet."""
        image, seen = self.member.recipe.image, self.member.seen_hashes()
        ordered = sorted(self.uids, key=lambda uid: (uid_hash(uid) in seen, uid_hash(uid)))
        with closing(self.read(ordered)) as feed:
            knees = (study for study in feed if image in study.images and not study.shows_another_part)
            for done, study in enumerate(islice(knees, TRIAL_STUDIES), 1):
                yield study.images[image].pixels
                progress(f"Trying INT8 on {self.member.name}", done, min(TRIAL_STUDIES, len(ordered)))


def given_studies(
    data: DataLike, members: Sequence[Member], split: Split, workers: int | None, progress: Progress
) -> dict[str, TrialStudies]:
    """By member name. A cache may suit only some of the members, and is refused if it suits none."""
    if (cache := as_cache(data)) is not None:
        suited = [member for member in members if _suits(cache, member)]
        if not suited:
            require_cache_for(cache, members[0])
        return {member.name: _in_cache(cache, member) for member in suited}
    corpus = find_studies(cast(TableLike, data), split, workers=workers, progress=progress)
    readers = {study.uid: study for study in corpus.studies}

    def read(member: Member, uids: list[str]) -> Generator[Decoded, None, None]:
        return from_files([readers[uid] for uid in uids], [member.recipe.image], {}, workers, math.inf)

    return {each.name: TrialStudies(data_name(data), each, list(readers), partial(read, each)) for each in members}


def training_studies(package: Path, members: Sequence[Member]) -> dict[str, TrialStudies]:
    """By member name: a cache beside the package that holds studies which the member was trained on.

    A package names no path, so the cache is known by the hashes of its UIDs.
    """
    found: dict[str, TrialStudies] = {}
    for cache in _caches_beside(package, members):
        hashes = set(map(uid_hash, cache))
        for member in members:
            if member.name not in found and _suits(cache, member) and not hashes.isdisjoint(member.trained_on):
                found[member.name] = _in_cache(cache, member)
    return found


def _caches_beside(package: Path, members: Sequence[Member]) -> Iterable[Cache]:
    needs = {member.recipe.image for member in members}
    for recipe_file in sorted(Path(os.path.normpath(package / os.pardir)).glob(f"*/{RECIPE_FILE}")):
        with suppress(KneekitError, OSError):  # it was not asked for, so it is no fault if it cannot be read
            if read_stored_recipe(recipe_file).image in needs:
                yield open_cache(recipe_file.parent)


def _suits(cache: Cache, member: Member) -> bool:
    try:
        require_cache_for(cache, member)
    except CacheError:
        return False
    return True


def _in_cache(cache: Cache, member: Member) -> TrialStudies:
    return TrialStudies(str(cache.folders[0]), member, list(cache), partial(from_cache, cache))
