"""Writing a workbook in which text stays text: no cell can run as a formula, or lose its leading zeros."""

import io
import math
from collections.abc import Mapping, Sequence
from datetime import date

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.header_footer import HeaderFooterItem
from openpyxl.worksheet.worksheet import Worksheet

from kneekit.files.atomic import valid_text

WIDEST_COLUMN = 60  # characters; longer text is wrapped


def workbook_bytes(sheets: Mapping[str, Sequence[Sequence[object]]], page_header: str) -> bytes:
    """Each sheet's first row is its header. A cell is text, a date or a number, and None, NaN and no text are blank."""
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row, values in enumerate(rows, 1):
            for column, value in enumerate(values, 1):
                _fill(sheet.cell(row, column), value)
        _lay_out(sheet, page_header)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def _fill(cell: Cell, value: object) -> None:
    cell.alignment = Alignment(vertical="top", wrap_text=True)
    if isinstance(value, str) and value:
        cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", valid_text(value))
        cell.data_type, cell.number_format = "s", "@"  # the format keeps it text when someone edits the cell
    elif isinstance(value, date):
        cell.value, cell.number_format = value, "yyyy-mm-dd"
    elif isinstance(value, int | float) and not math.isnan(value):
        cell.value, cell.number_format = value, "0.000"


def _lay_out(sheet: Worksheet, page_header: str) -> None:
    for column, cells in enumerate(sheet.columns, 1):
        cells[0].font = Font(bold=True)
        longest = max(len(cell.value) if isinstance(cell.value, str) else len("yyyy-mm-dd") for cell in cells)
        sheet.column_dimensions[get_column_letter(column)].width = min(longest + 4, WIDEST_COLUMN)
    sheet.freeze_panes, sheet.auto_filter.ref = "B2", sheet.dimensions
    sheet.HeaderFooter.oddHeader = HeaderFooterItem()
    sheet.HeaderFooter.oddHeader.center.text = page_header
