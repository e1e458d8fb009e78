"""Rewriting sentences into the plain statements that the parser reads. Each step runs only where its tags stand."""

from collections.abc import Callable, Set
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

from kneekit.reports.grammar import ellipsis, idioms, relevance
from kneekit.reports.grammar.addenda import amend_words, drop_misprints
from kneekit.reports.grammar.clauses import NAMED_LESIONS
from kneekit.reports.grammar.titles import is_a_title
from kneekit.reports.lexicons.tags import (
    CUES,
    DEGREES,
    GRADES,
    LESIONS,
    MODIFIERS,
    NEGATION,
    NORMALITY,
    PREDICATES,
    Tag,
    Term,
)
from kneekit.reports.text.sections import Sentence

_Step: TypeAlias = Callable[[list[Term], str], list[Term]]

# A step runs on a sentence that has a tag from each of its two sets.
_STEPS: list[tuple[Set[Tag], Set[Tag], _Step]] = [
    ({Tag.OR}, NORMALITY | NEGATION | MODIFIERS, relevance.drop_open_choices),
    ({Tag.TYPE}, {*GRADES}, idioms.settle_types),
    ({Tag.AND}, {*GRADES}, idioms.join_eponyms),
    ({Tag.DOUBT, Tag.WITHOUT}, NEGATION - {Tag.WITHOUT}, idioms.cancel_double_negation),
    ({Tag.CHANGE}, DEGREES, idioms.drop_degree_of_change),
    ({Tag.CHANGE, Tag.ABNORMAL, Tag.LOSS, Tag.INCREASED}, NEGATION, idioms.cancel_denied_change),
    ({Tag.HARD, Tag.BARELY}, LESIONS, idioms.settle_hardly),
    ({Tag.RISK, Tag.FORESEEN}, LESIONS, relevance.drop_foreseen),
    ({Tag.REMOTE, Tag.OPPOSITE}, PREDICATES, relevance.drop_other_joints),
    ({Tag.REMOVED, Tag.SURGERY}, NAMED_LESIONS, relevance.drop_treated),
    ({Tag.HARDWARE, Tag.WALL, Tag.MIMIC}, LESIONS, relevance.drop_other_tissues),
    ({Tag.SURFACE}, {Tag.CARTILAGE}, relevance.drop_meniscal_surfaces),
    ({Tag.SURFACE}, {Tag.SIGNAL}, relevance.contain_signal_beside_a_surface),
    ({Tag.COMMA}, LESIONS, relevance.drop_earlier_state),
    ({Tag.COMMA}, PREDICATES, ellipsis.close_brackets),
    ({Tag.BUT}, NORMALITY | {Tag.ABNORMAL}, ellipsis.drop_otherwise),
    ({Tag.UNLIKE}, PREDICATES, ellipsis.complete_contrast),
    ({Tag.TOO, Tag.BUT, Tag.COMMA}, {Tag.TOO, Tag.SEEN}, ellipsis.complete_answer),
]
_STARTS_A_STEP = frozenset().union(*(tags for tags, _, _ in _STEPS))
_ANOTHER_JOINT = frozenset({Tag.REMOTE, Tag.OPPOSITE})
_SPENT = CUES - {Tag.MIMIC, Tag.WITHDRAWN}
_STARTS_A_STEP_OR_IS_SPENT = _STARTS_A_STEP | _SPENT


def rewrite(sentences: list[Sentence], text: str) -> list[Sentence]:
    """``text`` is the folded text that the sentences were found in."""
    rewritten: list[Sentence] = []
    in_addendum = False
    sentences = amend_words(sentences)
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        in_addendum |= Tag.ADDENDUM in sentence.tags
        if in_addendum and not sentence.is_heading:
            sentence = sentence.reworded(drop_misprints(sentence.terms), sentence.end)
        if sentence.aside:
            pass
        elif rewritten and rewritten[-1].is_heading and not sentence.is_heading and _names_another_joint(rewritten[-1]):
            sentence = replace(sentence, terms=[])
        elif following and sentence.end.tag is Tag.NEWLINE and is_a_title(sentence, following, text):
            terms = [term for term in sentence.terms if term.tag not in GRADES and term.tag is not Tag.COMMA]
            sentence = replace(sentence, terms=terms, is_heading=True)
        elif not sentence.is_heading:
            sentence = _rewritten(sentence, text)
        rewritten.append(sentence)
    return rewritten


def _rewritten(sentence: Sentence, text: str) -> Sentence:
    terms, tags = sentence.terms, sentence.tags
    if tags.isdisjoint(_STARTS_A_STEP_OR_IS_SPENT):
        return sentence
    for first, second, step in _steps_for(_STARTS_A_STEP.intersection(tags)):
        if not tags.isdisjoint(second) and not tags.isdisjoint(first):
            changed = step(terms, text)
            if changed is not terms:
                terms, tags = changed, {term.tag for term in changed}
    if not tags.isdisjoint(_SPENT):
        *terms, end = _without_cues([*terms, sentence.end])
        return sentence.reworded(terms, end)
    return sentence if terms is sentence.terms else sentence.reworded(terms, sentence.end)


@lru_cache(maxsize=4096)
def _steps_for(tags: frozenset[Tag]) -> list[tuple[Set[Tag], Set[Tag], _Step]]:
    return [step for step in _STEPS if not tags.isdisjoint(step[0])]


def _without_cues(terms: list[Term]) -> list[Term]:
    """To the parser, a word that is only a cue is a word that the lexicon lacks."""
    known = {term.start for term in terms if term.tag not in _SPENT or term.tag is Tag.TOO}
    kept, unknown = [], 0
    for term in terms:
        if term.tag in _SPENT:
            unknown += term.unknown + (term.start not in known)
        else:
            kept.append(replace(term, unknown=term.unknown + unknown) if unknown else term)
            unknown = 0
    return kept


def _names_another_joint(heading: Sentence) -> bool:
    return not heading.tags.isdisjoint(_ANOTHER_JOINT) and heading.tags - _ANOTHER_JOINT <= {Tag.KNEE}
