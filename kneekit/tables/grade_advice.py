"""What to tell someone whose label column holds more than scores. A suggested ``--grades`` fits the values found."""

import math
import re
from collections.abc import Iterable

from kneekit.tables.cells import INVISIBLE, NONE, column_key, plain_value

LEAVE_BLANK = "If the answer is not known, leave the cell blank."
MOST_GRADES = 8  # a column with more values holds measurements or free text

_USUAL_SCORES = {"0": "0", "1": "0", "2": "1", "3": "1", "4": "1"}
_GRADE = re.compile(r"[\w.+-]{1,20}( [\w.+-]{1,8})?")  # it can stand in --grades, and is too short for a sentence
_TO_FILL_IN = "SCORE"


def advice_on_values(cells: Iterable[str], scope: str) -> str:
    """For a column in which some cell is no score. ``scope`` is what ``--grades`` calls the column."""
    give_a_score = f"Give yes, no or a number from 0 to 1. {LEAVE_BLANK}"
    values: dict[str, float] = {}
    for cell in set(cells):
        value = 0.0 if column_key(cell) == NONE else plain_value(cell)
        if column_key(cell) and not math.isnan(value):  # a mark such as ? or - is no grade
            word = cell.strip(INVISIBLE).lower()
            values[f"{value:g}" if math.isfinite(value) and not word.isalpha() else word] = value
        if len(values) > MOST_GRADES:
            return give_a_score
    if all(0 <= value <= 1 for value in values.values()) or not all(map(_GRADE.fullmatch, values)):
        return give_a_score
    grades = sorted(values, key=lambda grade: (values[grade], grade))
    if values.keys() <= _USUAL_SCORES.keys():
        scores = [_USUAL_SCORES[grade] for grade in grades]
    else:
        scores = [f"{values[grade]:g}" if 0 <= values[grade] <= 1 else _TO_FILL_IN for grade in grades]
    pairs = ",".join(f"{grade}={score}" for grade, score in zip(grades, scores, strict=True))
    fill_in = f", with a number from 0 to 1 for each {_TO_FILL_IN}" if _TO_FILL_IN in scores else ""
    return f'{give_a_score} If the column holds grades, say what they mean, as in --grades "{scope}:{pairs}"{fill_in}.'
