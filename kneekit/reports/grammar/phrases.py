"""Cutting a sentence into phrases, each of which is asserted, hedged or denied as a whole."""

from collections.abc import Set
from dataclasses import dataclass, field
from operator import attrgetter

from kneekit.reports.grammar.cues import NEEDS_SETTLING, settle_cues
from kneekit.reports.lexicons.tags import (
    GRADES,
    LESIONS,
    LINKS,
    LIST_LINKS,
    MODIFIERS,
    NEGATORS,
    PREDICATES,
    SIDES,
    SITES,
    Tag,
    Term,
)
from kneekit.vocabulary import Side

_QUALIFIERS = SIDES | {Tag.ANTERIOR, Tag.POSTERIOR}
_PLACING = SITES | _QUALIFIERS
_TO_THE_CARTILAGE = frozenset({Tag.REACHING, Tag.SURFACE, Tag.CARTILAGE})
_OPPOSITES = ({Tag.MEDIAL, Tag.LATERAL}, {Tag.ANTERIOR, Tag.POSTERIOR})
_MEASURES = frozenset({Tag.SIZE, Tag.REACHING, *GRADES})
_MAKES_SIGNAL_A_LESION = LESIONS - {Tag.SIGNAL} | MODIFIERS
_PREDICATES_AND_SITES = PREDICATES | SITES
_MAY_END_A_PHRASE = LINKS | NEGATORS
_MAY_ONLY_DESCRIBE = frozenset({Tag.SIGNAL, Tag.SURFACE})
_UNKNOWN_BEFORE = attrgetter("unknown")
_DEPTH = frozenset({Tag.BONE, Tag.MARROW, Tag.CARTILAGE})


@dataclass(slots=True)
class AnatomicalSite:
    kind: Tag
    sides: frozenset[Tag]
    term: Term


@dataclass(slots=True)
class Phrase:
    link: Tag | None
    """What joins it to the phrase before; None for the first."""
    terms: list[Term]
    tags: set[Tag]
    unknown: int = 0
    """Words in it that the lexicon lacks."""
    end_place: int = 0
    denied: bool = False
    hedged: bool = False
    sites: list[AnatomicalSite] = field(default_factory=list)
    knee: Side = Side.UNKNOWN
    """The one last named, here or before."""

    def add(self, *terms: Term) -> None:
        for term in terms:
            self.terms.append(term)
            self.tags.add(term.tag)

    def remove(self, tags: Set[Tag]) -> None:
        self.terms = [term for term in self.terms if term.tag not in tags]
        self.tags -= tags

    @property
    def states(self) -> bool:
        """Whether it names a lesion or calls something normal."""
        return not self.tags.isdisjoint(PREDICATES)

    @property
    def lesion_first(self) -> bool:
        """Whether it reads "tear of the ligament" rather than "the ligament is torn"."""
        for term in self.terms:
            if term.tag in _PREDICATES_AND_SITES:
                return term.tag in PREDICATES
        return False


def find_phrases(terms: list[Term], tags: Set[Tag], end: Term) -> list[Phrase]:
    """The phrases of one sentence, with their scope still to be resolved. ``tags`` are those of its terms."""
    if not tags.isdisjoint(NEEDS_SETTLING):
        phrases = _cut(settle_cues(terms, end))
    elif not tags.isdisjoint(LINKS):
        phrases = _cut(terms)
    else:
        phrases = [Phrase(None, terms.copy(), set(tags), sum(map(_UNKNOWN_BEFORE, terms)))]
    phrases[-1].unknown += end.unknown
    phrases[-1].end_place = end.place
    if len(phrases) > 1:
        phrases = _absorb_modifiers(phrases)
    if tags.isdisjoint(_MAY_ONLY_DESCRIBE):
        return phrases
    for at, phrase in enumerate(phrases):
        if not phrase.tags.isdisjoint(_MAY_ONLY_DESCRIBE):
            is_normal = phrase.link is Tag.AND and Tag.NORMAL in phrases[at - 1].tags
            _drop_what_only_describes(phrase, [] if is_normal else phrases[at + 1 : at + 2])
    return phrases


def _cut(terms: list[Term]) -> list[Phrase]:
    phrase = Phrase(None, [], set())
    phrases = [phrase]
    for at, term in enumerate(terms):
        tag = term.tag
        phrase.unknown += term.unknown
        if tag in _MAY_END_A_PHRASE:
            phrase.end_place = term.place
            if tag in LINKS:
                phrase = _follow_link(phrases, terms, at)
                continue
            phrase = _follow_negator(phrases, terms, at)
        phrase.terms.append(term)
        phrase.tags.add(tag)
    return phrases


