"""Cutting a sentence into phrases, each of which is asserted, hedged or denied as a whole."""

from collections.abc import Set
from dataclasses import dataclass, field, replace

from kneekit.reports.tags import GRADES, LESIONS, LINKS, LIST_LINKS, MODIFIERS, PREDICATES, SIDES, SITES, Tag, Term

CUE_REACH = 3  # places between a negator and the verb that it negates

_PLACING = SITES | SIDES | {Tag.ANTERIOR, Tag.POSTERIOR}
_OPPOSITES = ({Tag.MEDIAL, Tag.LATERAL}, {Tag.ANTERIOR, Tag.POSTERIOR})
_INSIDE_A_VERB = frozenset({Tag.NOT, Tag.POSSIBLE, Tag.SEEN, Tag.COMPLETE, Tag.WITH, Tag.TRACED})
_NEGATORS = frozenset({Tag.NOT, Tag.UNSEEN})
_MEASURES = frozenset({Tag.SIZE, Tag.REACHING, *GRADES})
_MAKES_SIGNAL_A_LESION = LESIONS - {Tag.SIGNAL} | MODIFIERS
_HEALS = frozenset({Tag.EFFUSION, Tag.FLUID, Tag.OEDEMA, Tag.CONTUSION, Tag.CYST, Tag.SYNOVITIS, Tag.INCIDENTAL})
_WEARS = frozenset({Tag.CARTILAGE, Tag.MENISCUS, Tag.CRUCIATE})
_DEPTH = frozenset({Tag.BONE, Tag.MARROW, Tag.CARTILAGE})


@dataclass(frozen=True, slots=True)
class Site:
    kind: Tag
    sides: frozenset[Tag]
    term: Term


@dataclass(slots=True)
class Phrase:
    link: Tag | None
    """What joins it to the phrase before; None for the first."""
    terms: list[Term] = field(default_factory=list)
    tags: set[Tag] = field(default_factory=set)
    unknown: int = 0
    """Words in it that the lexicon lacks."""
    end_place: int = 0
    denied: bool = False
    hedged: bool = False
    sites: list[Site] = field(default_factory=list)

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
        return next(
            (term.tag in PREDICATES for term in self.terms if term.tag in PREDICATES or term.tag in SITES), False
        )


def find_phrases(terms: list[Term], end: Term) -> list[Phrase]:
    """The phrases of one sentence, with their scope still to be resolved."""
    phrases = [Phrase(None)]
    terms = _join_cues(_settle_negators(terms, end))
    for at, term in enumerate(terms):
        phrase = phrases[-1]
        phrase.unknown += term.unknown
        phrase.end_place = term.place
        if term.tag in LINKS:
            if 0 < at < len(terms) - 1 and term.tag in LIST_LINKS and _pairs_sides(terms, at):
                continue
            if phrase.terms or phrase.unknown or phrase.link is Tag.WITHOUT:
                phrases.append(Phrase(term.tag))
            elif phrase.link is not Tag.BUT or term.tag is Tag.WITHOUT:
                phrase.link = phrase.link if term.tag is Tag.COMMA else term.tag
            continue
        if term.tag in _NEGATORS and phrase.states and _governs_next(terms, at):
            phrases.append(phrase := Phrase(Tag.WITH))
        phrase.add(term)
    phrases[-1].unknown += end.unknown
    phrases[-1].end_place = end.place
    phrases = _absorb_modifiers(phrases)
    for phrase in phrases:
        if {Tag.REACHING, Tag.SURFACE, Tag.CARTILAGE} <= phrase.tags:
            surfaces = {term.place for term in phrase.terms if term.tag is Tag.SURFACE}
            if all(term.place in surfaces for term in phrase.terms if term.tag is Tag.CARTILAGE):
                phrase.remove({Tag.CARTILAGE})  # "reaching both articular surfaces" is not about cartilage
        if Tag.SIGNAL in phrase.tags and phrase.tags.isdisjoint(_MAKES_SIGNAL_A_LESION):
            phrase.remove({Tag.SIGNAL})  # "normal in shape and signal"
    return phrases


