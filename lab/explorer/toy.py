"""Training on the toy image, once or over a grid of lambdas and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import check_choice
from kneekit.notices import Code
from kneekit.progress import Progress, no_progress
from lab.confusion import Rates
from lab.errors import LabError, check_range, check_seed
from lab.explorer.free_logits import FreeLogits, Start, ToyObjective
from lab.explorer.scene import PRESETS, Scene, draw_scene
from lab.health import failure

DEFAULT_SEED = 11
MAX_ANNOTATORS = 50
MAX_RUNS = 1000


@dataclass(frozen=True)
class ToySummary:
    """How a run ended."""

    lam: float
    seed: int
    dice: float
    peak_dice: float
    peak_step: int
    majority_dice: float
    weighted_dice: float
    rate_error: float
    """The mean absolute difference between the learned rates and the true ones."""
    outcome: str
    """``ok``, ``swapped`` or ``collapsed``, judged without the truth."""


@dataclass(frozen=True)
class ToyRun:
    scene: Scene
    model: FreeLogits
    seed: int

    @property
    def dice_curve(self) -> NDArray[np.float64]:
        """At each of ``model.steps_``."""
        return self.scene.dice(self.model.probabilities_ > 0.5)

    @property
    def trace_curve(self) -> NDArray[np.float64]:
        """The sum of the annotators' traces at each of ``model.steps_``."""
        return np.asarray((2 - self.model.rates_.sum(2)).sum(1))

    def failure_at(self, record: int = -1) -> Code | None:
        p, votes = self.model.probabilities_[record], self.scene.labels.mean(0)
        return failure(self.model.rates_[record], float(p.std()), float(np.mean(p * (votes - votes.mean()))))

    @property
    def summary(self) -> ToySummary:
        curve, scene = self.dice_curve, self.scene
        planted = np.array([(rates.fpr, rates.fnr) for rates in scene.annotators])
        return ToySummary(
            lam=self.model.lam,
            seed=self.seed,
            dice=float(curve[-1]),
            peak_dice=float(curve.max()),
            peak_step=int(self.model.steps_[curve.argmax()]),
            majority_dice=float(scene.dice(scene.majority)),
            weighted_dice=float(scene.dice(scene.weighted_vote)),
            rate_error=float(abs(self.model.rates_[-1] - planted).mean()),
            outcome=str(self.failure_at() or "ok"),
        )


def train_toy(
    annotators: str | Sequence[Rates] = "sloppy",
    *,
    lam: float | None = None,
    start: Start = "warmup",
    objective: ToyObjective = "trace",
    column_dominant: bool = False,
    steps: int = 8000,
    seed: int = DEFAULT_SEED,
) -> ToyRun:
    """Draw noisy annotators' masks of a 48 x 48 image, and learn the image and their error rates from them.

    Args:
        annotators: A preset (``"sloppy"``, ``"blank"`` or ``"equal"``), or each annotator's :class:`lab.Rates`.
        lam: The penalty's weight; by default, 0.55.
        start: What the model first assumes of the annotators: that they are almost always right (``"identity"``), the
            same with 300 steps that reward a high trace (``"warmup"``), or that they toss a coin (``"uniform"``).
        objective: The penalty, ``"trace"`` or ``"hsic"``; or ``"joint"``, Dawid and Skene's model, which has no penalty
            and takes no lambda.
        column_dominant: Keep every learned error rate under 1/2, which prevents a swap of the two classes.
        steps: The number of training steps, made by the Adam optimiser.
        seed: The seed of the annotators' random errors.

    Returns:
        The run. Its ``summary`` has the Dice of the model and of the votes, and ``dice_curve`` the model's over time.

    Example:
        >>> lab.train_toy("sloppy", column_dominant=True, steps=500).summary.dice
    """
    if isinstance(annotators, str):
        check_choice("preset", annotators, PRESETS)
        annotators = PRESETS[annotators]
    check_range("The number of annotators", len(annotators), 1, MAX_ANNOTATORS)
    check_seed(seed)
    model = FreeLogits(objective, _weight(lam, objective), start, column_dominant, steps)
    rng = np.random.default_rng(seed)
    scene = draw_scene(annotators, rng)
    return ToyRun(scene, model.fit(scene.labels, rng), seed)


def _weight(lam: float | None, objective: ToyObjective) -> float:
    if objective != "joint":
        return FreeLogits.lam if lam is None else lam
    if lam:
        raise LabError(f"Lambda is {lam:g}, but the joint objective has no penalty. Leave lambda out.")
    return 0.0


def sweep_toy(
    annotators: str | Sequence[Rates] = "sloppy",
    *,
    lams: Sequence[float] = (),
    seeds: Sequence[int] = (DEFAULT_SEED,),
    start: Start = "warmup",
    objective: ToyObjective = "trace",
    column_dominant: bool = False,
    steps: int = 8000,
    progress: Progress = no_progress,
) -> list[ToySummary]:
    """Run :func:`lab.train_toy` once for each lambda and seed.

    Args:
        annotators: A preset (``"sloppy"``, ``"blank"`` or ``"equal"``), or each annotator's :class:`lab.Rates`.
        lams: The penalty's weights; by default, 0.55 alone.
        seeds: The seeds of the annotators' random errors. Each gives other masks.
        start: What the model first assumes of the annotators: that they are almost always right (``"identity"``), the
            same with 300 steps that reward a high trace (``"warmup"``), or that they toss a coin (``"uniform"``).
        objective: The penalty, ``"trace"`` or ``"hsic"``; or ``"joint"``, Dawid and Skene's model, which has no penalty
            and takes no lambda.
        column_dominant: Keep every learned error rate under 1/2, which prevents a swap of the two classes.
        steps: The number of training steps, made by the Adam optimiser.
        progress: Called with the task, the number of runs done, and their total.

    Returns:
        The summary of each run.

    Example:
        >>> [run.dice for run in lab.sweep_toy(lams=[0, 0.55], seeds=range(2), steps=500)]
    """
    lams = [_weight(lam, objective) for lam in dict.fromkeys(lams)] or [_weight(None, objective)]
    check_range("The number of runs", len(lams) * len(seeds), 1, MAX_RUNS)
    for lam in lams:
        FreeLogits(objective, lam, start, column_dominant, steps)  # refuses a bad setting before the first run
    summaries: list[ToySummary] = []
    for lam, seed in product(lams, seeds):
        run = train_toy(
            annotators,
            lam=lam,
            start=start,
            objective=objective,
            column_dominant=column_dominant,
            steps=steps,
            seed=seed,
        )
        summaries.append(run.summary)
        progress("Training", len(summaries), len(lams) * len(seeds))
    return summaries
