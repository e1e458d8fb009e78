"""What a model makes of a study, whichever runtime runs it. Nothing here needs torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kneekit.models.sampling import SlotPixels, Window, WindowSampler
from kneekit.recipe import PredictSettings


@dataclass(frozen=True)
class StudyPrediction:
    """One model's view of one study."""

    findings: tuple[str, ...]
    probabilities: NDArray[np.float64]
    """``(findings,)``; NaN if the model overflows even in fp32."""
    windows: list[tuple[str, int]]
    """The slot and the middle slice of every window that was looked at."""
    attention: NDArray[np.float32]
    """``(findings, windows)``, summing to 1 for each finding."""
    redone_in_fp32: bool = False
    out_of_memory: bool = False
    """Whether it was read again in smaller pieces. If even single windows did not fit, the probabilities are NaN."""
    cells: NDArray[np.float32] | None = None
    """``(findings, windows, cell rows, cell columns)``: the attention within each window, if the head has any."""
    embedding: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    """``(features,)``: the encoder's features, averaged over the windows and over any cells."""

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.probabilities).all())


class LookAnswer(NamedTuple):
    """A model's answer to one look at a study, with no padding."""

    windows: Sequence[Window]
    features: NDArray[np.float32]
    """``(windows, features)``, averaged over any cells."""
    logits: NDArray[np.float32]
    """``(findings,)``"""
    attention: NDArray[np.float32]
    """``(findings, windows)``"""
    cells: NDArray[np.float32] | None = None
    """``(findings, windows, cell rows, cell columns)``"""


def average_looks(
    looks: Sequence[LookAnswer], findings: tuple[str, ...], view_names: Sequence[str], settings: PredictSettings
) -> StudyPrediction:
    """A study's prediction, from the answers to all its looks."""
    cells = [look.cells for look in looks if look.cells is not None]
    with np.errstate(invalid="ignore", over="ignore"):  # an overflow ends as NaN probabilities, which callers look for
        return StudyPrediction(
            findings,
            mean_probabilities([look.logits for look in looks], settings),
            [(view_names[window.slot], window.centre) for look in looks for window in look.windows],
            _joined([look.attention for look in looks]),
            cells=_joined(cells) if cells else None,
            embedding=np.vstack([look.features for look in looks]).mean(0),
        )


def mean_probabilities(by_look: ArrayLike, settings: PredictSettings) -> NDArray[np.float64]:
    """A study's probabilities, from ``(looks, findings)`` logits. They are NaN where a logit is not finite."""
    # In float64: in float32 a sigmoid gives every confident study exactly 1, and AUC counts ties against it.
    logits: NDArray[np.float64] = np.array(by_look, np.float64)
    logits[~np.isfinite(logits)] = np.nan
    with np.errstate(over="ignore"):
        return np.asarray(_sigmoid(logits.mean(0)) if settings.average == "logits" else _sigmoid(logits).mean(0))


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    probabilities: NDArray[np.float64] = 1 / (1 + np.exp(-logits))
    return probabilities


def _joined(attention: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """The attention of a study's looks, side by side. It again sums to 1."""
    return np.divide(np.hstack(attention), len(attention), dtype=np.float32)


@dataclass(frozen=True)
class PendingPredictions:
    """Predictions that a device may still be working on."""

    result: Callable[[], list[StudyPrediction]]
    """Waits for the device."""
    is_ready: Callable[[], bool] = lambda: True


class Scorer(Protocol):
    """One model on one device. This is all that prediction knows of torch and of ONNX Runtime."""

    sampler: WindowSampler

    def start(self, studies: Sequence[SlotPixels], settings: PredictSettings) -> PendingPredictions:
        """Hand a few studies to the device, without waiting for it. A CPU does the work before this returns."""
