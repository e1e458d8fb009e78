"""Naming a lesion that is only described, as in "a dark line crosses the patella".

No one word of a description is enough. Each rule wants a structure and two signs, in a sentence that neither names
another cause nor denies, doubts or dates anything. The words are in ``word_lists/descriptions.toml``.
"""

import re
from collections.abc import Set
from dataclasses import dataclass

from kneekit.reports.grammar.bones import BONES
from kneekit.reports.grammar.clauses import without_words
from kneekit.reports.grammar.relevance import BEFORE_A_SURFACE
from kneekit.reports.lexicons.context import Kind, context_words
from kneekit.reports.lexicons.tags import (
    COMPARTMENTS,
    DEGREES,
    LESIONS,
    LIGAMENTS,
    NEGATION,
    NORMALITY,
    SIDES,
    SITES,
    Tag,
    Term,
)
from kneekit.reports.text.sections import Sentence

LONGEST_OPENING = 80  # characters of words that the lexicon lacks, before a sentence's first term

_NAMED_LIGAMENTS = frozenset({Tag.CRUCIATE, Tag.COLLATERAL})
_BONES = COMPARTMENTS | {Tag.BONE, Tag.MARROW, Tag.CORTEX}
_NAMES_A_LIGAMENT = LIGAMENTS | SIDES | {Tag.ANTERIOR, Tag.POSTERIOR}
_IN_PLACE_OF = frozenset({Tag.MISPRINT, Tag.AMENDED})
_OPEN_ENDS = frozenset({Tag.QUESTION, Tag.COLON})
_ONLY_A_MENISCUS = SIDES | {Tag.MENISCUS, Tag.ANTERIOR, Tag.POSTERIOR, Tag.SEEN}
_ONLY_A_JOINT_SPACE = COMPARTMENTS | SIDES | {Tag.KNEE, Tag.COMPLETE, Tag.LOSS, Tag.VANISHED, Tag.SEEN}
_SIGNS_OF_A_BREAK = frozenset({Tag.SIGNAL, Tag.SIZE, Tag.CORTEX})
_WET = frozenset({Tag.FLUID, Tag.OEDEMA})

# With one of these, a sentence is no plain description of a fresh lesion in this knee.
_NOT_A_DESCRIPTION = NORMALITY | {
    *(Tag.TEAR, Tag.FRACTURE, Tag.DEGENERATION, Tag.CYST, Tag.EXTRUSION, Tag.MIMIC, Tag.REACTIVE, Tag.STRESS),
    *(Tag.SURGERY, Tag.GRAFT, Tag.HARDWARE, Tag.OLD, Tag.CHRONIC, Tag.HISTORY, Tag.OSTEOARTHRITIS),
    *(Tag.POSSIBLE, Tag.LIKELY, Tag.EXCLUDED, Tag.UNASSESSED, Tag.RISK, Tag.FORESEEN, Tag.REMOTE, Tag.OPPOSITE),
}
_DENIES = NEGATION | {Tag.CONTAINED}
_NOT_IN_A_BONE = SITES - _BONES - {Tag.KNEE} | _DENIES | {Tag.SUBCHONDRAL, Tag.INCIDENTAL, Tag.CHONDROPATHY}
_NOT_IN_A_MENISCUS = LIGAMENTS | _DENIES | {Tag.GRADE1, Tag.GRADE2, Tag.PATELLOFEMORAL, Tag.POPLITEAL, Tag.BUT}
_NOT_IN_A_LOST_LIGAMENT = (
    LESIONS - _WET - {Tag.SPRAIN, Tag.LOSS, Tag.DEFORMITY}
    | SITES - LIGAMENTS - {Tag.BONE, Tag.TIBIOFEMORAL}
    | DEGREES
    | {Tag.NEAR, Tag.BUT, Tag.SURFACE}
)


