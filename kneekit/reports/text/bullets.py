"""Telling a list whose bullets are empty squares from a form in which nothing is ticked."""

import re
from itertools import combinations

from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.tags import DEGREES, NEGATION, NORMALITY, SIDES, SITES, Tag
from kneekit.reports.text.tagging import tag

SQUARES = "□❏❑◻"  # word processors offer these as bullets, and never the ballot box
LONGEST_LABEL = 5  # words
MOST_ITEMS = 100  # a longer list is taken for a form, which keeps the time linear

_ITEM = re.compile(rf"^ *[{SQUARES}] *([^\n{SQUARES}]+)$", re.MULTILINE)
_TYPED_TICK = re.compile(rf"^[ {SQUARES}]*[xхχ] ", re.MULTILINE)
_ALL_IS_WELL = NEGATION | NORMALITY
_SUBJECTS = SITES - {Tag.KNEE, Tag.OTHER, Tag.LIGAMENT, Tag.BONE} | {
    *(Tag.EFFUSION, Tag.SYNOVITIS, Tag.CYST, Tag.CONTUSION, Tag.FRACTURE, Tag.OSTEOARTHRITIS)
}
_AMOUNTS = DEGREES - {Tag.SIZE}


def squares_are_bullets(text: str, lexicon: Lexicon) -> bool:
    """Whether each square opens a line, and the lines report on one knee. If in doubt, they are a form.

    A form has bare labels, such as "Effusion", or a choice, such as "ACL intact" and "ACL torn".
    """
    lines = [line.strip() for line in _ITEM.findall(text)]
    if len(lines) != sum(map(text.count, SQUARES)) or len(lines) > MOST_ITEMS or _TYPED_TICK.search(text):
        return False
    items = [{term.tag for term in tag(line, lexicon).terms} for line in lines]
    sound = [bool(item & _ALL_IS_WELL and item & _SUBJECTS) for item in items]
    particular = [
        is_sound or bool(item & DEGREES) or len(line.split()) > LONGEST_LABEL
        for line, item, is_sound in zip(lines, items, sound, strict=True)
    ]
    are_statements = any(sound) or all(line.endswith(".") for line in lines)
    offers_a_choice = any(_contradict(*pair) for pair in combinations(items, 2))
    return are_statements and 2 * sum(particular) >= len(lines) and not offers_a_choice


def _contradict(first: set[Tag], second: set[Tag]) -> bool:
    """Whether two items give one subject different states. A bare "normal" or "none" is about any subject."""
    if any(item & _ALL_IS_WELL and item.isdisjoint(SITES - {Tag.KNEE} | _SUBJECTS) for item in (first, second)):
        return True
    if not first & second & _SUBJECTS:
        return False
    for places in (SIDES, {Tag.ANTERIOR, Tag.POSTERIOR}):
        if first & places and second & places and not first & second & places:
            return False
    if first.isdisjoint(_ALL_IS_WELL) != second.isdisjoint(_ALL_IS_WELL):
        return True
    return bool(first & _AMOUNTS and second & _AMOUNTS and not first & second & _AMOUNTS)
