"""Digests of files, of JSON and of identifiers."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from kneekit.files.atomic import PathLike


def sha256_of(path: PathLike) -> str:
    """A file's SHA-256, in hexadecimal."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(text: str) -> str:
    """Sixteen hexadecimal digits that stand for an identifier which should not be stored as it is."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def sealed_json(content: Mapping[str, object]) -> str:
    """JSON text that ends with the key ``sha256``, the digest of the rest."""
    return json.dumps({**content, "sha256": _seal(content)}, indent=1) + "\n"


def check_seal(stored: Mapping[str, object]) -> None:
    """Raise ValueError unless this is just what :func:`sealed_json` was given."""
    if stored["sha256"] != _seal({key: value for key, value in stored.items() if key != "sha256"}):
        raise ValueError("it does not match its checksum")


def _seal(content: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
