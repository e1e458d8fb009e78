"""Negations that deny no finding: "no doubt", "no improvement", "hard to exclude" and "barely visible"."""

from itertools import pairwise

from kneekit.reports.grammar.clauses import (
    NAMED_LESIONS,
    clause_around,
    places_of,
    reworded,
    without_words,
)
from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.tags import DEGREES, GRADES, LINKS, NEGATION, Tag, Term, tags_of

NEGATOR_REACH = 4  # places between a negator and the word that it cancels

_NEGATES = NEGATION - {Tag.VANISHED}
_MAY_BE_A_CHANGE = frozenset({Tag.ABNORMAL, Tag.LOSS, Tag.INCREASED})
_ALSO_A_KIND_OF_CHANGE = frozenset({Tag.OSTEOARTHRITIS, Tag.CHONDROPATHY, Tag.OEDEMA, Tag.DEGENERATION, Tag.LOSS})
_HAS_AN_AMOUNT = frozenset({Tag.EFFUSION, Tag.FLUID, Tag.CYST, Tag.DISTENSION})
_NO_TRACE = frozenset({Tag.SIZE, Tag.LARGE, Tag.SEVERE, Tag.MODERATE, Tag.CHANGE, Tag.INCIDENTAL, Tag.REACHING})
_STRONG_LINKS = frozenset({Tag.BUT, Tag.COMMA})


def cancel_double_negation(terms: list[Term], text: str) -> list[Term]:
    """ "There is no doubt that", "not negligible" and "not without" assert what follows."""
    for at in places_of(terms, {Tag.DOUBT}):
        negation = _negation_of(terms, at)
        if negation:
            return without_words(terms, [terms[at], *negation])
    for first, second in pairwise(terms):
        if first.tag in (Tag.NOT, Tag.NON) and second.tag is Tag.WITHOUT and not second.unknown:
            return without_words(terms, [first, second])
    return terms


def drop_degree_of_change(terms: list[Term], text: str) -> list[Term]:
    """A "slightly decreased" effusion need not be slight."""
    degrees = [first for first, second in pairwise(terms) if first.tag in DEGREES and second.tag is Tag.CHANGE]
    return without_words(terms, [term for term in degrees if term.tag not in (Tag.SIZE, *GRADES, Tag.LARGE)])


def cancel_denied_change(terms: list[Term], text: str) -> list[Term]:
    """A lesion that shows "no improvement" or "no change" is still there."""
    for at, term in enumerate(terms):
        is_a_change = term.tag is Tag.CHANGE or (term.tag in _MAY_BE_A_CHANGE and _is_over_time(terms, at, text))
        negation = _negation_of(terms, at) if is_a_change else []
        if negation:
            degree = [other for other in terms[max(0, at - 2) : at] if other.tag is Tag.LARGE]  # "significant"
            return cancel_denied_change(without_words(terms, [term, *negation, *degree]), text)
    return terms


def _is_over_time(terms: list[Term], at: int, text: str) -> bool:
    """It is in "no change in the effusion", and is not in "no arthritic change" or "no changes of arthritis"."""
    word = terms[at]
    if not context_words("trend").fullmatch(text, word.start, word.end):
        return False
    clause = terms[clause_around(terms, at, LINKS - {Tag.WITHOUT})]
    lesions = [term for term in clause if term.tag in NAMED_LESIONS and term.start != word.start]
    tags = tags_of(clause)
    if not lesions or Tag.LIKELY in tags or any(term.tag is Tag.SIGNAL for term in clause):
        return False
    is_dated = context_words("since").search(text, max(0, terms[0].start - 40), terms[-1].end + 40) is not None
    if word.tag is Tag.INCREASED:
        return is_dated  # else "the fluid is not increased" denies an effusion
    lesion = min(lesions, key=lambda term: abs(term.place - word.place))
    if lesion.tag in _ALSO_A_KIND_OF_CHANGE and not is_dated and tags.isdisjoint(DEGREES - {Tag.LARGE}):
        return False
    if lesion.start > word.start:
        return len(text[word.end : lesion.start].split()) > 0
    negated_after = any(term.tag in _NEGATES and lesion.start < term.start < word.start for term in clause)
    return negated_after or context_words("in_the").search(text, lesion.start, lesion.end) is not None


