"""Telling whether a study's files have changed, without keeping their names or times, which can identify a patient."""

import hmac
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kneekit.files.overlap import overlap_waits
from kneekit.files.stamps import current_stamp

SAMPLE_BYTES = 4096
LEAST_BYTE_VALUES = 16  # any header has more, and a file that is empty or only reserved has one at most


def source_digest(paths: list[str], rows: Sequence[tuple[object, ...]]) -> str:
    """A digest of the files' names, sizes and times, and of the study's rows in the series table or volume list.

    Its key is a sample of the largest file, so a guess at a name or a date cannot be tested without that file.
    """
    stamps = overlap_waits(_size_and_time, paths)
    return _keyed(_sample(paths, [size for size, _ in stamps]), (_relative_names(paths), stamps, list(rows)))


def discreet_digest(paths: list[str], stamps: list[tuple[int, int]] | None, rows: Sequence[tuple[object, ...]]) -> str:
    """Like :func:`source_digest`, for files that may hold nothing. ``stamps`` are their sizes and times, if known.

    A sample that could be guessed protects nothing, so the names and times are then left out.
    """
    stamps = stamps or overlap_waits(_size_and_time, paths)
    sizes = [size for size, _ in stamps]
    key = _sample(paths, sizes) if max(sizes, default=0) > 0 else b""
    is_secret = len(set(key)) >= LEAST_BYTE_VALUES
    return _keyed(key, (_relative_names(paths), stamps, list(rows)) if is_secret else (sorted(sizes), list(rows)))


def _keyed(key: bytes, facts: object) -> str:
    return hmac.new(key, repr(facts).encode(errors="backslashreplace"), "sha256").hexdigest()[:32]


def _size_and_time(path: str) -> tuple[int, int]:
    """Without the time at which its entry changed, since moving the data changes that."""
    return current_stamp(path)[:2]


def _relative_names(paths: list[str]) -> list[str]:
    """Names below the folder that holds all of the study, so that moving the data rebuilds nothing."""
    shared = os.path.commonprefix(paths).rfind(os.sep) + 1  # noqa: RUF071 - cut back to a whole folder here
    return [path[shared:] for path in paths]


def _sample(paths: list[str], sizes: list[int]) -> bytes:
    """The start of the largest file that can be read, which is header, and its middle, which is pixels."""
    for size, path in sorted(zip(sizes, paths, strict=True), reverse=True):
        with suppress(OSError), Path(path).open("rb", buffering=0) as file:
            start = file.read(SAMPLE_BYTES)
            file.seek(size // 2)
            return start + file.read(SAMPLE_BYTES)
    return secrets.token_bytes(32)
