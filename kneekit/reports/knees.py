"""Which knee, or knees, a report describes."""

from kneekit.reports.sections import Sentence
from kneekit.reports.tags import PREDICATES, Tag, Term
from kneekit.vocabulary import Side

KNEE_REACH = 2  # places between "left" and "knee"
COMPARISON_REACH = 3  # places after "compared with" or "history of" within which a knee is not the one described

SIDE_OF = {Tag.LEFT: Side.LEFT, Tag.RIGHT: Side.RIGHT}


def named_knees(sentences: list[Sentence]) -> frozenset[Side]:
    """The knees that the findings and the title name. The referral counts only if they name none."""
    named: dict[bool, set[Side]] = {False: set(), True: set()}
    for sentence in sentences:
        if not sentence.tags.isdisjoint(SIDE_OF) or {Tag.PAIR, Tag.KNEE} <= sentence.tags:
            named[sentence.aside].update(_subjects(sentence))
    return frozenset(named[False] or named[True])


def _subjects(sentence: Sentence) -> set[Side]:
    knees = [term for term in sentence.terms if term.tag is Tag.KNEE]
    sides: set[Side] = set()
    for term in sentence.terms:
        gap = min((abs(term.place - knee.place) for knee in knees), default=KNEE_REACH + 1)
        if term.tag in SIDE_OF and (sentence.is_heading or gap <= KNEE_REACH) and not _is_comparison(term, sentence):
            sides.add(SIDE_OF[term.tag])
        elif term.tag is Tag.PAIR and gap <= 1 and sentence.tags.isdisjoint(PREDICATES):
            sides.update(SIDE_OF.values())
    return sides


def _is_comparison(side: Term, sentence: Sentence) -> bool:
    return any(
        term.tag in (Tag.PREAMBLE, Tag.HISTORY)
        and 0 < side.place - term.place <= COMPARISON_REACH
        and not sentence.aside
        for term in sentence.terms
    )
