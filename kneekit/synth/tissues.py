"""How bright each tissue is. A tissue gives a water signal, which follows the weighting, and a fat signal."""

from enum import Enum
from typing import NamedTuple

SUPPRESSED_FAT = 0.12  # the share of the fat signal that survives suppression


class SignalMix(NamedTuple):
    """What a sequence does to the two signals."""

    water_as: str
    """Which of a tissue's water signals shows: ``t1``, ``pd`` or ``t2``."""
    fat: float = 1.0
    """The factor on the fat signal; -1 in an opposed-phase image."""
    water: float = 1.0


class Tissue(Enum):
    """Water signal under T1, PD and T2 weighting, then fat signal, on a scale where fluid on T2 is 1."""

    SKIN = (0.35, 0.40, 0.25, 0.05)
    FAT = (0.05, 0.13, 0.11, 0.78)
    MARROW = (0.08, 0.10, 0.07, 0.64)
    MUSCLE = (0.30, 0.33, 0.22, 0.03)
    CORTEX = (0.02, 0.02, 0.01, 0.0)
    CARTILAGE = (0.40, 0.50, 0.36, 0.0)
    FIBRE = (0.06, 0.06, 0.04, 0.0)
    """Ligament, tendon and meniscus."""
    VESSEL = (0.15, 0.55, 0.50, 0.0)
    FLUID = (0.18, 0.95, 1.00, 0.0)
    OEDEMA = (0.24, 0.82, 0.82, 0.02)
    SYNOVIUM = (0.42, 0.74, 0.70, 0.0)
    SCLEROSIS = (0.04, 0.03, 0.02, 0.02)

    def signal(self, contrast: SignalMix) -> float:
        t1, pd, t2, fat = self.value
        water = {"t1": t1, "pd": pd, "t2": t2}[contrast.water_as]
        return float(abs(contrast.water * water + contrast.fat * fat))
