"""How far a negation or a hedge reaches, forwards or backwards along a list."""

from kneekit.reports.grammar.cues import CUE_REACH, is_bare_denial
from kneekit.reports.grammar.phrases import Phrase
from kneekit.reports.lexicons.tags import DEGREES, LESIONS, LIST_LINKS, NEGATORS, NORMALITY, SIDES, SITES, Tag, Term

_STANDS_ALONE = DEGREES | NORMALITY | {Tag.SEEN, Tag.POSSIBLE}
_PLACED = (SITES | SIDES) - {Tag.POPLITEAL, Tag.MARROW, Tag.BONE, Tag.CAVITY, Tag.SYNOVIUM, Tag.CARTILAGE}
_NO_NOUN = _STANDS_ALONE | _PLACED - {Tag.KNEE}
_ENDS_A_DENIAL = NORMALITY | NEGATORS
_NAMES = SITES | SIDES | {Tag.PAIR}
_OWN_FINDINGS = frozenset({Tag.EFFUSION, Tag.SYNOVITIS, Tag.CYST, Tag.CONTUSION, Tag.OSTEOARTHRITIS})


def resolve_scope(phrases: list[Phrase], *, questioned: bool) -> None:
    """Set ``denied`` and ``hedged`` on the phrases of one sentence."""
    for at, phrase in enumerate(phrases):
        if phrase.link is Tag.WITHOUT and _denies_continuity(phrase, phrases[at + 1 :]):
            _restate(phrase, Tag.TEAR, phrase.terms[0])
        elif phrase.link is Tag.WITHOUT:
            _deny_forwards(phrases, at)
        elif not NEGATORS.isdisjoint(phrase.tags):
            _apply_negator(phrases, at, next(term for term in phrase.terms if term.tag in NEGATORS))
        if Tag.POSSIBLE in phrase.tags:
            _hedge(phrases, at)
    if questioned:
        _hedge(phrases, len(phrases) - 1)


def _denies_continuity(phrase: Phrase, later: list[Phrase]) -> bool:
    """ "Without intact fibres" asserts a tear, but "without continuity with the surface" does not."""
    return phrase.tags == {Tag.INTACT} and not phrase.unknown and not (later and later[0].link is Tag.WITH)


def _apply_negator(phrases: list[Phrase], at: int, negator: Term) -> None:
    phrase = phrases[at]
    lesions = [
        term
        for term in phrase.terms
        if term.tag in LESIONS and not (term.tag is Tag.SURGERY and Tag.GRAFT in phrase.tags)
    ]
    last = all(term.tag is Tag.INCREASED for term in phrase.terms if term.start > negator.start)
    closes = negator.tag is Tag.UNSEEN or (last and phrase.end_place - negator.place <= CUE_REACH)
    if Tag.ADJECTIVE not in phrase.tags and _denies_a_property(lesions, negator):
        return
    if any(term.start > negator.start for term in lesions):
        _deny_forwards(phrases, at)
    elif lesions:
        if closes or _denies_its_subject(phrase, negator):
            _deny_backwards(phrases, at)
    elif normality := [term for term in phrase.terms if term.tag in NORMALITY]:
        if (closes and negator.start > normality[0].start) or 0 < normality[0].place - negator.place <= CUE_REACH:
            _restate(phrase, _lesion_if_not_normal(phrase), negator)
    elif _is_a_lost_ligament(phrase):
        _restate(phrase, Tag.MISSING, negator)
    elif phrase.tags & {Tag.REACHING, Tag.SURFACE} and Tag.TRACED not in phrase.tags:
        phrase.denied = True
    elif contrast := _contrasted(phrases, at, negator):
        phrase.denied = not contrast.tags.isdisjoint(LESIONS)
        _restate(phrase, Tag.ABNORMAL if phrase.denied else _opposite(contrast), negator)
    elif closes and _ends_an_open_lesion(phrases, at):
        phrase.denied = True
        _deny_backwards(phrases, at - 1 if _is_a_bare_verb(phrase) else at)
    elif (
        at + 1 < len(phrases)
        and phrases[at + 1].link in LIST_LINKS
        and negator is phrase.terms[0]
        and phrase.tags != {negator.tag}
    ):
        _deny_forwards(phrases, at)  # "no meniscal or ligament tear"
    elif closes and (not phrase.unknown or Tag.TRACED in phrase.tags):
        phrase.denied = negator.tag is Tag.NOT or Tag.LIKEWISE in phrase.tags  # "nothing similar is seen"
        _restate(phrase, Tag.ABNORMAL if phrase.denied else Tag.MISSING, negator)
    elif negator is phrase.terms[0] and not negator.unknown:
        _deny_forwards(phrases, at)  # what it denies is a word that we lack, but a list may follow