def _negation_of(terms: list[Term], at: int) -> list[Term]:
    """The negator of a word, with its verb. It is none if a lesion or a link stands between them."""
    word = terms[at]
    for side in (terms[:at][::-1], terms[at + 1 :]):
        verbs: list[Term] = []
        for step, term in enumerate(side):
            if term.start == word.start:
                continue
            if abs(term.place - word.place) > NEGATOR_REACH:
                break
            if term.tag in _NEGATES and (term.start < word.start or term.tag not in (Tag.WITHOUT, Tag.NOR)):
                return [term, *verbs, *(verb for verb in side[step + 1 : step + 2] if verb.tag is Tag.SEEN)]
            if term.tag in NAMED_LESIONS or term.tag in LINKS:
                break
            if term.tag in (Tag.SEEN, Tag.POSSIBLE):
                verbs.append(term)
    return []


def settle_hardly(terms: list[Term], text: str) -> list[Term]:
    """What is "hard to exclude" is possible, and fluid that is "barely visible" is a trace."""
    for at in places_of(terms, {Tag.HARD, Tag.BARELY}):
        word, clause = terms[at], terms[clause_around(terms, at, _STRONG_LINKS)]
        tags = tags_of(term for term in clause if term.start != word.start)
        verbs = [term for term in clause if term.tag is Tag.EXCLUDED]
        if verbs:
            reach = 1 if Tag.SURE in tags else 2 * NEGATOR_REACH  # "despite hard going, a tear can be excluded"
            if Tag.NOT not in tags and abs(verbs[0].place - word.place) <= reach:
                return _hedged(without_words(terms, verbs), word, clause)
        elif (word.tag is Tag.BARELY or Tag.SEEN in tags) and tags.isdisjoint(_NO_TRACE | NEGATION):
            subject = tags_of(terms) if tags <= {Tag.SEEN} else tags  # "an effusion, barely visible"
            if subject & _HAS_AN_AMOUNT:
                return reworded(terms, word, Tag.TRACE)
    return terms


def _hedged(terms: list[Term], word: Term, clause: list[Term]) -> list[Term]:
    """The hedge goes to the nearest lesion, which a remark on the images may part from it."""
    lesions = [term for term in clause if term.tag in NAMED_LESIONS and term in terms and term.start != word.start]
    if not lesions:
        return reworded(terms, word, Tag.POSSIBLE)
    lesion = min(lesions, key=lambda term: abs(term.place - word.place))
    terms = without_words(terms, [word])
    at = terms.index(lesion) + 1
    return [*terms[:at], Term(Tag.POSSIBLE, word.start, word.end, lesion.place), *terms[at:]]


def settle_types(terms: list[Term], text: str) -> list[Term]:
    """ "Type 3" is the grade of a lesion. Without one it is a shape, as in "type 3 patella"."""
    for at in places_of(terms, {Tag.TYPE}):
        clause = tags_of(terms[clause_around(terms, at, LINKS - {Tag.COMMA})])
        is_graded = clause & (NAMED_LESIONS - {Tag.FRACTURE} | {Tag.SIGNAL, Tag.CARTILAGE}) and Tag.NORMAL not in clause
        if Tag.INCIDENTAL in clause or not is_graded:
            return without_words(terms, [terms[at]])
    return terms


def join_eponyms(terms: list[Term], text: str) -> list[Term]:
    """The "and" in "grade 4 after Kellgren and Lawrence in the lateral compartment" joins two names, and no phrases."""
    for at in places_of(terms[:-1], {Tag.AND}):
        before, after = terms[clause_around(terms, at - 1)], terms[clause_around(terms, at + 1)]
        if at and terms[at].unknown and terms[at + 1].unknown and terms[at + 1].tag not in LINKS:
            graded = not tags_of(before + after).isdisjoint(GRADES)
            if graded and not (tags_of(before) & NAMED_LESIONS and tags_of(after) & {*NAMED_LESIONS, Tag.NORMAL}):
                return terms[:at] + terms[at + 1 :]
    return terms
