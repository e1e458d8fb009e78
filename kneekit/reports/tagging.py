"""From folded text to terms: the longest match at each word, with grades and sizes worked out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from kneekit.reports.lexicon import SHARED, Entry, Lexicon, Word
from kneekit.reports.normalise import PLACEHOLDER
from kneekit.reports.patterns import NUMERALS
from kneekit.reports.tags import GRADES, Tag, Term
from kneekit.reports.unwrap import WRAP

HOMOGRAPH_WINDOW = 8  # matches on either side that decide between two languages' meanings of one spelling
STRANGER_AMONG = 4  # known words, none of its own language, among which a particle such as "s" or "i" is an accident

_PUNCTUATION = {
    **dict.fromkeys(".!", Tag.STOP),
    **dict.fromkeys(",()[]", Tag.COMMA),
    **dict.fromkeys("+&", Tag.AND),
    **dict.fromkeys(":=", Tag.COLON),
    **dict.fromkeys("*|", Tag.DASH),
    "/": Tag.OR,
    ";": Tag.BUT,
    "?": Tag.QUESTION,
    "¿": Tag.QUERY,
    PLACEHOLDER: Tag.PLACEHOLDER,
    "-": Tag.DASH,
    "\n": Tag.NEWLINE,
}
_MARKS = {mark: (Entry(tags=(tag,)),) for mark, tag in _PUNCTUATION.items()}
_MILLIMETRES = {Tag.MILLIMETRES: 1.0, Tag.CENTIMETRES: 10.0}
_MEASURES = frozenset({Tag.GRADE, *_MILLIMETRES})
_DECIMAL = re.compile(r"[0-9]{1,6}(?:[.,][0-9]{1,6})?")
_LEADING_QUESTION_MARK = re.compile(r"\?(?<![^\s(]\?)(?=\w)")
_BROKEN = "-" + WRAP
_SKIPPED = frozenset({Tag.JOINER, Tag.FILLER})


@dataclass(frozen=True, slots=True)
class Tagged:
    terms: list[Term]
    """The last is always a newline."""
    unknown: list[tuple[int, int]]
    """The spans of the words that the lexicon lacks."""
    words: int
    unread_words: int
    """Words that mark a language with no lexicon."""


@cache
def _tokeniser(zero_points: frozenset[str]) -> re.Pattern[str]:
    zero = "|".join(sorted(zero_points)) or "(?!)"
    closing_zero = rf"[.,]?(?:{zero})(?=\s?(?:x\s?\d|\w\w\b))"  # before a unit; not in a list item, "1.Intact ACL"
    number = rf"(?:\d|(?:{zero})(?=\d))+(?:[.,]\d+|{closing_zero})?"
    word = rf"(?!(?:{zero})\d)[^\W\d_]+(?:{_BROKEN}[^\W\d_]+)?"
    mark = rf"[\n.!,()\[\]+&:=*|/;?¿{PLACEHOLDER}%<>°]|(?<!\S)-(?!\s?\d)"
    return re.compile(rf"(?! )(?:{word}|{mark}|{number}(?:\s?[xхχ*]\s?{number}){{0,3}})")


def tag(text: str, lexicon: Lexicon) -> Tagged:
    """Tag folded, unwrapped text."""
    found = list(_tokeniser(frozenset(lexicon.zero_points)).finditer(_LEADING_QUESTION_MARK.sub("¿", text) + "\n"))
    tokens = [token[0] for token in found]
    if _BROKEN in text:
        found = [piece for token in found for piece in _rejoined(token, lexicon)]
        tokens = [token[0].replace(_BROKEN, "") for token in found]
    matches = _longest_matches(tokens, list(map(lexicon.word, tokens)))
    terms: list[Term] = []
    unknown: list[tuple[int, int]] = []
    place = counted = 0
    for at, (first, after, entries) in enumerate(matches):
        if not entries:
            if len(tokens[first]) > 2 and tokens[first].isalpha():
                unknown.append(found[first].span())
                place += 1
            continue
        before = len(terms)
        for entry in entries:
            for meaning in entry.tags or _meaning(entry, matches, at):
                if meaning not in _SKIPPED:
                    terms.append(Term(meaning, found[first].start(), found[after - 1].end(), place))
                    if meaning in _MEASURES:
                        terms += _measured(terms.pop(), tokens[first:after], lexicon)
        if len(terms) > before:
            terms[before].unknown, counted = len(unknown) - counted, len(unknown)
            place += 1
    return Tagged(terms, unknown, sum(map(str.isalpha, tokens)), sum(map(lexicon.unread_words.__contains__, tokens)))


def _rejoined(token: re.Match[str], lexicon: Lexicon) -> list[re.Match[str]]:
    """A word with a hyphen at a line end stays one word, unless each half is a word of its own."""
    halves = token[0].split(_BROKEN)
    if len(halves) == 2 and all(lexicon.word(half).patterns for half in halves):
        return list(re.compile(r"\w+").finditer(token.string, token.start(), token.end()))
    return [token]


_Match = tuple[int, int, tuple[Entry, ...]]


def _longest_matches(tokens: list[str], words: list[Word]) -> list[_Match]:
    """Each match is its first token, the token after its last, and its entries (none for an unknown word)."""
    matches = []
    first = 0
    count = len(words)
    while first < count:
        word = words[first]
        entries = word.parts or _MARKS.get(tokens[first], ())
        paths: Sequence[Entry] = word.openings
        after = ahead = first + 1
        while paths and ahead < count:
            patterns = words[ahead].patterns
            if len(paths) == 1 and paths[0].following.keys().isdisjoint(patterns):
                break  # the usual case, settled without building a list
            paths = [path.following[key] for path in paths for key in patterns if key in path.following]
            ahead += 1
            for path in paths:
                if path.meanings:
                    after, entries = ahead, (path, *words[ahead - 1].endings)  # the last word may be a compound
                    break
        matches.append((first, after, entries))
        first = after
    return matches


def _meaning(entry: Entry, matches: list[_Match], at: int) -> tuple[Tag, ...]:
    """Where a spelling could belong to several languages, the one that the neighbouring words belong to decides."""
    nearby = matches[max(0, at - HOMOGRAPH_WINDOW) : at] + matches[at + 1 : at + HOMOGRAPH_WINDOW + 1]
    votes = [
        language for _, _, others in nearby for other in others if not other.particle for language in other.meanings
    ]
    language = max(entry.meanings, key=votes.count)
    if entry.particle and language not in votes and len(votes) - votes.count(SHARED) >= STRANGER_AMONG:
        return ()
    return entry.meanings[language]


def _measured(term: Term, tokens: list[str], lexicon: Lexicon) -> list[Term]:
    """The grades that a term names, or the size that it gives, which is the largest of its dimensions."""
    if term.tag is Tag.GRADE:
        return [replace(term, tag=GRADES[NUMERALS[token] - 1]) for token in tokens if token in NUMERALS]
    measurement = " ".join(tokens)
    for word in lexicon.zero_points:
        measurement = measurement.replace(word, "0.")
    largest = max((float(number.replace(",", ".")) for number in _DECIMAL.findall(measurement)), default=0.0)
    return [replace(term, tag=Tag.SIZE, size_mm=largest * _MILLIMETRES[term.tag])]
