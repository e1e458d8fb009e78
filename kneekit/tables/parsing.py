"""The one reader of tables. It takes delimited text, .xlsx and Parquet, as people and spreadsheets save them."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.tables.cells import INVISIBLE, Table, column_key
from kneekit.tables.sheets import PARQUET_MAGIC, WORKBOOK_MAGIC, cell_text, read_sheets

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = Union[PathLike, "pd.DataFrame"]  # so that `cache` need not import pandas
"""A table's file, or a DataFrame."""

DATAFRAME = "The DataFrame"

MAX_TABLE_BYTES = 512 * 2**20  # a hundred times the competition's largest table
HEADER_WITHIN_ROWS = 50  # title rows that may stand above the header

NEAR_MISS = 0.6  # the likeness of StudyUID to StudyInstanceUID is 0.67
_DELIMITERS = ",;\t|"
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {b"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook", b"\x1f\x8b": "a gzip file"}
_RENAME = "Rename the column, or name it with --id-column where the command has that."


class MissingKeyError(TableError):
    """No header row has the column by which a table is to be read."""


def read_table(source: TableLike, key: str, encoding: str | None = None) -> Table:
    """Read the table whose header row holds the column ``key``, whatever its delimiter, title rows and line ends.

    A DataFrame is held to the same rules as a file. Its ``key`` is a column or its index.
    """
    if not isinstance(source, str | os.PathLike):
        return _frame_table(source, key)
    path = Path(source)
    if (magic := _magic(path)) in (WORKBOOK_MAGIC, PARQUET_MAGIC):
        text, encoding_known, records = "\n", True, _sheet_records(path, magic, key)
    else:
        text, encoding_known = _decode(path, encoding)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))
        records = _records(path, text, _delimiter(path, text, key))
    header = next(cells for _, cells in records if _is_header(cells, key))
    rows, lines, short = [], [], []
    for line, cells in records:
        if cells == header or not any(cell.strip(INVISIBLE + "`") for cell in cells):  # or a Markdown fence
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
    return Table(path, [name.strip(INVISIBLE) for name in header], rows, lines, encoding_known)


def _frame_table(frame: "pd.DataFrame", key: str) -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise TableError(f"A table is given as a {type(frame).__name__}. Give a path or a DataFrame.")
    if not _is_header(list(map(str, frame.columns)), key):
        is_named_key = _is_header([str(frame.index.name)], key)
        if not is_named_key and (frame.index.name is not None or pd.api.types.is_numeric_dtype(frame.index)):
            raise MissingKeyError(f"{DATAFRAME}: has no column '{key}', and that is not its index. {_RENAME}")
        frame = frame.rename_axis(key).reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    rows = [[cell_text(cell) for cell in row] for row in cells.itertuples(index=False, name=None)]
    return Table(Path(DATAFRAME), list(map(str, frame.columns)), rows, list(range(1, len(rows) + 1)), True)


def read_keys(path: PathLike, key: str) -> list[str]:
    """The column ``key`` of a table or, if the file never names that column, its lines."""
    text = key if _magic(Path(path)) in (WORKBOOK_MAGIC, PARQUET_MAGIC) else _decode(Path(path), None)[0]
    if column_key(key) in column_key(text[: 2**16]):
        return list(dict.fromkeys(read_table(path, key).keys(key, unique=False)))
    return list(dict.fromkeys(filter(None, (line.strip(f'{INVISIBLE}",;') for line in text.splitlines()))))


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
        raise MissingKeyError(f"{path}: no header row has the column '{key}'. {_RENAME}")
    if len(found) > 1:
        raise TableError(f"{path}: the sheets {some_of(found)} all have the column '{key}'. Save the right one alone.")
    return enumerate(sheets[found[0]], 1)


def _decode(path: Path, encoding: str | None) -> tuple[str, bool]:
    """The file's text, and whether its encoding is certain."""
    content = path.read_bytes()
    for magic, kind in _NOT_TEXT.items():
        if content.startswith(magic):
            raise TableError(f"{path}: is {kind}. Save the table as CSV.")
    encoding = next((name for bom, name in _BOMS if content.startswith(bom)), encoding)
    if encoding is not None and _is_plainly_utf8(content):  # one option serves all of a command's tables
        encoding = "utf-8"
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


def _is_plainly_utf8(content: bytes) -> bool:
    """Letters beyond ASCII in any other encoding are next to never valid UTF-8."""
    try:
        return not content.decode().isascii() and b"\0" not in content
    except UnicodeError:
        return False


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
        raise MissingKeyError(f"{path}: no header row has the column '{key}'. {_likely_cause(text, key)}")
    return best


def _likely_cause(text: str, key: str) -> str:
    """Nothing of the first line is quoted but a near miss of ``key``: without a header, that line is a patient's."""
    if not text.strip():
        return "The file is empty."
    cells = re.split(f"[{_DELIMITERS}]", text.lstrip()[: 2**16].partition("\n")[0])
    near = get_close_matches(key, [cell.strip(f'{INVISIBLE}"') for cell in cells], n=1, cutoff=NEAR_MISS)
    return f"Did you mean '{near[0]}'? {_RENAME}" if near else f"{_RENAME} If it has no header row, add one."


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
