"""Small tools for the steps that rewrite a sentence's terms before they are parsed."""

from collections.abc import Iterable, Set

from kneekit.reports.lexicons.tags import LESIONS, LINKS, Tag, Term

NAMED_LESIONS = LESIONS - {Tag.ABNORMAL, Tag.INCIDENTAL, Tag.SURGERY, Tag.SIGNAL}


def places_of(terms: list[Term], tags: Set[Tag]) -> list[int]:
    """The indices of the terms that have one of these tags."""
    return [at for at, term in enumerate(terms) if term.tag in tags]


def clause_around(terms: list[Term], at: int, links: Set[Tag] = LINKS) -> slice:
    """The terms between the links on either side of one."""
    start, stop = max(at, 0), at + 1
    while start > 0 and terms[start - 1].tag not in links:
        start -= 1
    while stop < len(terms) and terms[stop].tag not in links:
        stop += 1
    return slice(start, min(stop, len(terms)))


def without_words(terms: list[Term], dropped: Iterable[Term]) -> list[Term]:
    """The terms without these, and without the other meanings of the same words."""
    starts = {term.start for term in dropped}
    return [term for term in terms if term.start not in starts]


def reworded(terms: list[Term], word: Term, tag: Tag) -> list[Term]:
    """The terms with one meaning in place of all that a word had."""
    return [word.retagged(tag) if term is word else term for term in terms if term is word or term.start != word.start]
