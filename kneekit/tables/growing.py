"""A table that one run after another adds to. It is never out of its place, and never replaced once it is edited."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, replace_in_place, settle_sidecar
from kneekit.tables.cells import as_typed
from kneekit.tables.csv_writer import format_table
from kneekit.tables.sidecar import Sidecar, read_sidecar, sidecar_bytes


class GrowingTable:
    """Get one from :func:`held_for_update`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._on_disk()
        """As it was last read or written."""

    def read(self, made_by: str) -> tuple[Sidecar, list[list[str]]] | None:
        """The sidecar and the cells, header first; None if there is no table yet."""
        if not self._content:
            return None
        sidecar = read_sidecar(self.path)
        if sidecar is None or sidecar.made_by != made_by:
            raise OutputError(
                f"{self.path}: was not written by `{made_by}`, so it cannot be updated. Choose another name."
            )
        rows = csv.reader(io.StringIO(self._content.decode(), newline=""))
        return sidecar, [[as_typed(cell) for cell in row] for row in rows]

    def save(self, header: Sequence[str], rows: Iterable[Sequence[object]], sidecar: Sidecar) -> None:
        content = format_table(header, rows).encode()
        replace_in_place(self.path, content, sidecar_bytes(sidecar, content), self._require_unchanged)
        self._content = content

    def _require_unchanged(self) -> None:
        if self._on_disk() != self._content:
            raise OutputError(
                f"{self.path}: has been edited or moved while it was being updated, and is left as it is. Put it back "
                "as it was, or choose another name."
            )

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.is_file() else b""


@contextmanager
def held_for_update(path: PathLike, inputs: Sequence[object], wait_s: float = math.inf) -> Iterator[GrowingTable]:
    """Check an output, and keep other updates from it for the block. This waits for any that is at work."""
    table = Path(path)
    check_output(table, inputs, appended=True)
    lock_file = table.with_name(f".{table.name}.lock")
    try:
        lock = FileLock(lock_file).acquire(max(wait_s, 0) if wait_s < math.inf else -1)
    except Timeout as error:
        raise OutputError(f"{path}: another update held it for all of the time budget. Try again later.") from error
    with lock:
        try:
            settle_sidecar(table)
            held = GrowingTable(table)
            check_output(table, inputs)
            yield held
        finally:
            lock_file.unlink(missing_ok=True)
