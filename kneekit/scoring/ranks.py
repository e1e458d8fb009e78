"""Combining predictions, and telling ranks from probabilities."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.tables.labels import LabelTable

Combine: TypeAlias = Literal["rank", "probability"]

RANKS_MIN_ROWS = 20  # fewer evenly spaced scores can be a coincidence, or a scale of grades
MEAN_MIN_COLUMNS = 6  # a few findings can have a prevalence of a half by chance
MEAN_TOLERANCE = 1e-3  # room for rounding, and for failed studies that were given the median
MIN_SPREAD = 0.05  # an untrained model's probabilities also centre on a half, but barely move


def as_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    """Each column's mid-ranks, strictly between 0 and 1. Blanks stay blank."""
    return (scores.rank() - 0.5) / scores.count()


def weighted_mean(tables: Sequence[pd.DataFrame], weights: Sequence[pd.Series | float] | None = None) -> pd.DataFrame:
    """The mean of the tables that have an opinion on each cell, over all their studies. A weight may be by column."""
    index = tables[0].index.append([table.index for table in tables[1:]]).unique()
    total = weight_sum = pd.DataFrame(0.0, index=index, columns=tables[0].columns)
    for table, weight in zip(tables, weights or [1.0] * len(tables), strict=True):
        aligned = table.reindex(index)
        total, weight_sum = total + aligned.fillna(0) * weight, weight_sum + aligned.notna() * weight
    return total / weight_sum.where(weight_sum > 0)


def filled_in(scores: pd.DataFrame) -> pd.DataFrame:
    """For a submission, which may have no blank: each column's median, or a half where the whole column is blank."""
    return scores.fillna(scores.median().fillna(0.5))


def holds_ranks(labels: LabelTable) -> bool:
    """Whether a table's sidecar says ranks or, without one, whether its columns look like ranks or a mean of ranks."""
    if labels.sidecar is not None:
        return labels.sidecar.values == "ranks"
    columns = [np.sort(column.dropna().to_numpy()) for _, column in labels.scores.items() if column.count()]
    if not columns or min(map(len, columns)) < RANKS_MIN_ROWS:
        return False
    return all(map(_evenly_spaced, columns)) or (len(columns) >= MEAN_MIN_COLUMNS and all(map(_centred, columns)))


def _evenly_spaced(values: NDArray[np.float64]) -> bool:
    return np.allclose(np.diff(values), 1 / (len(values) - 1), rtol=0.15, atol=0)


def _centred(values: NDArray[np.float64]) -> bool:
    """However many rankings are averaged, the mean stays a half, or half a step off it if they count from 0 or 1."""
    offset = abs(values.mean() - 0.5)
    spread_out = len(np.unique(values)) > len(values) / 2 and values.std() > MIN_SPREAD
    return bool(spread_out and min(offset, abs(offset - 0.5 / len(values))) < MEAN_TOLERANCE)
