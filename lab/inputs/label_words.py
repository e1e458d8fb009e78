"""What the words in a column of labels mean, where that depends on the labels beside them.

``none`` is the hard one. It is a negative beside ``yes``, a class of its own beside ``mild`` and ``severe``, and
among numbers it may be either a negative or the way that Python writes a missing value.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import quoted
from kneekit.findings import State
from kneekit.tables.cells import Table

YES = frozenset({"yes", "true", "present", "positive"})
NO = frozenset({"no", "false", "absent", "negative", "none", "nil"})
MISSING_OR_A_NAME = frozenset({"na", "n/a", "null"})
"""How programs write a missing value, though a person could also name a class so."""

_ABSTENTIONS = MISSING_OR_A_NAME | {"", "#n/a", "<na>", "nan", State.SILENT.value}
_SYNONYMS = dict.fromkeys(YES, "yes") | dict.fromkeys(NO, "no")
_NEGATIVE_OR_MISSING = frozenset({"none", "nil"})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


def spelling(cell: str) -> str:
    """Labels that look the same are the same. They may be blank, so they cannot be read as keys."""
    words = unicodedata.normalize("NFKC", cell).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).strip()


def is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word))


def label_words(table: Table, column: str, groups: Sequence[Sequence[int]] = ()) -> list[str]:
    """A column's labels in one spelling, blank for an abstention, and ``yes`` or ``no`` for their synonyms.

    Each of ``groups`` lists the rows of one question, such as a finding, whose labels are read beside each other first.
    """
    cells = table.text(column)
    spelt = {cell: spelling(cell) for cell in set(cells)}
    words = ["" if spelt[cell] in _ABSTENTIONS else spelt[cell] for cell in cells]
    for rows in (*groups, range(len(words))):
        used = {words[row] for row in rows} - {""}
        if _answers_yes_or_no(used):
            _refuse_missing_values(table, column, words, rows, used)
            for row in rows:
                words[row] = _SYNONYMS.get(words[row], words[row])
    return words


def yes_no_scores(table: Table, column: str, remedy: str) -> NDArray[np.float64]:
    """A column that is known to say whether something is present, as numbers from 0 to 1, NaN where blank."""
    words = label_words(table, column)
    return word_scores(table, column, [_SYNONYMS.get(word, word) for word in words], remedy)


def _answers_yes_or_no(used: set[str]) -> bool:
    """One pair such as ``present`` and ``absent`` is two named classes, since no spelling of them splits a vote."""
    if not all(word in YES or word in NO or is_number(word) for word in used):
        return False
    plain = any(word in ("yes", "no", "true", "false") or is_number(word) for word in used)
    return plain or len(used & YES) > 1 or len(used & NO) > 1


def _refuse_missing_values(table: Table, column: str, words: list[str], rows: Sequence[int], used: set[str]) -> None:
    written_by_a_program = any(word in ("true", "false") or is_number(word) for word in used)
    if written_by_a_program and used & _NEGATIVE_OR_MISSING:
        row = next(row for row in rows if words[row] in _NEGATIVE_OR_MISSING)
        raise table.error(
            row,
            f"'{column}' is '{words[row]}', which among numbers or true and false can mean absent, or no answer. "
            "Replace it with 0 if it means absent, and with a blank if it means no answer.",
        )


def word_scores(table: Table, column: str, words: Sequence[str], remedy: str) -> NDArray[np.float64]:
    """The result of :func:`label_words` as numbers from 0 to 1, NaN where blank. The name of a class is refused."""
    for row, word in enumerate(words):
        if word not in ("", "yes", "no") and not is_number(word):
            raise table.error(row, f"'{column}' is {quoted(word)}. {remedy}")
    return Table(table.path, [column], [[word] for word in words], table.lines).fractions(column, remedy=remedy)
