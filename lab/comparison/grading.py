"""Putting two tables on the same levels, so that neither gains from grading alone.

An AUC gives half a point for each tied pair of studies. So a graded table beats its own cut to 0 and 1, though
both call the same studies positive. To compare like with like, the finer table is cut to the coarser table's levels.
There are two fair ways to cut it, and each can wrong it:

- By score: at 0.5, or to the nearest level. This wrongs a table of ranks, or a model whose scores are all low.
- By share: so that each level gets as many studies as in the coarser table. This forces that table's threshold on it,
  and so hides that it finds cases which the coarser table misses.

So the way that leaves the finer table the higher macro AUC is used, for all findings alike. What that choice costs the
interval is measured in ``benchmarks/test_lab_comparison.py``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.findings import POSITIVE_ABOVE
from kneekit.scoring.auc import roc_auc
from lab.comparison.annotated import Cells

Column: TypeAlias = NDArray[np.float64]
CutBy: TypeAlias = Literal["score", "share"]

NOTABLE_TIES = 0.05  # of the pairs of studies. Twenty even levels tie this many, and lose under 0.005 of AUC by it


@dataclass(frozen=True)
class LikeForLike:
    scores: NDArray[np.float64]
    """``(2, studies, findings)``: both tables, with the finer one of each finding cut."""
    finer: dict[int, int]
    """By the column of each finding that was cut, which of the two tables was: 0 or 1."""
    cut_by: CutBy


def like_for_like(scores: NDArray[np.float64], blank: NDArray[np.bool_], truth: Cells) -> LikeForLike | None:
    """None if the tables are graded alike. ``scores`` is ``(2, studies, findings)``; ``blank`` marks its fillers."""
    choices = {column: _finer_table(scores[..., column], blank[..., column]) for column in range(truth.shape[1])}
    finer = {column: table for column, table in choices.items() if table is not None}
    if not finer:
        return None

    def cut_with(cut: Callable[[Column, Column], Column]) -> NDArray[np.float64]:
        both = scores.copy()
        for column, table in finer.items():
            both[table, :, column] = cut(scores[table, :, column], scores[1 - table, :, column])
        return both

    def sum_of_aucs(both: NDArray[np.float64]) -> float:
        known = ~np.isnan(truth)
        cut_cells = ((both[table, known[:, at], at], truth[known[:, at], at]) for at, table in finer.items())
        return sum(roc_auc(*cells) or 0 for cells in cut_cells)

    by_score, by_share = cut_with(_cut_by_score), cut_with(_cut_by_share)
    # Where one table is just the other one cut, all that the finer one adds is its grading.
    is_its_own_cut = all(np.array_equal(*by_share[..., column]) for column in finer)
    says_something = any(np.ptp(scores[1 - table, :, column]) for column, table in finer.items())
    if (is_its_own_cut and says_something) or sum_of_aucs(by_share) > sum_of_aucs(by_score):
        return LikeForLike(by_share, finer, "share")
    return LikeForLike(by_score, finer, "score")


def _finer_table(scores: NDArray[np.float64], blank: NDArray[np.bool_]) -> int | None:
    """Which of two columns is graded notably more finely, if either is."""
    levels = [len(np.unique(column)) for column in scores]
    if levels[0] == levels[1]:
        return None
    finer = int(levels[1] > levels[0])
    fine, coarse = scores[finer], scores[1 - finer]
    # The ties among a graded table's blanks are no lack of grading, and cutting the other table would reward them.
    if _untied(coarse[~blank[1 - finer]]) > 1 - NOTABLE_TIES:
        return None
    return finer if _untied(_cut_by_share(fine, coarse)) < (1 - NOTABLE_TIES) * _untied(fine) else None


def _untied(scores: Column) -> float:
    """The share of the pairs of studies whose scores differ."""
    _, counts = np.unique(scores, return_counts=True)
    return float(1 - (counts * (counts - 1)).sum() / max(len(scores) * (len(scores) - 1), 1))


def _cut_by_score(fine: Column, coarse: Column) -> Column:
    levels = np.unique(coarse)
    if len(levels) <= 2:
        return (fine > POSITIVE_ABOVE).astype(float)
    return np.asarray(levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, fine)])


def _cut_by_share(fine: Column, coarse: Column) -> Column:
    """Tied scores stay together, so each cut falls at the nearest place where the score changes."""
    values, counts = np.unique(fine, return_counts=True)
    levels, wanted = np.unique(coarse, return_counts=True)
    places = counts.cumsum()[:-1]
    nearest = np.searchsorted((places[1:] + places[:-1]) / 2, wanted.cumsum()[:-1])
    return np.asarray(levels[np.searchsorted(values[nearest], fine)])
