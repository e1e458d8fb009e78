"""How an edit to the series table is told from what ``scan`` wrote.

Search and replace changes ``scanned_side`` along with ``side``. So each row also has a short checksum of each of
its decisive cells, in characters that nobody would search for.
"""

import math
import re
import zlib

from kneekit.tables.cells import column_key, plain_value

CHECKSUM_COLUMN = "scanned_checksum"
DESCRIBING_COLUMNS = ("plane", "weighting", "fat_suppressed")
"""They say what the headers say, and cannot be corrected."""
CHECKED_COLUMNS = ("side", "slot", *DESCRIBING_COLUMNS)

_LETTERS = "hjkmqvwz"  # one for each octal digit: no L, R, 0 or 1, and nothing that a spreadsheet takes for a number
_LENGTH = 6
_CHECKSUM = re.compile("-".join([f"[{_LETTERS}]{{{_LENGTH}}}"] * len(CHECKED_COLUMNS)))
_SAME_WORDS = {"left": "l", "right": "r", "unknown": ""}


def plain_spelling(value: object) -> str:
    """One spelling for all the ways in which a spreadsheet or pandas saves a value, such as 1, 1.0 and TRUE."""
    text = "" if value is None else str(value)
    number = plain_value(text)
    if number != math.inf:  # which stands for a word, as NaN does for a blank
        return "" if math.isnan(number) else f"{number:g}"
    word = column_key(text) or text.strip()
    return _SAME_WORDS.get(word, word)


def cell_checksum(value: object) -> str:
    octal = f"{zlib.crc32(plain_spelling(value).encode()) % 8**_LENGTH:0{_LENGTH}o}"
    return "".join(_LETTERS[int(digit)] for digit in octal)


def row_checksum(**values: object) -> str:
    """The ``scanned_checksum`` of a row that has these values in the ``CHECKED_COLUMNS``."""
    return "-".join(cell_checksum(values[column]) for column in CHECKED_COLUMNS)


def cell_checksums(checksum: str) -> dict[str, str]:
    """A row's checksum taken apart, by column. Empty if it is blank or has been overwritten."""
    text = checksum.strip().lower()
    return dict(zip(CHECKED_COLUMNS, text.split("-"), strict=True)) if _CHECKSUM.fullmatch(text) else {}
