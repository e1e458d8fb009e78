"""A folder's record of the files that kneekit wrote into it, by which a later run tells them from the user's.

A ledger is a hidden text file with one entry a line. A file's entry is a digest of its relative name and its bytes, so
a folder that was moved or copied is still recognised. XXH3 is faster than the disk, and only accidents are in question.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import xxhash

from kneekit.files.atomic import write_text

_FILE_MANAGERS_OWN = (".DS_Store", "Thumbs.db")  # made by looking at a folder, and worth nothing
_BLOCK_BYTES = 2**20


def files_at(path: Path) -> list[Path]:
    """The file ``path``, or all the files in that folder, hidden ones too. A link counts as a file."""
    if path.is_symlink() or not path.is_dir():
        return [path] if os.path.lexists(path) else []
    found = []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found += files_at(path / entry.name)
            elif entry.name not in _FILE_MANAGERS_OWN:
                found.append(path / entry.name)
    return sorted(found)


def entry_of(file: Path, root: Path) -> str | None:
    """None for a link or a pipe, which kneekit never writes."""
    if file.is_symlink() or not file.is_file():
        return None
    digest = xxhash.xxh3_64(os.fsencode(file.relative_to(root).as_posix()) + b"\0")
    with file.open("rb") as opened:
        for block in iter(lambda: opened.read(_BLOCK_BYTES), b""):
            digest.update(block)
    return digest.hexdigest()


def entries_at(path: Path, root: Path) -> set[str]:
    """The entries of a file or a whole folder inside ``root``."""
    entries = (entry_of(file, root) for file in files_at(path))
    return {entry for entry in entries if entry is not None}


def unrecorded(files: Iterable[Path], root: Path, ledger: set[str]) -> list[Path]:
    """Those of ``files`` that were added or changed after the ledger was written."""
    return [file for file in files if entry_of(file, root) not in ledger]


def read_ledger(path: Path) -> set[str]:
    """Empty if there is no such file."""
    return set(path.read_text(errors="replace").split()) if path.is_file() else set()


def write_ledger(path: Path, entries: Iterable[str]) -> None:
    write_text(path, "".join(f"{entry}\n" for entry in sorted(entries)))
