"""The meanings that a lexicon can give to a word. The grammar sees these and never a language's own words."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Final


class Tag(StrEnum):
    """``docs/reports.md`` gives an example of each."""

    # Sites
    CRUCIATE = auto()
    COLLATERAL = auto()
    LIGAMENT = auto()
    MENISCUS = auto()
    TIBIOFEMORAL = auto()
    PATELLOFEMORAL = auto()
    TRICOMPARTMENTAL = auto()
    CARTILAGE = auto()
    BONE = auto()
    MARROW = auto()
    CORTEX = auto()
    CAVITY = auto()
    SYNOVIUM = auto()
    POPLITEAL = auto()
    KNEE = auto()
    OTHER = auto()
    """A structure that is no target. It is tagged so that its lesions are not given to a neighbour."""
    GASTROCNEMIUS = auto()
    SEMIMEMBRANOSUS = auto()
    """Given with ``other``. Fluid in a sentence that names both muscles is in the popliteal bursa."""
    # Sides
    MEDIAL = auto()
    LATERAL = auto()
    ANTERIOR = auto()
    POSTERIOR = auto()
    PAIR = auto()
    LEFT = auto()
    RIGHT = auto()
    # Lesions
    TEAR = auto()
    DEFORMITY = auto()
    MISSING = auto()
    FISSURE = auto()
    SPRAIN = auto()
    LESION = auto()
    ABNORMAL = auto()
    DEGENERATION = auto()
    SIGNAL = auto()
    THICKENING = auto()
    EXTRUSION = auto()
    LOSS = auto()
    CHONDROPATHY = auto()
    OSTEOARTHRITIS = auto()
    OSTEOPHYTE = auto()
    NARROWING = auto()
    EFFUSION = auto()
    FLUID = auto()
    DISTENSION = auto()
    SYNOVITIS = auto()
    CYST = auto()
    OEDEMA = auto()
    CONTUSION = auto()
    FRACTURE = auto()
    IMPACTION = auto()
    AVULSION = auto()
    SURGERY = auto()
    INCIDENTAL = auto()
    """A lesion that is no target. It is tagged so that it uses up its own negation, size and site."""
    # Normality
    NORMAL = auto()
    INTACT = auto()
    # Modifiers
    TRACE = auto()
    MILD = auto()
    SMALL = auto()
    MODERATE = auto()
    SEVERE = auto()
    LARGE = auto()
    PARTIAL = auto()
    SUPERFICIAL = auto()
    DEEP = auto()
    COMPLETE = auto()
    INCREASED = auto()
    GRADE1 = auto()
    GRADE2 = auto()
    GRADE3 = auto()
    GRADE4 = auto()
    SIZE = auto()
    REACHING = auto()
    SURFACE = auto()
    CONTAINED = auto()
    PATTERN = auto()
    """The course of a tear: radial, horizontal, complex."""
    ACUTE = auto()
    CHRONIC = auto()
    OLD = auto()
    HISTORY = auto()
    RECURRENT = auto()
    GRAFT = auto()
    TRAUMA = auto()
    REACTIVE = auto()
    STRESS = auto()
    SUBCHONDRAL = auto()
    OSTEOCHONDRAL = auto()
    TRABECULAR = auto()
    # Measures, which become grades and sizes as they are read
    GRADE = auto()
    MILLIMETRES = auto()
    CENTIMETRES = auto()
    # Negation and doubt
    NOT = auto()
    NON = auto()
    """A negator that, after a lesion, usually belongs to an adjective: "fracture non comminutive"."""
    NOR = auto()
    """A negator where it opens a list, and "or" where it continues one."""
    SEEN = auto()
    UNSEEN = auto()
    TRACED = auto()
    """Given with a verb that is said only of a structure itself, so that its denial means that it is gone."""
    VANISHED = auto()
    """Good news of fluid or oedema, and bad news of cartilage or a ligament."""
    EXCLUDED = auto()
    LIKELY = auto()
    POSSIBLE = auto()
    # Links between phrases
    COMMA = auto()
    AND = auto()
    OR = auto()
    WITH = auto()
    WITHOUT = auto()
    NEAR = auto()
    BUT = auto()
    LIKEWISE = auto()
    """Says of a new site what the sentence before said: "similar changes in the trochlea"."""
    # Layout
    STOP = auto()
    QUESTION = auto()
    QUERY = auto()
    """A question mark that comes before its words."""
    COLON = auto()
    DASH = auto()
    NEWLINE = auto()
    PLACEHOLDER = auto()
    REFERRAL = auto()
    PREAMBLE = auto()
    FINDINGS = auto()
    CONCLUSION = auto()
    # Words that the grammar passes over
    JOINER = auto()
    """An article or preposition, on which no sentence ends."""
    FILLER = auto()


def _between(first: Tag, last: Tag) -> frozenset[Tag]:
    tags = list(Tag)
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
SIDES: Final = frozenset({Tag.MEDIAL, Tag.LATERAL})
COMPARTMENTS: Final = _between(Tag.TIBIOFEMORAL, Tag.TRICOMPARTMENTAL)
LIGAMENTS: Final = _between(Tag.CRUCIATE, Tag.LIGAMENT)
GRADES: Final = (Tag.GRADE1, Tag.GRADE2, Tag.GRADE3, Tag.GRADE4)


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
