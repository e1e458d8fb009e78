"""Which knee, or knees, a report describes.

A report on the other knee than the one scanned is left blank, so a knee that is only named in passing must not count:
one that is compared with, or that belongs to the patient's history.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.tags import PREDICATES, Tag, Term
from kneekit.reports.text.sections import Sentence
from kneekit.vocabulary import Side

KNEE_REACH = 2  # places between "left" and "knee"
COMPARISON_REACH = 3  # places after "compared with" or "history of" within which a knee is not the one described
NEARBY_CHARACTERS = 30  # beside a side: enough for "knee" and a word or two

SIDE_OF = {Tag.LEFT: Side.LEFT, Tag.RIGHT: Side.RIGHT}

_SIDE_TAGS = frozenset(SIDE_OF)
_BOTH_KNEES = frozenset({Tag.PAIR, Tag.KNEE})
_ENDS_A_CLAUSE = (Tag.COMMA, Tag.BUT)


@dataclass(frozen=True)
class Knees:
    described: frozenset[Side]
    passing: list[tuple[Side, int, int]]
    """Each clause on the history of a knee, or on the opposite knee: its side, and its span in the folded text."""

    def is_about_another(self, position: int, scanned: Side) -> bool:
        """Whether the folded text there speaks in passing of another knee than the report's, or the scanned one."""
        own = self.described or {scanned} - {Side.UNKNOWN}
        return bool(own) and any(side not in own and start <= position < end for side, start, end in self.passing)


def named_knees(sentences: list[Sentence], text: str) -> Knees:
    """The knees that the findings and the title name. The referral counts only if they name none.

    ``text`` is the folded text that the sentences were found in.
    """
    in_findings: set[Side] = set()
    in_referral: set[Side] = set()
    in_other_headings: set[Side] = set()
    passing = []
    heading, start = "", 0
    for sentence in sentences:
        if sentence.terms and sentence.terms[0].start < start:
            start = sentence.terms[0].start
        if sentence.section or not sentence.aside:
            heading = text[start : sentence.end.start] if sentence.aside else ""
        if not sentence.tags.isdisjoint(_SIDE_TAGS) or _BOTH_KNEES.issubset(sentence.tags):
            for term, sides in _named(sentence, text):
                opens, closes = _clause(term, sentence, start)
                before = f"{heading} {text[opens : term.start]}"
                # A title may run into the heading of the history, as in "SOL DİZ MR Öykü:".
                reach = 0 if sentence.end.tag is Tag.COLON else NEARBY_CHARACTERS
                after = text[term.end : min(closes, term.end + reach)]
                if context_words("comparison").search(before) or _follows_a_preamble(term, sentence):
                    continue
                is_elsewhere = context_words("elsewhere").search(before)
                if not is_elsewhere and not context_words("afterwards").search(after):
                    (in_referral if sentence.aside else in_findings).update(sides)
                elif sentence.is_heading and not sentence.aside:
                    in_other_headings.update(sides)
                elif is_elsewhere:
                    passing += [(side, opens, closes) for side in sides]
        start = sentence.end.end
    # "Contralateral left knee:" opens the second half of a report, but cannot be its only subject.
    return Knees(frozenset(in_findings | in_other_headings if in_findings else in_referral), passing)


def _named(sentence: Sentence, text: str) -> Iterator[tuple[Term, set[Side]]]:
    """Each word that gives a knee its side, or names both."""
    knees = [term for term in sentence.terms if term.tag is Tag.KNEE]
    for term in sentence.terms:
        gap = min((abs(term.place - knee.place) for knee in knees), default=KNEE_REACH + 1)
        if term.tag in SIDE_OF and (sentence.is_heading or gap <= KNEE_REACH):
            if not _only_looks_like_a_side(term, text):
                yield term, {SIDE_OF[term.tag]}
        elif term.tag is Tag.PAIR and gap <= 1 and sentence.tags.isdisjoint(PREDICATES):
            yield term, set(SIDE_OF.values())


def _only_looks_like_a_side(side: Term, text: str) -> bool:
    nearby = max(0, side.start - NEARBY_CHARACTERS), side.end + NEARBY_CHARACTERS
    return any(match.start() <= side.start < match.end() for match in context_words("no_side").finditer(text, *nearby))


def _clause(side: Term, sentence: Sentence, start: int) -> tuple[int, int]:
    links = [term for term in sentence.terms if term.tag in _ENDS_A_CLAUSE]
    opens = max((link.end for link in links if link.end <= side.start), default=start)
    closes = min((link.start for link in links if link.start >= side.end), default=sentence.end.start)
    return opens, closes


def _follows_a_preamble(side: Term, sentence: Sentence) -> bool:
    """This goes by the lexicon's tags, so it also holds in a language that the user has added."""
    tags = (Tag.HISTORY,) if sentence.aside else (Tag.HISTORY, Tag.PREAMBLE)
    return any(term.tag in tags and 0 < side.place - term.place <= COMPARISON_REACH for term in sentence.terms)
