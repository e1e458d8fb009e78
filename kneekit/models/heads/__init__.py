"""Heads: from the features of a study's windows to a logit for each finding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from kneekit.models.bag import Bag
from kneekit.models.sampling import AllWindows, WindowSampler


class Output(NamedTuple):
    """A head's answer to a :class:`kneekit.Bag`.

    A row is one look at a study. ``width`` is the most windows that any row of the bag has, and shorter rows are padded
    to it, so ``bag.present.shape`` is ``(rows, width)``.
    """

    logits: Tensor
    """``(rows, findings)``, before the sigmoid."""
    attention: Tensor
    """``(rows, findings, width)``: weights from 0 to 1, which sum to 1 over a row's real windows."""
    context: Tensor
    """``(rows, findings, hidden)``: what each finding's logit was read from."""
    cells: Tensor | None = None
    """``(rows, findings, width, cell rows, cell columns)``: the attention within each window, if the head has any."""


@dataclass(frozen=True)
class HeadSpec:
    """What a head is built for."""

    features: int
    """The encoder's, for each window or cell."""
    findings: int
    slots: int
    """How many the recipe has, with its close-ups."""
    hidden: int
    """``model.hidden``"""
    dropout: float
    """``model.dropout``"""


class Head(nn.Module):
    """Subclass this, with ``__init__(self, spec, ...)``. Its other arguments come from ``model.head_options``."""

    sampler: type[WindowSampler] = AllWindows
    """Chooses the windows that the head is shown, in training and in prediction."""

    reads_cells = False
    """Whether its ``features`` are ``(windows, cell rows, cell columns, features)``: the encoder's map, not pooled."""
    needs_cells = True
    """If false, a head that reads cells is given ``(windows, features)`` by an encoder that has no map."""

    @classmethod
    def locates(cls) -> bool:
        """Whether its attention is fine enough for ``--locations``. If it can do without cells, it is not."""
        return cls.reads_cells and cls.needs_cells

    def most_studies(self) -> int | None:
        """How many training studies :meth:`solve` can use, or None if there is no limit."""
        return None

    def solve(self, encoded: Callable[[int], tuple[Tensor, Bag]], scores: Tensor, weights: Tensor) -> None:
        """Fit the head to the training studies, before the first epoch. Most heads leave everything to the epochs.

        Args:
            encoded: Gives the features and the bag of the study with this number.
            scores: ``(studies, findings)``, the labels.
            weights: Likewise, what each label counts.
        """

    def forward(self, features: Tensor, bag: Bag) -> Output:
        """``features`` is ``(windows, features)``. ``bag.padded`` sorts it into rows, which ``bag.present`` masks."""
        raise NotImplementedError
