"""What ``lab`` refuses."""

from kneekit.errors import KneekitError
from kneekit.notices import Code

Caution = Code
"""The name by which the manual shows the codes of the lab's notices."""

NAMED_FINDINGS = 40  # in one message; any more are counted


class LabError(KneekitError):
    """A setting is impossible, or the labels cannot answer the question that was asked."""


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
