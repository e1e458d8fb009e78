"""Giving each lesion to its site, which turns the phrases of a sentence into claims about findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from kneekit.findings import FINDINGS
from kneekit.reports.grammar.phrases import AnatomicalSite, Phrase
from kneekit.reports.grammar.sites import Context
from kneekit.reports.lexicons.tags import (
    COMPARTMENTS,
    DEGREES,
    LIGAMENTS,
    LIST_LINKS,
    MODIFIERS,
    NORMALITY,
    PREDICATES,
    SITES,
    Tag,
    Term,
)

(ACL, MCL, MEDIAL_MENISCUS, LATERAL_MENISCUS, MEDIAL_OA, LATERAL_OA, PF_OA) = FINDINGS[:7]
(EFFUSION, SYNOVITIS, BAKER, CONTUSION, FRACTURE) = FINDINGS[7:]

DENIED = "denied"
UNSIDED = "unsided"
"""The claim names a meniscus, a ligament or a compartment without saying which."""
DISTANT = "distant"
"""The claim is about another bone than any that is broken."""

SPAN_REACH = 8  # places; a heading further off than this is left out of the evidence
AGAINST_THE_GRAIN = 2  # places added to a site on the unusual side of its lesion, and to one that is no target

_FIBROUS = LIGAMENTS | {Tag.MENISCUS, Tag.OTHER}
_SURFACES = COMPARTMENTS | {Tag.CARTILAGE}
_BONES = COMPARTMENTS | {Tag.BONE, Tag.MARROW, Tag.CORTEX}
_SPACES = frozenset({Tag.CAVITY, Tag.KNEE, Tag.POPLITEAL, Tag.OTHER})
_CAN_HAVE: dict[Tag, frozenset[Tag]] = {
    Tag.TEAR: _FIBROUS | {Tag.POPLITEAL, Tag.CARTILAGE, Tag.CORTEX},
    Tag.DEFORMITY: _FIBROUS | _BONES,
    Tag.MISSING: _FIBROUS | _SURFACES,
    Tag.FISSURE: _FIBROUS | _SURFACES | {Tag.CORTEX},
    Tag.SPRAIN: _FIBROUS,
    Tag.LESION: _FIBROUS | _SURFACES | _BONES,
    Tag.DEGENERATION: _FIBROUS | _SURFACES | {Tag.KNEE},
    Tag.SIGNAL: _FIBROUS | _SURFACES | _BONES,
    Tag.THICKENING: _FIBROUS | {Tag.SYNOVIUM, Tag.CARTILAGE},
    Tag.EXTRUSION: frozenset({Tag.MENISCUS}),
    Tag.LOSS: _FIBROUS | _SURFACES,
    Tag.FLUID: _SPACES | LIGAMENTS | {Tag.MENISCUS},
    Tag.DISTENSION: _SPACES | LIGAMENTS,
    Tag.CYST: frozenset({Tag.POPLITEAL}),
    Tag.OEDEMA: _FIBROUS | _BONES | {Tag.POPLITEAL},
    Tag.AVULSION: _FIBROUS | _BONES,
    Tag.SURGERY: _FIBROUS,
    Tag.INCIDENTAL: frozenset(),
    **dict.fromkeys((Tag.CHONDROPATHY, Tag.OSTEOARTHRITIS, Tag.OSTEOPHYTE, Tag.NARROWING), _SURFACES),
    **dict.fromkeys((Tag.ABNORMAL, *NORMALITY), SITES),
}
# These name their finding outright, unless the same phrase puts them in a structure that is no target.
_OUTRIGHT = {
    Tag.EFFUSION: EFFUSION,
    Tag.SYNOVITIS: SYNOVITIS,
    Tag.CONTUSION: CONTUSION,
    Tag.FRACTURE: FRACTURE,
    Tag.IMPACTION: FRACTURE,
}
_OF_THE_WHOLE_JOINT = frozenset({Tag.CHONDROPATHY, Tag.OSTEOARTHRITIS, Tag.OSTEOPHYTE})
_CARRIED_OVER = frozenset({Tag.TEAR, Tag.FISSURE, Tag.LOSS, Tag.CHONDROPATHY, Tag.DEFORMITY, Tag.SIGNAL})
_SAID_OF_IT = NORMALITY | {Tag.SPRAIN, Tag.EXTRUSION, Tag.THICKENING, Tag.DEGENERATION, Tag.AVULSION}
_NEEDS_A_SIDE = frozenset({Tag.MENISCUS, Tag.COLLATERAL, Tag.LIGAMENT, Tag.TIBIOFEMORAL, Tag.CARTILAGE, Tag.KNEE})
_WET = frozenset({Tag.FLUID, Tag.CYST, Tag.DISTENSION})
_BURSA_WALLS = frozenset({Tag.GASTROCNEMIUS, Tag.SEMIMEMBRANOSUS})
_SAYS_HOW_IT_IS = NORMALITY | {Tag.ABNORMAL}
_DESCRIBING = MODIFIERS | {Tag.CARTILAGE, Tag.MARROW, Tag.BONE, Tag.LIKELY}
_BY_SIDE = {
    Tag.MENISCUS: {Tag.MEDIAL: MEDIAL_MENISCUS, Tag.LATERAL: LATERAL_MENISCUS},
    Tag.TIBIOFEMORAL: {Tag.MEDIAL: MEDIAL_OA, Tag.LATERAL: LATERAL_OA},
    Tag.COLLATERAL: {Tag.MEDIAL: MCL},
    Tag.CRUCIATE: {Tag.ANTERIOR: ACL},
}
_BY_KIND = {
    Tag.PATELLOFEMORAL: (PF_OA,),
    Tag.TRICOMPARTMENTAL: (MEDIAL_OA, LATERAL_OA, PF_OA),
    Tag.CARTILAGE: (MEDIAL_OA, LATERAL_OA, PF_OA),
    Tag.CAVITY: (EFFUSION,),
    Tag.SYNOVIUM: (SYNOVITIS,),
    Tag.POPLITEAL: (BAKER,),
    Tag.MARROW: (CONTUSION,),
    Tag.CORTEX: (FRACTURE,),
    Tag.BONE: (CONTUSION, FRACTURE),
}


@dataclass(slots=True)
class Claim:
    """What one phrase says about one finding, as the features that the score table's rules test."""

    finding: str
    features: set[str]
    phrase: Phrase
    site_terms: list[Term]

    @property
    def size_mm(self) -> float:
        return max([term.size_mm for term in self.phrase.terms]) if Tag.SIZE in self.features else 0.0

    @property
    def span(self) -> tuple[int, int]:
        """The phrase, widened to a site that stands just outside it."""
        terms = self.phrase.terms
        start, end = terms[0].start, terms[0].end
        for term in terms:
            if term.start < start:
                start = term.start
            if term.end > end:
                end = term.end
        for term in self.site_terms:
            is_outside = term.start < start or term.end > end
            if is_outside and terms[0].place - SPAN_REACH <= term.place <= self.phrase.end_place + SPAN_REACH:
                start, end = min(start, term.start), max(end, term.end)
        return max(0, start), end


