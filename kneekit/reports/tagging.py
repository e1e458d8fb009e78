"""From folded text to terms: the longest match at each word, with grades and sizes worked out."""

import re
from dataclasses import dataclass
from functools import cache

from kneekit.reports.lexicon import SHARED, Entry, Lexicon, Word
from kneekit.reports.patterns import NUMERALS
from kneekit.reports.tags import GRADES, Tag, Term
from kneekit.reports.unwrap import WRAP

HOMOGRAPH_WINDOW = 12  # matches on either side that decide between two languages' meanings of one spelling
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
    "-": Tag.DASH,
    "\n": Tag.NEWLINE,
}
_MARKS = {mark: (Entry({"": (tag,)}),) for mark, tag in _PUNCTUATION.items()}
_MILLIMETRES = {Tag.MILLIMETRES: 1.0, Tag.CENTIMETRES: 10.0}
_DECIMAL = re.compile(r"[0-9]{1,6}(?:[.,][0-9]{1,6})?")
_LEADING_QUESTION_MARK = re.compile(r"(?<![^\s(])\?(?=\w)")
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
    word = rf"[^\W\d_]+(?:-{WRAP}[^\W\d_]+)?"
    return re.compile(rf"{number}(?:\s?[xхχ*]\s?{number}){{0,3}}|{word}|(?<!\S)-(?!\s?\d)|[\n.!,()\[\]+&:=*|/;?¿%<>°]")


def tag(text: str, lexicon: Lexicon) -> Tagged:
    """Tag folded, unwrapped text."""
    found = list(_tokeniser(frozenset(lexicon.zero_points)).finditer(_LEADING_QUESTION_MARK.sub("¿", text) + "\n"))
    found = [piece for token in found for piece in _rejoined(token, lexicon)] if "-" + WRAP in text else found
    tokens = [token[0].replace("-" + WRAP, "") for token in found]
    matches = _longest_matches(tokens, list(map(lexicon.word, tokens)))
    terms: list[Term] = []
    unknown: list[tuple[int, int]] = []
    place = counted = 0
    for at, (first, after, entries) in enumerate(matches):
        start, end = found[first].start(), found[after - 1].end()
        if not entries and len(tokens[first]) > 2 and tokens[first].isalpha():
            unknown.append((start, end))
            place += 1
        before = len(terms)
        for entry in entries:
            for meaning in _meaning(entry, matches, at):
                if meaning in _SKIPPED:
                    continue
                if meaning is Tag.GRADE:
                    grades = (NUMERALS[token] for token in tokens[first:after] if token in NUMERALS)
                    terms += [Term(GRADES[grade - 1], start, end, place) for grade in grades]
                elif meaning in _MILLIMETRES:
                    size_mm = _largest(" ".join(tokens[first:after]), lexicon) * _MILLIMETRES[meaning]
                    terms.append(Term(Tag.SIZE, start, end, place, size_mm=size_mm))
                else:
                    terms.append(Term(meaning, start, end, place))
        if len(terms) > before:
            terms[before].unknown, counted = len(unknown) - counted, len(unknown)
            place += 1
    return Tagged(terms, unknown, sum(map(str.isalpha, tokens)), sum(map(lexicon.unread_words.__contains__, tokens)))


def _rejoined(token: re.Match[str], lexicon: Lexicon) -> list[re.Match[str]]:
    """A word with a hyphen at a line end stays one word, unless each half is a word of its own."""
    halves = token[0].split("-" + WRAP)
    if len(halves) == 2 and all(lexicon.word(half).patterns for half in halves):
        return list(re.compile(r"\w+").finditer(token.string, token.start(), token.end()))
    return [token]


_Match = tuple[int, int, tuple[Entry, ...]]


def _longest_matches(tokens: list[str], words: list[Word]) -> list[_Match]:
    """Each match is its first token, the token after its last, and its entries (none for an unknown word)."""
    matches = []
    first = 0
    while first < len(words):
        after, entries = first + 1, words[first].parts or _MARKS.get(tokens[first], ())
        paths, ahead = list(words[first].openings), first + 1
        while paths and ahead < len(words):
            patterns = words[ahead].patterns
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
    if not (entry.homograph or entry.particle):
        return next(iter(entry.meanings.values()))
    nearby = matches[max(0, at - HOMOGRAPH_WINDOW) : at] + matches[at + 1 : at + HOMOGRAPH_WINDOW + 1]
    votes = [
        language
        for _, _, entries in nearby
        for other in entries
        if not other.particle
        for language in other.meanings
        if language
    ]
    language = max(entry.meanings, key=votes.count)
    if entry.particle and language not in votes and len(votes) - votes.count(SHARED) >= STRANGER_AMONG:
        return ()
    return entry.meanings[language]


def _largest(measurement: str, lexicon: Lexicon) -> float:
    for word in lexicon.zero_points:
        measurement = measurement.replace(word, "0.")
    return max((float(number.replace(",", ".")) for number in _DECIMAL.findall(measurement)), default=0.0)
