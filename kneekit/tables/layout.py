"""From the lines of a file or a sheet to a table: its header, its rows, and what stands around them.

Titles, empty rows and repeated headers are passed over. Anything else becomes a row, or is refused with its line.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from kneekit.errors import TableError
from kneekit.tables.cells import INVISIBLE, FaultyCell, Table, column_key, is_blank, plain_value
from kneekit.tables.id_shapes import IdShapes, has_digit, has_letter, is_code

HEADER_WITHIN_ROWS = 50  # title rows that may stand above the header
MAX_CELLS = 20_000_000  # that a small file may unpack to
_LONGEST_HEADER = 200
_YEAR_LENGTH = 4  # an id that is no longer may as well be a year in a title, or a grade in a legend
_RULING = INVISIBLE + "-=+:"  # as in the line of dashes that SQL clients and Markdown put under a header


class Record(NamedTuple):
    """A row of a file that is not empty."""

    line: int
    cells: list[str]
    """Without the empty cells at its end."""
    width: int
    """With them."""

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


def filled_records(rows: Iterable[tuple[int, list[str]]]) -> list[Record]:
    """The rows, given with their lines, that are neither empty nor a Markdown fence."""
    records = []
    for line, cells in rows:
        end = len(cells)
        while end and not cells[end - 1] and not isinstance(cells[end - 1], FaultyCell):
            end -= 1
        if not all(is_blank(cell) or cell == "```" for cell in cells[:end]):
            records.append(Record(line, cells[:end], len(cells)))
    return records


def place_in(cells: Sequence[str], key: str) -> int | None:
    """Where a header row has the column ``key``."""
    wanted = column_key(key)
    if not wanted:
        return cells.index(key) if key in cells else None
    alike = [place for place, cell in enumerate(cells) if _is_name(cell) and column_key(cell) == wanted]
    return min(alike, key=lambda place: cells[place].strip(INVISIBLE).casefold() != key.casefold(), default=None)


def _is_name(cell: str) -> bool:
    return len(cell) < _LONGEST_HEADER and "\0" not in cell.rstrip("\0")


def is_caption(cell: str) -> bool:
    """Whether a cell introduces a value, as in the title row ``AccessionNumber:,all``."""
    return cell.rstrip(INVISIBLE).endswith((":", "="))


def find_header(records: Sequence[Record], key: str) -> tuple[int, int] | None:
    """The index of the header among ``records``, and the place of ``key`` in it.

    A title may name ``key`` too. It is told from the header by having no rows of its own beneath it.
    """
    places = ((index, place_in(record.cells, key)) for index, record in enumerate(records[:HEADER_WITHIN_ROWS]))
    candidates = [(index, place) for index, place in places if place is not None]
    if not candidates:
        return None
    index, place = candidates[0]
    for later, later_place in candidates[1:]:
        ids = IdShapes(record.cell(later_place) for record in records[later + 1 : later + HEADER_WITHIN_ROWS])
        between = [record.cell(place).strip(INVISIBLE) for record in records[index + 1 : later]]
        has_rows = any(cell in ids or is_code(cell) for cell in between)
        is_title = is_caption(records[index].cells[place]) and not is_caption(records[later].cells[later_place])
        is_repeat = set(map(column_key, records[index].cells)) == set(map(column_key, records[later].cells))
        if not is_title and (has_rows or (between and (is_repeat or later == len(records) - 1))):
            break
        index, place = later, later_place
    return index, place


class TableLayout:
    """The header and the rows of one file or sheet."""

    def __init__(self, path: Path, records: Sequence[Record], index: int, key_place: int) -> None:
        """``index`` and ``key_place`` are what :func:`find_header` found."""
        self.path, self.key_place = path, key_place
        self.titles, self.header = records[:index], records[index]
        self.names = [name.strip(INVISIBLE) for name in self.header.cells]
        while not self.names[-1]:
            self.names.pop()
        self.rows = self._rows(records[index + 1 :])
        self.ids = IdShapes(row.cell(key_place) for row in self.rows)
        for title in self.titles:
            if self.could_be_row(title):
                raise self.error(
                    title,
                    f"looks like a row, but stands above the header on line {self.header.line}, as after sorting. "
                    "Move the header to the top.",
                )

    def error(self, record: Record, problem: str) -> TableError:
        return TableError(f"{self.path}, line {record.line}: {problem}")

    def _rows(self, records: Sequence[Record]) -> list[Record]:
        """Where exports were joined, each has its own titles and header, and maybe its own order of columns."""
        names = set(map(column_key, self.names)) - {""}
        rows: list[Record] = []
        order, is_under_header = None, True
        for record in records:
            if is_under_header and not "".join(record.cells).strip(_RULING):
                continue
            is_under_header = self._is_another_header(record, names)
            if is_under_header:
                order = self._order_of(record)
                self._drop_titles(rows)
            elif order is None:
                rows.append(record)
            else:
                rows.append(record._replace(cells=[*map(record.cell, order), *record.cells[len(order) :]]))
        return rows

    def _drop_titles(self, rows: list[Record]) -> None:
        """Take off the last rows if they start as the first export's titles do, and not with an id."""
        ids = IdShapes(row.cell(self.key_place) for row in rows[:1])
        for title in reversed(self.titles):
            if rows and _first_word(rows[-1]) == _first_word(title) and rows[-1].cell(self.key_place) not in ids:
                rows.pop()

    def _is_another_header(self, record: Record, names: set[str]) -> bool:
        first_looks = (record.cell(self.key_place), record.cell(0))
        if not any(_is_name(cell) and column_key(cell) in names for cell in first_looks):
            return False
        shared = names.intersection(map(column_key, record.cells))
        return place_in(record.cells, self.names[self.key_place]) is not None and len(shared) >= min(2, len(names))

    def _order_of(self, header: Record) -> list[int] | None:
        """Where another header has each column of the first; None if in the same places."""
        spellings: tuple[Callable[[str], str], ...] = (str.casefold, column_key)
        for spelled in spellings:
            ours, theirs = ([spelled(name.strip(INVISIBLE)) for name in each.cells] for each in (self.header, header))
            if ours == theirs:
                return None
            places = {name: place for place, name in enumerate(theirs)}
            if len(places) == len(theirs) and sorted(ours) == sorted(theirs):
                return [places[name] for name in ours]
        raise self.error(
            header,
            f"is a second header, with other columns than line {self.header.line}. Give both parts the same columns.",
        )

    def could_be_row(self, record: Record) -> bool:
        """Whether a record from outside the table has an id like its ids, and numbers and words where it has them."""
        key, filled = record.cell(self.key_place), [cell for cell in record.cells if not is_blank(cell)]
        if not self.rows:
            return len(filled) >= min(2, len(self.names))
        if key not in self.ids or any(map(is_caption, filled[:1])):
            return False
        if is_code(key) and len(key) > _YEAR_LENGTH:
            return True
        if len(filled) < min(2, len(self.names)):
            return False
        numbers = 0
        for place, cell in enumerate(record.cells):
            if place != self.key_place and not is_blank(cell):
                column = {_is_number(row.cell(place)) for row in self.rows if not is_blank(row.cell(place))}
                if place >= len(self.names) or column == {not _is_number(cell)}:
                    return False
                numbers += _is_number(cell)
        return has_digit(key) or numbers > 0

    def refuse_spills(self, *, after_any_text: bool) -> None:
        """Refuse a cell without a header that goes on from the one before it, as after a comma without quotes.

        A space at the start of a cell gives that away. With ``after_any_text``, so does following a cell of words.
        """
        is_padded = any(name.startswith(" ") for name in self.header.cells)
        first_named = next(place for place, name in enumerate(self.names) if name)
        for row in self.rows:
            spaced = (place for place, cell in enumerate(row.cells) if place and cell.startswith(" "))
            first_spaced = next(spaced, len(row.cells))
            for place in range(first_named, len(row.cells)):
                if (place < len(self.names) and self.names[place]) or is_blank(row.cells[place]):
                    continue
                follows_text = place - 1 != self.key_place and _is_words(row.cell(place - 1))
                was_split = not is_padded and first_spaced <= place
                if was_split or (after_any_text and follows_text):
                    raise self.spill_error(row, place)

    def spill_error(self, row: Record, place: int) -> TableError:
        return self.error(
            row,
            f"cell {place + 1} has no header above it, so it may be the rest of a cell that was split at a delimiter. "
            "Put quotes around that cell, or give the column a header.",
        )

    def table(self) -> Table:
        """All rows made equally wide. A column without a header has the name ``""``."""
        width = max([len(self.names), *(len(row.cells) for row in self.rows)])
        if sum(width - len(row.cells) for row in self.rows) > MAX_CELLS:
            raise TableError(
                f"{self.path}: is {width} columns wide, nearly all of them empty. Clear the cells in its last column."
            )
        rows = [row.cells + [""] * (width - len(row.cells)) for row in self.rows]
        return Table(self.path, self.names + [""] * (width - len(self.names)), rows, [row.line for row in self.rows])


def _first_word(record: Record) -> str:
    return next(iter(" ".join(record.cells).split()), "")


def _is_number(cell: str) -> bool:
    return plain_value(cell) != math.inf


def _is_words(cell: str) -> bool:
    return has_letter(cell) and not _is_number(cell)
