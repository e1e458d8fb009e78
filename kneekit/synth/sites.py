"""The hospitals of the hard phantom. Each has one scanner, and its own way of scanning a knee."""

from typing import NamedTuple


class Site(NamedTuple):
    """A hospital. It decides how a knee is imaged, and nothing about the knee."""

    name: str
    vendor: str
    model: str
    tesla: float
    field_mm: float
    """At least 160, so that every lesion is in view however far the joint lies from the centre."""
    small_matrix: int
    real_matrix: int
    further_series: int
    """The number of the one unsuppressed series that it adds to a small study."""
    residual_fat: float
    """The share of the fat signal that survives suppression."""
    gamma: float
    """The exponent on the signal: below 1, muscle and cartilage come closer to fluid."""
    noise: float
    """Its standard deviation, as a share of the signal of fluid."""
    bias: float
    """The largest slope and the largest curvature of the logarithm of the coil's sensitivity, along each axis."""


SITES = (
    Site("north", "siemens", "Skyra", 3.0, 160.0, 144, 512, 4, 0.08, 1.10, 0.035, 0.35),
    Site("east", "philips", "Ingenia", 1.5, 160.0, 128, 448, 5, 0.12, 1.00, 0.050, 0.15),
    Site("south", "ge", "Optima MR450w", 1.5, 165.0, 120, 384, 6, 0.20, 0.85, 0.045, 0.25),
    Site("west", "canon", "Vantage Orian", 1.5, 168.0, 112, 320, 5, 0.16, 0.92, 0.070, 0.20),
)
