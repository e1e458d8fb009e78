"""Who gave which label to which item, for one question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kneekit.findings import POSITIVE_ABOVE
from lab.errors import LabError, check_range

BINARY = ("0", "1")
ABSTAINED = -1
MAX_CLASSES = 50
TIED_WITHIN = 1e-9  # the mean of 0.1, 0.7 and 0.7 is not 0.5 to the last bit


@dataclass(frozen=True)
class Votes:
    """The votes on one question. An abstention has no entry, and a source may vote on an item more than once.

    Args:
        items: The names of what is voted on.
        sources: The names of the voters.
        classes: The names of the labels.
        item: For each vote, an index into ``items``.
        source: For each vote, an index into ``sources``.
        label: For each vote, an index into ``classes``.
        score: With two classes: for each vote, the score from 0 to 1 that its label was cut from.

    Returns:
        The votes, for :class:`lab.DawidSkene`. :meth:`from_scores` makes them from a grid of scores.

    Example:
        >>> lab.Votes(["knee"], ["a", "b"], ["none", "mild", "severe"], [0, 0], [0, 1], [2, 1]).tally()
    """

    items: Sequence[str]
    sources: Sequence[str]
    classes: Sequence[str]
    item: NDArray[np.intp]
    source: NDArray[np.intp]
    label: NDArray[np.intp]
    score: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        check_range("The number of classes", len(self.classes), 1, MAX_CLASSES)
        for name, names in (("item", self.items), ("source", self.sources), ("label", self.classes)):
            index = np.asarray(getattr(self, name))
            if index.shape != (len(self.item),) or ((index < 0) | (index >= len(names)) | (index % 1 != 0)).any():
                raise LabError(f"Give '{name}' as one index a vote, from 0 to {len(names) - 1}. Leave abstentions out.")
            object.__setattr__(self, name, index.astype(np.intp))

    @classmethod
    def from_scores(
        cls, scores: ArrayLike, *, items: Sequence[str] | None = None, sources: Sequence[str] | None = None
    ) -> Self:
        """From ``(items, sources)`` scores from 0 to 1. Above 0.5 is positive. NaN and 0.5 itself are abstentions."""
        values = np.asarray(scores, dtype=float)
        if values.ndim != 2 or ((values < 0) | (values > 1)).any():
            raise LabError("Give the scores as (items, sources), from 0 to 1, with NaN where a source abstains.")
        items = _numbered(values.shape[0]) if items is None else items
        sources = _numbered(values.shape[1]) if sources is None else sources
        if (len(items), len(sources)) != values.shape:
            raise LabError(f"The scores have the shape {values.shape}. Name that many items and sources.")
        item, source = np.nonzero(is_a_vote(values))
        score = values[item, source]
        return cls(items, sources, BINARY, item, source, (score > POSITIVE_ABOVE).astype(np.intp), score)

    def graded_sources(self) -> NDArray[np.intp]:
        """Those that say how sure they are, by giving different scores for the same label."""
        if self.score is None:
            return np.empty(0, np.intp)
        scores = pd.Series(self.score).groupby(2 * self.source + self.label).nunique()
        return np.unique(scores.index[scores > 1].to_numpy(np.intp) // 2)

    @property
    def is_graded(self) -> bool:
        return bool(len(self.graded_sources()))

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """With some of the votes, and all of the items and sources."""
        score = None if self.score is None else self.score[kept]
        return replace(self, item=self.item[kept], source=self.source[kept], label=self.label[kept], score=score)

    def shares_for(self, label: int) -> NDArray[np.float64]:
        """``(votes,)``: how far each vote is for this class, from 0 to 1."""
        if self.score is None:
            return np.asarray(self.label == label, dtype=float)
        return self.score if label else 1 - self.score

    def weights(self) -> NDArray[np.float64]:
        """``(votes,)``: 1, or an equal share of it where a source has labelled an item more than once."""
        _, pair, repeats = np.unique(
            self.item * len(self.sources) + self.source, return_inverse=True, return_counts=True
        )
        return np.asarray(1 / repeats[pair])

    def tally(self) -> NDArray[np.float64]:
        """``(items, classes)``: the number of votes, of which a source has one for each item."""
        shape = len(self.items), len(self.classes)
        counts = np.bincount(self.item * shape[1] + self.label, self.weights(), minlength=shape[0] * shape[1])
        return counts.reshape(shape).astype(np.float64)

    def grid(self, sources: Sequence[int]) -> NDArray[np.int8]:
        """``(items, len(sources))``: each of these sources' first label, or ``ABSTAINED``."""
        column = np.full(len(self.sources), -1)
        column[list(sources)] = range(len(sources))
        _, first = np.unique(self.item * len(self.sources) + self.source, return_index=True)
        first = first[column[self.source[first]] >= 0]
        labels = np.full((len(self.items), len(sources)), ABSTAINED, np.int8)
        labels[self.item[first], column[self.source[first]]] = self.label[first]
        return labels


def is_a_vote(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """A blank is none, and neither is a score of 0.5, which leans to neither class."""
    return np.asarray(abs(scores - POSITIVE_ABOVE) > TIED_WITHIN)


def normalised(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows that sum to 1, or are NaN where there was nothing to count."""
    totals = counts.sum(-1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, np.nan))


def leaders(counts: NDArray[np.float64]) -> NDArray[np.bool_]:
    """``(items, classes)``: which classes have the most. More than one in a row is a tie."""
    return np.asarray(counts >= counts.max(1, keepdims=True) - TIED_WITHIN)


def tied(probabilities: NDArray[np.float64]) -> NDArray[np.bool_]:
    """``(items,)``: whether several classes share the highest probability."""
    return np.asarray(leaders(probabilities).sum(1) > 1)


def _numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
