"""Digests of files and of identifiers."""

import hashlib
from pathlib import Path

from kneekit.files.atomic import PathLike


def sha256_of(path: PathLike) -> str:
    """A file's SHA-256, in hexadecimal."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(text: str) -> str:
    """Sixteen hexadecimal digits that stand for an identifier which should not be stored as it is."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