def find_claims(phrases: list[Phrase], context: Context) -> list[Claim]:
    """The claims of one sentence. The sites that they concern become ``context.previous``."""
    claims: list[Claim] = []
    subject: list[AnatomicalSite] = []
    for at, phrase in enumerate(phrases):
        if PREDICATES.isdisjoint(phrase.tags):
            continue
        by_finding: dict[str, Claim] = {}
        for term in phrase.terms:
            if term.tag not in PREDICATES:
                continue
            if term.tag not in _OUTRIGHT:
                sites = _sites_of(term, phrases, at, context)
                subject = sites if sites and sites[0].kind is not Tag.KNEE else subject
                for site in sites:
                    for finding in _findings(term.tag, site, phrase):
                        _claim(by_finding, finding, phrase, term.tag, site)
            elif _holds(term, phrases, at):
                _claim(by_finding, _OUTRIGHT[term.tag], phrase, term.tag)
            if term.tag is Tag.LESION and Tag.OSTEOCHONDRAL in phrase.tags:
                _claim(by_finding, FRACTURE, phrase, term.tag)
        claims += by_finding.values()
    context.previous = subject or [site for phrase in phrases for site in phrase.sites]
    return claims


def _claim(
    claims: dict[str, Claim], finding: str, phrase: Phrase, predicate: Tag, site: AnatomicalSite | None = None
) -> None:
    """Add a predicate and its site to the phrase's claim about a finding."""
    claim = claims.get(finding)
    if claim is None:
        claim = claims[finding] = Claim(finding, {*phrase.tags & _DESCRIBING}, phrase, [])
        if phrase.denied:
            claim.features.add(DENIED)
    claim.features.add(predicate)
    if site:
        claim.site_terms.append(site.term)
        claim.features.add(site.kind)
        if not site.sides and site.kind in _NEEDS_A_SIDE:
            claim.features.add(UNSIDED)


