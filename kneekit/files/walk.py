"""Listing a folder tree of any size, whatever its links and permissions."""

import errno
import os
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path

from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice


class Withheld(Notice):
    """The notice of a file that the system would not give us. Unlike damage, that may pass."""

    __slots__ = ()


def withheld(path: str, error: OSError) -> Withheld:
    return Withheld(Code.BAD_FILE, "cannot be read", path, error.strerror or str(error))


def list_files(folder: PathLike) -> tuple[list[str], list[Notice]]:
    """Every regular file under a folder, sorted, and notices for what could not be listed."""
    notices: list[Notice] = []
    return sorted(walk_files(folder, notices.append)), notices


def walk_files(folder: PathLike, report: Callable[[Notice], None]) -> Iterator[str]:
    """Every regular file under a folder, one folder after another. What could not be listed goes to ``report``.

    Links are followed, but no folder is read twice, and a link back to a folder that holds this one is not followed.
    """
    seen: set[tuple[int, int]] = set()
    pending = [os.fspath(folder)]
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)  # noqa: PTH116 - a Path for each of a million files would cost seconds
            if status.st_ino and (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(path) as listing:
                entries = sorted(listing, key=attrgetter("name"), reverse=True)
        except OSError as error:
            report(withheld(path, error))
            continue
        for entry in entries:
            try:
                if entry.is_file():
                    yield entry.path
                elif entry.is_dir():
                    if not (entry.is_symlink() and _leads_back(entry.path, folder)):
                        pending.append(entry.path)
                elif entry.is_symlink():
                    report(Notice(Code.BAD_FILE, "is a link to nothing", entry.path))
            except OSError as error:
                is_loop = error.errno == errno.ELOOP
                loop = Notice(Code.NOT_DICOM, "is a link that leads to itself", entry.path)
                report(loop if is_loop else withheld(entry.path, error))


def _leads_back(link: str, folder: PathLike) -> bool:
    return Path(folder).resolve().is_relative_to(Path(link).resolve())
