"""Workbooks and Parquet files as rows of strings, so that they take the same path as delimited text."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from kneekit.errors import TableError

MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 20_000_000

WORKBOOK_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"PAR1"


def read_sheets(path: Path, magic: bytes) -> dict[str, list[list[str]]]:
    """The rows of each sheet, by the sheet's name."""
    try:
        return _parquet(path) if magic == PARQUET_MAGIC else _workbook(path)
    except TableError:
        raise
    except Exception as error:  # both libraries raise many kinds on a damaged file
        kind = "Parquet file" if magic == PARQUET_MAGIC else ".xlsx workbook"
        raise TableError(f"{path}: is not a readable {kind} ({str(error)[:120]}). Save it again, or as CSV.") from error


def _too_large(path: Path) -> TableError:
    return TableError(
        f"{path}: unpacks past the limit of {MAX_UNPACKED_BYTES // 2**20} MB or {MAX_CELLS} cells. Split it."
    )


def _parquet(path: Path) -> dict[str, list[list[str]]]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        about = file.metadata
        unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        if unpacked > MAX_UNPACKED_BYTES or about.num_rows * about.num_columns > MAX_CELLS:
            raise _too_large(path)
        table = file.read()
    columns = [[cell_text(value) for value in column.to_pylist()] for column in table.columns]
    return {"": [list(table.column_names), *map(list, zip(*columns, strict=True))]}


def _workbook(path: Path) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _too_large(path)

    def rows(sheet: object) -> Iterator[list[str]]:
        cells = 0
        for row in sheet.iter_rows():  # type: ignore[attr-defined]
            if (cells := cells + len(row)) > MAX_CELLS:
                raise _too_large(path)
            yield [unescape(cell_text(cell.value, cell.number_format or "")) for cell in row]

    with path.open("rb") as file:  # as a file, because openpyxl judges a path by its extension
        return {
            sheet.title: list(rows(sheet)) for sheet in load_workbook(file, read_only=True, data_only=True).worksheets
        }


def cell_text(value: object, number_format: str = "") -> str:
    """A cell as it was shown: a whole number has no fraction, and keeps the leading zeros that its format gives it."""
    if value is None or value != value:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)
    return value.decode() if isinstance(value, bytes) else str(value)