def _holds(lesion: Term, phrases: list[Phrase], at: int) -> bool:
    """A bruised muscle is no contusion, fluid in a bursa no effusion, and broken cartilage no fracture."""
    phrase = phrases[at]
    if lesion.tag is Tag.FRACTURE and not phrase.denied:
        return phrase.tags & (SITES | {Tag.OSTEOCHONDRAL}) != {Tag.CARTILAGE}
    if lesion.tag not in (Tag.CONTUSION, Tag.EFFUSION):
        return True
    rightful = _BONES if lesion.tag is Tag.CONTUSION else {Tag.CAVITY, Tag.KNEE}
    sites = phrase.sites
    if not sites and at and lesion.tag is Tag.CONTUSION and Tag.OEDEMA in phrases[at - 1].tags:
        sites = phrases[at - 1].sites  # "oedema of the skin, in keeping with a bruise"
    nearest = _nearest(lesion, [site for site in sites if site.kind in rightful or site.kind in _FIBROUS], phrase, 0)
    if Tag.MARROW in phrase.tags or Tag.CAVITY in phrase.tags or not nearest or nearest[0].kind in rightful:
        return True
    if lesion.tag is Tag.EFFUSION:
        first, last = sorted((nearest[0].term.place, lesion.place))
        degrees = {term.place for term in phrase.terms if term.tag in DEGREES and first < term.place < last}
        return nearest[0].kind is not Tag.OTHER or last - first - len(degrees) > 1
    return nearest[0].kind is Tag.CRUCIATE  # "bruises typical of an ACL injury"


def _sites_of(lesion: Term, phrases: list[Phrase], at: int, context: Context) -> list[AnatomicalSite]:
    phrase = phrases[at]
    able = _CAN_HAVE[lesion.tag]
    if lesion.tag in _WET and set().union(*[other.tags for other in phrases]) >= _BURSA_WALLS:
        return [AnatomicalSite(Tag.POPLITEAL, frozenset(), lesion)]
    if len(phrase.sites) == 1 and phrase.sites[0].kind in able:
        return phrase.sites  # the usual case
    if phrase.sites and (own := [site for site in phrase.sites if site.kind in able]):
        if len(own) == 1:
            return own
        precise = [site for site in own if site.kind is not Tag.KNEE] or own
        if lesion.tag in _SAYS_HOW_IT_IS and (phrase.denied or lesion.tag in NORMALITY):
            return precise
        if Tag.MARROW in phrase.tags and lesion.tag in (Tag.OEDEMA, Tag.SIGNAL):
            precise = [site for site in precise if site.kind in _BONES] or precise
        nearest = _nearest(lesion, precise, phrase, AGAINST_THE_GRAIN)
        if nearest[0].kind in _BONES or nearest[0].kind in _SURFACES:
            fibrous = [site for site in precise if site.kind in _FIBROUS and site.kind is not Tag.OTHER]
            if (
                fibrous
                and not phrase.tags & {Tag.CARTILAGE, Tag.MARROW, Tag.SUBCHONDRAL}
                and lesion.tag is not Tag.OEDEMA
            ):
                return _nearest(lesion, fibrous, phrase, AGAINST_THE_GRAIN)  # the bone only says where it attaches
            return [site for site in precise if site.kind not in _FIBROUS]
        return nearest
    if lesion.tag is Tag.TEAR and Tag.CYST in phrase.tags:
        return []  # a ruptured cyst
    if lesion.tag is not Tag.CYST or not phrase.sites:
        for sites in _elsewhere(lesion, phrases, at, context):
            if sites and (found := [site for site in sites if site.kind in able]):
                return [site for site in found if site.kind is not Tag.KNEE] or found
    if lesion.tag is Tag.OSTEOARTHRITIS and phrase.sites and phrase.sites[0].kind is Tag.OTHER:
        return []  # of the tibiofibular joint
    if lesion.tag in _OF_THE_WHOLE_JOINT or (
        lesion.tag is Tag.DEGENERATION and Tag.ABNORMAL in phrase.tags and not phrase.sites
    ):
        return [AnatomicalSite(Tag.CARTILAGE, frozenset(), lesion)]
    if lesion.tag is Tag.FLUID and all(site.kind in COMPARTMENTS for site in phrase.sites):
        return [AnatomicalSite(Tag.CAVITY if phrase.sites else Tag.KNEE, frozenset(), lesion)]
    return []


