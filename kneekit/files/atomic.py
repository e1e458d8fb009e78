"""Writes that either happen whole or not at all."""

import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from kneekit.errors import unwritable

PathLike: TypeAlias = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
ORDINARY_MODE = 0o666  # the umask narrows it


def hidden_sibling(target: Path) -> Path:
    """A new name beside ``target``, for a file that is not finished."""
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")


@contextmanager
def _partial_file(target: Path, widest_mode: int) -> Iterator[BinaryIO]:
    """A hidden sibling of ``target``, which is removed when the block ends unless it has been renamed."""
    partial = hidden_sibling(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Not mkstemp, whose files only their owner can read.
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, widest_mode)) as file:
            with suppress(FileNotFoundError, PermissionError):  # a file that its owner made private stays so
                partial.chmod(stat.S_IMODE(target.stat().st_mode) & widest_mode)
            yield file
    except OSError as error:
        raise unwritable(target, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _finish(file: BinaryIO, *, bulk: bool = False) -> Path:
    file.flush()
    os.fsync(file.fileno())
    if bulk and sys.platform == "linux":
        with suppress(OSError):  # it is only advice
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    file.close()
    return Path(file.name)


@contextmanager
def atomic_file(path: PathLike, *, bulk: bool = False) -> Iterator[BinaryIO]:
    """Open a hidden sibling of ``path``, and sync and rename it into place if the block ends without an error.

    ``bulk`` is for one of many large files that are not read soon. The system may then use its memory for the next,
    which halves the cost of writing, and leaves in memory the files that are being read.
    """
    with _partial_file(Path(path), ORDINARY_MODE) as file:
        yield file
        _finish(file, bulk=bulk).replace(path)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write ``content`` atomically."""
    with atomic_file(path) as file:
        file.write(content)


def write_text(path: PathLike, text: str) -> None:
    """Write ``text`` atomically, as UTF-8."""
    write_bytes(path, text.encode())


def write_together(contents: Mapping[Path, bytes], widest_mode: int = ORDINARY_MODE) -> None:
    """Write several files, all or none. After an error, the files that were there are back in place.

    The last file is the first to go and the last to arrive, so that even after a kill it is never there without the
    others that belong to it.
    """
    with ExitStack() as cleanup:
        finished = {}
        for target, content in contents.items():
            file = cleanup.enter_context(_partial_file(target, widest_mode))
            file.write(content)
            finished[target] = _finish(file)
        earlier = {target: hidden_sibling(target) for target in reversed(finished) if target.is_file()}
        with ExitStack() as undo:
            for target, hidden in earlier.items():
                target.replace(hidden)
                undo.callback(hidden.rename, target)
            for target, partial in finished.items():
                partial.replace(target)
                undo.callback(target.unlink)
            undo.pop_all()
        for hidden in earlier.values():
            hidden.unlink()


def replace_file(path: Path, content: bytes, widest_mode: int, before: Callable[[], None] = lambda: None) -> None:
    """Write ``content`` atomically. ``before`` is called at the last moment, and may raise to leave ``path`` alone."""
    with _partial_file(path, widest_mode) as file:
        file.write(content)
        finished = _finish(file)
        before()
        finished.replace(path)


def valid_text(text: str) -> str:
    """File names can hold bytes that are no text. They are spelled out, so that the text can be stored."""
    return text.encode(errors="backslashreplace").decode()
