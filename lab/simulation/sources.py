"""Simulated label sources, and the four scenarios that the methods are judged on."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import check_choice
from lab.confusion import Rates
from lab.errors import LabError, check_range, check_share

MAX_SOURCES = 20


@dataclass(frozen=True)
class Source:
    """A simulated source. It errs at random against what it reads, and is silent at random.

    Args:
        fpr: Its false-positive rate.
        fnr: Its false-negative rate.
        silence: The share of the cells on which it says nothing.
        reads: The number, from 1, of an earlier source whose labels it reads, errors and silence included.

    Returns:
        A source for a :class:`lab.Scenario`.

    Example:
        >>> lab.Source(0.3, 0.1, silence=0.2)
    """

    fpr: float
    fnr: float
    _: KW_ONLY
    silence: float = 0.0
    reads: int | None = None

    def __post_init__(self) -> None:
        Rates(self.fpr, self.fnr)
        check_share("The share of silence", self.silence)

    def read(self, labels: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
        """Labels are 0, 1, or NaN for silence."""
        wrong = rng.random(labels.shape) < np.where(labels == 1, self.fnr, self.fpr)
        return np.where(rng.random(labels.shape) < self.silence, np.nan, np.where(wrong, 1 - labels, labels))


@dataclass(frozen=True)
class Scenario:
    """A set of simulated sources.

    Args:
        sources: Each a :class:`lab.Source`.
        report: If there is one, the sources read it in place of the truth, and so share its errors.

    Returns:
        A scenario for :func:`lab.simulate` or :func:`lab.write_sources`.

    Example:
        >>> lab.Scenario([lab.Source(0.05, 0.1), lab.Source(0.3, 0.1)], report=lab.Source(0.02, 0.1))
    """

    sources: Sequence[Source]
    _: KW_ONLY
    report: Source | None = None

    def __post_init__(self) -> None:
        check_range("The number of sources", len(self.sources), 1, MAX_SOURCES)
        if self.report and self.report.reads is not None:
            raise LabError("The report reads the truth, and no source. Leave its 'reads' out.")
        for number, source in enumerate(self.sources, 1):
            if source.reads is not None and not 1 <= source.reads < number:
                raise LabError(f"Source {number} reads source {source.reads}. Name one that comes before it.")

    def draw(self, truth: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
        """``(studies, findings)`` truth gives ``(studies, sources, findings)`` labels, NaN for silence."""
        seen = self.report.read(truth, rng) if self.report else truth
        labels: list[NDArray[np.float64]] = []
        for source in self.sources:
            labels.append(source.read(seen if source.reads is None else labels[source.reads - 1], rng))
        return np.stack(labels, axis=1)


_CAREFUL, _EAGER, _POOR = (Source(*pair, silence=0.1) for pair in ((0.02, 0.02), (0.4, 0.05), (0.4, 0.3)))
SCENARIOS = {
    "decent": Scenario(
        tuple(Source(*pair, silence=0.1) for pair in ((0.05, 0.1), (0.1, 0.2), (0.15, 0.1), (0.1, 0.3)))
    ),
    "unequal": Scenario((_CAREFUL, _EAGER, _POOR, _POOR)),
    "shared-errors": Scenario((_CAREFUL, _EAGER, _POOR, Source(0.02, 0.02, reads=3))),
    "one-report": Scenario(
        tuple(Source(*pair) for pair in ((0.005, 0.05), (0.01, 0.15), (0.02, 0.1), (0.04, 0.05))),
        report=Source(0.02, 0.1, silence=0.2),
    ),
}


def as_scenario(scenario: Scenario | str) -> Scenario:
    if isinstance(scenario, Scenario):
        return scenario
    check_choice("scenario", scenario, SCENARIOS)
    return SCENARIOS[scenario]
