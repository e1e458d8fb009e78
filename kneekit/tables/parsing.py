"""The one reader of tables. It takes delimited text, .xlsx and Parquet, as people and spreadsheets save them."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from kneekit.errors import TableError, count_of, did_you_mean, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import sidecar_path
from kneekit.notices import Code, Notice
from kneekit.tables.cells import INVISIBLE, Table, cell_text, column_key, is_blank, without_text_formula
from kneekit.tables.decoding import NAME_THE_ENCODING, UNDECODED, decode_text
from kneekit.tables.delimited import DELIMITERS, read_delimited
from kneekit.tables.layout import HEADER_WITHIN_ROWS, TableLayout, find_header, place_in

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = Union[PathLike, "pd.DataFrame"]  # so that `cache` need not import pandas
"""A table's file, or a DataFrame."""

DATAFRAME = "The DataFrame"

MAX_TABLE_BYTES = 512 * 2**20  # a hundred times the competition's largest table
_TOP_CHARACTERS = 2**16  # that are searched for a header

_WORKBOOK_MAGIC, _PARQUET_MAGIC = b"PK\x03\x04", b"PAR1"
_NOT_TEXT = {b"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook", b"\x1f\x8b": "a gzip file"}
_RENAME = "Rename your column of IDs to match."
_RENAME_OR_NAME = "Rename your column of IDs to match, or give its name as --id-column."
_SAVE_OWN_AS_UTF8 = (
    "A table that kneekit wrote is read as UTF-8 whatever --encoding says. Save it as UTF-8, or under another name."
)


class MissingKeyError(TableError):
    """No header row has the column by which a table is to be read."""

    def offering_id_column(self) -> "MissingKeyError":
        """The same error for a table whose column ``--id-column`` can name, which is not so for every table."""
        return MissingKeyError(str(self).replace(_RENAME, _RENAME_OR_NAME))


def read_table(source: TableLike, key: str, encoding: str | None = None, *, keep_unnamed: bool = False) -> Table:
    """Read the table whose header row holds the column ``key``, whatever its delimiter, title rows and line ends.

    A DataFrame is held to the same rules as a file. Its ``key`` is a column or its index. ``encoding`` is for a file
    without a byte-order mark that kneekit did not write. Cells without a header may be the rest of a cell that lacks
    its quotes, and are mostly refused. A caller that passes every column on can ask to ``keep_unnamed`` ones.
    """
    if not isinstance(source, str | os.PathLike):
        return _frame_table(source, key)
    path = Path(source)
    magic = _magic(path)
    if magic == _PARQUET_MAGIC:
        return _parquet_table(path, key)
    if magic == _WORKBOOK_MAGIC:
        return _workbook_table(path, key, keep_unnamed)
    return _text_table(path, _text_of(path, encoding), key, keep_unnamed)


def read_keys(source: TableLike, key: str) -> list[str]:
    """The column ``key`` of a table or, if it is a text file that never names that column, its lines."""
    if not isinstance(source, str | os.PathLike) or _magic(Path(source)) in (_WORKBOOK_MAGIC, _PARQUET_MAGIC):
        table = read_table(source, key)
    else:
        text = _text_of(Path(source), None)
        is_table = column_key(key) in column_key(text[:_TOP_CHARACTERS].replace("\0", ""))
        table = _text_table(Path(source), text, key, False) if is_table else _list_table(Path(source), text, key)
    return list(dict.fromkeys(table.keys(key, unique=False)))


def _list_table(path: Path, text: str, key: str) -> Table:
    lines = (without_text_formula(line).strip(f'{INVISIBLE}",;\x1a') for line in text.splitlines())
    rows = {number: [line] for number, line in enumerate(lines, 1) if line}
    return Table(path, [key], list(rows.values()), list(rows))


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


def _is_own(path: Path) -> bool:
    return sidecar_path(path).is_file()


def _text_of(path: Path, encoding: str | None) -> str:
    """One ``--encoding`` serves all of a command's tables, and is not meant for those that kneekit wrote."""
    content = path.read_bytes()
    for magic, kind in _NOT_TEXT.items():
        if content.startswith(magic):
            raise TableError(f"{path}: is {kind}. Save the table as CSV.")
    return decode_text(content, None if _is_own(path) else encoding)


def _text_table(path: Path, text: str, key: str, keep_unnamed: bool) -> Table:
    advice = _SAVE_OWN_AS_UTF8 if _is_own(path) else NAME_THE_ENCODING
    layout = read_delimited(path, text, key, is_own=_is_own(path), keep_unnamed=keep_unnamed)
    if layout is None:
        raise MissingKeyError(f"{path}: no header row has the column '{key}'. {_likely_cause(text, key, advice)}")
    return replace(_table_of(layout, keep_unnamed), encoding_advice=advice)


