"""Words that describe an acquisition. Unknown is a value, and never turns into another unnoticed."""

from enum import StrEnum

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".npy")
"""Of the files that are read through a volume list."""


class Plane(StrEnum):
    """An anatomical plane, spelled as in the competition's series tables."""

    SAGITTAL = "Sagittal"
    CORONAL = "Coronal"
    AXIAL = "Axial"


class Weighting(StrEnum):
    """The contrast of a sequence. Gradient echo stands apart because TR and TE do not tell its contrast."""

    T1 = "T1"
    T2 = "T2"
    PD = "PD"
    GRE = "GRE"
    UNKNOWN = "unknown"


class Side(StrEnum):
    """Which knee was scanned."""

    LEFT = "L"
    RIGHT = "R"
    UNKNOWN = "unknown"


class LabelOrigin(StrEnum):
    """What gave a training label."""

    RULES = "rules"
    LANGUAGE_MODEL = "language-model"
    VISION_MODEL = "vision-model"
    EXTRACTOR = "extractor"
    PREDICTIONS = "predictions"
    COMBINED = "combined"
    SIMULATED = "simulated"
    TABLE = "table"
    """The user's own table, of whose making nothing is known."""
    CORRECTIONS = "corrections"
