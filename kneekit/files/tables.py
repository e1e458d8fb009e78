"""The one reader of tables, delimited or .xlsx or Parquet, and the one writer.

The reader takes tables as people and spreadsheets save them. Cells stay strings until a column is asked for as keys,
text or numbers, and every complaint names the file, the line and the value.
"""

import codecs
import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import TableError, did_you_mean, some_of
from kneekit.files.atomic import PathLike, valid_text, write_text
from kneekit.files.sheets import PARQUET_MAGIC, WORKBOOK_MAGIC, read_sheets

MAX_TABLE_BYTES = 512 * 2**20  # a hundred times the competition's largest table
HEADER_WITHIN_ROWS = 50  # title rows that may stand above the header

_DELIMITERS = ",;\t|"
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {b"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook", b"\x1f\x8b": "a gzip file"}
_WORDS = {
    **dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"), math.nan),
    **dict.fromkeys(("true", "yes"), 1.0),
    **dict.fromkeys(("false", "no"), 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")  # what a spreadsheet would run, behind any apostrophes
_RENAME = "Rename the column, or name it with --id-column where the command has that."
_GIVE_A_FRACTION = "Give a number from 0 to 1, or a blank."
_INVISIBLE = " \t\r\n\u00a0\u200b\ufeff"
_PADDING = _INVISIBLE + "\0"  # DICOM pads a UID with a NUL, and exports keep it


def column_key(name: str) -> str:
    """A header without its case, spacing and punctuation, so that ``baker’s`` finds ``Baker's``."""
    return "".join(char for char in unicodedata.normalize("NFKD", name).casefold() if char.isalnum())


@dataclass(frozen=True)
class Table:
    """A table's cells as strings. Column names match whatever their case, spacing and punctuation."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row starts."""
    encoding_known: bool

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)

    def error(self, row: int, problem: str) -> TableError:
        """An error about the row with this index."""
        return TableError(f"{self.path}, line {self.lines[row]}: {problem}")

    def text(self, column: str) -> list[str]:
        """A column's cells as they were typed."""
        cells = self._cells(column)
        if not self.encoding_known:
            for row, cell in enumerate(cells):
                if not cell.isascii():
                    raise self.error(
                        row,
                        f"'{column}' is not UTF-8, and a wrong guess at its code page would change its letters. "
                        "Save the file as UTF-8, or name its code page, as in --encoding cp1253.",
                    )
        return [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in cells]

    def keys(self, column: str, *, unique: bool = True) -> list[str]:
        """A column of identifiers: never blank, never turned into numbers, and unique unless told otherwise."""
        keys = [unicodedata.normalize("NFKC", cell).strip(_PADDING) for cell in self.text(column)]
        first: dict[str, int] = {}
        for row, key in enumerate(keys):
            if not key:
                raise self.error(row, f"'{column}' is blank. Fill it in or remove the row.")
            if row == len(keys) - 1 and column_key(key) in ("total", "totals", "grandtotal", "sum"):
                raise self.error(row, f"'{key}' looks like a row of totals, which is no record. Remove it.")
            if not key.isprintable():
                raise self.error(row, f"'{column}' is {key[:80]!r}, which holds an invisible character. Retype it.")
            if first.setdefault(key, row) != row and unique:
                raise self.error(row, f"{column} {key} is also on line {self.lines[first[key]]}. Keep one of the rows.")
        return keys

    def fractions(
        self, column: str, grades: Mapping[str, float] | None = None, *, remedy: str = _GIVE_A_FRACTION
    ) -> NDArray[np.float64]:
        """A column of numbers from 0 to 1, NaN where blank. Decimal commas, TRUE and FALSE are understood.

        With ``grades``, every cell that is not blank must be one of its keys, and gets that key's value.
        """
        values = np.empty(len(self))
        for row, cell in enumerate(self._cells(column)):
            word = cell.strip(_INVISIBLE).lower()
            value = float(word.replace(",", ".")) if _NUMBER.fullmatch(word) else _WORDS.get(word, math.inf)
            if grades and (word in grades or not math.isnan(value)):
                value = grades.get(word, grades.get(f"{value:g}", math.inf))
            if value < 0 or value > 1:
                raise self.error(row, f"'{column}' is {cell[:40]!r}. {remedy}")
            values[row] = value
        return values

    def choices(self, column: str, allowed: Iterable[str]) -> list[str]:
        """A column whose cells are blank or one of ``allowed``, returned in the allowed spelling."""
        spelling = {column_key(word): str(word) for word in allowed}
        words = []
        for row, cell in enumerate(self._cells(column)):
            key = column_key(cell)
            if key not in spelling and not math.isnan(_WORDS.get(cell.strip(_INVISIBLE).lower(), 0)):
                raise self.error(row, f"'{column}' is {cell[:40]!r}. Give one of {', '.join(spelling.values())}.")
            words.append(spelling.get(key, ""))
        return words

    def _cells(self, column: str) -> list[str]:
        places = [place for place, name in enumerate(self.header) if column_key(name) == column_key(column)]
        if not places:
            raise TableError(
                f"{self.path}: has no column '{column}'.{did_you_mean(column, self.header)} "
                f"Its columns are {some_of(self.header, 15)}."
            )
        if len(places) > 1:
            raise TableError(f"{self.path}: has {len(places)} columns named '{column}'. Keep one.")
        return [row[places[0]] for row in self.rows]


def read_table(path: PathLike, key: str, encoding: str | None = None) -> Table:
    """Read the table whose header row holds the column ``key``, whatever its delimiter, title rows and line ends."""
    path = Path(path)
    if (magic := _magic(path)) in (WORKBOOK_MAGIC, PARQUET_MAGIC):
        text, encoding_known, records = "\n", True, _sheet_records(path, magic, key)
    else:
        text, encoding_known = _decode(path, encoding)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))
        records = _records(path, text, _delimiter(path, text, key))
    header = next(cells for _, cells in records if _is_header(cells, key))
    rows, lines, short = [], [], []
    for line, cells in records:
        if cells == header or not any(cell.strip(_INVISIBLE + "`") for cell in cells):  # or a Markdown fence
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise TableError(
                f"{path}, line {line}: has {len(cells)} cells, but the header has {len(header)}. "
                "Put quotes around any cell that holds the delimiter."
            )
        if len(cells) < len(header):
            short.append(line)
        rows.append(cells + [""] * (len(header) - len(cells)))
        lines.append(line)
    if short and short == lines[-1:] and not text.endswith(("\n", "\r")):
        raise TableError(f"{path}, line {short[0]}: ends in mid-row, so the file is cut short. Copy or save it again.")
    return Table(path, [name.strip(_INVISIBLE) for name in header], rows, lines, encoding_known)


