"""Telling the ``#`` that stands for "fracture" from the one that marks a number, a heading or a list item."""

import re

from kneekit.reports.lexicons.senses import HASH
from kneekit.reports.lexicons.tags import COMPARTMENTS, PREDICATES, Tag, Term, first_clause
from kneekit.reports.text.unwrap import WRAP

HASH_REACH = 4  # terms on either side, among which its bone must stand

# In a run, before a number or a colon, or with a space after it at the start of a line or a sentence.
_OTHER_USE = re.compile(rf"#(?:(?<=##)|(?=[#:]| ?\d))|(?:\A|[\n{WRAP}.]) {{0,8}}#(?=\s)")
_BONES = COMPARTMENTS | {Tag.BONE, Tag.CORTEX}


def settle_hashes(text: str, terms: list[Term]) -> list[Term]:
    """The terms of a folded text, without each ``#`` that is not a fracture."""
    others = {match.end() for match in _OTHER_USE.finditer(text)}
    kept, unknown = [], 0
    for at, term in enumerate(terms):
        if text[term.start : term.end] == HASH and (term.end in others or not _is_a_fracture(terms, at)):
            unknown += term.unknown
        else:
            term.unknown, unknown = term.unknown + unknown, 0
            kept.append(term)
    return kept


def _is_a_fracture(terms: list[Term], at: int) -> bool:
    """It is denied, as in "no #", or it is all that its clause says of a bone."""
    before = first_clause(terms[max(0, at - HASH_REACH) : at][::-1])
    around = before + first_clause(terms[at + 1 : at + 1 + HASH_REACH])
    return PREDICATES.isdisjoint(around) and (Tag.NOT in before or not _BONES.isdisjoint(around))
