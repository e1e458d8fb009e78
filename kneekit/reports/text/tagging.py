"""From folded text to terms: the longest match at each word, with grades and sizes worked out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, pairwise

from kneekit.reports.lexicons.lexicon import Lexicon, Word
from kneekit.reports.lexicons.patterns import NUMERALS
from kneekit.reports.lexicons.senses import CACHED_SENSES, HASH, PASSED_OVER, Sense, TermNode, sense_of
from kneekit.reports.lexicons.tags import GRADES, NEGATION, Tag, Term
from kneekit.reports.text.normalise import PLACEHOLDER
from kneekit.reports.text.shorthand import settle_hashes
from kneekit.reports.text.unwrap import WRAP

HOMOGRAPH_WINDOW = 8  # matches on either side that decide between two languages' meanings of one spelling
STRANGER_AMONG = 4  # known words, none of its own language, among which a particle such as "s" or "i" is an accident

_MILLIMETRES = {Tag.MILLIMETRES: 1.0, Tag.CENTIMETRES: 10.0}
_MEASURES = frozenset({Tag.GRADE, *_MILLIMETRES})
_DECIMAL = re.compile(r"[0-9]{1,6}(?:[.,][0-9]{1,6})?")
_LEADING_QUESTION_MARK = re.compile(r"\?(?<![^\s(]\?)(?=[\w#])")
_LOST_APOSTROPHE = re.compile(r"\?(?<=[a-z]\?)(?=s\b)")
_BROKEN = "-" + WRAP
_BROKEN_WORD = re.compile(rf"(?<![^\W\d_])[^\W\d_]++{_BROKEN}[^\W\d_]+")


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
    usual = r"[a-zα-ωа-я]++(?![\w-])|[\n.,:]"  # it adds nothing to the others, but is much quicker to test
    word = rf"(?!(?:{zero})\d)[^\W\d_]++(?:{_BROKEN}[^\W\d_]+)?"
    mark = rf"\([+-]\)|[\n.!,()\[\]+&:=*|/;?¿{PLACEHOLDER}%<>°{HASH}]|(?<!\S)-(?!\s?\d)"
    return re.compile(rf"(?! )({usual}|{word}|{mark}|{number}(?:\s?[xхχ*]\s?{number}){{0,3}})")


def tag(text: str, lexicon: Lexicon) -> Tagged:
    """Tag folded, unwrapped text."""
    tokens, starts, ends = _tokens(text, lexicon)
    words = list(map(lexicon.word, tokens))
    firsts, senses = _longest_matches(words)
    terms: list[Term] = []
    unknown: list[tuple[int, int]] = []
    place = skipped = 0
    for at, sense in enumerate(senses):
        meanings = sense.tags
        if meanings is None:
            meanings = _meanings_among_neighbours(senses, at)
        if meanings:
            start, end = starts[firsts[at]], ends[firsts[at + 1] - 1]
            for meaning in meanings:
                if meaning in _MEASURES:
                    spelling = tokens[firsts[at] : firsts[at + 1]]
                    terms += _measured(Term(meaning, start, end, place, skipped), spelling, lexicon)
                else:
                    terms.append(Term(meaning, start, end, place, skipped))
                skipped = 0
            place += 1
        elif not sense.nodes and words[first := firsts[at]].is_unknown:
            unknown.append((starts[first], ends[first]))
            place, skipped = place + 1, skipped + 1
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


def _longest_matches(words: list[Word]) -> tuple[list[int], list[Sense]]:
    """The first word of each match, and then the number of words; and what each match means."""
    alone = [word.sense for word in words]
    firsts: list[int] = []
    senses: list[Sense] = []
    done = 0
    for first, (word, second) in enumerate(pairwise(words)):
        if word.followers and not word.followers.isdisjoint(second.patterns) and first >= done:
            after, sense = _longest_term(words, first)
            firsts += range(done, first + 1)
            senses += alone[done:first]
            senses.append(sense)
            done = after
    return [*firsts, *range(done, len(words) + 1)], senses + alone[done:]


def _longest_term(words: list[Word], first: int) -> tuple[int, Sense]:
    """The word after the longest term that starts at this one, and what the term means."""
    after, sense = first + 1, words[first].sense
    paths: Sequence[TermNode] = words[first].openings
    for ahead in range(after, len(words)):
        patterns = words[ahead].patterns
        paths = [path.following[key] for path in paths for key in patterns if key in path.following]
        if not paths:
            break
        for path in paths:
            if path.meanings:
                after, sense = ahead + 1, sense_of((path, *words[ahead].endings))  # the last word may be a compound
                break
        if len(paths) == 1 and not paths[0].following:
            break
    return after, sense


def _meanings_among_neighbours(senses: list[Sense], at: int) -> tuple[Tag, ...]:
    neighbours = senses[max(0, at - HOMOGRAPH_WINDOW) : at] + senses[at + 1 : at + HOMOGRAPH_WINDOW + 1]
    meanings: tuple[Tag, ...] = ()
    for node in senses[at].nodes:
        meanings += node.tags or _meaning(node, neighbours)
    return meanings if PASSED_OVER.isdisjoint(meanings) else tuple([tag for tag in meanings if tag not in PASSED_OVER])


def _meaning(node: TermNode, neighbours: list[Sense]) -> tuple[Tag, ...]:
    """Where a spelling could belong to several languages, the one that the neighbouring words belong to decides."""
    votes: list[str] = []
    for neighbour in neighbours:
        votes += neighbour.votes
    language, *rivals = node.meanings
    if rivals:
        # A lost denial is a false claim, so one foreign-looking word does not turn "no" into the Croatian for "but".
        language = max(node.meanings, key=(votes + _denying_languages(node)).count)
    if node.particle and language not in votes and sum([other.voters for other in neighbours]) >= STRANGER_AMONG:
        return ()
    return node.meanings[language]


@lru_cache(CACHED_SENSES)
def _denying_languages(node: TermNode) -> list[str]:
    return [language for language, tags in node.meanings.items() if not NEGATION.isdisjoint(tags)]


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