@dataclass(slots=True)
class _Description:
    """A sentence, and where it starts in the text."""

    sentence: Sentence
    text: str
    start: int

    def says(self, kind: Kind) -> re.Match[str] | None:
        return context_words(kind).search(self.text, self.start, self.sentence.end.start)

    def first(self, tags: Set[Tag]) -> Term:
        return next(term for term in self.sentence.terms if term.tag in tags)

    def naming(self, terms: list[Term], site: Term, *tags: Tag) -> list[Term]:
        """The terms with these tags after a site. The whole sentence is their evidence."""
        words = self.text[self.start : self.sentence.end.start]
        start, end = self.start + len(words) - len(words.lstrip()), self.start + len(words.rstrip())
        after = terms.index(site) + 1
        return [*terms[:after], *(Term(tag, start, end, site.place) for tag in tags), *terms[after:]]


def name_described_lesions(sentences: list[Sentence], text: str) -> list[Sentence]:
    """``text`` is what the sentences were found in, without anything that a form leaves unticked."""
    named: list[Sentence] = []
    for sentence in sentences:
        is_a_statement = not (sentence.aside or sentence.is_heading or sentence.end.tag in _OPEN_ENDS)
        if is_a_statement and sentence.terms and sentence.tags.isdisjoint(_NOT_A_DESCRIPTION):
            opening = max(named[-1].end.end if named else 0, sentence.terms[0].start - LONGEST_OPENING)
            terms = _named(_Description(sentence, text, opening))
            sentence = sentence.reworded(terms, sentence.end) if terms else sentence
        named.append(sentence)
    return named


def _named(description: _Description) -> list[Term] | None:
    tags = description.sentence.tags
    if Tag.MENISCUS in tags:
        return _torn_meniscus(description)
    if not tags.isdisjoint(_NAMED_LIGAMENTS):
        return _lost_ligament(description)
    if Tag.THICKENING in tags and Tag.CAVITY in tags:
        return _thick_lining(description)
    return None if tags.isdisjoint(_BONES) else _broken_bone(description) or _lost_joint_space(description)


def _torn_meniscus(description: _Description) -> list[Term] | None:
    """It is in two, a piece of it has moved away, or a line or fluid goes through it to a surface."""
    terms, tags = description.sentence.terms, description.sentence.tags
    if not tags.isdisjoint(_NOT_IN_A_MENISCUS) or tags >= SIDES:
        return None
    meniscus = description.first({Tag.MENISCUS})
    if _has_shed_a_piece(description, meniscus) or (tags <= _ONLY_A_MENISCUS and description.says("in_two")):
        return description.naming(terms, meniscus, Tag.DEFORMITY)
    if _is_crossed(description):
        terms = without_words(terms, [term for term in terms if term.tag is Tag.FLUID])  # it is no effusion here
        return description.naming(terms, meniscus, Tag.SIGNAL, Tag.REACHING, Tag.SURFACE) if meniscus in terms else None
    return None


def _has_shed_a_piece(description: _Description, meniscus: Term) -> bool:
    """The piece must be the sentence's subject, and not "the anterior part", which may only be extruded."""
    piece = description.says("piece")
    if piece is None or not (description.says("moved") and description.says("astray")):
        return False
    subject = [term for term in description.sentence.terms if term.start < max(piece.end(), meniscus.end)]
    return all(term.tag is Tag.MENISCUS or term.tag in SIDES for term in subject)


def _is_crossed(description: _Description) -> bool:
    tags = description.sentence.tags
    if Tag.SURFACE not in tags or tags.isdisjoint({Tag.SIGNAL, Tag.FLUID}) or tags & {Tag.OTHER, Tag.NEAR, Tag.SIZE}:
        return False
    if not description.says("crossing") or description.says("harmless_line"):
        return False
    surface = description.first({Tag.SURFACE})
    start = max(description.start, surface.start - BEFORE_A_SURFACE)
    return context_words("emerging").search(description.text, start, surface.end) is not None


def _lost_ligament(description: _Description) -> list[Term] | None:
    """It stops short of the femur, hangs loose from its bone, or has left only debris in its place."""
    terms, tags = description.sentence.terms, description.sentence.tags
    ligaments = [term for term in terms if term.tag in _NAMED_LIGAMENTS]
    if len(ligaments) > 1 or not tags.isdisjoint(_NOT_IN_A_LOST_LIGAMENT):
        return None
    if _stops_short(description) or _is_replaced(description) or _hangs_loose(description):
        ligament = ligaments[0]
        name = [term for term in terms if term.tag in _NAMES_A_LIGAMENT and abs(term.place - ligament.place) <= 2]
        name = [term for term in terms if term in name or term.tag in (Tag.LEFT, Tag.RIGHT, Tag.KNEE)]
        return description.naming(name, ligament, Tag.MISSING)
    return None