def read_keys(path: PathLike, key: str) -> list[str]:
    """The column ``key`` of a table or, if the file never names that column, its lines."""
    text = key if _magic(Path(path)) in (WORKBOOK_MAGIC, PARQUET_MAGIC) else _decode(Path(path), None)[0]
    if column_key(key) in column_key(text[: 2**16]):
        return list(dict.fromkeys(read_table(path, key).keys(key, unique=False)))
    return list(dict.fromkeys(filter(None, (line.strip(f'{_INVISIBLE}",;') for line in text.splitlines()))))


def _magic(path: Path) -> bytes:
    """The first bytes of a file that is there, readable and within the limit."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise TableError(f"{path}: is over the limit of {MAX_TABLE_BYTES // 2**20} MB for a table. Split it.")
        if path.is_fifo():  # a look would take the bytes away
            return b""
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise TableError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def _sheet_records(path: Path, magic: bytes, key: str) -> Iterator[tuple[int, list[str]]]:
    sheets = read_sheets(path, magic)
    found = [name for name, rows in sheets.items() if any(_is_header(row, key) for row in rows[:HEADER_WITHIN_ROWS])]
    if not found:
        raise TableError(f"{path}: no header row has the column '{key}'. {_RENAME}")
    if len(found) > 1:
        raise TableError(f"{path}: the sheets {some_of(found)} all have the column '{key}'. Save the right one alone.")
    return enumerate(sheets[found[0]], 1)


def _decode(path: Path, encoding: str | None) -> tuple[str, bool]:
    """The file's text, and whether its encoding is certain."""
    content = path.read_bytes()
    for magic, kind in _NOT_TEXT.items():
        if content.startswith(magic):
            raise TableError(f"{path}: is {kind}. Save the table as CSV.")
    encoding = encoding or next((name for bom, name in _BOMS if content.startswith(bom)), None)
    if encoding is None and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding or "utf-8").lstrip("\ufeff").rstrip("\x1a"), True
    except LookupError as error:
        raise TableError(f"{path}: '{encoding}' is not an encoding. Try utf-8, cp1252 or cp1253.") from error
    except UnicodeError as error:
        if encoding is not None:
            raise TableError(f"{path}: is not valid {encoding} ({error}). Save it as UTF-8.") from error
        # Identifiers and numbers read the same in every legacy code page. Table.text refuses anything else.
        return content.decode("cp1252", errors="replace"), False


def _is_header(cells: list[str], key: str) -> bool:
    return column_key(key) in (column_key(cell) for cell in cells if len(cell) < 200)


def _delimiter(path: Path, text: str, key: str) -> str:
    """The delimiter that gives the widest header holding ``key``."""
    widths = {}
    for delimiter in _DELIMITERS:
        top = islice(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter), HEADER_WITHIN_ROWS)
        widths[delimiter] = next((len(cells) for cells in top if _is_header(cells, key)), 0)
    best = max(widths, key=widths.__getitem__)
    if widths[best] == 0:
        start = text.lstrip().partition("\n")[0][:100].strip()
        found = f"The file starts with {start!r}." if start else "The file is empty."
        raise TableError(f"{path}: no header row has the column '{key}'. {found} {_RENAME}")
    return best


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    padded = delimiter != "\t" and f'{delimiter} "' in text  # as in: 1.2.3, "No tear, no effusion."
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True, skipinitialspace=padded)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"{path}, line {line}: a quoted cell is not closed properly ({error}). Mend its quotes, or save it again."
        ) from error


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. None and NaN are blank, and text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_format_cell(cell) for cell in row] for row in chain([header], rows))
    return text.getvalue()


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a UTF-8 CSV file atomically."""
    write_text(path, format_table(header, rows))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell:.9g}"  # nine digits keep float32 scores distinct
    if isinstance(cell, str):
        text = valid_text(cell)
        return f"'{text}" if _FORMULA.match(text) else text
    return "" if cell is None else str(cell)
