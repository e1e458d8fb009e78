"""The twelve findings, and what a source can say about one."""

import re
from enum import StrEnum
from typing import Final

FINDINGS: Final = (
    "ACL",
    "MCL",
    "Medial Meniscus",
    "Lateral Meniscus",
    "Medial OA",
    "Lateral OA",
    "PF OA",
    "Effusion",
    "Synovitis",
    "Baker's",
    "Contusion",
    "Fracture",
)
"""The default findings, which are the ones that the report rules know."""

STUDY_UID: Final = "StudyInstanceUID"
SERIES_UID: Final = "SeriesInstanceUID"
REPORT: Final = "Report"

POSITIVE_ABOVE: Final = 0.5
"""Where a class is needed, a score above this is positive."""

BLANK_SCORE: Final = 0.5
"""What a blank counts as where a table is scored: it must not gain by having no opinion on the hard studies."""

SILENT_CONFIDENCE: Final = 0.05
"""The confidence of a finding that a report does not address."""

_SIDED = re.compile(r"medial|(?<!bi)(?<!uni)(?<!col)lateral|(?<![a-z])(mcl|lcl|med|lat)(?![a-z])", re.IGNORECASE)


def is_sided(finding: str) -> bool:
    """Whether a finding's name places it medially or laterally, so that a mirrored knee turns it into another."""
    return _SIDED.search(finding) is not None


class State(StrEnum):
    """What a report says about a finding."""

    PRESENT = "present"
    MINOR = "minor"
    """Stated, but under the annotators' cut."""
    UNCERTAIN = "uncertain"
    ABSENT = "absent"
    SILENT = "silent"
    """Not addressed, which is never the same as absent."""
