"""Writing a table by the rule of :mod:`kneekit.files.outputs`: with its sidecar, and never over a better result."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kneekit.errors import KneekitError, count_of
from kneekit.files.atomic import ORDINARY_MODE, PathLike, write_together
from kneekit.files.outputs import make_room, set_aside, sidecar_path, widest_mode
from kneekit.notices import Code, Notice, Status
from kneekit.tables.csv_writer import format_table
from kneekit.tables.sidecar import Sidecar, read_sidecar, sidecar_bytes

OWNER_ONLY = 0o600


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
    notices = make_room(table)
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
    notices = make_room(path)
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
    notices = make_room(table)
    table.unlink(missing_ok=True)
    sidecar_path(table).unlink(missing_ok=True)
    return notices


def _studies_now_worse(table: Path, new: Sidecar) -> int:
    earlier = read_sidecar(table) if table.is_file() else None
    before = earlier.status if earlier else {}
    # A table that updates have built may be the only record of studies that have left the data.
    dropped = before.keys() - new.status.keys() if earlier and earlier.settings.get("update") else ()
    return len(dropped) + sum(
        status.is_worse_than(before.get(uid, Status.FAILED)) for uid, status in new.status.items()
    )


def _kept(table: Path, kept_as: Path, worse: int) -> Notice:
    detail = f"{count_of(worse, 'study', 'studies')} fared better in the earlier table, which is therefore kept"
    return Notice(Code.EARLIER_KEPT, detail, table.name, private=f"as {kept_as}")