def _nearest(lesion: Term, sites: list[AnatomicalSite], phrase: Phrase, penalty: int) -> list[AnatomicalSite]:
    """The nearest site, with any others that the same word stands for."""
    if len(sites) < 2:
        return sites
    lesion_first = phrase.lesion_first

    def distance(site: AnatomicalSite) -> int:
        gap = site.term.place - lesion.place
        return abs(gap) + penalty * ((gap < 0 if lesion_first else gap > 0) + (site.kind is Tag.OTHER and abs(gap) > 1))

    best = min(sites, key=distance)
    return [site for site in sites if site.term is best.term]


def _elsewhere(lesion: Term, phrases: list[Phrase], at: int, context: Context) -> Iterator[list[AnatomicalSite]]:
    """Where to look for the site of a lesion whose own phrase has none, in order."""
    later = []
    for phrase in phrases[at + 1 :]:
        if phrase.link is Tag.BUT or (phrase.link is Tag.NEAR and lesion.tag not in (Tag.OEDEMA, Tag.FLUID)):
            break
        later.append(phrase)
    listed = later and later[0].link in (Tag.AND, Tag.OR) and later[0].denied == phrases[at].denied
    if listed and later[0].lesion_first and not (phrases[at].link is Tag.WITH and lesion.tag in _CARRIED_OVER):
        yield later[0].sites  # "thickening and oedema of the ligament"
    if later and later[0].link is Tag.NEAR:
        yield later[0].sites
    for phrase in reversed(phrases[:at]):
        if phrase.link is not Tag.NEAR:
            yield phrase.sites
    for phrase in later:
        if phrase.link in LIST_LINKS and not phrase.states and not (context.heading and Tag.OTHER in phrase.tags):
            yield phrase.sites
    carried = not phrases[at].sites and (lesion.tag in _CARRIED_OVER or _has_no_subject(lesion, phrases, at))
    if carried and len(context.heading) != 1:
        yield context.previous
    elif carried:
        yield [site for site in context.previous if site.kind is context.heading[0].kind]
    yield context.heading
    yield from (phrase.sites for phrase in later if phrase.lesion_first)
    yield context.region
    if carried:
        yield context.previous


def _has_no_subject(lesion: Term, phrases: list[Phrase], at: int) -> bool:
    """ "It is sprained" goes on about the last site, with or without its pronoun. An unknown word may be a subject."""
    return (
        lesion.tag in _SAID_OF_IT
        and phrases[0].link is None
        and not any(phrase.sites or phrase.unknown for phrase in phrases[: at + 1])
        and Tag.ABNORMAL not in phrases[at].tags  # "degenerative changes" are those of the whole joint
    )


def _findings(lesion: Tag, site: AnatomicalSite, phrase: Phrase) -> tuple[str, ...]:
    """The findings that a lesion of a site bears on."""
    if site.kind is Tag.OTHER:
        return ()
    if site.kind in _BONES and lesion not in NORMALITY:
        if lesion is Tag.OEDEMA or (lesion in (Tag.SIGNAL, Tag.LESION) and phrase.tags & {Tag.MARROW, Tag.TRABECULAR}):
            return (CONTUSION,)
        if lesion is Tag.AVULSION:
            return (FRACTURE,)
    if site.kind in _BY_SIDE:
        return _findings_by_side(site.kind, site.sides)
    if site.kind is Tag.KNEE:
        if lesion in _SAYS_HOW_IT_IS:
            may_mean_a_part = phrase.unknown or site.term.unknown or not phrase.tags.isdisjoint(SITES - {Tag.KNEE})
            return () if may_mean_a_part else FINDINGS
        return _BY_KIND[Tag.CARTILAGE] if lesion is Tag.DEGENERATION else (EFFUSION,)
    if site.kind is Tag.LIGAMENT:
        return (ACL, MCL) if not site.sides else (MCL,) if Tag.MEDIAL in site.sides else ()
    return _BY_KIND.get(site.kind, ())


@cache
def _findings_by_side(kind: Tag, sides: frozenset[Tag]) -> tuple[str, ...]:
    return tuple(finding for side, finding in _BY_SIDE[kind].items() if side in sides or not sides)
