"""The checks, made before any work, that keep an output away from the inputs and from a user's other files."""

import os
from collections.abc import Iterable
from pathlib import Path

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike

_ROOT_TABLES = ("train.csv", "test.csv", "train_series.csv", "test_series.csv", "sample_submission.csv")


def check_output(out: PathLike, inputs: Iterable[object], *, folder: bool = False) -> None:
    """Refuse, before any work, an output that is one of the inputs, lies inside one, or is of the wrong kind.

    Inputs that are no paths, such as None or a table in memory, are passed over.
    """
    target = Path(out).resolve()
    for source in (item for item in inputs if isinstance(item, str | os.PathLike)):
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
