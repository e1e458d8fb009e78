"""Dropping lesions that this knee does not have now: foreseen, removed, offered as a choice or found elsewhere."""

from itertools import pairwise

from kneekit.reports.grammar.clauses import NAMED_LESIONS, clause_around, places_of, without_words
from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.tags import (
    COMPARTMENTS,
    DEGREES,
    LIGAMENTS,
    LINKS,
    NEGATION,
    NORMALITY,
    PREDICATES,
    SIDES,
    SITES,
    Tag,
    Term,
    tags_of,
)

NEIGHBOUR_REACH = 4  # places between a lesion and the screw or the wall that it belongs to
LONGEST_REMARK = 5  # terms
BEFORE_A_SURFACE = 25  # characters: enough for "parallel to the inferior"

_BUT = frozenset({Tag.BUT})
_ONLY_IN_A_KNEE = frozenset({Tag.CRUCIATE, Tag.MENISCUS, Tag.PATELLOFEMORAL, Tag.POPLITEAL})
_REMOVABLE = frozenset({Tag.CYST, Tag.EFFUSION, Tag.FLUID, Tag.SYNOVITIS, Tag.TEAR})
_MENDABLE = frozenset({Tag.TEAR, Tag.LESION, Tag.FISSURE, Tag.AVULSION})
_WHAT_WAS_MENDED = frozenset({Tag.GRAFT, Tag.SURGERY, Tag.LIGAMENT, Tag.MENISCUS})
_A_STATE = DEGREES | NORMALITY | {Tag.SEEN}
_A_STATEMENT = NAMED_LESIONS | SITES - {Tag.KNEE}
_OWNERS = {Tag.HARDWARE: {Tag.FRACTURE}, Tag.WALL: {Tag.THICKENING, Tag.SYNOVITIS}}


def drop_foreseen(terms: list[Term], text: str) -> list[Term]:
    """ "At risk of fracture" and "a fracture may develop" state none."""
    for at in places_of(terms, {Tag.RISK, Tag.FORESEEN}):
        clause = clause_around(terms, at, _BUT)
        pairs = enumerate(pairwise(terms[at : clause.stop]), at)
        end = next((place for place, pair in pairs if (pair[0].tag, pair[1].tag) == (Tag.COMMA, Tag.AND)), clause.stop)
        if terms[at].tag is Tag.RISK and tags_of(terms[at:end]) & NAMED_LESIONS:
            return terms[:at] + terms[end:]
        if terms[at].tag is Tag.FORESEEN:
            clause = clause_around(terms, at, {Tag.BUT, Tag.COMMA, Tag.WITH})
            lesions = [place for place in places_of(terms[:at], NAMED_LESIONS) if place >= clause.start]
            apart = [place for place in lesions if terms[lesions[-1]].place - terms[place].place > 1]
            start = apart[-1] + 1 if apart and Tag.OR not in tags_of(terms[apart[-1] : at]) else clause.start
            if lesions:
                return terms[:start] + terms[clause.stop :]
    return terms


def drop_other_joints(terms: list[Term], text: str) -> list[Term]:
    """The lesions of a hip, an ankle or "the other knee". ``knees`` deals with a knee whose side is given."""
    for at in places_of(terms, {Tag.REMOTE, Tag.OPPOSITE}):
        word, own = terms[at], clause_around(terms, at)
        opens = terms[own.start - 1].start if own.start else max(0, terms[0].start - 30)
        is_compared = context_words("comparison").search(text, max(opens, word.start - 30), word.end + 12)
        if is_compared or Tag.UNLIKE in tags_of(terms[own]):
            continue
        if word.tag is Tag.OPPOSITE and tags_of(terms) & {Tag.LEFT, Tag.RIGHT, Tag.TOO}:
            continue
        if tags_of(terms[own]).isdisjoint(PREDICATES):
            if tags_of(terms[:at]) & PREDICATES:
                continue
            own = slice(own.start, clause_around(terms, at, _BUT).stop)  # "In the ankle, there is an effusion"
        if word.tag is Tag.OPPOSITE or tags_of(terms[own]).isdisjoint(_ONLY_IN_A_KNEE):
            return drop_other_joints(terms[: own.start] + terms[own.stop :], text)
    return terms


