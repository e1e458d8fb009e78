"""A table's cells, which stay strings until a column is asked for as keys, text or numbers.

Every complaint names the file, the line and the value.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import TableError, did_you_mean, quoted, some_columns, some_ids
from kneekit.notices import Notice
from kneekit.tables.csv_writer import FORMULA, with_plain_line_ends
from kneekit.tables.decoding import NAME_THE_ENCODING, UNDECODED, decode_text

_WORDS = {
    **dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "nan", "null"), math.nan),
    **dict.fromkeys(("true", "yes"), 1.0),
    **dict.fromkeys(("false", "no"), 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
NONE = "none"
_GIVE_A_FRACTION = "Give a number from 0 to 1, or a blank."
INVISIBLE = " \t\r\n\u00a0\u200b\ufeff"
_PADDING = INVISIBLE + "\0"  # DICOM pads a UID with a NUL, and exports keep it
_TEXT_FORMULA = re.compile(r'="((?:[^"]|"")*)"')
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+\d\d+")
SPREADSHEET_DIGITS = 15  # of a longer number, a spreadsheet turns the rest into zeros
_EXACT_FLOATS_BELOW = 2**53


class FaultyCell(str):
    """A cell whose text is not its value, such as a workbook's ``#REF!``. It is refused if its column is needed."""

    problem: str
    can_be_copied: bool
    """Whether its text says all that the file does, so that copying it to another table loses nothing."""

    def __new__(cls, text: str, problem: str = "", can_be_copied: bool = False) -> Self:
        cell = super().__new__(cls, text)
        cell.problem, cell.can_be_copied = problem, can_be_copied
        return cell


def cell_text(value: object, number_format: str = "") -> str:
    """A cell as it was shown: a whole number has no fraction, and keeps the leading zeros that its format gives it."""
    if isinstance(value, str | bytes):
        return with_plain_line_ends(value if isinstance(value, str) else decode_text(value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) >= _EXACT_FLOATS_BELOW:
        problem = "is stored as a floating-point number, which has lost its last digits. Store that column as text."
        return FaultyCell(str(int(value)), problem, can_be_copied=True)
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return str(int(value)).zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)
    return str(value)


def without_text_formula(cell: str) -> str:
    """``0001`` for ``="0001"``, which is how exports keep a spreadsheet from dropping the zeros."""
    match = _TEXT_FORMULA.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def is_blank(cell: str) -> bool:
    return not cell.strip(INVISIBLE)


def as_typed(cell: str) -> str:
    """Without the apostrophe that kneekit puts before text that a spreadsheet would run."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


@lru_cache(maxsize=2**12)
def column_key(name: str) -> str:
    """A header without its case, spacing and punctuation, so that ``baker’s`` finds ``Baker's``."""
    return "".join(char for char in unicodedata.normalize("NFKD", name).casefold() if char.isalnum())


def matching_name(name: str, names: Collection[str]) -> str | None:
    """The one of ``names`` that is ``name`` or, failing that, differs from it only in case, spacing and punctuation."""
    alike = (other for other in names if column_key(name) and column_key(other) == column_key(name))
    return name if name in names else next(alike, None)


def plain_value(cell: str) -> float:
    """A cell as a number, with yes as 1 and no as 0; NaN if it is blank, and infinity if it is any other word."""
    word = unicodedata.normalize("NFKC", cell).strip(INVISIBLE).lower()  # which also reads full-width digits
    return float(word.replace(",", ".")) if _NUMBER.fullmatch(word) else _WORDS.get(word, math.inf)


def none_is_negative(cells: Iterable[str]) -> bool:
    """Whether ``none`` means absent in this column, as it does among words such as yes, small and large.

    Among numbers, or true and false, it may as well be how a program wrote a missing value.
    """
    words = {cell.strip(INVISIBLE).lower() for cell in cells}
    return not any(word in ("true", "false") or _NUMBER.fullmatch(word) for word in words)


