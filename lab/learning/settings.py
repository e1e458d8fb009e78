"""The choices of confusion training. They need no torch, so a bad one is refused at once."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, get_args

from kneekit.errors import check_choice
from lab.errors import LabError, check_range

Penalty: TypeAlias = Literal["trace", "hsic", "none"]
Likelihood: TypeAlias = Literal["per-source", "joint"]

DEFAULT_LAMBDA = {"trace": 0.01, "hsic": 0.01, "none": 0.0}


@dataclass(frozen=True)
class ConfusionSettings:
    """How to train through confusion matrices.

    Args:
        penalty: ``"trace"``, ``"hsic"`` or ``"none"``.
        lam: The penalty's weight; by default, 0.01.
        likelihood: ``"per-source"`` explains each label on its own, as the paper does, and bears shared errors well.
            ``"joint"`` explains a cell's labels together, and recovers the rates of independent sources. The default
            is the first with a penalty and the second without, since nothing else would then identify the rates.
        column_dominant: Hold every rate under 1/2, which makes a swap of the labels impossible.
        warmup: The share of the run for which the matrices are held near the identity.

    Returns:
        The ``settings`` of :func:`lab.train_on_sources` and :class:`lab.ConfusionLoss`.

    Example:
        >>> lab.ConfusionSettings("hsic", lam=0.1)
    """

    penalty: Penalty = "trace"
    _: KW_ONLY
    lam: float | None = None
    likelihood: Likelihood | None = None
    column_dominant: bool = True
    warmup: float = 0.1

    def __post_init__(self) -> None:
        check_choice("penalty", self.penalty, get_args(Penalty))
        check_choice("likelihood", self.likelihood, get_args(Likelihood), optional=True)
        check_range("Lambda", self.weight, 0, 100)
        check_range("The warm-up", self.warmup, 0, 0.9)
        if self.penalty == "none" and self.weight:
            raise LabError(f"Lambda is {self.weight:g}, but there is no penalty. Leave it out, or name trace or hsic.")

    @property
    def weight(self) -> float:
        return DEFAULT_LAMBDA[self.penalty] if self.lam is None else self.lam

    @property
    def joint(self) -> bool:
        return self.penalty == "none" if self.likelihood is None else self.likelihood == "joint"