def _likely_cause(text: str, key: str, encoding_advice: str) -> str:
    """Nothing of the first line is quoted but a near miss of ``key``: without a header, that line is a patient's."""
    if not text.strip():
        return "The file is empty."
    first_line = text.lstrip()[:_TOP_CHARACTERS].splitlines()[0]
    if "\0" in first_line:
        return "It may be UTF-32, or UTF-16 without a byte-order mark. Save it as UTF-8, or pass --encoding utf-16-le."
    if UNDECODED in first_line and not key.isascii():
        return f"Its first line is not valid in the encoding that was used. {encoding_advice}"
    return _advice_on_header(re.split(f"[{DELIMITERS}]", first_line), key)


def _advice_on_header(cells: list[str], key: str) -> str:
    hint = did_you_mean(key, [cell.strip(f'{INVISIBLE}"') for cell in cells])
    return f"{_RENAME}{hint}" if hint else f"{_RENAME} If it has no header row, add one."


def _table_of(layout: TableLayout, keep_unnamed: bool) -> Table:
    layout.refuse_spills(after_any_text=not keep_unnamed)
    table = layout.table()
    unnamed = [place for place in range(layout.key_place, len(table.header)) if not table.header[place]]
    filled = [place + 1 for place in unnamed if not all(is_blank(row[place]) for row in table.rows)]
    if keep_unnamed or not filled:
        return table
    detail = f"these columns have cells but no header, and are not used: {some_of(filled)}"
    return replace(table, notices=(Notice(Code.UNUSED_COLUMN, detail, private=table.path.name),))


def _workbook_table(path: Path, key: str, keep_unnamed: bool) -> Table:
    from kneekit.tables.sheets import read_sheets

    sheets = read_sheets(path)
    headers = [(sheet, find_header(sheet.records, key)) for sheet in sheets]
    found = [(sheet, header) for sheet, header in headers if header is not None]
    if not found:
        advice = _advice_on_header(sheets[0].records[0].cells, key) if sheets else "The workbook is empty."
        raise MissingKeyError(f"{path}: no header row has the column '{key}'. {advice}")
    if len(found) > 1:
        names = some_of(sheet for sheet, _ in found)
        raise TableError(f"{path}: the sheets {names} all have the column '{key}'. Keep one sheet, with all the rows.")
    chosen, header = found[0]
    others = [sheet for sheet in sheets if sheet is not chosen]
    if chosen.is_hidden and not all(sheet.is_hidden for sheet in others):
        raise TableError(f"{path}: only the sheet {chosen} has the column '{key}'. If it is the right one, unhide it.")
    layout = TableLayout(path, chosen.records, *header)
    for sheet in others:
        if any(map(layout.could_be_row, sheet.records[:HEADER_WITHIN_ROWS])):
            raise TableError(
                f"{path}: the sheet {sheet} looks like more rows of {chosen}, without its header. "
                "Move them to that sheet, or delete them."
            )
    table = _table_of(layout, keep_unnamed)
    if not others:
        return table
    detail = f"only the sheet with the column '{key}' is read, and not the workbook's {count_of(len(others), 'other')}"
    notice = Notice(Code.UNUSED_SHEET, detail, private=f"{some_of(others, 10)} in {path.name}")
    return replace(table, notices=(*table.notices, notice))


def _parquet_table(path: Path, key: str) -> Table:
    from kneekit.tables.parquet import read_parquet

    table = read_parquet(path, MAX_TABLE_BYTES)
    if key not in table:
        raise MissingKeyError(f"{path}: has no column '{key}'. {_advice_on_header(table.header, key)}")
    filled = [row for row, cells in enumerate(table.rows) if not all(map(is_blank, cells))]
    return replace(table, rows=[table.rows[row] for row in filled], lines=[table.lines[row] for row in filled])


def _frame_table(frame: "pd.DataFrame", key: str) -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise TableError(f"A table is given as a {type(frame).__name__}. Give a path or a DataFrame.")
    if place_in(list(map(str, frame.columns)), key) is None:
        is_named_key = place_in([str(name) for name in frame.index.names], key) is not None
        if not is_named_key and (any(frame.index.names) or pd.api.types.is_numeric_dtype(frame.index)):
            raise MissingKeyError(f"{DATAFRAME}: has no column '{key}', and that is not its index. {_RENAME}")
        if frame.index.nlevels == 1:
            frame = frame.rename_axis(key)
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:
        frame = frame.reset_index(named_levels)
    cells = frame.astype(object).where(frame.notna(), None)
    rows = [[cell_text(cell) for cell in row] for row in cells.itertuples(index=False, name=None)]
    return Table(Path(DATAFRAME), list(map(str, frame.columns)), rows, list(range(1, len(rows) + 1)))
