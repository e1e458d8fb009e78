"""Sentences, the headings that they stand under, and the parts of a report that are not findings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from kneekit.reports.grammar.cues import is_bare_denial
from kneekit.reports.lexicons.tags import (
    DEGREES,
    GRADES,
    LESIONS,
    LINKS,
    MODIFIERS,
    NEGATION,
    NORMALITY,
    PREDICATES,
    SECTIONS,
    SIDES,
    SITES,
    Tag,
    Term,
    first_clause,
)

LONGEST_SENTENCE = 150  # terms; a longer run is cut, which keeps the time linear in the length of a report
LONGEST_HEADING = 9  # places, links apart
LONGEST_REFERRAL = 8  # sentences; a findings heading further off than this belongs to something else
REFERRAL_LINE = 3  # sentences that may share a line with the referral heading and all be part of it
REFERRAL_LINE_CHARACTERS = 100  # a longer line is a wrapped paragraph, which runs on into the findings

_ENDS = frozenset({Tag.STOP, Tag.QUESTION, Tag.COLON, Tag.NEWLINE})
_DEPENDS_ON_PLACE = frozenset({Tag.DASH, Tag.QUERY})
_SETS_OFF = frozenset({Tag.DASH, Tag.COMMA})
_PUNCTUATION = _ENDS | _DEPENDS_ON_PLACE | _SETS_OFF
_ASIDES = frozenset({Tag.REFERRAL, Tag.PREAMBLE})
_STATING = NORMALITY | NEGATION | {Tag.SEEN}
_PLAIN_NO = NEGATION | {Tag.SEEN, Tag.TRACED, Tag.UNASSESSED}
_PLAIN_TITLE = SECTIONS | {Tag.KNEE, Tag.LEFT, Tag.RIGHT, Tag.COMMA, Tag.AND, Tag.OR}
_NEEDS_A_SITE = frozenset({Tag.TEAR, Tag.LESION, Tag.SPRAIN, Tag.CHONDROPATHY, Tag.FISSURE, Tag.CYST})
_NAMING = SITES | SIDES | {Tag.LEFT, Tag.RIGHT}
_DEGREE_OR_AGE = DEGREES | {Tag.ACUTE, Tag.CHRONIC, Tag.OLD}
_TO_A_SURFACE = frozenset({Tag.REACHING, Tag.SURFACE})
_SECTIONS_AND_LINKS = SECTIONS | LINKS
_NOT_IN_A_BARE_HEADING = PREDICATES | MODIFIERS | _STATING
_BESIDE_A_MENISCUS = frozenset({Tag.BONE, Tag.CARTILAGE, Tag.KNEE})  # in "the tibial articular surface"


@dataclass(slots=True)
class Sentence:
    terms: list[Term]
    end: Term
    """The stop, question mark, colon or line end that closes it."""
    starts_line: bool
    after_blank: bool
    tags: set[Tag] = field(init=False)
    is_heading: bool = False
    section: Tag | None = None
    """For a heading, the kind of section that it opens; None if it names a structure."""
    aside: bool = False
    """Part of the referral, the history or the technique, so never evidence of a finding."""

    def __post_init__(self) -> None:
        self.tags = {term.tag for term in self.terms}
        if Tag.PLACEHOLDER in self.tags:  # it says nothing, but it may be all that a heading has for its value
            self.terms = [term for term in self.terms if term.tag is not Tag.PLACEHOLDER]
            self.tags.remove(Tag.PLACEHOLDER)

    def reworded(self, terms: list[Term], end: Term) -> "Sentence":
        """Other terms in the same place in the report."""
        return Sentence(terms, end, self.starts_line, self.after_blank, self.is_heading, self.section, self.aside)


def find_sentences(terms: list[Term]) -> list[Sentence]:
    """Cut terms into sentences, and mark the headings and the asides."""
    sentences: list[Sentence] = []
    for sentence in _cut(terms):
        if sentence.end.tag is Tag.STOP and sentence.tags.isdisjoint(SECTIONS):
            sentences.append(sentence)
        else:
            sentences += _heading_apart(sentence)
    sentences = _rejoin(sentences)
    for at, sentence in enumerate(sentences):
        if sentence.section in _ASIDES:
            for aside in sentences[at : _end_of_aside(sentences, at)]:
                aside.aside = True
        elif sentence.terms and sentence.terms[0].tag is Tag.REFERRAL and not sentence.terms[0].unknown:
            sentence.aside = True
    _mark_opening(sentences)
    return sentences


def _cut(terms: list[Term]) -> Iterator[Sentence]:
    held: list[Term] = []
    line_ends = 1
    queried = False
    for at, term in enumerate(terms):
        if term.tag not in _PUNCTUATION and len(held) < LONGEST_SENTENCE:
            held.append(term)  # the usual case
            continue
        if term.tag in _SETS_OFF and terms[at + 1].tag in _PLAIN_NO and _is_denied_by(held, terms[at + 1 : at + 4]):
            continue  # "Effusion - none", "Fracture (absent)"
        if term.tag in _DEPENDS_ON_PLACE:
            clause = takewhile(lambda other: other.tag is not Tag.BUT, reversed(held))
            stated = any(other.tag in PREDICATES for other in clause)
            if term.tag is Tag.QUERY and not stated:
                queried = True
                continue
            if not held:
                continue  # a bullet
            if term.tag is Tag.DASH and stated and _parts_two_statements(held, terms[at + 1 : at + 6]):
                term.tag = Tag.BUT
            else:
                term.tag = Tag.POSSIBLE if term.tag is Tag.QUERY else Tag.COMMA if stated else Tag.COLON
        if term.tag not in _ENDS and len(held) < LONGEST_SENTENCE:
            held.append(term)
            continue
        if (held or term.unknown) and not (len(held) == 1 and _numbers_a_section(held[0], term)):
            yield Sentence(held, term.retagged(Tag.QUESTION) if queried else term, line_ends > 0, line_ends > 1)
            line_ends, queried = 0, False
        held = [] if term.tag in _ENDS else [term]
        line_ends += term.tag is Tag.NEWLINE


def _parts_two_statements(held: list[Term], following: list[Term]) -> bool:
    """A denial does not run on over a dash or a bar: "No synovitis | Bone bruise"."""
    return not NEGATION.isdisjoint(first_clause(held[::-1])) and not LESIONS.isdisjoint(first_clause(following))


def _is_denied_by(held: list[Term], following: list[Term]) -> bool:
    """Whether a lesion is followed by a clause that holds a negation and no other word."""
    subject, answer = first_clause(held[::-1]), first_clause(following)
    if len(answer) == len(following) or any(term.unknown for term in following[: len(answer) + 1]):
        return False
    if {Tag.SEEN, Tag.UNSEEN}.intersection(answer) and {Tag.CRUCIATE, Tag.MENISCUS}.intersection(subject):
        return False  # in "ACL torn, not visible", it is the ligament that is not seen
    return not LESIONS.isdisjoint(subject) and not NEGATION.isdisjoint(answer) and _PLAIN_NO.issuperset(answer)


def _numbers_a_section(only: Term, end: Term) -> bool:
    """ "III." on its own is not a grade."""
    return only.tag in GRADES and only.end - only.start <= 3 and end.tag is Tag.STOP


def _heading_apart(sentence: Sentence) -> Iterator[Sentence]:
    """Mark a heading as one, first parting it from a statement that has run into it for want of a stop."""
    terms, end = sentence.terms, sentence.end
    before_colon = end.tag is Tag.COLON
    if before_colon and len(terms) > 1 and terms[-1].tag in SECTIONS and terms[0].tag not in SECTIONS:
        yield Sentence(terms[:-1], terms[-1], sentence.starts_line, sentence.after_blank)
        sentence = Sentence(terms[-1:], end, starts_line=False, after_blank=False)
    elif before_colon and not sentence.tags.isdisjoint(PREDICATES) and terms[-1].tag not in PREDICATES:
        cut = max((at for at, term in enumerate(terms) if term.tag in (Tag.COMMA, Tag.BUT)), default=0)
        rest = {term.tag for term in terms[cut:]}
        if cut and rest & _NAMING and not rest & PREDICATES:
            yield Sentence(terms[:cut], terms[cut], sentence.starts_line, sentence.after_blank)
            sentence = Sentence(terms[cut + 1 :], end, starts_line=False, after_blank=False)
    terms, tags = sentence.terms, sentence.tags
    places = end.place - terms[0].place if terms else 0
    short = places <= LONGEST_HEADING or places - sum([term.tag in LINKS for term in terms]) <= LONGEST_HEADING
    alone = sentence.starts_line and end.tag is Tag.NEWLINE
    sections = [] if tags.isdisjoint(SECTIONS) else [term.tag for term in terms if term.tag in SECTIONS]
    # Without a colon, an aside's heading must be plain: it costs the sentence after it.
    plain = tags <= _SECTIONS_AND_LINKS and not (tags & _ASIDES and (end.unknown or terms[0].unknown or not alone))
    if sections and short and tags.isdisjoint(PREDICATES) and (before_colon or plain or (alone and not tags & _ASIDES)):
        # "Other findings" and its like come after the findings, as a conclusion does.
        later = sections[0] is Tag.FINDINGS and (terms[0].unknown or not tags <= _PLAIN_TITLE)
        sentence.is_heading, sentence.section = True, Tag.CONCLUSION if later else sections[0]
    elif before_colon:
        stated = not tags.isdisjoint(PREDICATES) and not tags.isdisjoint(MODIFIERS - {Tag.SUBCHONDRAL})
        sentence.is_heading = short and not stated and tags.isdisjoint(_STATING)
    elif alone:
        sentence.is_heading = short and bool(tags & _NAMING) and tags.isdisjoint(_NOT_IN_A_BARE_HEADING)
    yield sentence


def _rejoin(sentences: list[Sentence]) -> list[Sentence]:
    """Join each sentence that names no lesion of its own, and only carries on, to the one before."""
    joined = sentences[:1]
    for sentence in sentences[1:]:
        last = joined[-1]
        if (
            sentence.tags.isdisjoint(PREDICATES)
            and not (sentence.is_heading or sentence.after_blank or last.is_heading)
            and last.end.tag in (Tag.STOP, Tag.NEWLINE)
            and len(last.terms) + len(sentence.terms) < LONGEST_SENTENCE
            and (terms := _continuation(last, sentence))
        ):
            joined[-1] = last.reworded(last.terms + terms, sentence.end)
        else:
            joined.append(sentence)
    return joined


def _continuation(last: Sentence, sentence: Sentence) -> list[Term]:
    """The terms that a sentence adds to the last one, with the link that it needs; none if it stands alone."""
    tags, terms = sentence.tags, sentence.terms
    if Tag.LIKEWISE in tags and tags & _NAMING and tags.isdisjoint(NEGATION) and last.tags & PREDICATES:
        return [last.end.retagged(Tag.AND), *(term for term in terms if term.tag is not Tag.SEEN)]
    if last.tags & NORMALITY and is_bare_denial(tags) and not any(term.unknown for term in (*terms, sentence.end)):
        return [last.end.retagged(Tag.BUT), *terms]  # "The PCL is intact. The ACL is not."
    if last.tags.isdisjoint(LESIONS):
        return []
    if (tags >= _TO_A_SURFACE or Tag.CONTAINED in tags) and tags.isdisjoint(_NAMING - _BESIDE_A_MENISCUS):
        return [last.end.retagged(Tag.COMMA), *terms]  # "It reaches the lower surface."
    if not tags.isdisjoint(_STATING):
        return []
    if tags & _DEGREE_OR_AGE and tags <= MODIFIERS and not terms[0].unknown + sentence.end.unknown:
        return [last.end.retagged(Tag.COMMA), *terms]  # "Grade 3." or "It is old."
    lacks_its_site = last.tags.isdisjoint(SITES | {Tag.GRAFT}) and not last.tags.isdisjoint(_NEEDS_A_SITE)
    return terms if lacks_its_site and tags & SITES else []  # the stop ended an abbreviation


def _end_of_aside(sentences: list[Sentence], heading: int) -> int:
    """An aside runs to the next section if that is near and is not the conclusion; otherwise it is kept short."""
    ahead = sentences[heading + 1 : heading + 2 + LONGEST_REFERRAL]
    for count, sentence in enumerate(ahead):
        if sentence.section is Tag.CONCLUSION:
            break
        if sentence.section is Tag.FINDINGS or (sentence.section and count <= REFERRAL_LINE):
            return heading + 1 + count
    line = next((count for count, sentence in enumerate(ahead) if count and sentence.starts_line), 0)
    for count, sentence in enumerate(ahead):
        if sentence.is_heading and (
            count or sentence.section or (sentence.starts_line and sentence.tags != {Tag.KNEE})
        ):
            return heading + 1 + count
        asks = sentence.end.tag is Tag.QUESTION or (Tag.POSSIBLE in sentence.tags and not sentence.starts_line)
        on_its_line = (
            count < line <= REFERRAL_LINE
            and ahead[line - 1].end.start - sentences[heading].end.start <= REFERRAL_LINE_CHARACTERS
            and ahead[count - 1].end.tag is not Tag.QUESTION
            and sentence.tags.isdisjoint(_STATING)
        )
        if count and not (asks or on_its_line or sentence.tags.isdisjoint(PREDICATES | _STATING)):
            return heading + 1 + count
    return heading + 1 + len(ahead)


def _mark_opening(sentences: list[Sentence]) -> None:
    """What precedes a findings heading is the referrer's, and so is a question that precedes every statement."""
    for at, sentence in enumerate(sentences[: LONGEST_REFERRAL + 1]):
        if Tag.ADDENDUM in sentence.tags:
            break
        if sentence.section is Tag.FINDINGS:
            for aside in sentences[:at]:
                aside.aside |= not aside.tags.isdisjoint(LESIONS)
        if sentence.section in (Tag.FINDINGS, Tag.CONCLUSION) or (sentence.tags & NORMALITY and not sentence.aside):
            break
    for sentence in sentences:
        suspicion = Tag.POSSIBLE in sentence.tags and sentence.terms[0].tag in (Tag.HISTORY, Tag.TRAUMA)
        if sentence.end.tag is Tag.QUESTION or (suspicion and sentence is not sentences[-1]):
            sentence.aside = True
        elif sentence.section in (Tag.FINDINGS, Tag.CONCLUSION) or (sentence.tags & PREDICATES and not sentence.aside):
            return
