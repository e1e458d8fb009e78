"""The notation of lexicon terms, and the tokens that both terms and reports are cut into.

``stem*`` matches the start of a word, and ``*part*`` anywhere in a compound. ``(a|b|)`` lists alternatives. A hyphen
may be a hyphen, a space or nothing. ``#`` is a grade or a range of grades, and ``@`` any number.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import product

from kneekit.reports.text.normalise import fold

NUMBER = "@"
NUMERAL = "#"
UPPER_NUMERAL = "##"  # ends a range. It is never a Roman one, which is also a common conjunction
MAX_SPELLINGS = 2000  # of one term; more is a slip, and would take long to expand
SHORTEST_STEM = 3

NUMERALS = {
    spelling + letter: grade
    for grade, spellings in enumerate(
        (("1", "i", "ι", "і"), ("2", "ii", "ιι", "іі"), ("3", "iii", "ιιι", "ііі"), ("4", "iv")), 1
    )
    for spelling in spellings
    for letter in (("", "a", "b", "c") if grade > 1 else ("",))
}

_CHOICE = re.compile(r"\(([^()]*)\)")
_NOTATION = re.compile(r"[(|)]")
_WORD = re.compile(r"\*?[^\W\d_]+\*?|\d+|##?|[@.,:/%<>°+&?=]")
_RANGES = ("#", "# ##", "# / ##")


def spellings(term: str, respell: Mapping[str, str]) -> set[tuple[str, ...]]:
    """Every sequence of word patterns that a term stands for. Raises ValueError if it is malformed."""
    found = set()
    respelling = str.maketrans(dict(respell))
    for text in _alternatives(term.replace("-", "(| )").replace(NUMERAL, f"({'|'.join(_RANGES)})")):
        for variant in {text, text.translate(respelling)} if respelling else {text}:
            words = tuple(_WORD.findall(folded := fold(variant).text))
            if not words or "".join(words).count("*") != folded.count("*"):
                raise ValueError(f"'{term}' has no word, or a star that is not at the start or end of one")
            if any(word[0] == "*" and (word[-1] != "*" or len(words) > 1) for word in words):
                raise ValueError(f"'{term}': a part of a compound is one word between two stars, as in '*part*'")
            if len(words) == 1 and "*" in words[0] and len(words[0].strip("*")) < SHORTEST_STEM:
                raise ValueError(f"'{term}' would match too many words. Give a stem {SHORTEST_STEM} letters or more")
            found.add(words)
    return found


def _alternatives(term: str) -> Iterator[str]:
    pieces = _CHOICE.split(term)
    if _NOTATION.search("".join(pieces[::2])):
        raise ValueError(f"'{term}' has unmatched or nested brackets, or a hyphen or '#' inside brackets")
    choices = [piece.split("|") if place % 2 else [piece] for place, piece in enumerate(pieces)]
    for count, chosen in enumerate(product(*choices)):
        if count >= MAX_SPELLINGS:
            raise ValueError(f"'{term}' has over {MAX_SPELLINGS} spellings. Split it")
        yield "".join(chosen)
