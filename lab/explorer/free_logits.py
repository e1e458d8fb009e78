"""The paper's loss with one free logit an item, which is the limit of a very flexible network.

The gradients are written out, so that a run takes under a second and needs no torch. The tests check them
against the torch module's.
"""

from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import check_choice
from lab.errors import check_range

Start: TypeAlias = Literal["warmup", "identity", "uniform"]
ToyObjective: TypeAlias = Literal["trace", "hsic", "joint"]
STARTS: tuple[Start, ...] = get_args(Start)
OBJECTIVES: tuple[ToyObjective, ...] = get_args(ToyObjective)
Floats: TypeAlias = NDArray[np.float64]

RATE, BETAS, EPSILON = 0.05, (0.9, 0.999), 1e-8  # Adam
JITTER = 0.01
IDENTITY_LOGIT = -3.0
WARMUP_STEPS = 300
RECORD_EVERY = 25
MAX_STEPS = 100_000
MAX_LAMBDA = 100
LOGIT_LIMIT = 30.0  # past it, 1 - sigmoid loses its last digits and a label's probability could round to 0


@dataclass
class FreeLogits:
    """Full-batch Adam on the sum over annotators of the mean cross-entropy, plus ``lam`` times the penalty.

    ``joint`` is Dawid and Skene's likelihood instead. It has no penalty, and its items share one prior.
    """

    objective: ToyObjective = "trace"
    lam: float = 0.55
    start: Start = "warmup"
    column_dominant: bool = False
    steps: int = 8000

    steps_: NDArray[np.int64] = field(init=False, repr=False)
    """``(records,)``: the steps after which the state was recorded."""
    probabilities_: NDArray[np.float32] = field(init=False, repr=False)
    """``(records, items)``"""
    rates_: Floats = field(init=False, repr=False)
    """``(records, annotators, 2)``: false-positive, then false-negative."""

    def __post_init__(self) -> None:
        check_choice("start", self.start, STARTS)
        check_choice("objective", self.objective, OBJECTIVES)
        check_range("Lambda", self.lam, 0, MAX_LAMBDA)
        check_range("The number of steps", self.steps, 1, MAX_STEPS)

    def fit(self, labels: NDArray[np.bool_], rng: np.random.Generator) -> Self:
        """Train on ``(annotators, items)`` labels."""
        annotators, items = labels.shape
        ceiling = 0.5 if self.column_dominant else 1.0
        loss = JointLoss(labels) if self.objective == "joint" else SourceLoss(labels)
        free = 1 if self.objective == "joint" else items
        logits = rng.normal(0, JITTER, free + 2 * annotators)
        logits[free:] += 0 if self.start == "uniform" else IDENTITY_LOGIT
        mean, square, gradient = np.zeros((3, len(logits)))
        records = []
        for step in range(self.steps + 1):
            shares = 1 / (1 + np.exp(-logits))
            p, rates = shares[:free], ceiling * shares[free:].reshape(2, annotators)
            if step % RECORD_EVERY == 0 or step == self.steps:
                records.append((step, loss.probabilities(p, rates).astype(np.float32), rates.T))
            gradient[:free], by_rate = loss.gradients(p, rates)
            gradient[free:] = ceiling * (by_rate + self._penalty_gradient(rates, step)).ravel()
            gradient *= shares * (1 - shares)
            mean += (1 - BETAS[0]) * (gradient - mean)
            square += (1 - BETAS[1]) * (gradient * gradient - square)
            scale = (1 - BETAS[1] ** (step + 1)) ** 0.5
            logits -= RATE * scale / (1 - BETAS[0] ** (step + 1)) * mean / (np.sqrt(square) + EPSILON * scale)
            logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT, out=logits)
        self.steps_, self.probabilities_, self.rates_ = (np.array(column) for column in zip(*records, strict=True))
        return self

    def _penalty_gradient(self, rates: Floats, step: int) -> float | Floats:
        """By either rate. The trace is 2 - b - a, and the HSIC penalty is J squared, with J = 1 - b - a."""
        if self.start == "warmup" and step < WARMUP_STEPS:
            return 1.0
        if self.objective == "hsic":
            return np.asarray(-2 * self.lam * (1 - rates.sum(0)))
        return -self.lam if self.objective == "trace" else 0.0


class SourceLoss:
    """Each annotator's label is explained on its own. ``rates`` is ``(2, annotators)``."""

    def __init__(self, labels: NDArray[np.bool_]) -> None:
        self.said_no = (~labels).astype(float)
        self.basis = np.ones((2, labels.shape[1]))

    def probabilities(self, p: Floats, rates: Floats) -> Floats:
        return p

    def gradients(self, p: Floats, rates: Floats) -> tuple[Floats, Floats]:
        self.basis[0], self.basis[1] = 1 - p, p
        writes_yes = np.array([rates[0], 1 - rates[1]])
        by_label = writes_yes.T @ self.basis  # q, the chance of a "yes"
        by_label -= self.said_no
        np.divide(-1 / len(p), by_label, out=by_label)  # -1/q for a "yes" and 1/(1-q) for a "no"
        by_rate = self.basis @ by_label.T
        by_rate[1] *= -1
        return (writes_yes[1] - writes_yes[0]) @ by_label, by_rate


class JointLoss:
    """An item's labels are explained together, so items with the same labels are counted once."""

    def __init__(self, labels: NDArray[np.bool_]) -> None:
        patterns, self.pattern_of, counts = np.unique(labels, axis=1, return_inverse=True, return_counts=True)
        self.shares = counts / counts.sum()
        self.wrong = np.array([patterns, ~patterns])  # if the truth is "no", and if it is "yes"

    def probabilities(self, p: Floats, rates: Floats) -> Floats:
        return np.asarray(self._posterior(p, rates)[1, self.pattern_of.ravel()])

    def gradients(self, p: Floats, rates: Floats) -> tuple[Floats, Floats]:
        mass = self._posterior(p, rates) * self.shares
        total, wrong = mass.sum(1, keepdims=True), (self.wrong @ mass[..., None])[..., 0]
        return total[0] / (1 - p) - total[1] / p, (total - wrong) / (1 - rates) - wrong / rates

    def _posterior(self, p: Floats, rates: Floats) -> Floats:
        logs = np.log(np.where(self.wrong, rates[..., None], 1 - rates[..., None])).sum(1) + np.log([1 - p, p])
        return np.asarray(np.exp(logs - np.logaddexp(logs[0], logs[1])))