def drop_treated(terms: list[Term], text: str) -> list[Term]:
    """A cyst that "was excised", and a tear whose repair is then called intact."""
    tags = tags_of(terms)
    for at in places_of(terms, {Tag.RECURRENT}):
        clause = clause_around(terms, at)
        if tags_of(terms[max(0, clause.start - 1) : clause.stop]).isdisjoint(NEGATION):  # with its "without"
            return terms
    for at in places_of(terms, {Tag.REMOVED}):
        clause = clause_around(terms, at)
        is_done = tags_of(terms[clause]).isdisjoint(NEGATION | {Tag.POSSIBLE, Tag.PARTIAL})
        if tags_of(terms[clause]).isdisjoint(_REMOVABLE | SITES | {Tag.HARDWARE}):  # its subject stands further back
            clause = slice(clause_around(terms, at, {Tag.BUT, Tag.AND}).start, clause.stop)
        if is_done and tags_of(terms[clause]) & _REMOVABLE:
            return terms[: clause.start] + terms[clause.stop :]
    terms = _with_treatment(terms)
    sound = places_of(terms, NORMALITY)
    if Tag.SURGERY in tags and sound:
        outcome = clause_around(terms, sound[-1])
        before, said = terms[: outcome.start], tags_of(terms[outcome])
        names_another = said & (SITES | SIDES) - _WHAT_WAS_MENDED or said & (NEGATION | NAMED_LESIONS | {Tag.HARDWARE})
        was_mended = Tag.SURGERY in tags_of(before) and len(set(_structures(before))) == 1
        if was_mended and said & _WHAT_WAS_MENDED and not names_another:
            return [term for term in before if term.tag not in _MENDABLE] + terms[outcome.start :]
    return terms


def _with_treatment(terms: list[Term]) -> list[Term]:
    """A lesion that "was treated" is history, whatever stands between it and the verb."""
    for at, (verb, second) in enumerate(pairwise(terms)):
        lesions = places_of(terms[:at], NAMED_LESIONS)
        if not lesions or (verb.tag, second.tag) != (Tag.HISTORY, Tag.SURGERY) or verb.start != second.start:
            continue
        last = lesions[-1]
        between = tags_of(terms[last:at])
        if between.isdisjoint(NEGATION | {Tag.BUT, Tag.AND}):
            if terms[last].tag in _REMOVABLE - {Tag.TEAR}:
                return without_words(terms, [terms[place] for place in lesions if last - place <= 2])
            return [*terms[: last + 1], verb, second, *terms[last + 1 :]] if between & LINKS else terms
    return terms


def drop_earlier_state(terms: list[Term], text: str) -> list[Term]:
    """The size between the commas of "the effusion, previously large, is now a trace"."""
    for opens, closes in pairwise(places_of(terms, {Tag.COMMA})):
        if closes - opens > LONGEST_REMARK:
            continue
        inside = tags_of(terms[opens + 1 : closes])
        if inside & _A_STATE and inside.isdisjoint(_A_STATEMENT):
            span = terms[opens].end, terms[closes].start
            if context_words("formerly").search(text, *span) and not context_words("now").search(text, *span):
                return terms[:opens] + terms[closes + 1 :]
    return terms


def _structures(terms: list[Term]) -> list[Tag]:
    return [term.tag for term in terms if term.tag in (Tag.CRUCIATE, Tag.COLLATERAL, Tag.MENISCUS)]


