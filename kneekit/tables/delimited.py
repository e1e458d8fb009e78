"""Delimited text: the choice of its delimiter, and the damage that missing or stray quotes do to its rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from kneekit.errors import TableError
from kneekit.tables.cells import INVISIBLE, is_blank, without_text_formula
from kneekit.tables.csv_writer import with_plain_line_ends
from kneekit.tables.id_shapes import IdShapes, has_digit, has_letter, is_code
from kneekit.tables.layout import (
    HEADER_WITHIN_ROWS,
    Record,
    TableLayout,
    filled_records,
    find_header,
    is_caption,
    place_in,
)

DELIMITERS = ",;\t|"
_LIST_NUMBER_LENGTH = 3  # a line of a report may start with "12.," or "3,"
_DECIMAL_COMMA = re.compile(r'"?\d{1,3},\d+ ')  # as in a report's line "3,5 mm"


class _QuoteError(TableError):
    """The quotes of a file do not pair up, or they pair up across rows."""


def read_delimited(path: Path, text: str, key: str, *, is_own: bool, keep_unnamed: bool) -> TableLayout | None:
    """The table in ``text``; None if no header has ``key``. One that kneekit wrote ``is_own``, and properly quoted."""
    # Where exports were joined, each may start with its own byte-order mark. Old DOS files end with ^Z.
    text = with_plain_line_ends(text).replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")
    lines = re.findall(r".*\n|.+", text)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiter = _delimiter(lines, key)
    if delimiter is None:
        return None
    try:
        layout = _layout(path, filled_records(_quoted_rows(path, text, lines, delimiter)), key)
        if layout is not None and not is_own:
            _refuse_swallowed_rows(layout, lines, delimiter)
    except _QuoteError:
        layout = _tabs_without_quoting(path, lines, key) if delimiter == "\t" else None
        if layout is None:
            raise
    if layout is not None:
        _refuse_long_rows(layout, keep_unnamed)
        _refuse_pieces_of_rows(layout, lines)
    return layout


def _delimiter(lines: Sequence[str], key: str) -> str | None:
    """The delimiter that gives the widest header holding ``key``."""
    headers = []
    for delimiter in DELIMITERS:
        rows = (cells for cells in csv.reader(lines, delimiter=delimiter) if any(cells))
        for cells in islice(rows, HEADER_WITHIN_ROWS):
            place = place_in(cells, key)
            if place is not None:
                headers.append(((not is_caption(cells[place]), sum(map(bool, cells)), len(cells)), delimiter))
    return max(headers, key=lambda header: header[0])[1] if headers else None


def _layout(path: Path, records: Sequence[Record], key: str) -> TableLayout | None:
    header = find_header(records, key)
    return None if header is None else TableLayout(path, records, *header)


def _quoted_rows(path: Path, text: str, lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # As in: 1.2.3, "No tear, no effusion."
    is_padded = delimiter != "\t" and re.search(re.escape(delimiter) + ' "(?!")', text) is not None
    has_formulas = '="' in text
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_padded)
    line = 1
    try:
        for cells in reader:
            yield line, list(map(without_text_formula, cells)) if has_formulas else cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _QuoteError(
            f"{path}, line {line}: a quoted cell is not closed properly ({error}). Correct its quotes, or save it "
            "again."
        ) from error


def _tabs_without_quoting(path: Path, lines: Sequence[str], key: str) -> TableLayout | None:
    """Many programs write tabs and take a quote for any other character. Every line is then one whole row."""
    rows = (list(map(without_text_formula, line.removesuffix("\n").split("\t"))) for line in lines)
    layout = _layout(path, filled_records(enumerate(rows, 1)), key)
    may_be_cut_in_quotes = re.search(r'\t"[^"\n]*\Z', lines[-1])
    if layout is None or may_be_cut_in_quotes:
        return None
    for row in (layout.header, *layout.rows):
        if row.width != layout.header.width or '"' in row.cell(layout.key_place):
            return None
    return layout


def _refuse_swallowed_rows(layout: TableLayout, lines: Sequence[str], delimiter: str) -> None:
    """A quote that opens one report and an inch mark that ends a later one make one cell of all that lies between."""
    width = layout.header.width
    for row in layout.rows:
        if delimiter == "\t" and row.width < width and any("\t" in cell for cell in row.cells):
            raise _QuoteError(
                f"{layout.path}, line {row.line}: quotes join several of its cells into one. Remove them, or save it "
                "again."
            )
        breaks = [cell.count("\n") for cell in row.cells]
        line_of_id = row.line + sum(breaks[: layout.key_place])
        for line in range(row.line, row.line + sum(breaks) + 1):
            if line != line_of_id and _is_row_of_its_own(layout, lines[line - 1], delimiter):
                raise _QuoteError(
                    f"{layout.path}, line {row.line}: a quote opens a cell that takes in line {line}, which looks like "
                    "a row of its own. Remove the stray quote, or save the table as .xlsx."
                )


def _is_row_of_its_own(layout: TableLayout, line: str, delimiter: str) -> bool:
    """Whether a line inside a quoted cell has an id in the id's place, and is no sentence with a comma in it."""
    cells = line.removesuffix("\n").split(delimiter)
    key = cells[layout.key_place] if len(cells) > max(1, layout.key_place) else ""
    fills_row = len(layout.names) <= len(cells) <= layout.header.width
    is_row = (is_code(key) and len(key) > _LIST_NUMBER_LENGTH) or (
        fills_row and '""' not in line and not any(cell.startswith(" ") for cell in cells)
    )
    return is_row and key.strip('"') in layout.ids and not (delimiter == "," and _DECIMAL_COMMA.match(line))


