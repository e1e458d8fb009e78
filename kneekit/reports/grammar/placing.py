"""Placing a lesion by what the rest of the report says: which meniscus, which compartment, and which bone."""

from bisect import bisect_left
from collections import defaultdict
from typing import TypeAlias

from kneekit.findings import State
from kneekit.reports.grammar.addenda import StateOf
from kneekit.reports.grammar.bones import bones_of
from kneekit.reports.grammar.claims import (
    CONTUSION,
    DISTANT,
    FRACTURE,
    LATERAL_MENISCUS,
    LATERAL_OA,
    MEDIAL_MENISCUS,
    MEDIAL_OA,
    PF_OA,
    UNSIDED,
    Claim,
)
from kneekit.reports.lexicons.tags import NEGATION, NORMALITY, SIDES, SITES, Tag
from kneekit.reports.text.sections import Sentence
from kneekit.vocabulary import Side

_Sided: TypeAlias = set[tuple[str, State]]
"""What the report says of each finding where it gives the side."""

_MENISCI = {Tag.MEDIAL: MEDIAL_MENISCUS, Tag.LATERAL: LATERAL_MENISCUS}
_COMPARTMENTS = {Tag.MEDIAL: MEDIAL_OA, Tag.LATERAL: LATERAL_OA, Tag.PATELLOFEMORAL: PF_OA}
_OF_A_JOINT = frozenset({Tag.OSTEOARTHRITIS, Tag.DEGENERATION, Tag.CHONDROPATHY})
_ONLY_A_PLACE = SIDES | {Tag.MENISCUS, Tag.TIBIOFEMORAL, Tag.KNEE, Tag.COLON}
_ELSEWHERE = SITES - {Tag.KNEE, Tag.TIBIOFEMORAL, Tag.PATELLOFEMORAL, Tag.CARTILAGE, Tag.MENISCUS}
_STATED = (State.PRESENT, State.UNCERTAIN, State.MINOR)


def place_unsided(claims: list[Claim], sentences: list[Sentence], state_of: StateOf) -> list[Claim]:
    """A lesion of "the meniscus", or a bare "osteoarthritis", is only where the report puts it elsewhere."""
    loose = [claim for claim in claims if UNSIDED in claim.features and state_of(claim) in _STATED]
    dropped = set()
    for findings in (_MENISCI, _COMPARTMENTS):
        own = [claim for claim in loose if claim.finding in findings.values()]
        if not own:
            continue
        sided: dict[Side, _Sided] = defaultdict(set)
        for claim in claims:
            if claim.finding in findings.values() and UNSIDED not in claim.features:
                sided[claim.phrase.knee].add((claim.finding, state_of(claim)))
        for claim in own:
            others = sided[claim.phrase.knee]
            places = _confined_to(claim, sentences, findings)
            if not places and findings is _MENISCI:
                places = _the_one_not_normal(others)
            if claim.finding in places:
                claim.features.discard(UNSIDED)
                continue
            if not places and (findings is _MENISCI or claim.features & _OF_A_JOINT):
                places = _found_in(claim, others, state_of)
            if places and claim.finding not in places:
                dropped.add(id(claim))
    return [claim for claim in claims if id(claim) not in dropped] if dropped else claims


def _confined_to(claim: Claim, sentences: list[Sentence], findings: dict[Tag, str]) -> set[str]:
    """ "It involves only the medial compartment", in the lesion's sentence or the two after it."""
    start = claim.phrase.terms[0].start
    own = bisect_left(sentences, start, key=lambda sentence: sentence.end.start)
    nearby = sentences[own : own + 3]
    terms = [term for sentence in nearby for term in (*sentence.terms, sentence.end) if term.start > start]
    ends = (Tag.STOP, Tag.BUT, Tag.NEWLINE, Tag.COMMA)
    clause: set[Tag] = set()
    unknown = 0
    for term in terms:
        unknown = 0 if term.tag is Tag.COLON else unknown + term.unknown
        if term.tag not in ends:
            clause.add(term.tag)
            continue
        if term.tag is Tag.STOP and not unknown and clause & SIDES and clause <= _ONLY_A_PLACE:
            clause.add(Tag.CONFINED)  # "It is the lateral one."
        if Tag.CONFINED in clause:
            is_other_kind = Tag.MENISCUS in clause if findings is _COMPARTMENTS else Tag.TIBIOFEMORAL in clause
            places = {findings[tag] for tag in clause & findings.keys()}
            if places and not (clause & (NEGATION | NORMALITY | _ELSEWHERE) or is_other_kind):
                return {PF_OA} if PF_OA in places and Tag.AND not in clause else places
        clause, unknown = set(), 0
    return set()


def _the_one_not_normal(sided: _Sided) -> set[str]:
    named = {finding for finding, _ in sided}
    if len(named) == 1 and all(state is State.ABSENT for _, state in sided):
        return set(_MENISCI.values()) - named
    return set()


def _found_in(claim: Claim, sided: _Sided, state_of: StateOf) -> set[str]:
    """Where the report states a lesion that could be this one. A graded lesion is not a lesser one."""
    is_grave = state_of(claim) is not State.MINOR and claim.features & {Tag.SEVERE, Tag.GRADE3, Tag.GRADE4, Tag.TEAR}
    states = _STATED[:2] if is_grave else _STATED
    return {finding for finding, state in sided if state in states}


def mark_distant_oedema(claims: list[Claim], text: str) -> None:
    """Oedema in another bone than the broken one is no part of the fracture."""
    bruises = [claim for claim in claims if claim.finding == CONTUSION]
    fractures = [claim for claim in claims if claim.finding == FRACTURE and not claim.phrase.denied] if bruises else []
    broken = [bones_of(claim, text) for claim in fractures if Tag.FRACTURE in claim.features]
    if any(broken):
        for claim in bruises:
            if bones_of(claim, text).difference(*broken):
                claim.features.add(DISTANT)
