"""Telling that a table has had the annotations copied into it, which would win it any comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import some_of
from lab.comparison.annotated import has_both_classes

ENOUGH_CELLS = 20  # fewer can match by luck
COPY_SHARE = 0.995  # leaves room for a few annotations that were revised after the copy
FEWEST_IN_A_ROW = 6
RARELY = 0.05  # the share of exact 0s and 1s under which a table counts as graded

_ADVICE = "Compare the table as it was before"


@dataclass(frozen=True)
class SignOfCopy:
    detail: str
    certain: bool


def copied_annotations(
    scores: NDArray[np.float64], truth: NDArray[np.float64], findings: Sequence[str]
) -> SignOfCopy | None:
    """Both are ``(studies, findings)``, with NaN where there is nothing."""
    both = ~np.isnan(scores + truth)
    if both.sum() < ENOUGH_CELLS:
        return None
    same, hard, elsewhere = both & (scores == truth), np.isin(scores, (0, 1)), ~np.isnan(scores) & np.isnan(truth)
    if same.sum() >= COPY_SHARE * both.sum():
        detail = f"equals the annotations on {same.sum()} of {both.sum()} cells, as if they were copied in. {_ADVICE}"
        return SignOfCopy(detail, True)

    graded = (hard & elsewhere).sum(0) < RARELY * elsewhere.sum(0)
    columns = graded & (both.sum(0) >= ENOUGH_CELLS) & (same == both).all(0)
    rows = (both[:, graded].sum(1) >= FEWEST_IN_A_ROW) & (same == both)[:, graded].all(1)
    if columns.any() or same[rows].sum() >= ENOUGH_CELLS:
        place = some_of(np.array(findings)[columns]) if columns.any() else f"{rows.sum()} studies"
        detail = f"is graded elsewhere but equals the annotations for {place}, so they were copied into it. {_ADVICE}"
        return SignOfCopy(detail, True)

    known = np.where(both, truth, np.nan)
    apart = np.where(known == 1, scores, np.inf).min(0) > np.where(known == 0, scores, -np.inf).max(0)
    usable = has_both_classes(known)
    if usable.any() and apart[usable].all():
        return SignOfCopy(
            "orders every annotated study rightly; check that the annotations were not copied into it", False
        )
    return None
