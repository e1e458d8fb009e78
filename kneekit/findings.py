"""The twelve findings, and what a source can say about one."""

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
"""The order of every column list and of every model's outputs."""

SIDED_FINDINGS: Final = ("MCL", "Medial Meniscus", "Lateral Meniscus", "Medial OA", "Lateral OA")
"""Those that a mirrored knee turns into their opposite number."""

STUDY_UID: Final = "StudyInstanceUID"
SERIES_UID: Final = "SeriesInstanceUID"
REPORT: Final = "Report"

POSITIVE_ABOVE: Final = 0.5
"""Where a class is needed, a score above this is positive."""

SILENT_CONFIDENCE: Final = 0.05
"""The confidence of a finding that a report does not address."""


class State(StrEnum):
    """What a report says about a finding."""

    PRESENT = "present"
    MINOR = "minor"
    """Stated, but under the annotators' cut."""
    UNCERTAIN = "uncertain"
    ABSENT = "absent"
    SILENT = "silent"
    """Not addressed, which is never the same as absent."""
