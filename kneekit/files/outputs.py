"""The one rule for every output: kneekit replaces only a file that it wrote and that is unchanged since.

A table is known by the checksum in its sidecar, and a page or a picture by the seal inside it. A command calls
:func:`check_output` before any work, which refuses anything else. What turns up while the command works is set aside.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from kneekit.errors import KneekitError, OutputError, TableError, count_of, unwritable
from kneekit.files.atomic import ORDINARY_MODE, PathLike, hidden_sibling, write_bytes, write_together
from kneekit.files.csv_writer import format_table
from kneekit.files.seals import is_sealed, sealed
from kneekit.files.sidecar import Sidecar, read_sidecar, sidecar_bytes, sidecar_path
from kneekit.notices import Code, Notice, Status

OWNER_ONLY = 0o600
MAX_PAGE_BYTES = 2**30  # a larger file is no page of ours, and is not read to find out


def check_output(out: PathLike, inputs: Iterable[object], *, folder: bool = False, appended: bool = False) -> None:
    """Refuse, before any work, an output that lies in an input, cannot be written, or would lose something.

    Inputs that are no paths, such as None or a table in memory, are passed over. What a ``folder`` or a file that is
    ``appended`` to already holds is for its own writer to judge.
    """
    path = Path(out)
    try:
        for source in inputs:
            if isinstance(source, str | os.PathLike):
                _check_apart(path, Path(source))
        _check_kind(path, folder)
        if not folder and not appended:
            _check_replaceable(path)
        _probe(path if folder else path.parent)
    except OSError as error:
        raise unwritable(path, error) from error


def _check_apart(out: Path, source: Path) -> None:
    target, origin = out.resolve(), source.resolve()
    if target.is_relative_to(origin):
        relation = "is" if target == origin else "lies inside"
        raise OutputError(f"{out}: this output {relation} the input {source}. Choose a path outside it.")
    if sidecar_path(out).resolve() == origin or target == sidecar_path(source).resolve():
        raise OutputError(f"{out}: it or its sidecar would replace {source} or its sidecar. Choose another name.")


def _check_kind(out: Path, folder: bool) -> None:
    if not folder and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise OutputError(f"{out}: tables are written as CSV. Give a name that ends in .csv.")
    if out.exists() and not out.is_dir() and not out.is_file():
        raise OutputError(f"{out}: is a device or a pipe, and outputs are renamed into place. Give a file's name.")
    if out.exists() and out.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise OutputError(f"{out}: is a {found}, but the output is a {wanted}. Choose another path.")


def _check_replaceable(out: Path) -> None:
    sidecar = _own_sidecar(out)
    if sidecar is None and os.path.lexists(sidecar_path(out)):
        raise OutputError(
            f"{sidecar_path(out)}: is no sidecar of kneekit's, and would be lost. Move it, or choose another name."
        )
    if out.is_symlink():
        raise OutputError(f"{out}: is a link, which would be lost. Give the file's own name, or delete the link.")
    if not _is_replaceable(out):
        why = "is not an unchanged output of kneekit's" if sidecar is None else "has been edited since it was written"
        raise OutputError(f"{out}: {why}, and would be lost. Choose another name, or move or delete it.")


def _is_replaceable(path: Path) -> bool:
    """Whether nothing is lost with this file: it is not there, is empty, or is just as kneekit wrote it."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    size, sidecar = path.stat().st_size, _own_sidecar(path)
    if size == 0 or (sidecar is not None and sidecar.describes(path)):
        return True
    return size <= MAX_PAGE_BYTES and is_sealed(path.read_bytes())


def _own_sidecar(table: Path) -> Sidecar | None:
    try:
        return read_sidecar(table)
    except TableError:
        return None


def _probe(folder: Path) -> None:
    """Make and remove a file, since permission bits say nothing of read-only mounts, quotas and access lists."""
    probe = hidden_sibling(_nearest_existing(folder) / "kneekit")
    probe.touch(exist_ok=False)
    probe.unlink()


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def set_aside(path: PathLike, tag: str = "earlier") -> Path:
    """Move a file with its sidecar, or a folder, to a free name: ``a.csv.earlier``, ``a.csv.earlier-2`` and so on."""
    old = Path(path)
    names = (old.with_name(f"{old.name}.{tag}" + (f"-{number}" if number > 1 else "")) for number in count(1))
    new = next(name for name in names if not os.path.lexists(name) and not os.path.lexists(sidecar_path(name)))
    old.rename(new)
    if sidecar_path(old).is_file():
        sidecar_path(old).rename(sidecar_path(new))
    return new