def _follow_link(phrases: list[Phrase], terms: list[Term], at: int) -> Phrase:
    """Open a phrase if this link ends the last. Returns the phrase that goes on."""
    phrase, link = phrases[-1], terms[at].tag
    if phrase.terms and phrase.terms[-1].tag in _QUALIFIERS and _pairs_sides(phrase.terms[-1], terms[at:]):
        return phrase
    if phrase.terms or phrase.unknown or phrase.link is Tag.WITHOUT:
        phrases.append(Phrase(link, [], set()))
    elif link is Tag.WITHOUT or not (phrase.link is Tag.BUT or link is Tag.COMMA):
        phrase.link = link  # of two links in a row, the one that says more
    return phrases[-1]


def _follow_negator(phrases: list[Phrase], terms: list[Term], at: int) -> Phrase:
    """Open a phrase if this negator is not about the last one's lesion. Returns the phrase that it belongs to."""
    phrase = phrases[-1]
    if phrase.states and _governs_next(terms, at):
        phrases.append(Phrase(Tag.WITH, [], set()))
    elif terms[at].tag is Tag.NOT and Tag.REACHING in phrase.tags and (reach := _reach_after_a_lesion(phrase)):
        phrase.remove({Tag.REACHING, Tag.SURFACE})
        phrases.append(Phrase(Tag.WITH, reach, {term.tag for term in reach}))
    return phrases[-1]


def _drop_what_only_describes(phrase: Phrase, following: list[Phrase]) -> None:
    if phrase.tags >= _TO_THE_CARTILAGE:
        surfaces = {term.place for term in phrase.terms if term.tag is Tag.SURFACE}
        if all(term.place in surfaces for term in phrase.terms if term.tag is Tag.CARTILAGE):
            phrase.remove({Tag.CARTILAGE})  # "reaching both articular surfaces" is not about cartilage
    if (
        Tag.SIGNAL in phrase.tags
        and phrase.tags.isdisjoint(_MAKES_SIGNAL_A_LESION)
        and not any(Tag.SURFACE in other.tags for other in following)
    ):
        phrase.remove({Tag.SIGNAL})  # "normal in shape and signal"


def _pairs_sides(side: Term, rest: list[Term]) -> bool:
    """Whether the links that open ``rest`` make one qualifier, "medial and lateral". A comma does so only in a list."""
    tags = [term.tag for term in rest[:3]]
    if tags[:2] in ([Tag.COMMA, Tag.AND], [Tag.COMMA, Tag.OR]):
        tags = tags[1:]
    if len(tags) < 2 or tags[0] not in LIST_LINKS or (tags[0] is Tag.COMMA and tags[-1] not in LIST_LINKS):
        return False
    return {side.tag, tags[1]} in _OPPOSITES


def _governs_next(terms: list[Term], at: int) -> bool:
    """Whether a negator has something after it to deny, before the next link."""
    for term in terms[at + 1 :]:
        if term.tag in LINKS:
            break
        if term.tag in LESIONS or term.tag in (Tag.REACHING, Tag.SURFACE):
            return True
    return False


def _reach_after_a_lesion(phrase: Phrase) -> list[Term]:
    """In the German word order, "the fracture reaches the surface not", the terms that the negator is about."""
    reach = [term for term in phrase.terms if term.tag in (Tag.REACHING, Tag.SURFACE)]
    named_before = any(term.tag in LESIONS and term.place < reach[0].place for term in phrase.terms)
    return reach if named_before and Tag.SEEN not in phrase.tags else []


def _absorb_modifiers(phrases: list[Phrase]) -> list[Phrase]:
    """A phrase such as ", grade 3" or "reaching the bone" belongs to the lesion before it, or else to the next."""
    kept: list[Phrase] = []
    for at, phrase in enumerate(phrases):
        if not _only_modifies(phrase):
            kept.append(phrase)
            continue
        following = phrases[at + 1] if at + 1 < len(phrases) else None
        if phrase.link is Tag.WITHOUT or (kept and kept[-1].link is Tag.WITHOUT and phrase.link is Tag.OR):
            kept.append(phrase)
        elif kept and kept[-1].states and not _describes_an_unknown(phrase):
            host = kept[-2] if kept[-1].link is Tag.WITHOUT and len(kept) > 1 and phrase.link is Tag.COMMA else kept[-1]
            host.add(*(term for term in phrase.terms if term.tag is not Tag.SEEN))
        elif following and following.link in LIST_LINKS and not phrase.unknown:
            following.link = phrase.link
            following.terms[:0] = phrase.terms
            following.tags |= phrase.tags
        else:
            kept.append(phrase)
    return kept


def _describes_an_unknown(phrase: Phrase) -> bool:
    """In "with a large thing that we lack", the adjective is the thing's. Sizes and grades are still the lesion's."""
    return phrase.link in (Tag.WITH, Tag.AND) and phrase.unknown > 0 and phrase.tags.isdisjoint(_MEASURES)


def _only_modifies(phrase: Phrase) -> bool:
    if phrase.tags.isdisjoint(MODIFIERS) or phrase.states or phrase.tags & NEGATORS:
        return False
    return phrase.tags.isdisjoint(_PLACING - _DEPTH if phrase.tags & {Tag.REACHING, Tag.SURFACE} else _PLACING)
