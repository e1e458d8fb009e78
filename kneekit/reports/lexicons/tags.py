"""The meanings that a lexicon can give to a word. The grammar sees these and never a language's own words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Final


class Tag(str):
    """Each is its own name in lower case, and ``docs/reference/lexicons.md`` lists them.

    This is not an enum because the grammar looks members up millions of times, which Python 3.11 makes slow.
    """

    __slots__ = ()

    # Sites
    CRUCIATE: ClassVar[Tag]
    COLLATERAL: ClassVar[Tag]
    LIGAMENT: ClassVar[Tag]
    MENISCUS: ClassVar[Tag]
    TIBIOFEMORAL: ClassVar[Tag]
    PATELLOFEMORAL: ClassVar[Tag]
    TRICOMPARTMENTAL: ClassVar[Tag]
    CARTILAGE: ClassVar[Tag]
    BONE: ClassVar[Tag]
    MARROW: ClassVar[Tag]
    CORTEX: ClassVar[Tag]
    CAVITY: ClassVar[Tag]
    SYNOVIUM: ClassVar[Tag]
    POPLITEAL: ClassVar[Tag]
    KNEE: ClassVar[Tag]
    OTHER: ClassVar[Tag]
    """A structure that is no target. It is tagged so that its lesions are not given to a neighbour."""
    GASTROCNEMIUS: ClassVar[Tag]
    SEMIMEMBRANOSUS: ClassVar[Tag]
    """Given with ``other``. Fluid in a sentence that names both muscles is in the popliteal bursa."""
    # Sides
    MEDIAL: ClassVar[Tag]
    LATERAL: ClassVar[Tag]
    ANTERIOR: ClassVar[Tag]
    POSTERIOR: ClassVar[Tag]
    PAIR: ClassVar[Tag]
    LEFT: ClassVar[Tag]
    RIGHT: ClassVar[Tag]
    # Lesions
    TEAR: ClassVar[Tag]
    DEFORMITY: ClassVar[Tag]
    MISSING: ClassVar[Tag]
    FISSURE: ClassVar[Tag]
    SPRAIN: ClassVar[Tag]
    LESION: ClassVar[Tag]
    ABNORMAL: ClassVar[Tag]
    DEGENERATION: ClassVar[Tag]
    SIGNAL: ClassVar[Tag]
    THICKENING: ClassVar[Tag]
    EXTRUSION: ClassVar[Tag]
    LOSS: ClassVar[Tag]
    CHONDROPATHY: ClassVar[Tag]
    OSTEOARTHRITIS: ClassVar[Tag]
    OSTEOPHYTE: ClassVar[Tag]
    NARROWING: ClassVar[Tag]
    EFFUSION: ClassVar[Tag]
    FLUID: ClassVar[Tag]
    DISTENSION: ClassVar[Tag]
    SYNOVITIS: ClassVar[Tag]
    CYST: ClassVar[Tag]
    OEDEMA: ClassVar[Tag]
    CONTUSION: ClassVar[Tag]
    FRACTURE: ClassVar[Tag]
    IMPACTION: ClassVar[Tag]
    AVULSION: ClassVar[Tag]
    SURGERY: ClassVar[Tag]
    INCIDENTAL: ClassVar[Tag]
    """A lesion that is no target. It is tagged so that it uses up its own negation, size and site."""
    ADJECTIVE: ClassVar[Tag]
    """Given with ``incidental``. "No displaced fracture" denies what "no displacement of the fracture" asserts."""
    # Normality
    NORMAL: ClassVar[Tag]
    INTACT: ClassVar[Tag]
    # Modifiers
    TRACE: ClassVar[Tag]
    MILD: ClassVar[Tag]
    SMALL: ClassVar[Tag]
    MODERATE: ClassVar[Tag]
    SEVERE: ClassVar[Tag]
    LARGE: ClassVar[Tag]
    PARTIAL: ClassVar[Tag]
    SUPERFICIAL: ClassVar[Tag]
    DEEP: ClassVar[Tag]
    COMPLETE: ClassVar[Tag]
    INCREASED: ClassVar[Tag]
    GRADE1: ClassVar[Tag]
    GRADE2: ClassVar[Tag]
    GRADE3: ClassVar[Tag]
    GRADE4: ClassVar[Tag]
    SIZE: ClassVar[Tag]
    REACHING: ClassVar[Tag]
    SURFACE: ClassVar[Tag]
    CONTAINED: ClassVar[Tag]
    PATTERN: ClassVar[Tag]
    """The course of a tear: radial, horizontal, complex."""
    ACUTE: ClassVar[Tag]
    CHRONIC: ClassVar[Tag]
    OLD: ClassVar[Tag]
    HISTORY: ClassVar[Tag]
    RECURRENT: ClassVar[Tag]
    GRAFT: ClassVar[Tag]
    TRAUMA: ClassVar[Tag]
    REACTIVE: ClassVar[Tag]
    STRESS: ClassVar[Tag]
    SUBCHONDRAL: ClassVar[Tag]
    OSTEOCHONDRAL: ClassVar[Tag]
    TRABECULAR: ClassVar[Tag]
    # Measures, which become grades and sizes as they are read
    GRADE: ClassVar[Tag]
    MILLIMETRES: ClassVar[Tag]
    CENTIMETRES: ClassVar[Tag]
    # Negation and doubt
    NOT: ClassVar[Tag]
    NON: ClassVar[Tag]
    """A negator that, after a lesion, usually belongs to an adjective: "fracture non comminutive"."""
    NONE: ClassVar[Tag]
    """Denies the lesion in its clause, or else calls the site normal: "fracture negative", "menisci nil"."""
    NOR: ClassVar[Tag]
    """A negator where it opens a list, and "or" where it continues one."""
    SEEN: ClassVar[Tag]
    UNSEEN: ClassVar[Tag]
    TRACED: ClassVar[Tag]
    """Given with a verb that is said only of a structure itself, so that its denial means that it is gone."""
    VANISHED: ClassVar[Tag]
    """Good news of fluid or oedema, and bad news of cartilage or a ligament."""
    EXCLUDED: ClassVar[Tag]
    UNASSESSED: ClassVar[Tag]
    """Given with ``not``. What "cannot be assessed" is neither asserted nor denied."""
    LIKELY: ClassVar[Tag]
    POSSIBLE: ClassVar[Tag]
    # Links between phrases
    COMMA: ClassVar[Tag]
    AND: ClassVar[Tag]
    OR: ClassVar[Tag]
    WITH: ClassVar[Tag]
    WITHOUT: ClassVar[Tag]
    NEAR: ClassVar[Tag]
    BUT: ClassVar[Tag]
    LIKEWISE: ClassVar[Tag]
    """Says of a new site what the sentence before said: "similar changes in the trochlea".

    With a site, it takes the side of the one before: "the same compartment".
    """
    # Cues for the steps in ``grammar/rewriting.py``, which ``docs/reference/lexicons.md`` explains
    DOUBT: ClassVar[Tag]
    CHANGE: ClassVar[Tag]
    HARD: ClassVar[Tag]
    BARELY: ClassVar[Tag]
    SURE: ClassVar[Tag]
    TYPE: ClassVar[Tag]
    RISK: ClassVar[Tag]
    FORESEEN: ClassVar[Tag]
    REMOTE: ClassVar[Tag]
    OPPOSITE: ClassVar[Tag]
    REMOVED: ClassVar[Tag]
    HARDWARE: ClassVar[Tag]
    WALL: ClassVar[Tag]
    MIMIC: ClassVar[Tag]
    UNLIKE: ClassVar[Tag]
    TOO: ClassVar[Tag]
    CONFINED: ClassVar[Tag]
    ADDENDUM: ClassVar[Tag]
    WITHDRAWN: ClassVar[Tag]
    OMITTED: ClassVar[Tag]
    MISPRINT: ClassVar[Tag]
    AMENDED: ClassVar[Tag]
    # Layout
    STOP: ClassVar[Tag]
    QUESTION: ClassVar[Tag]
    QUERY: ClassVar[Tag]
    """A question mark that comes before its words."""
    COLON: ClassVar[Tag]
    DASH: ClassVar[Tag]
    NEWLINE: ClassVar[Tag]
    PLACEHOLDER: ClassVar[Tag]
    REFERRAL: ClassVar[Tag]
    PREAMBLE: ClassVar[Tag]
    FINDINGS: ClassVar[Tag]
    CONCLUSION: ClassVar[Tag]
    # Words that the grammar passes over
    JOINER: ClassVar[Tag]
    """An article or preposition, on which no sentence ends."""
    FILLER: ClassVar[Tag]


TAGS: Final = {name.lower(): Tag(name.lower()) for name in Tag.__annotations__}
"""By the name that lexicons use, in the order above."""
for _name, _tag in TAGS.items():
    setattr(Tag, _name.upper(), _tag)


def _between(first: Tag, last: Tag) -> frozenset[Tag]:
    tags = list(TAGS.values())
    return frozenset(tags[tags.index(first) : tags.index(last) + 1])


SITES: Final = _between(Tag.CRUCIATE, Tag.OTHER)
LESIONS: Final = _between(Tag.TEAR, Tag.INCIDENTAL)
NORMALITY: Final = _between(Tag.NORMAL, Tag.INTACT)
PREDICATES: Final = LESIONS | NORMALITY
MODIFIERS: Final = _between(Tag.TRACE, Tag.TRABECULAR)
DEGREES: Final = _between(Tag.TRACE, Tag.SIZE) - {Tag.INCREASED}
NEGATORS: Final = frozenset({Tag.NOT, Tag.UNSEEN})
NEGATION: Final = _between(Tag.NOT, Tag.NOR) | {Tag.UNSEEN, Tag.VANISHED, Tag.WITHOUT}
LINKS: Final = _between(Tag.COMMA, Tag.BUT)
LIST_LINKS: Final = _between(Tag.COMMA, Tag.OR)
SECTIONS: Final = _between(Tag.REFERRAL, Tag.CONCLUSION)
CUES: Final = _between(Tag.DOUBT, Tag.AMENDED)
SIDES: Final = frozenset({Tag.MEDIAL, Tag.LATERAL})
COMPARTMENTS: Final = _between(Tag.TIBIOFEMORAL, Tag.TRICOMPARTMENTAL)
LIGAMENTS: Final = _between(Tag.CRUCIATE, Tag.LIGAMENT)
GRADES: Final = (Tag.GRADE1, Tag.GRADE2, Tag.GRADE3, Tag.GRADE4)

_ENDS_A_CLAUSE = LINKS | {Tag.STOP, Tag.QUESTION, Tag.COLON, Tag.NEWLINE}


@dataclass(slots=True)
class Term:
    """One meaning found in a report. A compound or an abbreviation gives several terms with the same span."""

    tag: Tag
    start: int
    end: int
    """``start`` and ``end`` index the folded text."""
    place: int
    """Words before this one, not counting joiners and fillers. Distances are measured in places."""
    unknown: int = 0
    """Words that the lexicon lacks between the previous term and this one."""
    size_mm: float = 0.0

    def retagged(self, tag: Tag, size_mm: float = 0.0) -> Term:
        """The same words with another meaning."""
        return Term(tag, self.start, self.end, self.place, self.unknown, size_mm)


def tags_of(terms: Iterable[Term]) -> set[Tag]:
    return {term.tag for term in terms}


def first_clause(terms: list[Term]) -> list[Tag]:
    """The tags of the terms before the first link or stop."""
    tags = []
    for term in terms:
        if term.tag in _ENDS_A_CLAUSE:
            break
        tags.append(term.tag)
    return tags
