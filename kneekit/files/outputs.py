"""The checks, made before any work, that keep an output away from the inputs and from a user's other files."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike

_ROOT_TABLES = ["train", "test", "train_series", "test_series", "sample_submission", "truth", "reports"]
_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))  # /dev/stdout can lead to an ordinary file
_TABLES, _PICTURES = ("", ".csv", ".tsv", ".txt"), (".html", ".htm", ".png", ".svg", ".pdf")


def check_output(out: PathLike, inputs: Iterable[object], *, folder: bool = False, appended: bool = False) -> None:
    """Refuse, before any work, an output that is one of the inputs, lies inside one, or is of the wrong kind.

    Inputs that are no paths, such as None or a table in memory, are passed over. A file that is ``appended`` to may
    be there already under any name, and its writer must look at what it holds.
    """
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            _check_apart(Path(out), Path(source))
    _check_kind(Path(out), folder)
    if not folder and not appended:
        _check_replaceable(Path(out))


def _check_apart(out: Path, source: Path) -> None:
    target, origin = out.resolve(), source.resolve()
    if target.is_relative_to(origin):
        relation = "is" if target == origin else "lies inside"
        raise OutputError(f"{out}: this output {relation} the input {source}. Choose a path outside it.")
    if Path(f"{out}.json").resolve() == origin or target == Path(f"{source}.json").resolve():
        raise OutputError(f"{out}: it or its sidecar would replace {source} or its sidecar. Choose another name.")


def _check_kind(out: Path, folder: bool) -> None:
    if not folder and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise OutputError(f"{out}: tables are written as CSV. Give a name that ends in .csv.")
    if not out.is_dir() and (out.absolute().parent in _DEVICE_FOLDERS or out.exists() != out.is_file()):
        raise OutputError(f"{out}: is a device or a pipe, and outputs are renamed into place. Give a file's name.")
    if out.exists() and out.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise OutputError(f"{out}: is a {found}, but the output is a {wanted}. Choose another path.")


def _check_replaceable(out: Path) -> None:
    """A file may replace a table, a page or a picture, but nothing that was surely made for another purpose."""
    sidecar, suffix = Path(f"{out}.json"), out.suffix.lower()
    has_ours = b'"made_by"' in _start(sidecar)
    if sidecar.exists() and not has_ours and suffix not in _PICTURES:
        raise OutputError(f"{sidecar}: is no sidecar of kneekit's, and would be lost. Move it, or choose another name.")
    if start := _start(out):
        if suffix == ".csv" and out.stem in _ROOT_TABLES and any(out.parent.glob("t*_series/")):
            raise OutputError(f"{out}: is one of a competition root's own tables. Choose another path.")
        in_package = out.name.endswith("oof.csv") and out.with_name("manifest.json").exists()
        if in_package or start[128:132] == b"DICM" or not (has_ours or suffix in _TABLES + _PICTURES):
            raise OutputError(f"{out}: is there already, and is no earlier output. Choose another name, or delete it.")


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(256)


def check_own_folder(folder: PathLike, markers: Iterable[str], kind: str) -> None:
    """Refuse a folder that holds something, unless a glob in ``markers`` shows that it is a ``kind`` of ours."""
    path = Path(folder)
    if not path.is_dir() or any(next(path.glob(marker), None) for marker in markers):
        return
    if any(not entry.name.startswith(".") and entry.name != "lost+found" for entry in path.iterdir()):
        raise OutputError(f"{folder}: holds other files and is not a {kind}. Choose a new or empty folder.")


def free_bytes(folder: Path) -> int:
    """On the disk of a folder that may not exist yet."""
    return shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
