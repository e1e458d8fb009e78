"""Telling a line end that falls in mid-sentence from one that ends a statement. Case is never consulted."""

import re

from kneekit.reports.lexicon import Lexicon
from kneekit.reports.patterns import NUMERALS
from kneekit.reports.tags import Tag

WRAP = "\v"  # stands for a line end that was joined; folding leaves no other
NARROWEST_WRAP = 28  # characters; shorter lines are headings or list items
USUAL_WRAP = 72
FULL_LINE = 0.7  # of the width, with the next word: proportional fonts wrap at uneven character counts

_NEW_ITEM = re.compile(r"\s*(?:$|[-*>]\D|\(?\d{1,2}[.)](?!\d)|(?:[^\W\d]+[ /'-]{0,3}){1,4}:)")
_WORDS = re.compile(r"[^\W\d_]+")
_NEVER_LAST = frozenset({Tag.JOINER, Tag.AND, Tag.OR, Tag.WITH, Tag.WITHOUT})
_NEVER_FIRST = frozenset({Tag.AND, Tag.OR, Tag.WITH})


def unwrap(text: str, lexicon: Lexicon) -> str:
    """Folded text of the same length, with :data:`WRAP` for each line end inside a sentence."""
    lines = text.split("\n")
    width = min(max(len(line.strip()) for line in lines), USUAL_WRAP)
    pieces = [lines[-1]]
    closed = "." in lines[-1]  # whether a stop is coming: a list without stops has one statement a line
    for line, following in zip(lines[-2::-1], lines[:0:-1], strict=True):
        joined = _runs_on(line.strip(), following, width if closed else None, lexicon)
        pieces += [WRAP if joined else "\n", line]
        closed = "." in line or (joined and closed)
    return "".join(reversed(pieces))


def _runs_on(line: str, following: str, width: int | None, lexicon: Lexicon) -> bool:
    if not line or line[-1] in ".:;?!" or not following.strip():
        return False
    last = _WORDS.findall(line[-20:])[-1:] if line[-1].isalpha() else []
    if line[-1] == "," or (last and _is_one_of(last[0], _NEVER_LAST, lexicon)):
        return not following.lstrip().startswith(("- ", "* "))
    if _NEW_ITEM.match(following[:80]):
        return False
    first = following.split(maxsplit=1)[0]
    if _is_one_of(first, _NEVER_FIRST, lexicon):
        return True
    return width is not None and len(line) + len(first) >= max(NARROWEST_WRAP, FULL_LINE * width)


def _is_one_of(word: str, tags: frozenset[Tag], lexicon: Lexicon) -> bool:
    if word in NUMERALS:
        return False
    return any(meaning[0] in tags for part in lexicon.word(word).parts for meaning in part.meanings.values())
