"""What a table's ids look like. That tells a row from a title, a footer or a stray line of a report.

An id can be any text, so no shape is wrong in itself. A cell is only ever compared with the table's other ids.
"""

from collections.abc import Iterable

from kneekit.tables.cells import INVISIBLE

_DIGIT, _LETTER = "9", "a"


def _kinds(cell: str) -> frozenset[str]:
    """Whether a cell has digits and letters, and which other characters."""
    return frozenset(_DIGIT if char.isdigit() else _LETTER if char.isalpha() else char for char in set(cell))


def has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def has_letter(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def is_code(cell: str) -> bool:
    """Whether a cell is one word with a digit in it, as most ids are and few lines of prose."""
    return " " not in cell.strip(INVISIBLE) and has_digit(cell)


class IdShapes:
    """``cell in shapes`` if it has the same kinds of character as one of the ids, and a comparable length."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._lengths: dict[frozenset[str], set[int]] = {}
        for text in filter(None, (one.strip(INVISIBLE) for one in ids)):
            self._lengths.setdefault(_kinds(text), set()).add(len(text))

    def __contains__(self, cell: str) -> bool:
        text = cell.strip(INVISIBLE)
        # Twice as long and three more lets a running number that starts at 1 reach 99999.
        return any(length // 2 <= len(text) <= 2 * length + 3 for length in self._lengths.get(_kinds(text), ()))
