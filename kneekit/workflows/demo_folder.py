"""The demo's folder: which results in it are an earlier demo's, and clearing them for the next one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kneekit.errors import unwritable
from kneekit.files.ledger import entries_at, files_at, read_ledger, unrecorded, write_ledger
from kneekit.files.outputs import check_output, check_own_folder, set_aside
from kneekit.notices import Code, Notice
from kneekit.packages.runs import RUNS_SUFFIX

LEDGER = ".kneekit-demo"
RESULTS = {
    "labels.csv": ".json",
    "cache": None,
    "package": RUNS_SUFFIX,
    "submission.csv": ".json",
    "report.html": None,
}
"""Each result, and what its companion adds to its name. ``synthesise`` looks after the data."""


def claim_folder(root: Path) -> None:
    """Refuse any folder but a new one, an empty one or a demo's."""
    check_output(root, [], folder=True)
    check_own_folder(root, [LEDGER], "demo")
    write_ledger(root / LEDGER, read_ledger(root / LEDGER))


@contextmanager
def recording(root: Path, result: Path) -> Iterator[None]:
    """Enter in the ledger what the block writes to ``result`` and its companion, even if it is interrupted."""
    paths = _with_companion(result)
    in_the_way = {entry for path in paths for entry in entries_at(path, root)}
    try:
        yield
    finally:
        written = {entry for path in paths for entry in entries_at(path, root)} - in_the_way
        write_ledger(root / LEDGER, read_ledger(root / LEDGER) | written)


def clear_results(root: Path) -> list[Notice]:
    """Delete the results that are as the ledger has them. Move the others aside, and return a notice for each."""
    ledger, notices = read_ledger(root / LEDGER), []
    try:
        for name in RESULTS:
            paths = [path for path in _with_companion(root / name) if os.path.lexists(path)]
            if unrecorded((file for path in paths for file in files_at(path)), root, ledger):
                detail = "may have been changed since the last demo, so it has been moved aside"
                notices.append(Notice(Code.SET_ASIDE, detail, name, private=f"to {_move_aside(*paths)}"))
            else:
                for path in paths:
                    _delete(path)
    except OSError as error:
        raise unwritable(root, error) from error
    write_ledger(root / LEDGER, [])
    return notices


def _with_companion(result: Path) -> list[Path]:
    suffix = RESULTS[result.name]
    return [result] if suffix is None else [result, Path(f"{result}{suffix}")]


def _move_aside(result: Path, companion: Path | None = None) -> Path:
    """A package's runs follow it, so that commands still find them. A sidecar has followed its table already."""
    moved = set_aside(result)
    if companion is not None and os.path.lexists(companion):
        beside = Path(f"{moved}{companion.suffix}")
        if os.path.lexists(beside):
            set_aside(beside)
        companion.rename(beside)
    return moved


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
