"""Knowing a study's files again on a later day, without keeping their names or times.

There are two ways. A file's *stamp* needs only a ``stat``, but holds for one user and one place. A study's *digest*
holds wherever its files are moved, but needs to know which files are the study's, and reads a sample of one. Stamps
only save time: the digest alone decides that a study has changed.
"""

import hashlib
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kneekit.cache.identity import discreet_digest
from kneekit.files.overlap import overlap_waits
from kneekit.files.stamps import Stamp, current_stamp
from kneekit.stacks.errors import StudyError
from kneekit.stacks.reader import StudyReader

STAMP_BYTES = 6  # two files that share a stamp by chance only cost a reading of their headers
STAMP_LETTERS = 8  # in base 64; the eight letters are searched for as one 64-bit number


@dataclass(frozen=True)
class Trace:
    """A study's files as they were just before they were read."""

    digest: str = ""
    stamps: str = ""
    """One after another. A last one stands for the study's rows in a series table or volume list, if it has any."""


def trace_of(source: StudyReader, key: bytes, earlier: Trace | None = None) -> Trace:
    """If the stamps are those of the ``earlier`` trace, no file is opened."""
    try:
        paths, unlisted = source.list_files()
    except StudyError:
        paths, unlisted = [], []
    paths, rows = [*paths, *(notice.where for notice in unlisted)], source.table_rows()
    statuses = overlap_waits(current_stamp, paths)
    stamps = _stamps(paths, statuses, key) + (_stamps([repr(rows)], [(0, 0, 0)], key) if rows else "")
    if earlier is not None and earlier.stamps == stamps:
        return earlier
    return Trace(discreet_digest(paths, [status[:2] for status in statuses], rows), stamps)


class KnownFiles:
    """The files that earlier runs have read, so that a folder tree can be indexed without opening them again."""

    def __init__(self, stamps: Mapping[str, str], key: bytes) -> None:
        """``stamps`` are by study. One of a single file is left out: only its header tells whether it is a study."""
        self._key = key
        self._counts = {uid: len(own) // STAMP_LETTERS for uid, own in stamps.items() if len(own) > STAMP_LETTERS}
        self._uids = np.array(list(self._counts), dtype=object)
        numbers = np.frombuffer("".join(stamps[uid] for uid in self._counts).encode(), np.uint64)
        order = numbers.argsort()
        self._numbers = numbers[order]
        self._studies = np.repeat(np.arange(len(self._counts), dtype=np.int32), list(self._counts.values()))[order]
        self._met: Counter[str] = Counter()

    def owners(self, paths: list[str]) -> list[str]:
        """The study of each file, or the empty string for a file that is new or has changed."""
        if not self._counts:
            return [""] * len(paths)
        numbers = np.frombuffer(_stamps(paths, overlap_waits(current_stamp, paths), self._key).encode(), np.uint64)
        places = self._numbers.searchsorted(numbers) % len(self._numbers)
        owners: list[str] = np.where(self._numbers[places] == numbers, self._uids[self._studies[places]], "").tolist()
        self._met.update(owners)
        return owners

    def are_all_of(self, source: StudyReader) -> bool:
        """Whether :meth:`owners` has met every known file of this study, and it has no other."""
        met = self._met[source.uid]
        return met == self._counts.get(source.uid) and met == len(source.list_files()[0])


def _stamps(paths: Sequence[str], statuses: Sequence[Stamp], key: bytes) -> str:
    """Keyed, so that a guess at a name or a date cannot be tested without the user's secret."""
    keyed = hashlib.blake2s(key=hashlib.sha256(key).digest(), digest_size=STAMP_BYTES)
    digests = []
    for path, (size, modified, changed) in zip(paths, statuses, strict=True):
        own = keyed.copy()
        own.update(f"{path}\0{size} {modified} {changed}".encode(errors="backslashreplace"))
        digests.append(own.digest())
    return b64encode(b"".join(digests)).decode()
