"""Workbooks as rows of strings, so that they take the same path as delimited text."""

import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from kneekit.errors import TableError
from kneekit.tables.cells import SPREADSHEET_DIGITS, FaultyCell, cell_text, without_text_formula
from kneekit.tables.layout import MAX_CELLS, Record, filled_records

MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class Sheet:
    name: str
    is_hidden: bool
    records: list[Record]

    def __str__(self) -> str:
        return f"'{self.name}' (hidden)" if self.is_hidden else f"'{self.name}'"


class _CellParser(WorkSheetParser):
    """openpyxl's parser of one sheet, which here gives each cell's formula beside its stored value.

    The worksheets that openpyxl builds on it show only one of the two. They also either trust the size that a sheet
    claims and miss its merged cells, or make an object of every empty cell.
    """

    def parse_cell(self, element: Any) -> Any:
        return super().parse_cell(element) | {"formula": element.findtext(FORMULA_TAG)}


def read_sheets(path: Path) -> list[Sheet]:
    """The sheets that hold anything."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large(path)
        with path.open("rb") as file, warnings.catch_warnings():  # as a file, since a path is judged by its extension
            warnings.simplefilter("ignore")  # about styles and extensions that would be lost by saving
            book = load_workbook(file, read_only=True, keep_links=False)
            sheets = [Sheet(one.title, one.sheet_state != "visible", _records(path, one)) for one in book.worksheets]
    except TableError:
        raise
    except Exception as error:  # openpyxl raises many kinds on a damaged file
        raise TableError(
            f"{path}: is not a readable .xlsx workbook ({str(error)[:120]}). Save it again, or as CSV."
        ) from error
    return [sheet for sheet in sheets if sheet.records]


def _too_large(path: Path) -> TableError:
    return TableError(
        f"{path}: unpacks past the limit of {MAX_UNPACKED_BYTES // 2**20} MB or {MAX_CELLS} cells. Split it."
    )


def _records(path: Path, sheet: Any) -> list[Record]:
    book = sheet.parent
    rows: dict[int, dict[int, str]] = {}
    with sheet._get_source() as source:
        parser = _CellParser(source, sheet._shared_strings, True, book.epoch, book._date_formats)
        for _, cells in parser.parse():
            for cell in cells:
                text = _text(sheet, **cell)
                if text:
                    rows.setdefault(cell["row"], {})[cell["column"]] = text
    if len(rows) * max(map(max, rows.values()), default=0) > MAX_CELLS:
        raise _too_large(path)
    _fill_merged(rows, parser.merged_cells.mergeCell if parser.merged_cells else ())
    return filled_records(
        (line, [rows[line].get(column, "") for column in range(1, max(rows[line]) + 1)]) for line in sorted(rows)
    )


def _text(sheet: Any, formula: str | None, **fields: Any) -> str:
    if fields["value"] is None and formula is None:
        return ""
    cell = ReadOnlyCell(sheet, **fields)
    value: object = cell.value
    if value is None and cell.data_type != "str":  # which is the type of a formula whose value is empty text
        constant = without_text_formula(f"={formula}")
        if constant != f"={formula}":
            return constant
        return FaultyCell("=", "is a formula with no stored value. Open the workbook in a spreadsheet and save it.")
    text = cell_text(unescape(value) if isinstance(value, str) else value, cell.number_format or "")
    if cell.data_type == "e":
        return FaultyCell(
            text, f"is the error {text} in the workbook. Correct it, or clear the cell.", can_be_copied=True
        )
    if isinstance(value, int | float) and value >= 10**SPREADSHEET_DIGITS and text.endswith("0"):
        return FaultyCell(
            text,
            f"is stored as a number, of which a spreadsheet keeps only {SPREADSHEET_DIGITS} digits, so it may be "
            "rounded. Export the table again with that column as text.",
            can_be_copied=True,
        )
    return text


def _fill_merged(rows: dict[int, dict[int, str]], areas: Sequence[Any]) -> None:
    """A cell that is merged down holds for each of its rows. One that is merged across belongs to no one column."""
    lines, last_column = sorted(rows), max(map(max, rows.values()), default=0)
    for area in areas:
        text = rows.get(area.min_row, {}).get(area.min_col)
        if text is None:
            continue
        covered = FaultyCell("", f"is part of the merged cells {area.coord}. Unmerge them, and fill in each.", True)
        for line in lines[bisect_left(lines, area.min_row) : bisect_right(lines, area.max_row)]:
            rows[line][area.min_col] = text
            rows[line] |= dict.fromkeys(range(area.min_col + 1, min(area.max_col, last_column) + 1), covered)