def _lesion_if_not_normal(phrase: Phrase) -> Tag:
    """What is "not intact" is torn, and a cruciate ligament that is "not seen normally" is missing."""
    if Tag.INTACT in phrase.tags:
        return Tag.TEAR
    is_unseen = Tag.CRUCIATE in phrase.tags and not phrase.tags.isdisjoint({Tag.SEEN, Tag.UNSEEN})
    return Tag.MISSING if is_unseen else Tag.ABNORMAL


def _is_a_lost_ligament(phrase: Phrase) -> bool:
    """ "No fibres of the ACL can be followed", or they "do not reach the femur"."""
    is_a_ligament = not phrase.tags.isdisjoint({Tag.CRUCIATE, Tag.COLLATERAL}) and Tag.SURFACE not in phrase.tags
    falls_short = phrase.tags >= {Tag.REACHING, Tag.BONE} and phrase.link is None
    return is_a_ligament and not phrase.unknown and (falls_short or phrase.tags >= {Tag.SEEN, Tag.TRACED})


def _contrasted(phrases: list[Phrase], at: int, negator: Term) -> Phrase | None:
    """In "the PCL is intact, but the ACL is not", the statement that the negator turns round."""
    phrase = phrases[at]
    if not at or phrase.unknown or phrase.link not in (Tag.BUT, Tag.COMMA) or not is_bare_denial(phrase.tags):
        return None
    if negator is phrase.terms[0] and (phrase.link is not Tag.BUT or at + 1 < len(phrases)):
        return None  # it may open a list: "but no meniscal or chondral tear"
    before = phrases[at - 1]
    if before.denied or not (before.states or Tag.SEEN in before.tags):
        return None
    return before if phrase.link is Tag.BUT or before.tags.isdisjoint(LESIONS) else None


def _opposite(statement: Phrase) -> Tag:
    """The lesion of a structure that is not what the statement calls another: intact, normal or seen."""
    if Tag.INTACT in statement.tags:
        return Tag.TEAR
    return Tag.ABNORMAL if Tag.NORMAL in statement.tags else Tag.MISSING


def _denies_a_property(lesions: list[Term], negator: Term) -> bool:
    """ "No displacement of the fracture" denies the displacement alone."""
    return (
        len(lesions) > 1
        and lesions[0].tag is Tag.INCIDENTAL
        and negator.place < lesions[0].place < lesions[-1].place
        and lesions[-1].tag in (Tag.TEAR, Tag.FRACTURE, Tag.CYST, Tag.EFFUSION, Tag.CHONDROPATHY)
    )


def _denies_its_subject(phrase: Phrase, negator: Term) -> bool:
    """ "A tear is seen in neither meniscus": the negator stands between the verb and the site."""
    at = phrase.terms.index(negator)
    verb, following = phrase.terms[at - 1], phrase.terms[at + 1 : at + 2]
    return verb.tag is Tag.SEEN and any(term.tag in _NAMES and not term.unknown for term in following)


def _ends_an_open_lesion(phrases: list[Phrase], at: int) -> bool:
    """ "A tear of this, that or the other is not seen": the lesion to deny opens the list that this phrase ends."""
    phrase = phrases[at]
    opener = next((place for place in range(at - 1, -1, -1) if phrases[place].states), None)
    if opener is None or not phrases[opener].lesion_first or not phrases[opener].tags.isdisjoint(_STANDS_ALONE):
        return False
    if not LIST_LINKS.issuperset(other.link for other in phrases[opener + 1 : at + 1]):
        return False
    if _is_a_bare_verb(phrase) and (phrase.link is Tag.AND or phrases[at - 1].link in (Tag.AND, Tag.OR)):
        return True
    if phrase.terms[0].tag in NEGATORS and not phrase.terms[0].unknown:
        return phrase.link is Tag.OR  # it denies what follows it: "fracture, no angulation"
    # Otherwise it may be the structure that is not seen, as in "tear of the meniscus and ACL not visible".
    several = phrase.link is Tag.AND and (Tag.CRUCIATE not in phrase.tags or Tag.ANTERIOR not in phrase.tags)
    return phrase.link is Tag.OR or (several and Tag.MENISCUS not in phrase.tags) or phrase.unknown > 0


