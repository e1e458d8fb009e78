"""Headings that have no colon and name a lesion, such as a line "Fractures" above "The cortex is intact"."""

from kneekit.reports.grammar.clauses import NAMED_LESIONS
from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.tags import GRADES, LESIONS, LIGAMENTS, MODIFIERS, NEGATION, NORMALITY, SIDES, SITES, Tag
from kneekit.reports.text.sections import Sentence

_BONY = frozenset({Tag.BONE, Tag.MARROW, Tag.CORTEX})
_PLACED = SIDES | {Tag.PATELLOFEMORAL, Tag.TIBIOFEMORAL, Tag.ANTERIOR}
_WHERE_IT_IS_SOUGHT = {
    Tag.EFFUSION: {Tag.CAVITY, Tag.KNEE, Tag.FLUID},
    Tag.SYNOVITIS: {Tag.SYNOVIUM},
    Tag.CYST: {Tag.POPLITEAL},
    Tag.FRACTURE: _BONY,
    Tag.CONTUSION: _BONY,
    Tag.OEDEMA: _BONY,
    Tag.OSTEOARTHRITIS: {Tag.CARTILAGE, Tag.TIBIOFEMORAL, Tag.TRICOMPARTMENTAL},
    Tag.CHONDROPATHY: {Tag.CARTILAGE},
    Tag.LIGAMENT: LIGAMENTS,
    **{site: {site} for site in (Tag.MENISCUS, Tag.CRUCIATE, Tag.COLLATERAL, Tag.CARTILAGE)},
}


def is_a_title(line: Sentence, following: Sentence, text: str) -> bool:
    """It is one if the next line answers it. Otherwise it is an item in a terse list, and asserts its lesion."""
    tags, answer = line.tags, following.tags
    if not line.starts_line or line.is_heading or following.is_heading or tags.isdisjoint(NAMED_LESIONS):
        return False
    words = line.terms[1:] if line.terms[0].tag in GRADES and len(line.terms) > 1 else line.terms  # "II) ..."
    if any(term.tag in MODIFIERS or term.tag in NEGATION or term.tag is Tag.SEEN for term in words):
        return False
    if Tag.BUT in answer or tags & NORMALITY:
        return False
    if context_words("further").search(text, line.end.start, following.end.start):
        return False
    is_placed = not tags.isdisjoint(_PLACED)
    if answer.isdisjoint(NORMALITY | NEGATION) and answer & (LESIONS | SITES) != {Tag.SYNOVIUM, Tag.LOSS}:
        # "Fractures and bruises" above a sentence on one of them
        is_a_list = len(tags & NAMED_LESIONS) > 1 and tags & {Tag.AND, Tag.OR} and not is_placed
        return bool(is_a_list and following.end.tag is Tag.STOP and answer & tags & NAMED_LESIONS)
    if answer.isdisjoint(SITES | SIDES | LESIONS - {Tag.ABNORMAL}):
        return not following.terms[0].unknown and not (is_placed and Tag.FRACTURE in tags)
    if answer & NAMED_LESIONS <= tags and answer & NAMED_LESIONS and answer & NEGATION:
        return answer & SIDES <= tags and answer & SITES - _BONY <= tags | {Tag.KNEE}
    sought = {site for tag in tags & _WHERE_IT_IS_SOUGHT.keys() for site in _WHERE_IT_IS_SOUGHT[tag]}
    return not is_placed and not answer.isdisjoint(sought)