def _refuse_long_rows(layout: TableLayout, keep_unnamed: bool) -> None:
    for row in layout.rows:
        beyond = [place for place in range(len(layout.names), len(row.cells)) if not is_blank(row.cells[place])]
        if beyond and beyond[-1] >= layout.header.width:
            raise layout.error(
                row,
                f"has {row.width} cells, but the header has {layout.header.width}. "
                "Put quotes around any cell that holds the delimiter.",
            )
        if beyond and not keep_unnamed:
            raise layout.spill_error(row, beyond[0])


def _refuse_pieces_of_rows(layout: TableLayout, lines: Sequence[str]) -> None:
    """A line break without quotes makes a row of the rest of a report. Some programs also leave out empty last cells.

    So a row is doubted if it is short, or starts like the middle of a sentence, and then its id must look like one.
    """
    width, place = len(layout.names), layout.key_place
    short = [row for row in layout.rows if row.width < width]
    is_cut_short = bool(short) and short == layout.rows[-1:] and not lines[-1].endswith("\n")
    if is_cut_short and " " not in short[0].cell(place).strip(INVISIBLE):  # or else it is more likely a footer
        raise layout.error(short[0], "ends in mid-row, so the file is cut short. Copy or save it again.")
    doubted = set(_doubted_lines(layout, lines))
    sure = [row for row in layout.rows if row.line not in doubted]
    ids = IdShapes(row.cell(place) for row in sure + (layout.rows[:1] if place == 0 or not sure else []))
    for row in layout.rows:
        if row.line in doubted and (row.cell(place) not in ids or (row.width == 1 and not has_digit(row.cell(place)))):
            found = f"has {row.width} of the header's {width} cells" if row.width < width else "has text for its id"
            raise layout.error(
                row,
                f"{found}, and does not look like a row. If it goes on from the line before, put quotes around the "
                "cell that holds the line break. If it is a footer, remove it.",
            )


def _doubted_lines(layout: TableLayout, lines: Sequence[str]) -> Iterator[int]:
    """``Complete tear, large effusion``, ``3,5 mm`` and ``Impression:<tab>tear`` fill a row, but start like prose."""
    place = layout.key_place
    is_padded = any(name.startswith(" ") for name in layout.header.cells)
    are_numbered = all(has_digit(row.cell(place)) or row.cell(0).endswith(":") for row in layout.rows)
    for index, row in enumerate(layout.rows):
        is_after_text = index > 0 and _ends_in_text(layout.rows[index - 1], place)
        if row.width < len(layout.names):
            is_doubted = is_after_text or row.width == 1 or not is_code(row.cell(place))
        else:
            follows_space = has_letter(row.cell(0)) and row.cell(1).startswith(" ") and not is_padded
            is_heading = are_numbered and row.cell(0).endswith(":")
            splits_number = row.cell(0).isdigit() and _DECIMAL_COMMA.match(lines[row.line - 1]) is not None
            starts_like_prose = follows_space or is_heading or splits_number
            is_doubted = starts_like_prose and (is_after_text or place > 0)
        if is_doubted:
            yield row.line


def _ends_in_text(row: Record, key_place: int) -> bool:
    return len(row.cells) - 1 != key_place and has_letter(row.cells[-1])