def _make_room(path: Path) -> list[Notice]:
    if _is_replaceable(path):
        return []
    detail = "is not as kneekit wrote it, so it has been moved aside"
    return [Notice(Code.SET_ASIDE, detail, path.name, private=f"to {set_aside(path)}")]


def write_page(path: PathLike, content: bytes) -> list[Notice]:
    """Write HTML, SVG, PDF or PNG with a seal in it. Returns a notice if a file was in the way."""
    notices = _make_room(Path(path))
    write_bytes(path, sealed(content))
    return notices


def write_table_output(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    sidecar: Sidecar,
    *,
    sources: Iterable[object] = (),
    private: bool = False,
) -> list[Notice]:
    """Write a table and its sidecar, both or neither. Returns a notice if an earlier file was kept beside them.

    Nobody can read them who could not read the files among ``sources``, and only their owner if ``private``.
    """
    table, content = Path(path), format_table(header, rows).encode()
    notices = _make_room(table)
    worse = _studies_now_worse(table, sidecar)
    if worse:
        notices.append(_kept(table, set_aside(table), worse))
    mode = widest_mode(sources) & (OWNER_ONLY if private else ORDINARY_MODE)
    write_together({sidecar_path(table): sidecar_bytes(sidecar, content), table: content}, mode)
    return notices


@contextmanager
def earlier_table_hidden(out: PathLike | None) -> Iterator[list[Notice]]:
    """Rename an earlier table to ``.stale`` while the block makes a new one, so that a crash leaves nothing to mistake.

    It is removed when the new table is there and is no worse. The list that the block gets holds notices afterwards.
    """
    if out is None:
        yield []
        return
    path = Path(out)
    notices = _make_room(path)
    stale = set_aside(path, "stale") if path.is_file() else None
    try:
        yield notices
    except KneekitError as error:
        if stale is not None:
            error.args = (f"{error} The older {path} is now {stale}.",)
        raise
    new = read_sidecar(path)
    if stale is not None and new is not None:
        worse = _studies_now_worse(stale, new)
        notices += [_kept(path, stale, worse)] if worse else remove_output(stale)


def remove_output(table: Path) -> list[Notice]:
    """Remove a table of ours with its sidecar. One that has been changed is set aside, with a notice."""
    notices = _make_room(table)
    table.unlink(missing_ok=True)
    sidecar_path(table).unlink(missing_ok=True)
    return notices


def _studies_now_worse(table: Path, new: Sidecar) -> int:
    earlier = _own_sidecar(table) if table.is_file() else None
    before = earlier.status if earlier else {}
    return sum(status.is_worse_than(before.get(uid, Status.FAILED)) for uid, status in new.status.items())


def _kept(table: Path, kept_as: Path, worse: int) -> Notice:
    detail = f"{count_of(worse, 'study', 'studies')} fared better in the earlier table, which is therefore kept"
    return Notice(Code.EARLIER_KEPT, detail, table.name, private=f"as {kept_as}")


def widest_mode(sources: Iterable[object]) -> int:
    """The widest permissions for a file made from the files among ``sources``."""
    mode = ORDINARY_MODE
    for source in sources:
        if isinstance(source, str | os.PathLike) and Path(source).is_file():
            found = Path(source).stat()
            if not found.st_mode & stat.S_IROTH:
                mode &= ~stat.S_IRWXO
                # The new file gets this process's group, whose members may be other people than the source's.
                if not found.st_mode & stat.S_IRGRP or found.st_gid != os.getegid():
                    mode &= ~stat.S_IRWXG
    return mode


def check_own_folder(folder: PathLike, markers: Iterable[str], kind: str) -> None:
    """Refuse a folder that holds something, unless a glob in ``markers`` shows that it is a ``kind`` of ours."""
    path = Path(folder)
    if not path.is_dir() or any(next(path.glob(marker), None) for marker in markers):
        return
    if any(not entry.name.startswith(".") and entry.name != "lost+found" for entry in path.iterdir()):
        raise OutputError(f"{folder}: holds other files and is not a {kind}. Choose a new or empty folder.")


def free_bytes(folder: Path) -> int:
    """On the disk of a folder that may not exist yet."""
    return shutil.disk_usage(_nearest_existing(folder)).free
