"""Sentences, the headings that they stand under, and the parts of a report that are not findings."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kneekit.reports.tags import LINKS, MODIFIERS, NORMALITY, PREDICATES, SECTIONS, SIDES, SITES, Tag, Term

LONGEST_SENTENCE = 150  # terms; a longer run is cut, which keeps the time linear in the length of a report
LONGEST_HEADING = 9  # places
LONGEST_REFERRAL = 8  # sentences; a findings heading further off than this belongs to something else
REFERRAL_LINE = 3  # sentences that may share a line with the referral heading and all be part of it

_ENDS = frozenset({Tag.STOP, Tag.QUESTION, Tag.COLON, Tag.NEWLINE})
_ASIDES = frozenset({Tag.REFERRAL, Tag.PREAMBLE})
_STATING = NORMALITY | {Tag.NOT, Tag.WITHOUT, Tag.UNSEEN, Tag.SEEN}
_NAMING = SITES | SIDES | {Tag.LEFT, Tag.RIGHT}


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


def find_sentences(terms: list[Term]) -> list[Sentence]:
    """Cut terms into sentences, and mark the headings and the asides."""
    sentences = [part for sentence in _cut(terms) for part in _heading_apart(sentence)]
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
    for term in terms:
        if term.tag is Tag.DASH:
            if not held:
                continue  # a bullet
            named_only = PREDICATES.isdisjoint(other.tag for other in held)
            term.tag = Tag.COLON if named_only else Tag.COMMA
        if term.tag not in _ENDS and len(held) < LONGEST_SENTENCE:
            held.append(term)
            continue
        if held or term.unknown:
            yield Sentence(held, term, line_ends > 0, line_ends > 1)
            line_ends = 0
        held = [] if term.tag in _ENDS else [term]
        line_ends += term.tag is Tag.NEWLINE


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
    short = not terms or end.place - terms[0].place <= LONGEST_HEADING
    alone = sentence.starts_line and end.tag is Tag.NEWLINE
    sections = [term.tag for term in terms if term.tag in SECTIONS]
    if sections and short and tags.isdisjoint(PREDICATES) and (before_colon or alone or tags <= SECTIONS | LINKS):
        sentence.is_heading, sentence.section = True, sections[0]
    elif before_colon:
        stated = not tags.isdisjoint(PREDICATES) and not tags.isdisjoint(MODIFIERS - {Tag.SUBCHONDRAL})
        sentence.is_heading = short and not stated and tags.isdisjoint(_STATING)
    elif alone:
        sentence.is_heading = short and bool(tags & _NAMING) and tags.isdisjoint(PREDICATES | MODIFIERS | _STATING)
    yield sentence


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
        if sentence.is_heading and (count or sentence.starts_line or sentence.section):
            return heading + 1 + count
        asks = sentence.end.tag is Tag.QUESTION or (Tag.POSSIBLE in sentence.tags and not sentence.starts_line)
        on_its_line = count < line <= REFERRAL_LINE and sentence.tags.isdisjoint(_STATING)
        if count and not (asks or on_its_line or sentence.tags.isdisjoint(PREDICATES | _STATING)):
            return heading + 1 + count
    return heading + 1 + len(ahead)


def _mark_opening(sentences: list[Sentence]) -> None:
    """A question that comes before any statement is the referrer's, heading or no heading."""
    for sentence in sentences:
        if sentence.end.tag is Tag.QUESTION:
            sentence.aside = True
        elif sentence.section in (Tag.FINDINGS, Tag.CONCLUSION) or (sentence.tags & PREDICATES and not sentence.aside):
            return
