"""Settling the words of negation and doubt that mean nothing certain until their neighbours are known."""

from dataclasses import replace

from kneekit.reports.lexicons.tags import (
    LESIONS,
    LIGAMENTS,
    LINKS,
    NEGATION,
    NEGATORS,
    PREDICATES,
    SIDES,
    Tag,
    Term,
    first_clause,
)

CUE_REACH = 3  # places between a negator and the verb that it negates

_TWO_USES = frozenset({Tag.NOR, Tag.NON, Tag.NONE, Tag.VANISHED})
NEEDS_SETTLING = NEGATION | {Tag.EXCLUDED}
_OPENS_A_CUE = frozenset({Tag.NOT, Tag.WITHOUT})
_INSIDE_A_VERB = frozenset({Tag.NOT, Tag.POSSIBLE, Tag.SEEN, Tag.COMPLETE, Tag.WITH, Tag.TRACED})
_HEALS = frozenset({Tag.EFFUSION, Tag.FLUID, Tag.OEDEMA, Tag.CONTUSION, Tag.CYST, Tag.SYNOVITIS, Tag.INCIDENTAL})
_WEARS = frozenset({Tag.CARTILAGE, Tag.MENISCUS, Tag.CRUCIATE})
_CAN_BE_DENIED = PREDICATES | {Tag.SEEN, Tag.LIKEWISE, Tag.REACHING}
_CONTRASTED = LIGAMENTS | SIDES | {Tag.MENISCUS, Tag.ANTERIOR, Tag.POSTERIOR, Tag.PAIR}


def is_bare_denial(tags: set[Tag]) -> bool:
    """Whether these are only a ligament or a meniscus and a negator, with what is denied left out: "the ACL is not"."""
    return len(tags) > 1 and tags - _CONTRASTED in ({Tag.NOT}, {Tag.NON})


def settle_cues(terms: list[Term], end: Term) -> list[Term]:
    """One sentence's terms, in which the only negators left are ``not``, ``unseen`` and ``without``."""
    if not _TWO_USES.isdisjoint([term.tag for term in terms]):
        uses = [_use(terms, at, end) if term.tag in _TWO_USES else term.tag for at, term in enumerate(terms)]
        terms = [term if use is term.tag else term.retagged(use) for term, use in zip(terms, uses, strict=True) if use]
    return _drop_however(_join_verbs(terms), end)


def _drop_however(terms: list[Term], end: Term) -> list[Term]:
    """In "a tear is, however, not seen", the link parts nothing: a bare negated verb is all that follows it."""
    at = len(terms) - (2 if terms and terms[-1].tag is Tag.REACHING else 1)
    if at < 2 or terms[at].tag not in NEGATORS or terms[at].unknown or end.unknown:
        return terms
    for link in ([Tag.COMMA, Tag.BUT, Tag.COMMA], [Tag.BUT]):
        if [term.tag for term in terms[:at][-len(link) :]] == link:
            return terms[: at - len(link)] + terms[at:]
    return terms


def _use(terms: list[Term], at: int, end: Term) -> Tag | None:
    """What a word with two uses means here; None if it does not bear on a finding."""
    term = terms[at]
    before = [other.tag for other in terms[:at]]
    following = terms[at + 1] if at + 1 < len(terms) else end
    if term.tag is Tag.NOR:
        if before and before[-1] in NEGATORS and not term.unknown and LESIONS.isdisjoint(before[-2:]):
            return None  # it only repeats the negator, in languages that say "is not neither torn nor swollen"
        verb_follows = LESIONS.intersection(before) and any(other.tag in NEGATORS for other in terms[at:])
        if verb_follows or not NEGATION.isdisjoint(before):
            return Tag.OR
        stated = next((other.tag for other in terms[at + 1 :] if other.tag in PREDICATES), None)
        return Tag.NOT if stated in LESIONS and following.tag not in LINKS else None
    if term.tag is Tag.NON:
        of_an_adjective = following.unknown and LESIONS.intersection(before[-CUE_REACH:]) and before[-1] not in LINKS
        return None if of_an_adjective else Tag.NOT
    if term.tag is Tag.NONE:
        ahead = [other for other in terms[at + 1 :] if other.tag is not Tag.OR]  # "nil meniscal or ligament tear"
        clause = first_clause(terms[:at][::-1]) + first_clause(ahead)
        return Tag.NOT if following.unknown or not _CAN_BE_DENIED.isdisjoint(clause) else Tag.NORMAL
    if Tag.PARTIAL in (*before[-1:], following.tag):
        return None  # partly resolved, so still there
    subjects = [other for other in terms if other.tag in _HEALS or other.tag in _WEARS]
    subject = min(subjects, key=lambda other: abs(other.place - term.place), default=term)
    return Tag.MISSING if subject.tag in _WEARS else Tag.UNSEEN


def _join_verbs(terms: list[Term]) -> list[Term]:
    """Make one cue of "not ... seen", and of "not ... excluded", which is a hedge and no negation."""
    joined: list[Term] = []
    skip_to = 0
    for at, term in enumerate(terms):
        if at < skip_to:
            continue
        if term.tag in _OPENS_A_CUE:
            negator = term
            opens_a_clause = not term.unknown and (not at or terms[at - 1].tag in LINKS)
            for ahead, verb in enumerate(terms[at + 1 : at + 2 + CUE_REACH], at + 1):
                gap = verb.place - negator.place
                if verb.tag is Tag.EXCLUDED and gap <= CUE_REACH + 2:
                    term, skip_to = replace(negator, tag=Tag.POSSIBLE, end=verb.end), ahead + 1
                elif verb.tag is Tag.SEEN and verb.unknown and opens_a_clause:
                    break  # "no angulation is seen" denies the word that we lack
                elif verb.tag is Tag.SEEN and negator.tag in NEGATORS and gap <= CUE_REACH:
                    term, skip_to = Term(Tag.UNSEEN, negator.start, verb.end, verb.place, negator.unknown), ahead + 1
                elif verb.tag is Tag.WITH and gap <= 1:
                    skip_to = ahead + 1  # "not associated with"
                if verb.tag not in _INSIDE_A_VERB:
                    break
        elif term.tag is Tag.EXCLUDED:
            if joined and joined[-1].tag is Tag.POSSIBLE and joined[-1].start == term.start:
                continue  # with no negator before it, "rule out" is only a hedge
            term = term.retagged(Tag.UNSEEN)
        joined.append(term)
    return joined
