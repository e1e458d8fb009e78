"""Naming the parts of a long table or a worklist that no result rests on."""

from collections.abc import Iterable, Iterator

from kneekit.errors import count_of, some_columns
from kneekit.notices import Code, Notice
from kneekit.tables.cells import Table
from kneekit.tables.label_columns import NAMED_COLUMNS


def unread_parts(table: Table, read: Iterable[str]) -> Iterator[Notice]:
    """Notices of other sheets, and of other columns that hold anything: it may be more labels, or a remark on them."""
    yield from (notice for notice in table.notices if notice.code != Code.UNUSED_COLUMN)  # those are named below
    places = {table.place_of(name) for name in read}
    others = [
        name or f"column {place + 1}"
        for place, name in enumerate(table.header)
        if place not in places and any(row[place].strip() for row in table.rows)
    ]
    if others:
        private = f"{table.path}: {some_columns(others, NAMED_COLUMNS)}"
        yield Notice(Code.UNUSED_COLUMN, f"nothing is read from {count_of(len(others), 'column')}", private=private)
