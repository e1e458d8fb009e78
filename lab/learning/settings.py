"""The choices of confusion training. They need no torch, so a bad one is refused at once."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, get_args

from kneekit.errors import check_choice
from lab.errors import LabError, check_range

Penalty: TypeAlias = Literal["trace", "hsic", "none"]
Likelihood: TypeAlias = Literal["consensus", "per-source", "joint"]

DEFAULT_LAMBDA = {"trace": 0.01, "hsic": 0.01, "none": 0.0}


@dataclass(frozen=True)
class ConfusionSettings:
    """How to train through confusion matrices. With no arguments, it is the consensus, with no penalty.

    Args:
        penalty: ``"trace"``, ``"hsic"`` or ``"none"``. If you give only ``lam``, or a likelihood other than the
            consensus, it is the trace.
        lam: The penalty's weight; by default, 0.01.
        likelihood: ``"consensus"`` trains the model towards what the sources say together, allowing for each one's
            errors and for errors that they share. ``"per-source"`` explains each label on its own, as the paper does.
            ``"joint"`` explains a cell's labels together, and measures the rates of independent sources. If you name
            only a penalty, it is per-source for the trace and HSIC, and joint for none.
        column_dominant: Keep the sum of each source's two error rates under 1, so that the labels cannot swap.
        warmup: The share of the run for which the rates are held where they started.

    Returns:
        The ``settings`` of :func:`lab.train_on_sources` and :class:`lab.ConfusionLoss`.

    Example:
        >>> lab.ConfusionSettings("hsic", lam=0.1)
    """

    penalty: Penalty | None = None
    _: KW_ONLY
    lam: float | None = None
    likelihood: Likelihood | None = None
    column_dominant: bool = True
    warmup: float = 0.1

    def __post_init__(self) -> None:
        check_choice("penalty", self.penalty, get_args(Penalty), optional=True)
        check_choice("likelihood", self.likelihood, get_args(Likelihood), optional=True)
        check_range("The penalty's weight (lam)", self.weight, 0, 100)
        check_range("The warm-up", self.warmup, 0, 0.9)
        if self.penalty == "none" and self.weight:
            raise LabError(
                f"The penalty's weight (lam) is {self.weight:g}, but there is no penalty. Leave the weight out, or "
                "choose the penalty trace or hsic."
            )

    @property
    def used_penalty(self) -> Penalty:
        if self.penalty is not None:
            return self.penalty
        return "none" if self.lam is None and self.likelihood in (None, "consensus") else "trace"

    @property
    def used_likelihood(self) -> Likelihood:
        if self.likelihood is not None:
            return self.likelihood
        if self.penalty is None and self.lam is None:
            return "consensus"
        return "joint" if self.penalty == "none" else "per-source"

    @property
    def weight(self) -> float:
        return DEFAULT_LAMBDA[self.used_penalty] if self.lam is None else self.lam
