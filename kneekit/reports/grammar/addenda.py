"""Addenda and corrections, in which the later statement wins."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from kneekit.findings import State
from kneekit.reports.grammar.bones import is_in_another_bone
from kneekit.reports.grammar.claims import DENIED, LATERAL_MENISCUS, LATERAL_OA, MEDIAL_MENISCUS, MEDIAL_OA, Claim
from kneekit.reports.grammar.clauses import NAMED_LESIONS, clause_around, places_of
from kneekit.reports.grammar.phrases import Phrase
from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.tags import DEGREES, NEGATION, NORMALITY, PREDICATES, SIDES, SITES, Tag, Term, tags_of
from kneekit.reports.text.sections import Sentence

StateOf: TypeAlias = Callable[[Claim], State]

MOST_ADDENDA = 20  # any more are read as part of the last, which keeps the time linear

_OPPOSITES = [(MEDIAL_MENISCUS, LATERAL_MENISCUS), (MEDIAL_OA, LATERAL_OA)]
_OTHER_SIDE = dict(_OPPOSITES) | {lateral: medial for medial, lateral in _OPPOSITES}
_ADMITS_AN_ERROR = frozenset({Tag.WITHDRAWN, Tag.AMENDED, Tag.MISPRINT})
_IN_A_BARE_DENIAL = NEGATION - {Tag.VANISHED} | {Tag.SEEN, Tag.COMMA}
_OPENS_THE_REPORT = (Tag.FINDINGS, Tag.REFERRAL, Tag.PREAMBLE)


def drop_misprints(terms: list[Term]) -> list[Term]:
    """The wrong words in "for X read Y", "X should read Y" and "Y instead of X"."""
    for at in places_of(terms, {Tag.AMENDED}):
        if tags_of(terms[at:]) & PREDICATES:
            return terms[at + 1 :]
    for at in places_of(terms, {Tag.MISPRINT}):
        return terms[:at] + terms[clause_around(terms, at, {Tag.COMMA, Tag.BUT}).stop :]
    return terms


def amend_words(sentences: list[Sentence]) -> list[Sentence]:
    """A correction that gives only a side or a size, as in "for lateral read medial", changes the last that has one."""
    start = next((at for at, sentence in enumerate(sentences) if Tag.ADDENDUM in sentence.tags), 0)
    if not start:
        return sentences
    added = [term for sentence in sentences[start:] for term in sentence.terms]
    tags = tags_of(added)
    if tags.isdisjoint(_ADMITS_AN_ERROR | {Tag.CONFINED}) or tags & PREDICATES - {Tag.ABNORMAL}:
        return sentences
    if tags & NEGATION and not tags >= SIDES:
        return sentences
    for kind in (SIDES, DEGREES - {Tag.SIZE}):
        named = tags & kind
        for at in range(start - 1, -1, -1):
            sentence = sentences[at]
            wrong, right = sentence.tags & kind, named - sentence.tags
            is_meant = len(wrong) == len(right) == 1 and (len(named) == 1 or wrong <= named)
            if is_meant and sentence.tags & NAMED_LESIONS and sentence.tags.isdisjoint(NEGATION):
                terms = [term.retagged(min(right)) if term.tag in wrong else term for term in sentence.terms]
                return [*sentences[:at], replace(sentence, terms=terms), *sentences[at + 1 : start]]
    return sentences


def apply_addenda(claims: list[Claim], sentences: list[Sentence], text: str, state_of: StateOf) -> list[Claim]:
    """The claims without those that an addendum replaces or withdraws."""
    starts = [at for at, sentence in enumerate(sentences) if Tag.ADDENDUM in sentence.tags and _opens_one(sentence)]
    starts = starts[:MOST_ADDENDA]
    for first, after in zip(starts, [*starts[1:], len(sentences)], strict=False):
        addendum = sentences[first:after]
        start = addendum[0].terms[0].start
        is_on_top = not any(claim.phrase.terms[0].start < start for claim in claims)
        if is_on_top:
            length = next((at for at, sentence in enumerate(addendum) if sentence.section in _OPENS_THE_REPORT), 0)
            if not length:
                continue
            addendum = addendum[:length]
        end = addendum[-1].end.end
        earlier = [claim for claim in claims if (_start(claim) >= end if is_on_top else _start(claim) < start)]
        later = [claim for claim in claims if start <= _start(claim) < end and state_of(claim) is not State.SILENT]
        overruled = _overruled(earlier, later, addendum, text, state_of)
        dropped = set(map(id, overruled))
        claims = [claim for claim in claims if id(claim) not in dropped]
        if not later:
            claims += _bare_denial(overruled, addendum)
    return claims


def _bare_denial(overruled: list[Claim], addendum: list[Sentence]) -> list[Claim]:
    """An addendum's "no tear" denies the report's one tear. Of several, it leaves each silent."""
    if len({(claim.finding, claim.phrase.knee) for claim in overruled}) != 1:
        return []
    for sentence in addendum:
        tags, lesions = sentence.tags, sentence.tags & NAMED_LESIONS
        is_bare = tags - lesions <= _IN_A_BARE_DENIAL and not any(t.unknown for t in (*sentence.terms, sentence.end))
        if is_bare and tags & NEGATION and lesions & overruled[0].features and sentence.end.tag is not Tag.QUESTION:
            phrase = Phrase(None, sentence.terms, tags, denied=True, knee=overruled[0].phrase.knee)
            return [Claim(overruled[0].finding, {DENIED, *lesions}, phrase, [])]
    return []


def _opens_one(sentence: Sentence) -> bool:
    """Without a colon, the word must open a line, and be followed by what we can read: not "correction of the axis"."""
    if sentence.is_heading:
        return True
    first, *others = sentence.terms
    word = next(term for term in sentence.terms if term.tag is Tag.ADDENDUM)
    says_more = not tags_of(others).isdisjoint(NAMED_LESIONS | NORMALITY | _ADMITS_AN_ERROR)
    is_alone = all(term.start == word.start for term in others)
    return word.start == first.start and not first.unknown and (is_alone or (says_more and sentence.starts_line))


def _start(claim: Claim) -> int:
    return max(term.start for term in claim.phrase.terms)


def _overruled(
    earlier: list[Claim], later: list[Claim], addendum: list[Sentence], text: str, state_of: StateOf
) -> list[Claim]:
    """An addendum that says "no other fracture" adds to the report, and one that admits an error takes back."""
    terms = [term for sentence in addendum for term in sentence.terms]
    tags = tags_of(terms)
    retracted = [claim for claim in later if state_of(claim) is not State.ABSENT and _is_retracted(claim, addendum)]
    replaced = {
        claim.finding
        for claim in later
        if not context_words("further").search(text, claim.phrase.terms[0].start, _start(claim))
        and (Tag.KNEE not in claim.features or claim.features & NAMED_LESIONS)
    }
    if tags & _ADMITS_AN_ERROR or tags >= SIDES:
        lesions = {tag for claim in later if claim.finding in _OTHER_SIDE for tag in claim.features & NAMED_LESIONS}
        moved = {_OTHER_SIDE.get(claim.finding) for claim in later if state_of(claim) is not State.ABSENT}
        retracted += [claim for claim in earlier if claim.finding in moved and claim.features & lesions]
    takes_back = tags & {Tag.WITHDRAWN, Tag.MIMIC} or (tags & NEGATION and tags & NAMED_LESIONS and not tags & SITES)
    only_adds = (
        context_words("further").search(text, terms[0].start, addendum[-1].end.start) and not tags & _ADMITS_AN_ERROR
    )
    if takes_back and not later and not only_adds and tags.isdisjoint(SIDES | DEGREES | {Tag.CHANGE}):
        asserted = [claim for claim in earlier if state_of(claim) is not State.ABSENT]
        named = [claim for claim in asserted if claim.features & tags & NAMED_LESIONS]
        if not named and not tags & NAMED_LESIONS and not context_words("clerical").search(text, terms[0].start):
            named = [claim for claim in asserted if claim.phrase is asserted[-1].phrase]  # "the sentence above"
        replaced |= {claim.finding for claim in named}
    # "The effusion was discussed" only recalls the small effusion of the report.
    recalled = {claim.finding for claim in later if state_of(claim) is State.PRESENT and not claim.features & DEGREES}
    if not tags.isdisjoint(_ADMITS_AN_ERROR):
        recalled = set()
    elif denials := [claim for claim in later if state_of(claim) is State.ABSENT]:
        earlier = [claim for claim in earlier if not _is_denied_only_elsewhere(claim, denials, text)]
    return retracted + [
        claim
        for claim in earlier
        if claim.finding in replaced and (claim.finding not in recalled or state_of(claim) is State.ABSENT)
    ]


def _is_denied_only_elsewhere(claim: Claim, denials: list[Claim], text: str) -> bool:
    """An addendum's "no fracture of the patella" leaves a fracture of the tibia standing."""
    own = [denial for denial in denials if denial.finding == claim.finding]
    return bool(own) and all(is_in_another_bone(claim, denial, text) for denial in own)


def _is_retracted(claim: Claim, addendum: list[Sentence]) -> bool:
    """It is in "the tear was reported in error", and is not in "the tear was omitted in error"."""
    if Tag.WITHDRAWN not in claim.phrase.tags:
        return False
    own = bisect_left(addendum, _start(claim), key=lambda sentence: sentence.end.start)
    return addendum[min(own, len(addendum) - 1)].tags.isdisjoint({Tag.AMENDED, Tag.SEEN, Tag.OMITTED})