def drop_other_tissues(terms: list[Term], text: str) -> list[Term]:
    """A broken screw is no fracture, a thick wall no synovitis, and a cystic tumour no Baker's cyst."""
    dropped = []
    for at in places_of(terms, _OWNERS.keys()):
        near = terms[clause_around(terms, at)]
        dropped += [
            term
            for term in near
            if term.tag in _OWNERS[terms[at].tag] and abs(term.place - terms[at].place) <= NEIGHBOUR_REACH
        ]
    for at in places_of(terms, {Tag.MIMIC}):
        clause = terms[clause_around(terms, at, {Tag.BUT, Tag.AND, Tag.OR, Tag.NEAR})]
        is_a_mass = any(term.tag is Tag.OTHER and term.start == terms[at].start for term in clause)
        phrase = terms[clause_around(terms, at)]
        if is_a_mass and Tag.CAVITY not in tags_of(phrase) and tags_of(phrase).isdisjoint(NEGATION):
            dropped += [term for term in phrase if term.tag is Tag.EFFUSION and term.start < terms[at].start]
        name = [term for term in clause if term.tag in (Tag.CYST, Tag.POPLITEAL)]
        is_named = len({term.tag for term in name}) == 2 and name[-1].place - name[0].place <= 1
        if is_named and terms[at] not in terms[clause_around(terms, terms.index(name[0]))]:
            continue  # "popliteal cyst, with varices"
        is_a_bakers = context_words("baker").search(text, clause[0].start, clause[-1].end)
        if is_a_mass and not is_a_bakers and tags_of(clause).isdisjoint(NEGATION):
            dropped += name
    return without_words(terms, dropped)


def drop_meniscal_surfaces(terms: list[Term], text: str) -> list[Term]:
    """ "The articular surfaces" of a meniscus are not cartilage."""
    tags = tags_of(terms)
    if Tag.MENISCUS not in tags or tags & (COMPARTMENTS | LIGAMENTS):
        return terms
    surfaces = {term.start for term in terms if term.tag is Tag.SURFACE}
    if NORMALITY & tags:
        return terms  # "menisci and articular surfaces are normal"
    return [term for term in terms if term.tag is not Tag.CARTILAGE or term.start not in surfaces]


def contain_signal_beside_a_surface(terms: list[Term], text: str) -> list[Term]:
    """A signal that runs through a meniscus "parallel to the surface" or "close to" it is no tear."""
    tags = tags_of(terms)
    if Tag.MENISCUS not in tags or not tags.isdisjoint(NEGATION | {Tag.CONTAINED, Tag.TEAR}):
        return terms
    for at in places_of(terms, {Tag.SURFACE}):
        reached = max((term.end for term in terms[: at + 1] if term.tag is Tag.REACHING), default=0)
        start = max(reached, terms[0].start, terms[at].start - BEFORE_A_SURFACE)
        if not context_words("short_of").search(text, start, terms[at].start):
            return terms
    return [term.retagged(Tag.CONTAINED) if term.tag in (Tag.SURFACE, Tag.REACHING) else term for term in terms]


def drop_open_choices(terms: list[Term], text: str) -> list[Term]:
    """Nothing is stated by "intact / torn", "yes / no" or "small / moderate / large"."""
    slashes = [at for at in places_of(terms, {Tag.OR}) if text[terms[at].start] == "/" and 0 < at < len(terms) - 1]
    is_a_scale = len(slashes) > 1 and all(terms[at + 1].tag in DEGREES - {Tag.SIZE} for at in slashes)
    for at in slashes:
        first, second = (tags_of(terms[clause_around(terms, place, {Tag.OR, Tag.COMMA})]) for place in (at - 1, at + 1))
        before, after = terms[at - 1].tag, terms[at + 1].tag
        denied = not tags_of(terms[:at]).isdisjoint(NEGATION)
        two_lesions = first & NAMED_LESIONS and second & NAMED_LESIONS
        yes_or_no = before is Tag.SEEN and after in NEGATION and not denied and not two_lesions
        no_or_yes = before in NEGATION and not second & NEGATION and (after is Tag.SEEN or after in DEGREES)
        intact_or_torn = before in NORMALITY and second & NAMED_LESIONS and not second & (NEGATION | SITES)
        torn_or_intact = after in NORMALITY and first & NAMED_LESIONS and not denied and not second & SITES
        if is_a_scale or yes_or_no or no_or_yes or intact_or_torn or torn_or_intact:
            return []
    return terms
