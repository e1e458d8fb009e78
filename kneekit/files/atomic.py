"""Writes that either happen whole or not at all, and the checks that keep them away from a user's other files."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from kneekit.errors import OutputError

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL_SUFFIX = ".partial"

_ROOT_TABLES = ("train.csv", "test.csv", "train_series.csv", "test_series.csv", "sample_submission.csv")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """Open a hidden sibling of ``path``, and sync and rename it into place if the block ends without an error."""
    target = Path(path)
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:  # not mkstemp, whose files only their owner can read
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OutputError(
            f"{target}: cannot be written ({error.strerror or error}). Check the folder and its free space."
        ) from error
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


def check_output(out: PathLike, inputs: Iterable[PathLike | None], *, folder: bool = False) -> None:
    """Refuse, before any work, an output that is one of the inputs, lies inside one, or is of the wrong kind."""
    target = Path(out).resolve()
    for source in filter(None, inputs):
        if target.is_relative_to(Path(source).resolve()):
            relation = "is" if target == Path(source).resolve() else "lies inside"
            raise OutputError(f"{out}: this output {relation} the input {source}. Choose a path outside it.")
        if Path(f"{out}.json").resolve() == Path(source).resolve() or target == Path(f"{source}.json").resolve():
            raise OutputError(f"{out}: it or its sidecar would replace {source} or its sidecar. Choose another name.")
    if target.name in _ROOT_TABLES and target.exists() and any(target.parent.glob("t*_series/")):
        raise OutputError(f"{out}: is one of a competition root's own tables. Choose another path.")
    if not folder and target.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise OutputError(f"{out}: tables are written as CSV. Give a name that ends in .csv.")
    if target.exists() and target.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise OutputError(f"{out}: is a {found}, but the output is a {wanted}. Choose another path.")


def check_own_folder(folder: PathLike, markers: Iterable[str], kind: str) -> None:
    """Refuse a folder that holds something, unless a glob in ``markers`` shows that it is a ``kind`` of ours."""
    path = Path(folder)
    if not path.is_dir() or any(next(path.glob(marker), None) for marker in markers):
        return
    if any(not entry.name.startswith(".") and entry.name != "lost+found" for entry in path.iterdir()):
        raise OutputError(f"{folder}: holds other files and is not a {kind}. Choose a new or empty folder.")
