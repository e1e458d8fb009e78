"""The one rule for every output: kneekit replaces only a file that it wrote and that is unchanged since.

A table is known by the checksum in its sidecar, and a page or a picture by the seal inside it. A command calls
:func:`check_output` before any work, which refuses anything else. What turns up while the command works is set aside.
"""

import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import count
from operator import and_
from pathlib import Path

from kneekit.errors import OutputError, unwritable
from kneekit.files.atomic import ORDINARY_MODE, PathLike, hidden_sibling, replace_file, write_together
from kneekit.files.checksums import sha256_of
from kneekit.files.seals import is_sealed, sealed
from kneekit.notices import Code, Notice

MAX_PAGE_BYTES = 2**30  # a larger file is no page of ours, and is not read to find out


def check_output(
    out: PathLike, inputs: Iterable[object], *, folder: bool = False, appended: bool = False, workbook: bool = False
) -> None:
    """Refuse, before any work, an output that lies in an input, cannot be written, or would lose something.

    Inputs that are no paths, such as None or a table in memory, are passed over. What a ``folder`` or a file that is
    ``appended`` to already holds is for its own writer to judge. Only a ``workbook`` may have a workbook's ending.
    """
    path = Path(out)
    try:
        for source in inputs:
            if isinstance(source, str | os.PathLike):
                _check_apart(path, Path(source))
        if not folder and not workbook and path.suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise OutputError(f"{out}: tables are written as CSV. Give a name that ends in .csv.")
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
        raise OutputError(f"{out}: this output {relation} the input {source}. Choose another path, outside it.")
    if sidecar_path(out).resolve() == origin or target == sidecar_path(source).resolve():
        raise OutputError(
            f"{out}: it or its sidecar (the .json file beside a table) would replace {source} or its sidecar. Choose "
            "another name."
        )


def _check_kind(out: Path, folder: bool) -> None:
    if out.exists() and not out.is_dir() and not out.is_file():
        raise OutputError(f"{out}: is a device or a pipe, which kneekit cannot write safely. Give a file's name.")
    if out.exists() and out.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise OutputError(f"{out}: is a {found}, but the output is a {wanted}. Choose another path.")


def _check_replaceable(out: Path) -> None:
    has_sidecar = _recorded_checksum(out) is not None
    if not has_sidecar and os.path.lexists(sidecar_path(out)):
        raise OutputError(
            f"{sidecar_path(out)}: is not a sidecar of kneekit's (the record that it keeps beside each table), and "
            "would be lost. Move it, or choose another name."
        )
    if out.is_symlink():
        raise OutputError(f"{out}: is a link, which would be lost. Give the file's own name, or delete the link.")
    if not _is_replaceable(out):
        why = "has been edited since it was written" if has_sidecar else "is not an unchanged output of kneekit's"
        raise OutputError(f"{out}: {why}, and would be lost. Choose another name, or move or delete it.")


def _is_replaceable(path: Path) -> bool:
    """Whether nothing is lost with this file: it is not there, is empty, or is just as kneekit wrote it."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    size, checksum = path.stat().st_size, _recorded_checksum(path)
    if size == 0 or (checksum and checksum == sha256_of(path)):
        return True
    return size <= MAX_PAGE_BYTES and is_sealed(path.read_bytes())


def sidecar_path(table: PathLike) -> Path:
    """``labels.csv`` has the sidecar ``labels.csv.json``."""
    return Path(f"{Path(table)}.json")


def replace_in_place(table: Path, content: bytes, sidecar: bytes, before: Callable[[], None]) -> None:
    """Replace a table and its sidecar so that the table is there at every moment, even if the process is killed.

    Two files cannot be renamed at once. So the new sidecar waits under a hidden name, where it holds from the moment
    that the table matches it. ``before`` is called just before the table is replaced, and may raise to prevent that.
    """
    settle_sidecar(table)
    waiting = _waiting_sidecar(table)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (table, sidecar_path(table)) if path.is_file()]
    try:
        before()
        replace_file(waiting, sidecar, reduce(and_, modes, ORDINARY_MODE))
        replace_file(table, content, ORDINARY_MODE, before)
    finally:
        settle_sidecar(table)


def sidecar_in_force(table: PathLike) -> Path:
    """The table's :func:`sidecar_path`, unless :func:`replace_in_place` is under way or was killed half way."""
    waiting = _waiting_sidecar(Path(table))
    checksum = _checksum_in(waiting)
    return waiting if checksum and Path(table).is_file() and checksum == sha256_of(table) else sidecar_path(table)


def settle_sidecar(table: Path) -> None:
    """Finish or undo a :func:`replace_in_place` that was stopped."""
    waiting = _waiting_sidecar(table)
    if sidecar_in_force(table) == waiting:
        waiting.replace(sidecar_path(table))
    waiting.unlink(missing_ok=True)


def _waiting_sidecar(table: Path) -> Path:
    return table.with_name(f".{table.name[:200]}.json.next")


def _recorded_checksum(table: Path) -> str | None:
    """The table's checksum as its sidecar has it; None if there is no sidecar of ours."""
    return _checksum_in(sidecar_in_force(table))


def _checksum_in(path: Path) -> str | None:
    try:
        return str(json.loads(path.read_bytes())["table_sha256"]) if path.is_file() else None
    except (ValueError, LookupError, TypeError, RecursionError):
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
    settle_sidecar(old)
    old.rename(new)
    if sidecar_path(old).is_file():
        sidecar_path(old).rename(sidecar_path(new))
    return new


def make_room(path: Path) -> list[Notice]:
    """Set aside, with a notice, whatever is at ``path`` and may not be replaced."""
    if _is_replaceable(path):
        return []
    detail = "is not as kneekit wrote it, so it has been moved aside"
    return [Notice(Code.SET_ASIDE, detail, path.name, private=f"to {set_aside(path)}")]


def write_page(path: PathLike, content: bytes, mode: int = ORDINARY_MODE) -> list[Notice]:
    """Write HTML, SVG, PDF or PNG with a seal in it. Returns a notice if a file was in the way."""
    notices = make_room(Path(path))
    write_together({Path(path): sealed(content)}, mode)
    return notices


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