def _pairs_sides(terms: list[Term], at: int) -> bool:
    """ "Medial and lateral" is one qualifier. With a comma, it is so only in a longer list."""
    if terms[at].tag is Tag.COMMA and (at + 2 >= len(terms) or terms[at + 2].tag not in LIST_LINKS):
        return False
    return {terms[at - 1].tag, terms[at + 1].tag} in _OPPOSITES


def _governs_next(terms: list[Term], at: int) -> bool:
    """Whether a negator has something after it to deny, before the next link."""
    for term in terms[at + 1 :]:
        if term.tag in LINKS:
            break
        if term.tag in LESIONS or term.tag in (Tag.REACHING, Tag.SURFACE):
            return True
    return False


def _settle_negators(terms: list[Term], end: Term) -> list[Term]:
    """Decide what the negators with two uses mean here, and drop the links that join nothing."""
    settled: list[Term] = []
    for at, (term, following) in enumerate(zip(terms, [*terms[1:], end], strict=False)):
        last = settled[-1].tag if settled and not term.unknown else None
        if term.tag is Tag.NOR:
            continues = any(other.tag in _NEGATORS or other.tag is Tag.WITHOUT for other in settled)
            if (
                not continues
                and next((other.tag for other in terms[at + 1 :] if other.tag in PREDICATES), None) not in LESIONS
            ):
                continue
            term = replace(term, tag=Tag.OR if continues else Tag.NOT)
        elif term.tag is Tag.NON:
            if following.unknown and any(other.tag in LESIONS for other in settled[-CUE_REACH:]) and last not in LINKS:
                continue
            term = replace(term, tag=Tag.NOT)
        elif term.tag is Tag.VANISHED:
            subjects = [other for other in terms if other.tag in _HEALS or other.tag in _WEARS]
            subject = min(subjects, key=lambda other: abs(other.place - terms[at].place), default=term)
            if last is Tag.PARTIAL or following.tag is Tag.PARTIAL:
                continue
            term = replace(term, tag=Tag.MISSING if subject.tag in _WEARS else Tag.UNSEEN)
        elif term.tag is Tag.WITH and last in (Tag.WITHOUT, Tag.NOT):
            continue  # "not associated with"
        elif term.tag in (Tag.AND, Tag.OR) and last is Tag.COMMA:
            term = replace(term, unknown=settled.pop().unknown)
        settled.append(term)
    return settled


def _join_cues(terms: list[Term]) -> list[Term]:
    """ "Not ... seen" becomes one cue, and so does "not ... excluded", which is a hedge and no negation."""
    joined = []
    skip_to = 0
    for at, term in enumerate(terms):
        if at < skip_to:
            continue
        if term.tag in (Tag.NOT, Tag.WITHOUT):
            negator = term
            for ahead, verb in enumerate(terms[at + 1 : at + 2 + CUE_REACH], at + 1):
                if verb.tag is Tag.EXCLUDED and verb.place - negator.place <= CUE_REACH + 2:
                    term, skip_to = replace(negator, tag=Tag.POSSIBLE, end=verb.end), ahead + 1
                elif verb.tag is Tag.SEEN and negator.tag is Tag.NOT and verb.place - negator.place <= CUE_REACH:
                    term, skip_to = replace(negator, tag=Tag.UNSEEN, end=verb.end, place=verb.place), ahead + 1
                if verb.tag not in _INSIDE_A_VERB:
                    break
        joined.append(replace(term, tag=Tag.UNSEEN) if term.tag is Tag.EXCLUDED else term)
    return joined


def _absorb_modifiers(phrases: list[Phrase]) -> list[Phrase]:
    """A phrase such as ", grade 3" or "reaching the bone" belongs to the lesion before it, or else to the next."""
    kept: list[Phrase] = []
    for at, phrase in enumerate(phrases):
        placing = phrase.tags & _PLACING - (_DEPTH if phrase.tags & {Tag.REACHING, Tag.SURFACE} else set())
        loose = phrase.tags & MODIFIERS and not (placing or phrase.states or phrase.tags & _NEGATORS)
        following = phrases[at + 1] if at + 1 < len(phrases) else None
        if not loose or phrase.link is Tag.WITHOUT or (kept and kept[-1].link is Tag.WITHOUT and phrase.link is Tag.OR):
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
