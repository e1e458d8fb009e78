"""The toy image: two discs, the masks that noisy annotators draw of them, and two votes on those masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lab.confusion import Rates

SIDE = 48
DISCS = ((17, 19, 10), (33, 31, 8))  # x, y, radius
PRESETS = {
    "sloppy": (Rates(0.02, 0.02), Rates(0.4, 0.05), Rates(0.4, 0.05)),
    "blank": (Rates(0.02, 0.02), Rates(0.4, 0.05), Rates(0.0, 1.0)),
    "equal": (Rates(0.1, 0.1),) * 3,
}
NEVER = 1e-12  # stands in for a rate of 0 inside a logarithm


@dataclass(frozen=True)
class Scene:
    """Masks are flat, in row-major order."""

    annotators: tuple[Rates, ...]
    truth: NDArray[np.bool_]
    """``(pixels,)``"""
    labels: NDArray[np.bool_]
    """``(annotators, pixels)``"""

    @property
    def majority(self) -> NDArray[np.bool_]:
        """A tie is background."""
        return np.asarray(self.labels.mean(0) > 0.5)

    @property
    def weighted_vote(self) -> NDArray[np.bool_]:
        """The likelihood ratio under the true rates, with no prior: what knowing the annotators would be worth."""
        ratios = [np.log(np.maximum(rates.matrix, NEVER)) @ [-1, 1] for rates in self.annotators]
        return np.asarray(sum(ratio[mask.astype(int)] for ratio, mask in zip(ratios, self.labels, strict=True)) > 0)

    def dice(self, masks: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The Dice score of ``(..., pixels)`` masks against the truth."""
        return np.asarray(2 * (masks & self.truth).sum(-1) / (masks.sum(-1) + self.truth.sum()))


def draw_scene(annotators: Sequence[Rates], rng: np.random.Generator) -> Scene:
    y, x = np.divmod(np.arange(SIDE * SIDE), SIDE)
    truth = np.logical_or.reduce([(x - cx) ** 2 + (y - cy) ** 2 <= radius**2 for cx, cy, radius in DISCS])
    labels = [rng.random(truth.size) < np.where(truth, 1 - rates.fnr, rates.fpr) for rates in annotators]
    return Scene(tuple(annotators), truth, np.array(labels))
