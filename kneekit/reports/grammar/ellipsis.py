"""Putting back together a statement that is broken up by brackets or "otherwise", or is left half unsaid."""

from kneekit.reports.grammar.clauses import NAMED_LESIONS, clause_around, places_of, reworded
from kneekit.reports.lexicons.tags import (
    DEGREES,
    LINKS,
    MODIFIERS,
    NEGATION,
    NORMALITY,
    PREDICATES,
    SIDES,
    SITES,
    Tag,
    Term,
    tags_of,
)

_PLACES = SITES | SIDES | {Tag.ANTERIOR, Tag.POSTERIOR}
_PAIRED = frozenset({Tag.MENISCUS, Tag.COLLATERAL, Tag.CRUCIATE, Tag.TIBIOFEMORAL, Tag.CARTILAGE})
_STATEMENTS = NAMED_LESIONS | NORMALITY
_SAYS_SOMETHING = PREDICATES | NEGATION
_BREAKS = frozenset({Tag.BUT, Tag.COMMA})


def close_brackets(terms: list[Term], text: str) -> list[Term]:
    """In "the meniscus (its root is frayed) is torn", the subject gets its verb, and the brackets come last."""
    if text.find("(", terms[0].start, terms[-1].end) < 0:
        return terms
    commas = places_of(terms, {Tag.COMMA})
    opens = next((at for at in commas if text[terms[at].start] == "("), 0)
    closes = next((at for at in commas if at > opens and text[terms[at].start] == ")"), 0)
    if not opens or not closes or closes == len(terms) - 1:
        return terms
    inside = terms[opens + 1 : closes]
    before, after = tags_of(terms[clause_around(terms, opens - 1)]), tags_of(terms[clause_around(terms, closes + 1)])
    names_the_site = before.isdisjoint(_PLACES) and tags_of(inside) <= _PLACES
    if terms[closes + 1].tag in LINKS - {Tag.WITHOUT} and not names_the_site:
        return terms
    if before & PREDICATES and after & PREDICATES and before & _PLACES:
        return terms
    if after & DEGREES and tags_of(inside) & DEGREES - {Tag.SIZE} and after.isdisjoint(PREDICATES | _PLACES):
        return terms[:opens] + terms[closes + 1 :]  # "the effusion (small in May) is now large"
    if tags_of(inside).isdisjoint(PREDICATES | NEGATION | {Tag.POSSIBLE}):
        return terms[:opens] + inside + terms[closes + 1 :]
    whole = terms[:opens] + terms[closes + 1 :]
    if after & (NORMALITY | NEGATION) and tags_of(inside).isdisjoint(_PLACES):
        return whole  # the brackets hold what was once thought
    return [*whole, terms[opens], *inside]


def drop_otherwise(terms: list[Term], text: str) -> list[Term]:
    """In "the tendons are otherwise normal", only the tendons are."""
    for at in places_of(terms[:-1], {Tag.BUT}):
        before = tags_of(terms[:at])
        rest = tags_of(terms[at + 1 :])
        is_a_subject = before & SITES - {Tag.KNEE} and before.isdisjoint(PREDICATES | NEGATION | {Tag.BUT, Tag.NEAR})
        if (
            is_a_subject
            and rest & PREDICATES
            and rest.isdisjoint(_PLACES - {Tag.KNEE})
            and text[terms[at].start] != ";"
        ):
            return terms[:at] + terms[at + 1 :]
    return terms


def complete_contrast(terms: list[Term], text: str) -> list[Term]:
    """ "Unlike the medial, the lateral meniscus is not torn" says that the medial one is."""
    at = places_of(terms, {Tag.UNLIKE})[0]
    own = clause_around(terms, at)
    end = own.stop
    if tags_of(terms[:at]) & PREDICATES and tags_of(terms[at:]) & PREDICATES:
        return reworded(terms, terms[at], Tag.BUT)  # each has its own statement
    if tags_of(terms[at:end]) & PREDICATES:
        if tags_of(terms[end:]) & PREDICATES:
            return terms
        end = _end_of_name(terms, at + 1)
    other = terms[at + 1 : end]
    main = terms[:at] + terms[end + (end == own.stop) :]
    if at and terms[at - 1].tag is Tag.COMMA:
        main = terms[: at - 1] + main[at:]
    tags = tags_of(main)
    if not tags & PREDICATES or tags_of(other).isdisjoint(_PLACES):
        return terms
    if not (tags & NEGATION and tags & NAMED_LESIONS) or tags & NORMALITY:
        return main
    return [*main, terms[at].retagged(Tag.BUT), *other, *_said_again(main, other, DEGREES)]


def _end_of_name(terms: list[Term], start: int) -> int:
    """Where the name of one structure ends: at a second side or noun, or at any other term."""
    seen: set[Tag] = set()
    for at, term in enumerate(terms[start:], start):
        if term.tag not in _PLACES or term.tag in seen or (term.tag in SIDES and seen & SIDES):
            return at
        seen.add(term.tag)
    return len(terms)


def complete_answer(terms: list[Term], text: str) -> list[Term]:
    """The lesion that is left unsaid in "none in the femur, but in the tibia there is" and "the lateral one too"."""
    last_statement = max(places_of(terms, _SAYS_SOMETHING), default=len(terms))
    for at in range(last_statement + 1, len(terms)):
        if terms[at].tag not in _BREAKS and terms[at].tag is not Tag.AND:
            continue
        first, rest = terms[:at], terms[at + 1 :]
        said, tags = tags_of(first), tags_of(rest)
        if not said & _STATEMENTS or not tags & _PLACES:
            continue
        statement = first[clause_around(first, places_of(first, _STATEMENTS)[-1], _BREAKS)]
        is_denied = not tags_of(statement).isdisjoint(NEGATION)
        answer = [term for term in rest if term.tag not in LINKS and term.tag not in (Tag.LIKEWISE, Tag.TOO)]
        is_plain = sum(term.unknown for term in rest) <= 1
        says_yes = Tag.SEEN in tags and (rest[0].tag is not Tag.SEEN or terms[at].tag is Tag.BUT)
        if is_plain and (says_yes and tags_of(statement) & NAMED_LESIONS if is_denied else Tag.TOO in tags):
            kept = frozenset() if tags & DEGREES else DEGREES - {Tag.SIZE}
            return [*first, terms[at].retagged(Tag.BUT), *answer, *_said_again(statement, answer, kept)]
    return terms


def _said_again(statement: list[Term], subject: list[Term], degrees: frozenset[Tag]) -> list[Term]:
    """A statement's lesion, with its noun if the new subject is only a side, placed after that subject."""
    wanted = _STATEMENTS | (MODIFIERS - DEGREES) | degrees | {Tag.MARROW, Tag.CARTILAGE}
    if tags_of(subject).isdisjoint(SITES):
        wanted |= _PAIRED
    last = subject[-1]
    return [Term(term.tag, last.start, last.end, last.place + 1) for term in statement if term.tag in wanted]
