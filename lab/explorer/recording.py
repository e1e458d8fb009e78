"""A toy run in the form in which the explorer page holds it: rounded as the page prints it, with its masks packed."""

import base64
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lab.explorer.free_logits import Start
from lab.explorer.scene import Scene
from lab.explorer.toy import ToyRun, ToySummary, train_toy

LEVELS = 32  # of probability in a frame; the upper half are exactly the pixels above 0.5
LOST_DICE = 0.1  # a mask with less has next to nothing in common with the truth; a random one scores about 0.3


class Choice(NamedTuple):
    """What the page's three menus choose."""

    preset: str
    lam: float
    start: Start


@dataclass(frozen=True)
class Recording:
    """Each list has one entry for each of ``steps``."""

    summary: ToySummary
    steps: list[int]
    dice: list[float]
    trace: list[float]
    """The sum of the annotators' traces."""
    annotators: list[list[list[float]]]
    """For each annotator, the learned false-positive rate, false-negative rate and trace."""
    failures: list[str]
    """``swapped``, ``collapsed`` or nothing."""
    frames: str
    """A byte for each step and pixel, in :func:`pixel_order`, deflated and in base 64."""
    ends_as_majority: bool
    """Whether the last mask is the majority vote's, pixel for pixel."""

    @property
    def best_record(self) -> int:
        """The place in ``steps`` where Dice first reaches its best."""
        return self.steps.index(self.summary.peak_step)

    @property
    def best_until(self) -> int:
        """The last step of the unbroken stretch in which Dice stays at its best."""
        record = self.best_record
        while record + 1 < len(self.dice) and self.dice[record + 1] == self.dice[self.best_record]:
            record += 1
        return self.steps[record]

    @property
    def swap_step(self) -> int | None:
        """For a run that ends swapped, the step from which its Dice stays under ``LOST_DICE``."""
        if self.failures[-1] != "swapped" or self.dice[-1] >= LOST_DICE:
            return None
        last_good = max((record for record, dice in enumerate(self.dice) if dice >= LOST_DICE), default=-1)
        return self.steps[last_good + 1]


def pixel_order(scene: Scene) -> NDArray[np.intp]:
    """Pixels with the same labels train almost alike, so frames compress well when they stand together."""
    return np.lexsort(scene.labels)


def record_run(choice: Choice, steps: int, seed: int) -> Recording:
    run = train_toy(choice.preset, lam=choice.lam, start=choice.start, steps=steps, seed=seed)
    rates = run.model.rates_
    # Every untrained model tells nothing apart, so the state before the first step is no failure.
    failures = ["", *(str(run.failure_at(record) or "") for record in range(1, len(rates)))]
    return Recording(
        summary=run.summary,
        steps=run.model.steps_.tolist(),
        dice=run.dice_curve.round(3).tolist(),
        trace=run.trace_curve.round(2).tolist(),
        annotators=np.dstack([rates, 2 - rates.sum(2)]).round(2).tolist(),
        failures=failures,
        frames=_frames(run),
        ends_as_majority=np.array_equal(run.model.probabilities_[-1] > 0.5, run.scene.majority),
    )


def _frames(run: ToyRun) -> str:
    probabilities = run.model.probabilities_[:, pixel_order(run.scene)]
    levels = np.maximum(np.ceil(probabilities * LEVELS) - 1, 0).astype(np.uint8)
    return base64.b64encode(zlib.compress(levels.tobytes())).decode()
