"""Combining predictions, and telling ranks from probabilities."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from kneekit.scoring.labels import LabelTable

Combine: TypeAlias = Literal["rank", "probability"]

RANKS_MIN_ROWS = 20  # fewer evenly spaced scores can be a coincidence, or a scale of grades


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


def holds_ranks(labels: LabelTable) -> bool:
    """Whether a table's sidecar says ranks or, without one, whether its columns are evenly spaced distinct values."""
    if labels.sidecar is not None:
        return labels.sidecar.values == "ranks"
    steps = [np.diff(np.sort(column.dropna().to_numpy())) for _, column in labels.scores.items() if column.count()]
    even = (len(s) >= RANKS_MIN_ROWS - 1 and np.allclose(s, 1 / len(s), rtol=0.15, atol=0) for s in steps)
    return bool(steps) and all(even)
