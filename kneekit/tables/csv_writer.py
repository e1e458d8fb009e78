"""The one writer of tables: UTF-8 CSV in which no text can run as a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from kneekit.files.atomic import PathLike, valid_text, write_text

FORMULA = re.compile(r"'*[=+\-@\t\r]")  # what a spreadsheet would run, behind any apostrophes


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. None and NaN are blank, and text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_format_cell(cell) for cell in row] for row in chain([header], rows))
    return text.getvalue()


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a UTF-8 CSV file atomically."""
    write_text(path, format_table(header, rows))


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _format_cell(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell:.9g}"  # nine digits keep float32 scores distinct
    if isinstance(cell, str):
        text = with_plain_line_ends(valid_text(cell))  # before Python 3.13, a carriage return gets no quotes
        return f"'{text}" if FORMULA.match(text) else text
    return "" if cell is None else str(cell)