def _stops_short(description: _Description) -> bool:
    tags, subject = description.sentence.tags, description.sentence.terms[0]
    if subject.tag not in _NAMES_A_LIGAMENT or subject.unknown > 1 or tags & (_WET | {Tag.SIGNAL}):
        return False
    is_denied = (tags & {Tag.NOT, Tag.CONTAINED} and description.says("arriving")) or description.says("falls_short")
    is_about_fibres = not subject.unknown or description.says("fibres")
    return bool(is_denied and is_about_fibres and description.says("femur"))


def _is_replaced(description: _Description) -> bool:
    tags = description.sentence.tags
    if Tag.CRUCIATE not in tags or not tags.isdisjoint(_DENIES) or tags & _BONES:
        return False
    if tags & _IN_PLACE_OF:
        return bool(tags & _WET or description.says("debris"))
    return bool(Tag.CONFINED in tags and description.says("its_place") and description.says("debris"))


def _hangs_loose(description: _Description) -> bool:
    """A negator must be that of "without attachment", and not that of "not slack"."""
    loose = description.says("unattached") if description.says("slack") else None
    negators = [term for term in description.sentence.terms if term.tag in _DENIES]
    return loose is not None and all(loose.start() <= term.start < loose.end() for term in negators)


def _broken_bone(description: _Description) -> list[Term] | None:
    """A dark line crosses it, its cortex has a step, or its surface has sunk by a measured depth."""
    terms, tags = description.sentence.terms, description.sentence.tags
    if tags.isdisjoint(_SIGNS_OF_A_BREAK):
        return None
    surfaces = {term.start for term in terms if term.tag is Tag.SURFACE}  # "articular surface" is no cartilage here
    terms = [term for term in terms if term.tag is not Tag.CARTILAGE or term.start not in surfaces]
    if any(term.tag in _NOT_IN_A_BONE for term in terms):
        return None
    bone = description.first(_BONES)
    if _has_a_dark_line(description) or (Tag.CORTEX in tags and description.says("step")):
        return description.naming(terms, bone, Tag.CORTEX, Tag.SIGNAL, Tag.REACHING)
    if Tag.SIZE in tags and Tag.IMPACTION not in tags and description.says("tibia"):
        has_sunk = description.says("sunken") or (Tag.SURFACE in tags and description.says("step"))
        return description.naming(terms, bone, Tag.IMPACTION) if has_sunk else None
    return None


def _has_a_dark_line(description: _Description) -> bool:
    """A bone must be named, since a band that crosses a compartment is a fold or a ligament."""
    tags = description.sentence.tags
    if not (description.says("dark") and description.says("line")) or description.says("harmless_line"):
        return False
    crosses = description.says("crossing") or (Tag.REACHING in tags and tags & {Tag.SURFACE, Tag.CORTEX})
    return bool(crosses) and any(map(description.says, BONES))


def _lost_joint_space(description: _Description) -> list[Term] | None:
    terms, tags = description.sentence.terms, description.sentence.tags
    if (
        not tags <= _ONLY_A_JOINT_SPACE
        or tags.isdisjoint(SIDES | {Tag.PATELLOFEMORAL})
        or tags.isdisjoint(COMPARTMENTS)
    ):
        return None
    if not (description.says("obliterated") and description.says("joint_space")):
        return None
    terms = [term for term in terms if term.tag is not Tag.VANISHED]
    return description.naming(terms, description.first(COMPARTMENTS), Tag.NARROWING, Tag.COMPLETE)


def _thick_lining(description: _Description) -> list[Term] | None:
    """Thick or enhancing tissue coats a recess."""
    terms, tags = description.sentence.terms, description.sentence.tags
    if tags & (_DENIES | {Tag.OTHER, Tag.SYNOVIUM, Tag.CARTILAGE}) or not description.says("coating"):
        return None
    return description.naming(terms, description.first({Tag.THICKENING}), Tag.SYNOVIUM)
