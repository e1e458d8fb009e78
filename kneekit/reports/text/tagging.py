"""From folded text to terms: the longest match at each word, with grades and sizes worked out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from kneekit.reports.lexicons.lexicon import SHARED, Lexicon, TermNode, Word
from kneekit.reports.lexicons.patterns import NUMERALS
from kneekit.reports.lexicons.tags import GRADES, NEGATION, Tag, Term
from kneekit.reports.text.normalise import PLACEHOLDER
from kneekit.reports.text.shorthand import HASH, settle_hashes
from kneekit.reports.text.unwrap import WRAP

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
_MARKS = {mark: (TermNode(tags=(tag,)),) for mark, tag in _PUNCTUATION.items()} | {
    "(+)": (TermNode(tags=(Tag.SEEN,)),),
    "(-)": (TermNode(tags=(Tag.NONE,)),),
    HASH: (TermNode(tags=(Tag.FRACTURE,)),),
}
_MILLIMETRES = {Tag.MILLIMETRES: 1.0, Tag.CENTIMETRES: 10.0}
_MEASURES = frozenset({Tag.GRADE, *_MILLIMETRES})
_DECIMAL = re.compile(r"[0-9]{1,6}(?:[.,][0-9]{1,6})?")
_LEADING_QUESTION_MARK = re.compile(r"\?(?<![^\s(]\?)(?=[\w#])")
_LOST_APOSTROPHE = re.compile(r"(?<=[a-z])\?(?=s\b)")
_BROKEN = "-" + WRAP
_BROKEN_WORD = re.compile(rf"(?<![^\W\d_])[^\W\d_]++{_BROKEN}[^\W\d_]+")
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
    letters = r"(?:[a-zα-ωа-я]++|[^\W\d_])++"  # the ranges add nothing, but are much quicker to test
    word = rf"(?!(?:{zero})\d){letters}(?:{_BROKEN}[^\W\d_]+)?"
    mark = rf"\([+-]\)|[\n.!,()\[\]+&:=*|/;?¿{PLACEHOLDER}%<>°{HASH}]|(?<!\S)-(?!\s?\d)"
    return re.compile(rf"(?! )({word}|{mark}|{number}(?:\s?[xхχ*]\s?{number}){{0,3}})")


def tag(text: str, lexicon: Lexicon) -> Tagged:
    """Tag folded, unwrapped text."""
    tokens, starts, ends = _tokens(text, lexicon)
    matches = _longest_matches(tokens, list(map(lexicon.word, tokens)))
    terms: list[Term] = []
    unknown: list[tuple[int, int]] = []
    place = skipped = 0
    for at, (first, after, nodes) in enumerate(matches):
        if not nodes:
            if len(tokens[first]) > 2 and tokens[first].isalpha():
                unknown.append((starts[first], ends[first]))
                place, skipped = place + 1, skipped + 1
            continue
        places = 0
        for node in nodes:
            for meaning in node.tags or _meaning(node, matches, at):
                if meaning not in _SKIPPED:
                    term = Term(meaning, starts[first], ends[after - 1], place, skipped)
                    if meaning in _MEASURES:
                        terms += _measured(term, tokens[first:after], lexicon)
                    else:
                        terms.append(term)
                    places, skipped = 1, 0
        place += places
    if HASH in text:
        terms = settle_hashes(text, terms)
    return Tagged(terms, unknown, sum(map(str.isalpha, tokens)), sum(map(lexicon.unread_words.__contains__, tokens)))


def _tokens(text: str, lexicon: Lexicon) -> tuple[list[str], list[int], list[int]]:
    """The tokens, where each starts, and where each ends."""
    if "?" in text:
        text = _LEADING_QUESTION_MARK.sub("¿", _LOST_APOSTROPHE.sub("'", text))
    text += "\n"
    if _BROKEN in text:
        text = _BROKEN_WORD.sub(lambda word: _parted(word[0], lexicon), text)
    pieces = _tokeniser(frozenset(lexicon.zero_points)).split(text)  # a gap, a token, a gap and so on
    tokens, offsets = pieces[1::2], list(accumulate(map(len, pieces)))
    if _BROKEN in text:
        tokens = [token.replace(_BROKEN, "") for token in tokens]
    return tokens, offsets[::2], offsets[1::2]


def _parted(word: str, lexicon: Lexicon) -> str:
    """A word with a hyphen at a line end stays one word, unless each half is a word of its own."""
    halves = word.split(_BROKEN)
    return (" " * len(_BROKEN)).join(halves) if all(lexicon.word(half).patterns for half in halves) else word


_Match = tuple[int, int, tuple[TermNode, ...]]


def _longest_matches(tokens: list[str], words: list[Word]) -> list[_Match]:
    """Each match is its first token, the token after its last, and its nodes (none for an unknown word)."""
    matches = []
    after = 0
    for first, word in enumerate(words):
        if first < after:
            continue
        nodes = word.parts or _MARKS.get(tokens[first], ())
        after = first + 1
        if word.followers and after < len(words) and not word.followers.isdisjoint(words[after].patterns):
            paths: Sequence[TermNode] = word.openings
            for ahead in range(after, len(words)):
                patterns = words[ahead].patterns
                paths = [path.following[key] for path in paths for key in patterns if key in path.following]
                if not paths:
                    break
                for path in paths:
                    if path.meanings:
                        after, nodes = ahead + 1, (path, *words[ahead].endings)  # the last word may be a compound
                        break
        matches.append((first, after, nodes))
    return matches


def _meaning(node: TermNode, matches: list[_Match], at: int) -> tuple[Tag, ...]:
    """Where a spelling could belong to several languages, the one that the neighbouring words belong to decides."""
    language, *rivals = node.meanings
    votes: list[str] = []
    voters = 0  # a word that several languages spell alike votes for each, but is one word
    for _, _, others in matches[max(0, at - HOMOGRAPH_WINDOW) : at] + matches[at + 1 : at + HOMOGRAPH_WINDOW + 1]:
        for other in others:
            if not other.particle:
                if not rivals and language in other.meanings:
                    return node.meanings[language]  # it is no stranger here
                votes += other.meanings
                voters += any(name != SHARED for name in other.meanings)
    # A lost denial is a false claim, so one foreign-looking word does not turn "no" into the Croatian for "but".
    denying = [name for name, tags in node.meanings.items() if not NEGATION.isdisjoint(tags)]
    language = max(node.meanings, key=(votes + denying).count)
    if node.particle and language not in votes and voters >= STRANGER_AMONG:
        return ()
    return node.meanings[language]


def _measured(term: Term, tokens: list[str], lexicon: Lexicon) -> list[Term]:
    """The grades that a term names, or the size that it gives, which is the largest of its dimensions."""
    if term.tag is Tag.GRADE:
        grades = [term.retagged(GRADES[NUMERALS[token] - 1]) for token in tokens if token in NUMERALS]
        for later in grades[1:]:
            later.unknown = 0
        return grades
    measurement = " ".join(tokens)
    for word in lexicon.zero_points:
        measurement = measurement.replace(word, "0.")
    largest = max((float(number.replace(",", ".")) for number in _DECIMAL.findall(measurement)), default=0.0)
    return [term.retagged(Tag.SIZE, largest * _MILLIMETRES[term.tag])]
