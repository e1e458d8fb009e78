"""What ``lab`` refuses, and the codes of what it only warns about."""

from enum import StrEnum

from kneekit.errors import KneekitError


class LabError(KneekitError):
    """A setting is impossible, or the labels cannot answer the question that was asked."""


class Caution(StrEnum):
    """The codes of ``lab``'s notices. They are stored in sidecars, so their values never change."""

    SWAPPED = "swapped"
    COLLAPSED = "collapsed"
    RATE_AT_LIMIT = "rate-at-limit"
    RATES_NOT_LEARNED = "rates-not-learned"
    DEPENDENT_SOURCES = "dependent-sources"
    TOO_FEW = "too-few"
    NOT_CONVERGED = "not-converged"
    MISMATCHED_STUDIES = "mismatched-studies"
    ONE_CLASS = "one-class"
    RARE_CLASS = "rare-class"
    REPEATED_LABEL = "repeated-label"
    SIMILAR_NAMES = "similar-names"
    NO_OPINION = "no-opinion"
    TIE = "tie"
    COPIED_ANNOTATIONS = "copied-annotations"
    UNFILLED_CELLS = "unfilled-cells"
    ALREADY_ANNOTATED = "already-annotated"


def check_share(name: str, value: float) -> None:
    """Refuse anything that is not a probability, NaN included."""
    if not 0 <= value <= 1:
        raise LabError(f"{name} is {value:g}, which is impossible. Give a number from 0 to 1.")


def check_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise LabError(f"{name} is {value:,}. Give a number from {lowest:,} to {highest:,}.")


def check_seed(seed: int) -> None:
    if seed < 0:
        raise LabError(f"The seed is {seed}. Give a whole number from 0 up.")
