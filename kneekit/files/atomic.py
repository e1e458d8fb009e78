"""Writes that either happen whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from kneekit.errors import unwritable

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """Open a hidden sibling of ``path``, and sync and rename it into place if the block ends without an error."""
    target = Path(path)
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:  # not mkstemp, whose files only their owner can read
            with suppress(FileNotFoundError, PermissionError):  # a file that its owner made private stays so
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise unwritable(target, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write ``content`` atomically."""
    with atomic_file(path) as file:
        file.write(content)


def valid_text(text: str) -> str:
    """File names can hold bytes that are no text. They are spelled out, so that the text can be stored."""
    return text.encode(errors="backslashreplace").decode()


def write_text(path: PathLike, text: str) -> None:
    """Write ``text`` atomically, as UTF-8."""
    write_bytes(path, text.encode())
