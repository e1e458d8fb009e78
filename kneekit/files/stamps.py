"""Telling that a file has changed, without reading it."""

import os
from typing import TypeAlias

Stamp: TypeAlias = tuple[int, int, int]
"""A file's size, and when its content and its entry last changed.

Writing to the file changes its stamp, even if the writer sets the time of modification back.
"""

NO_FILE: Stamp = (-1, -1, -1)


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def current_stamp(path: str) -> Stamp:
    """The file's stamp now, or ``NO_FILE`` if the system will not give it."""
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116 - a Path for each file would cost more than the call
    except OSError:
        return NO_FILE
