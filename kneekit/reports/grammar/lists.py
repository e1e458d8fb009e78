"""Sharing one statement along a list of sites, as in "tear of the ACL and the MCL"."""

from bisect import bisect

from kneekit.reports.grammar.phrases import Phrase
from kneekit.reports.lexicons.tags import (
    COMPARTMENTS,
    DEGREES,
    GRADES,
    LIST_LINKS,
    MODIFIERS,
    NEGATORS,
    NORMALITY,
    PREDICATES,
    Tag,
)

MOST_UNKNOWN = 2  # words; a site with more around it is probably the subject of a statement that we cannot read

_SHARED = PREDICATES | MODIFIERS | {Tag.CARTILAGE, Tag.MARROW}
_SHARED_BUT_DEGREES = _SHARED - DEGREES
_THROUGH_A_MENISCUS = frozenset({Tag.REACHING, Tag.SURFACE, Tag.MENISCUS})
_PLACED = frozenset({Tag.MEDIAL, Tag.LATERAL, Tag.CRUCIATE, Tag.PATELLOFEMORAL, Tag.OTHER})
_GRADES = frozenset(GRADES)
_BONY = COMPARTMENTS | {Tag.BONE}


def share_statements(phrases: list[Phrase]) -> None:
    """Give each phrase that only names a site the statement of the list that it belongs to."""
    if len(phrases) > 1:
        _share(phrases)
    for phrase in phrases:
        # "MCL: grade 2" and "reaching the surface of the meniscus" describe a lesion that is left unsaid.
        if PREDICATES.isdisjoint(phrase.tags) and (phrase.tags & _GRADES or phrase.tags >= _THROUGH_A_MENISCUS):
            phrase.add(phrase.terms[-1].retagged(Tag.LESION))


def _share(phrases: list[Phrase]) -> None:
    stating = [at for at, phrase in enumerate(phrases) if not PREDICATES.isdisjoint(phrase.tags)]
    if len(stating) in (0, len(phrases)):
        return
    hosts = {at: _host(phrases, at, stating) for at, phrase in enumerate(phrases) if _only_names(phrase)}
    for at, host in hosts.items():
        if host is not None:
            phrase = phrases[at]
            shared = _SHARED_BUT_DEGREES if phrase.tags & DEGREES else _SHARED
            if phrase.link is Tag.AND and not phrase.tags & DEGREES and hosts.get(at - 1) is host:
                host = phrases[at - 1]  # "mild in this compartment and that one"
            phrase.add(*[term for term in host.terms if term.tag in shared])
            phrase.denied |= host.denied
            phrase.hedged |= host.hedged


def _only_names(phrase: Phrase) -> bool:
    """A negator that denied nothing has a statement of its own, which we cannot read: "the ACL is not assessed"."""
    return bool(phrase.sites) and not phrase.states and (phrase.denied or NEGATORS.isdisjoint(phrase.tags))


def _opens_another_statement(before: Phrase, links: list[Tag | None], last: Phrase) -> bool:
    """After "the patella is worn," a list that ends in words that we lack has a verb of its own."""
    is_a_lesion = not before.denied and before.tags.isdisjoint(NORMALITY)
    return is_a_lesion and not before.lesion_first and links[0] is Tag.COMMA and last.unknown >= MOST_UNKNOWN


def _host(phrases: list[Phrase], at: int, stating: list[int]) -> Phrase | None:
    """The phrase whose statement a site shares. ``stating`` lists the phrases that have one."""
    phrase = phrases[at]
    bony = all(site.kind in _BONY for site in phrase.sites)
    next_up = bisect(stating, at)
    before = stating[next_up - 1] if next_up else None
    after = stating[next_up] if next_up < len(stating) else None
    links_back = [] if before is None else [other.link for other in phrases[before + 1 : at + 1]]
    links_on = [] if after is None else [other.link for other in phrases[at + 1 : after + 1]]
    rest_of_list = [other.link for other in phrases[at + 1 : after]]

    backwards = None
    if before is not None and (phrase.unknown <= MOST_UNKNOWN or bony) and (bony or Tag.SEEN not in phrase.tags):
        closed = any(link in (Tag.AND, Tag.OR) for link in links_back + rest_of_list)
        if (
            LIST_LINKS.issuperset(links_back)
            and (closed or bony or phrases[before].denied or phrases[before].tags & {Tag.NORMAL, Tag.INTACT})
        ) or (bony and phrase.link in (Tag.WITH, Tag.BUT) and not phrases[before].sites):
            backwards = phrases[before]
    if backwards and after is None and _opens_another_statement(backwards, links_back, phrases[-1]):
        return None
    if after is None or not LIST_LINKS.issuperset(links_on[:-1]):
        return backwards

    host = phrases[after]
    is_a_part = phrase.tags & _PLACED <= host.tags & {Tag.PATELLOFEMORAL} and not host.tags.isdisjoint(_PLACED)
    if is_a_part and phrase.link is Tag.COMMA and links_on[-1] is Tag.AND and host.terms[0].tag not in PREDICATES:
        return host  # "..., body and root of the medial meniscus normal"
    if links_on[-1] in LIST_LINKS:
        if host.lesion_first and host.sites and backwards:
            return backwards
        if host.lesion_first and host.sites and not (bony and host.link is Tag.COMMA and host.denied):
            return None
    elif links_on[-1] not in (Tag.WITH, Tag.WITHOUT) or host.sites:
        return backwards
    calls_normal = host.denied and links_on[-1] is Tag.WITHOUT and Tag.ABNORMAL in host.tags
    if backwards and backwards.lesion_first and not calls_normal:
        bound_back = Tag.AND in links_back or Tag.OR in links_back
        return backwards if bound_back or set(links_on) == {Tag.COMMA} else host
    return host