@dataclass(frozen=True)
class Table:
    """A table's cells as strings. Column names match whatever their case, spacing and punctuation."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row starts."""
    _: KW_ONLY
    notices: tuple[Notice, ...] = ()
    """About parts of the file that are not in the table."""
    encoding_advice: str = NAME_THE_ENCODING
    """What to do about a cell that did not decode."""

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return bool(self._places(column))

    def place_of(self, column: str) -> int | None:
        """The index of a column in each row; None if there is no such column."""
        return next(iter(self._places(column)), None)

    def _places(self, column: str) -> list[int]:
        """A header with the same punctuation wins, so that ``T2`` and ``T2*`` are two columns."""
        exact, loose = self._places_by_name
        return exact.get(column.casefold()) or loose.get(column_key(column), [])

    @cached_property
    def _places_by_name(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for place, name in enumerate(self.header):
            exact.setdefault(as_typed(name).casefold(), []).append(place)
            loose.setdefault(column_key(name), []).append(place)
        exact.pop("", None)
        loose.pop("", None)
        return exact, loose

    def undecoded_header_advice(self) -> str:
        """A sentence, with a leading space, for when a column is missing and may be one whose name did not decode."""
        is_undecoded = any(UNDECODED in name for name in self.header)
        return f" Its header is not valid in the encoding that was used. {self.encoding_advice}" if is_undecoded else ""

    def error(self, row: int, problem: str) -> TableError:
        """An error about the row with this index."""
        return TableError(f"{self.path}, line {self.lines[row]}: {problem}")

    def text(self, column: str, *, if_missing: str = "") -> list[str]:
        """A column's cells as they were typed. ``if_missing`` is what to do if there is no such column."""
        return list(map(as_typed, self._cells(column, if_missing)))

    def joined_text(self, columns: Iterable[str], *, if_missing: str = "") -> list[str]:
        """Each row's text in these columns, with an empty line between those that have any."""
        parts = [self.text(column, if_missing=if_missing) for column in columns]
        return ["\n\n".join(filter(None, row)) for row in zip(*parts, strict=True)]

    def copy_of(self, place: int) -> list[str]:
        """The cells at one place in each row, to be written to another table as they are."""
        return list(map(as_typed, self._sound_cells(place, only_copied=True)))

    def identifiers(self, column: str) -> list[str]:
        """A column's cells in the form in which ids are compared. One that a spreadsheet has rounded is refused."""
        keys = [unicodedata.normalize("NFKC", cell).strip(_PADDING) for cell in self.text(column)]
        for row, key in enumerate(keys):
            if _SCIENTIFIC.fullmatch(key):
                raise self.error(
                    row,
                    f"'{column}' is {quoted(key)}, a long number that a spreadsheet has rounded. "
                    "Export the table again with that column as text.",
                )
        return keys

    def keys(self, column: str, *, unique: bool = True) -> list[str]:
        """A column of identifiers: never blank, never turned into numbers, and unique unless told otherwise."""
        keys = self.identifiers(column)
        first: dict[str, int] = {}
        for row, key in enumerate(keys):
            if not key:
                raise self.error(row, f"'{column}' is blank. Fill it in or remove the row.")
            if row == len(keys) - 1 and column_key(key) in ("total", "totals", "grandtotal", "sum"):
                raise self.error(row, f"'{key}' looks like a row of totals, and not like a study. Remove it.")
            if not key.isprintable():
                raise self.error(row, f"'{column}' is {quoted(key)}, which holds an invisible character. Retype it.")
            if first.setdefault(key, row) != row and unique:
                earlier = self.lines[first[key]]
                raise self.error(row, f"{column} {some_ids([key])} is also on line {earlier}. Keep one of the rows.")
        return keys

    def fractions(
        self, column: str, grades: Mapping[str, float] | None = None, *, remedy: str = _GIVE_A_FRACTION
    ) -> NDArray[np.float64]:
        """A column of numbers from 0 to 1, NaN where blank. Decimal commas, TRUE and FALSE are understood.

        With ``grades``, every cell that is not blank must be one of its keys, and gets that key's value.
        """
        cells = self._cells(column)
        values, reads_none = np.empty(len(self)), none_is_negative(set(cells))
        for row, cell in enumerate(cells):
            word, value = cell.strip(INVISIBLE).lower(), plain_value(cell)
            if word == NONE and NONE not in (grades or ()):
                if not reads_none:
                    raise self.error(
                        row, f"'{column}' is {cell!r}, which may mean absent or not read. Write 0 or a blank for it."
                    )
                value = 0.0
            elif grades and (word in grades or not math.isnan(value)):
                value = grades.get(word, grades.get(f"{value:g}", math.inf))
            if value < 0 or value > 1:
                raise self.error(row, f"'{column}' is {quoted(cell)}. {remedy}")
            values[row] = value
        return values

    def choices(self, column: str, allowed: Iterable[str]) -> list[str]:
        """A column whose cells are blank or one of ``allowed``, returned in the allowed spelling."""
        spelling = {column_key(word): str(word) for word in allowed}
        words = []
        for row, cell in enumerate(self._cells(column)):
            key = column_key(cell)
            if key not in spelling and key != NONE and not math.isnan(plain_value(cell)):
                raise self.error(row, f"'{column}' is {quoted(cell)}. Give one of {', '.join(spelling.values())}.")
            words.append(spelling.get(key, ""))
        return words

    def _cells(self, column: str, if_missing: str = "") -> list[str]:
        places = self._places(column)
        if not places:
            advice = f"{self.undecoded_header_advice()} {if_missing}".rstrip()
            raise TableError(
                f"{self.path}: has no column '{column}'.{did_you_mean(column, self.header)} "
                f"Its columns are {some_columns(self.header, 15)}.{advice}"
            )
        if len(places) > 1:
            raise TableError(f"{self.path}: has {len(places)} columns named '{column}'. Keep one.")
        return self._sound_cells(places[0])

    def _sound_cells(self, place: int, *, only_copied: bool = False) -> list[str]:
        cells = [row[place] for row in self.rows]
        name = f"'{some_columns([self.header[place]], 1)}'" if self.header[place] else f"column {place + 1}"
        for row, cell in enumerate(cells):
            if UNDECODED in cell:
                raise self.error(row, f"{name} is not valid in the encoding that was used. {self.encoding_advice}")
            if isinstance(cell, FaultyCell) and not (only_copied and cell.can_be_copied):
                raise self.error(row, f"{name} {cell.problem}")
        return cells
