"""Working out which structures a phrase names: pairing sides with nouns, and filling in what is left unsaid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from kneekit.reports.grammar.phrases import AnatomicalSite, Phrase
from kneekit.reports.lexicons.tags import COMPARTMENTS, LIGAMENTS, LIST_LINKS, NORMALITY, SIDES, SITES, Tag, Term

SIDE_REACH = 5  # places between a side and its noun


_TAKES_A_SIDE = frozenset({Tag.COLLATERAL, Tag.LIGAMENT, Tag.MENISCUS, Tag.TIBIOFEMORAL, Tag.PATELLOFEMORAL, Tag.OTHER})
_PAIRS_OR_MERGES = SIDES | {Tag.PAIR, Tag.CRUCIATE, Tag.LIGAMENT, Tag.TIBIOFEMORAL}
_PAIRED = frozenset({Tag.COLLATERAL, Tag.MENISCUS, Tag.TIBIOFEMORAL})
_BORROWS = _PAIRED | {Tag.CARTILAGE, Tag.LIGAMENT}
_NAMES_A_LIGAMENT = frozenset({Tag.CRUCIATE, Tag.COLLATERAL, Tag.OTHER})
_ENDS = frozenset({Tag.ANTERIOR, Tag.POSTERIOR})
_IMPLY_A_CRUCIATE = _ENDS | {Tag.GRAFT}
_OF_A_COMPARTMENT = frozenset(
    {Tag.CARTILAGE, Tag.BONE, Tag.MARROW, Tag.CHONDROPATHY, Tag.OSTEOARTHRITIS, Tag.OSTEOPHYTE, Tag.NARROWING}
)
_NO_SIDE: frozenset[Tag] = frozenset()
_ONE_SIDE = {side: frozenset({side}) for side in SIDES}


@dataclass(slots=True)
class Context:
    """What earlier text has set up for a sentence."""

    heading: list[AnatomicalSite] = field(default_factory=list)
    region: list[AnatomicalSite] = field(default_factory=list)
    """A compartment heading, which outlives the headings nested under it."""
    previous: list[AnatomicalSite] = field(default_factory=list)
    """What the sentence before was about."""


def find_sites(phrases: list[Phrase], context: Context) -> None:
    """Set ``sites`` on the phrases of one sentence."""
    loose = list(map(_name_sites, phrases))
    borrowers = []
    for at, phrase in enumerate(phrases):
        if loose[at]:
            kind = _unsaid_noun(phrases, at, context)
            phrase.sites.append(AnatomicalSite(kind, frozenset([term.tag for term in loose[at]]), loose[at][0]))
        if not phrase.tags.isdisjoint(_IMPLY_A_CRUCIATE):
            phrase.sites += _unsaid_ligament(phrases, at, context)
        for site in phrase.sites:
            if not site.sides and site.kind in _BORROWS and not _BORROWS.isdisjoint(phrase.tags):
                borrowers.append(at)
                break
    for at in borrowers:
        phrases[at].sites = [whole for site in phrases[at].sites for whole in _completed(site, phrases, at, context)]


def _name_sites(phrase: Phrase) -> list[Term]:
    """Pair each side with the nearest noun. Returns the sides that have none."""
    tags = phrase.tags
    nouns, named = [], []
    for term in phrase.terms:
        if term.tag in SITES:
            nouns.append(term)
        elif term.tag in SIDES:
            named.append(term)
    if tags.isdisjoint(_PAIRS_OR_MERGES):
        for noun in nouns:
            phrase.sites.append(AnatomicalSite(noun.tag, _NO_SIDE, noun))
        return []
    if Tag.LIGAMENT in tags:
        if not tags.isdisjoint(_NAMES_A_LIGAMENT):
            nouns = [noun for noun in nouns if noun.tag is not Tag.LIGAMENT]
        elif Tag.PATELLOFEMORAL in tags:  # the patellar and patellofemoral ligaments
            nouns = [noun.retagged(Tag.OTHER) for noun in nouns if noun.tag is Tag.LIGAMENT]
    if len(nouns) == len(named) == 1 and nouns[0].tag in _TAKES_A_SIDE and _in_reach(named[0], nouns[0]):
        phrase.sites = [AnatomicalSite(nouns[0].tag, _ONE_SIDE[named[0].tag], nouns[0])]  # the usual case
        return []
    groups = _side_groups(phrase.terms, SIDES) if named else []
    sides = _pair(groups, [noun for noun in nouns if noun.tag in _TAKES_A_SIDE]) if groups else {}
    if Tag.CRUCIATE in tags:
        sides |= _pair(_side_groups(phrase.terms, _ENDS), [noun for noun in nouns if noun.tag is Tag.CRUCIATE])
    sided = {noun.tag for noun in nouns if id(noun) in sides} if sides else set()
    for noun in nouns:
        if id(noun) in sides:
            phrase.sites.append(AnatomicalSite(noun.tag, sides[id(noun)], noun))
        elif noun.tag not in sided and not (noun.tag is Tag.TIBIOFEMORAL and _only_says_where(noun, nouns)):
            phrase.sites.append(AnatomicalSite(noun.tag, SIDES if _is_a_pair(noun, phrase) else _NO_SIDE, noun))
    return [term for group in groups for term in group] if groups and sided <= {Tag.CRUCIATE} else []


def _in_reach(side: Term, noun: Term) -> bool:
    return abs(side.place - noun.place) <= SIDE_REACH


def _is_a_pair(noun: Term, phrase: Phrase) -> bool:
    if noun.tag not in _PAIRED or Tag.PAIR not in phrase.tags:
        return False
    surfaces = {term.place for term in phrase.terms if term.tag is Tag.SURFACE}  # "in the horn, to both surfaces"
    return any(
        term.tag is Tag.PAIR and abs(noun.place - term.place) <= 1 and term.place + 1 not in surfaces - {noun.place}
        for term in phrase.terms
    )


def _only_says_where(noun: Term, nouns: list[Term]) -> bool:
    """ "Compartment" in "patellofemoral compartment" and "all three compartments" is not a second site."""
    return any(other.tag in COMPARTMENTS and other.tag is not noun.tag for other in nouns)


def _side_groups(terms: list[Term], tags: frozenset[Tag]) -> list[list[Term]]:
    """Runs of sides, as in "medial and lateral", whose conjunction has been dropped."""
    groups: list[list[Term]] = []
    for at, term in enumerate(terms):
        if term.tag in tags:
            if groups and terms[at - 1] is groups[-1][-1] and term.place - terms[at - 1].place > 1:
                groups[-1].append(term)
            else:
                groups.append([term])
    return groups


def _pair(groups: list[list[Term]], nouns: list[Term]) -> dict[int, frozenset[Tag]]:
    """Sides by the ``id`` of their noun. Ties go from left to right, which suits adjectives on either side."""
    if not groups or not nouns:
        return {}
    if len(groups) == len(nouns) == 1 and _in_reach(groups[0][0], nouns[0]):
        return {id(nouns[0]): frozenset([term.tag for term in groups[0]])}  # the usual case, which needs no sorting
    gaps = sorted(
        (min(abs(term.place - noun.place) for term in group), which, at)
        for which, group in enumerate(groups)
        for at, noun in enumerate(nouns)
    )
    sides: dict[int, frozenset[Tag]] = {}
    used = set()
    for gap, which, at in gaps:
        if gap <= SIDE_REACH and which not in used and id(nouns[at]) not in sides:
            sides[id(nouns[at])] = frozenset(term.tag for term in groups[which])
            used.add(which)
    return sides


def _unsaid_noun(phrases: list[Phrase], at: int, context: Context) -> Tag:
    """What a side without a noun is the side of, as in "medial meniscus torn, the lateral intact"."""
    phrase = phrases[at]
    earlier = [site.kind for before in phrases[:at] for site in before.sites]
    if Tag.TIBIOFEMORAL not in earlier and phrase.link is not Tag.AND:
        nearest = earlier or [site.kind for site in context.heading]
        if Tag.PATELLOFEMORAL in nearest and Tag.BONE not in phrase.tags and not phrase.tags & {Tag.OSTEOARTHRITIS}:
            return Tag.PATELLOFEMORAL
    if phrase.tags.isdisjoint(_OF_A_COMPARTMENT):
        later = [site.kind for after in phrases[at + 1 : at + 2] if not phrase.states for site in after.sites]
        for kind in (*reversed(earlier), *later, *(site.kind for site in (*context.heading, *context.previous))):
            if kind in _PAIRED or kind is Tag.OTHER:
                return kind
            if kind in _OF_A_COMPARTMENT or kind in COMPARTMENTS:
                break
    return Tag.TIBIOFEMORAL


def _unsaid_ligament(phrases: list[Phrase], at: int, context: Context) -> list[AnatomicalSite]:
    """ "The graft" is of the ligament last named, or else of the ACL. So is "the anterior" after the posterior."""
    phrase = phrases[at]
    for site in phrase.sites:
        if site.kind not in (Tag.BONE, Tag.CAVITY):
            return []
    cue = next(term for term in phrase.terms if term.tag in _IMPLY_A_CRUCIATE)
    around = [site for other in (*reversed(phrases[:at]), *phrases[at + 1 : at + 2]) for site in other.sites]
    if Tag.GRAFT in phrase.tags:
        named = [site for site in around + context.heading if site.kind in LIGAMENTS or site.kind is Tag.OTHER]
        return [replace(named[0], term=cue) if named else AnatomicalSite(Tag.CRUCIATE, _NO_SIDE, cue)]
    nearest = (around + context.previous + context.heading)[:1]
    if nearest and nearest[0].kind is Tag.CRUCIATE and phrase.terms[0] is cue and not cue.unknown and not phrase.sites:
        return [AnatomicalSite(Tag.CRUCIATE, frozenset({cue.tag}), cue)]
    return []


def _completed(site: AnatomicalSite, phrases: list[Phrase], at: int, context: Context) -> list[AnatomicalSite]:
    """A site that lacks its side, or cartilage that lacks its compartment, takes it from the nearest that has one."""
    if site.sides or site.kind not in _BORROWS:
        return [site]
    if site.kind is Tag.CARTILAGE and any(other.kind in COMPARTMENTS for other in phrases[at].sites):
        return []
    if (
        site.kind is Tag.CARTILAGE
        and phrases[at].link is Tag.BUT
        and not context.heading
        and _calls_normal(phrases, at)
    ):
        return [site]  # "the remaining cartilage is normal"
    for sites in _nearest_first(phrases, at, context):
        if found := list(_lent(site, sites)):
            return found
    if site.kind in _PAIRED:
        earlier = [other for before in reversed(phrases[: at + 1]) for other in before.sites]
        previous = [] if _calls_normal(phrases, at) or site.kind is Tag.COLLATERAL else context.previous
        same = _PAIRED if Tag.LIKEWISE in phrases[at].tags else (Tag.TIBIOFEMORAL,)  # "in the same compartment"
        for lender in (*earlier, *context.heading, *context.region, *previous):
            if lender.sides and (lender.kind in same or lender.term.tag in SIDES):
                return [replace(site, sides=lender.sides)]
    return [site]


def _calls_normal(phrases: list[Phrase], at: int) -> bool:
    stating = next((phrase for phrase in phrases[at:] if phrase.states), phrases[at])
    return stating.denied or not stating.tags.isdisjoint(NORMALITY)


def _lent(site: AnatomicalSite, lenders: Iterable[AnatomicalSite]) -> Iterator[AnatomicalSite]:
    for lender in lenders:
        if site.kind is Tag.CARTILAGE:
            if lender.kind in COMPARTMENTS:
                yield AnatomicalSite(lender.kind, lender.sides, site.term)
        elif site.kind is Tag.LIGAMENT:
            if lender.kind in LIGAMENTS - {Tag.LIGAMENT}:
                yield AnatomicalSite(lender.kind, lender.sides, site.term)
        elif lender.kind is site.kind and lender.sides:
            yield AnatomicalSite(site.kind, lender.sides, site.term)


def _nearest_first(phrases: list[Phrase], at: int, context: Context) -> Iterator[list[AnatomicalSite]]:
    phrase = phrases[at]
    following = phrases[at + 1 : at + 2]
    if at and phrase.link is Tag.AND and following and following[0].link is Tag.COMMA:
        yield from (before.sites for before in reversed(phrases[:at]))  # the "and" has closed this list
    if following and following[0].link in LIST_LINKS and not (following[0].states and phrase.states):
        yield following[0].sites  # "the body and the horn of the medial meniscus"
    yield from (before.sites for before in reversed(phrases[:at]))
    is_a_lesion = not _calls_normal(phrases, at)
    for after in phrases[at + 1 :]:
        if after.link is not Tag.BUT and not (is_a_lesion and after.link is Tag.COMMA and after.tags & NORMALITY):
            yield after.sites
    if len(context.heading) == 1 and context.heading[0].sides != SIDES:
        yield context.heading
    if phrase.states and is_a_lesion:
        yield context.previous
    yield context.heading
    yield context.region
