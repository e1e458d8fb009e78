"""Telling a line end that falls in mid-sentence from one that ends a statement. Case is not consulted."""

import re
from bisect import bisect_left
from functools import lru_cache
from operator import attrgetter

from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.patterns import NUMERALS
from kneekit.reports.lexicons.tags import DEGREES, LESIONS, NORMALITY, PREDICATES, SIDES, SITES, Tag, Term, first_clause
from kneekit.reports.text.normalise import WORD

WRAP = "\v"  # stands for a line end that was joined; folding leaves no other
NARROWEST_WRAP = 28  # characters; shorter lines are headings or list items
USUAL_WRAP = 72
LONGEST_TITLE = 45  # characters
LONGEST_CLAUSE = 12  # terms looked at on either side of a line end
FULL_LINE = 0.7  # of the width, with the next word: proportional fonts wrap at uneven character counts

_NEW_ITEM = re.compile(r"\s*(?:$|[-*>]\D|\(?\d{1,2}[.)](?!\d)|(?:[^\W\d]++[ /'-]{0,3}){1,4}:)")
_TITLE_MARK = re.compile(r"(?:[ivx]{1,4}|\w)[.)] |[-=#*]")
_ONE_WORD_AFTER_A_STOP = re.compile(r"\. ?([^\W\d_]+)$")
_WRAPS = re.compile(WRAP)
_SUBJECTS = SITES | {Tag.EFFUSION, Tag.SYNOVITIS, Tag.CONTUSION, Tag.FRACTURE}
_CLOSES = NORMALITY | {Tag.SEEN, Tag.UNSEEN}
_OPENS = DEGREES | SIDES | SITES | {Tag.NOT, Tag.NONE, Tag.ANTERIOR, Tag.POSTERIOR}
_OPENS_A_HEADING = SIDES | SITES | {Tag.ANTERIOR, Tag.POSTERIOR}
_NEVER_LAST = frozenset({Tag.JOINER, Tag.AND, Tag.OR, Tag.WITH, Tag.WITHOUT})
_NEVER_FIRST = frozenset({Tag.AND, Tag.OR, Tag.WITH})


def unwrap(text: str, lexicon: Lexicon) -> str:
    """Folded text of the same length, with :data:`WRAP` for each line end inside a sentence."""
    lines = text.split("\n")
    width = min(max(map(len, map(str.strip, lines))), USUAL_WRAP)
    pieces = [lines[-1]]
    closed = "." in lines[-1]  # whether a stop is coming: a list without stops has one statement a line
    for line, following in zip(lines[-2::-1], lines[:0:-1], strict=True):
        joined = _runs_on(line.strip(), following, width if closed else None, lexicon)
        pieces += [WRAP if joined else "\n", line]
        closed = "." in line or (joined and closed)
    return "".join(reversed(pieces))


def _runs_on(line: str, following: str, width: int | None, lexicon: Lexicon) -> bool:
    if not line or not following.strip():
        return False
    if line[-1] in ".:;?!":
        return _ends_in_an_abbreviation(line, lexicon) and not starts_an_item(following)
    if ends_open(line, lexicon):
        return not following.lstrip().startswith(("- ", "* "))
    if starts_an_item(following):
        # The first word of an inline heading may be left behind on the line before.
        return _leaves_a_word(line, _OPENS_A_HEADING, lexicon)
    first = following.split(maxsplit=1)[0]
    if _is_one_of(first, _NEVER_FIRST, lexicon) or (width and _leaves_a_word(line, _OPENS, lexicon)):
        return True
    if _is_a_numbered_title(line, lexicon) and not _is_one_of(first, _NEVER_LAST, lexicon):
        return False
    return width is not None and len(line) + len(first) >= max(NARROWEST_WRAP, FULL_LINE * width)


def _is_a_numbered_title(line: str, lexicon: Lexicon) -> bool:
    """Such as "II. Fractures and bruises", or one between dashes."""
    if len(line) > LONGEST_TITLE or not _TITLE_MARK.match(line):
        return False
    return line[-1] == line[0] or any(_is_one_of(word, LESIONS, lexicon) for word in WORD.findall(line)[-1:])


def starts_an_item(line: str) -> bool:
    """Whether a line opens with a bullet, a number or a heading."""
    return _NEW_ITEM.match(line[:80]) is not None


def _leaves_a_word(line: str, tags: frozenset[Tag], lexicon: Lexicon) -> bool:
    """Whether a line ends with the first word of a sentence, which has one of these tags."""
    word = _ONE_WORD_AFTER_A_STOP.search(line[-30:])
    return word is not None and _is_one_of(word[1], tags, lexicon)


def restore_line_ends(text: str, terms: list[Term], lexicon: Lexicon) -> list[Term]:
    """Put back each joined line end that turns out to stand between two whole statements, as in a bare list."""
    restored: list[Term] = []
    done = 0
    for wrap in _WRAPS.finditer(text):
        at = bisect_left(terms, wrap.start(), key=attrgetter("start"))
        before = first_clause(terms[max(0, at - LONGEST_CLAUSE) : at][::-1])
        after = first_clause(terms[at : at + LONGEST_CLAUSE])
        between_terms = at > done and terms[at - 1].end <= wrap.start()
        if (
            between_terms
            and _stand_apart(before, after)
            and not ends_open(text[terms[at - 1].start : wrap.start()], lexicon)
        ):
            restored += [*terms[done:at], Term(Tag.NEWLINE, *wrap.span(), terms[at].place)]
            done = at
    return restored + terms[done:] if restored else terms


def _stand_apart(before: list[Tag], after: list[Tag]) -> bool:
    """Both lists run away from the line end."""
    if any(PREDICATES.isdisjoint(tags) or _SUBJECTS.isdisjoint(tags) for tags in (before, after)):
        return False
    finished = before[0] in _CLOSES and not _SUBJECTS.isdisjoint(before[1:])  # "is intact", "is not seen"
    return finished or (before[0] in SITES | LESIONS and after[0] in _OPENS)


def ends_open(line: str, lexicon: Lexicon) -> bool:
    """Whether a line ends in a comma, or in a word on which no sentence ends."""
    line = line.rstrip()
    return _is_one_of(_last_word(line), _NEVER_LAST, lexicon) if line[-1:].isalpha() else line.endswith(",")


def _ends_in_an_abbreviation(line: str, lexicon: Lexicon) -> bool:
    if line[-1] != "." or not line[-2:-1].isalpha():
        return False
    word = lexicon.word(_last_word(line))
    return "." in word.followers and any(
        "." in node.following and node.following["."].meanings for node in word.openings
    )


def _last_word(line: str) -> str:
    return "".join(WORD.findall(line[-20:])[-1:])


@lru_cache(maxsize=2**16)
def _is_one_of(word: str, tags: frozenset[Tag], lexicon: Lexicon) -> bool:
    if word in NUMERALS:
        return False
    return any(meaning[0] in tags for part in lexicon.word(word).parts for meaning in part.meanings.values())