def _is_a_bare_verb(phrase: Phrase) -> bool:
    return phrase.tags <= NEGATORS and not phrase.unknown


def _restate(phrase: Phrase, lesion: Tag, negator: Term) -> None:
    """ "Not intact" and "not visible" assert a lesion."""
    phrase.remove(NORMALITY)
    phrase.add(negator.retagged(lesion))


def _closed_list(phrases: list[Phrase], closers: tuple[Tag, ...]) -> bool:
    """Whether commas lead on to a conjunction, which shows a list and not a string of statements."""
    return next((phrase.link in closers for phrase in phrases if phrase.link is not Tag.COMMA), False)


def _deny_forwards(phrases: list[Phrase], at: int) -> None:
    opener = phrases[at]
    opener.denied = True
    # "Without" hangs on what went before, so it ends sooner than a negator that opens its own statement.
    hanging = opener.link in (Tag.WITHOUT, Tag.WITH) and at > 0
    for ahead, phrase in enumerate(phrases[at + 1 :], at + 1):
        if phrase.link not in LIST_LINKS or not phrase.tags.isdisjoint(_ENDS_A_DENIAL):
            return
        listed = _closed_list(phrases[ahead:], (Tag.OR,))
        if phrase.link is not Tag.OR:
            if not phrase.tags.isdisjoint(_STANDS_ALONE - {Tag.SEEN} if listed else _STANDS_ALONE | {Tag.LIKELY}):
                return
            placed = phrases[ahead - 1].states and phrase.states and not phrase.tags.isdisjoint(_PLACED)
            if not listed and (placed or (hanging and (phrase.link is Tag.COMMA or phrase.tags & _OWN_FINDINGS))):
                return
        phrase.denied = True


def _deny_backwards(phrases: list[Phrase], at: int) -> None:
    phrases[at].denied = True
    listed = _ends_a_list_of_nouns(phrases, at)
    for behind in range(at - 1, -1, -1):
        phrase, link = phrases[behind], phrases[behind + 1].link
        if link not in LIST_LINKS or phrase.denied or not phrase.tags.isdisjoint(NORMALITY | {Tag.SEEN}):
            return
        if link is not Tag.OR and not phrase.tags.isdisjoint(_STANDS_ALONE - {Tag.LARGE, Tag.SEVERE}):
            return
        bare = phrase.states and not phrase.unknown and phrase.tags.isdisjoint(SITES - {Tag.POPLITEAL} | DEGREES)
        if (
            link is Tag.COMMA
            and not (bare or listed)
            and not _closed_list(phrases[behind + 1 : at + 1], (Tag.AND, Tag.OR))
        ):
            return
        phrase.denied = True


def _ends_a_list_of_nouns(phrases: list[Phrase], at: int) -> bool:
    """ "Joint effusion, bone bruise, fracture not seen", which is the usual Turkish, is one denial.

    It could be several terse statements if there are only two items, or if one has a degree or a structure of its own.
    """
    first = next(place for place in range(at, -1, -1) if not place or phrases[place].link is not Tag.COMMA)
    items = phrases[first:at]
    return len(items) > 1 and all(item.states and not item.unknown and item.tags.isdisjoint(_NO_NOUN) for item in items)


def _hedge(phrases: list[Phrase], at: int) -> None:
    """A hedge covers its own phrase and the alternatives after it, or the last statement if it stands alone."""
    if not phrases[at].states:
        stating = [phrase for phrase in phrases[:at] if phrase.states][-1:] or phrases[at + 1 : at + 2]
        if stating and not phrases[at].unknown and not phrases[at].tags & {Tag.TRAUMA, Tag.REACTIVE, Tag.OLD}:
            stating[0].hedged = True
    phrases[at].hedged = True
    for phrase in phrases[at + 1 :]:
        if phrase.link is not Tag.OR:
            break
        phrase.hedged = True
