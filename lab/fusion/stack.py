"""A logistic regression from the sources' votes to the annotations, pooled over findings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit

from kneekit.scoring.auc import mid_ranks
from lab.fusion.methods import Probabilities
from lab.fusion.votes import ABSTAINED, Votes, normalised

NO_FOLD = -1
SUREST = 1e-4  # no graded score counts as closer than this to 0 or 1
WIDEST_Z = 3  # standard deviations, so that one extreme score cannot outvote everything


@dataclass(kw_only=True)
class LogisticStack:
    """Learn from annotated items what each source's vote is worth, and what its silence is.

    A source's weight on a finding is the sum of three parts: one that all sources have, its own, and its own on that
    finding. Each part is pulled towards zero, the last one hardest, so a finding with few positives borrows from the
    others. The settings are the parts' prior standard deviations, in log-odds. With more than two classes, each class
    is set against the rest as if it were a finding.
    """

    common_spread: float = 2.0
    source_spread: float = 0.7
    finding_spread: float = 0.4
    silence_spread: float = 0.5
    intercept_spread: float = 0.5

    probabilities_: Probabilities = field(init=False, repr=False)
    """An item in a fold has the rank that the model without that fold gives it. Only the scale is common to all."""

    def fit(
        self,
        votes: Mapping[str, Votes],
        baseline: Probabilities,
        truth: Mapping[str, NDArray[np.intp]],
        fold: Mapping[str, NDArray[np.intp]],
    ) -> Self:
        """All are by finding, and ``truth`` and ``fold`` are ``(items,)``.

        Args:
            votes: All with the same sources and classes.
            baseline: The votes as fused without annotations, which the model starts from.
            truth: Each item's class, or -1 where there is none to learn from.
            fold: From 0 for every item with a class, and -1 for one that may be scored by the model of all folds.
        """
        from sklearn.linear_model import LogisticRegression  # it takes a second to import

        rows, answers, row_folds = [], [], []
        for name, label, design in self._designs(votes, baseline):
            known = (truth[name] != ABSTAINED) & ~np.isnan(baseline[name][:, label])
            rows.append(design[known])
            answers.append(truth[name][known] == label)
            row_folds.append(fold[name][known])
        features, answer, row_fold = sparse.vstack(rows, "csr"), np.concatenate(answers), np.concatenate(row_folds)
        folds = max(int(each.max()) for each in fold.values()) + 1
        model = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-6)
        # The model of all the folds comes last, where NO_FOLD points.
        kept = [row_fold != held_out for held_out in (*range(folds), NO_FOLD)]
        coefficients = np.column_stack([model.fit(features[each], answer[each]).coef_[0] for each in kept])

        self.probabilities_ = {name: np.full_like(each, np.nan) for name, each in baseline.items()}
        for name, label, design in self._designs(votes, baseline):
            voted = ~np.isnan(baseline[name][:, label])
            self.probabilities_[name][voted, label] = expit(
                _out_of_fold(design[voted] @ coefficients, fold[name][voted])
            )
        for name, each in self.probabilities_.items():
            if each.shape[1] == 2:
                each[:, 0] = 1 - each[:, 1]
            self.probabilities_[name] = normalised(each)
        return self

    def _designs(
        self, votes: Mapping[str, Votes], baseline: Probabilities
    ) -> Iterator[tuple[str, int, sparse.csr_array]]:
        """For each finding and class, the ``(items, features)`` matrix. A column's scale is its prior's spread."""
        strengths = _graded_strengths(votes)
        questions = [
            (name, label) for name, own in votes.items() for label in range(len(own.classes) == 2, len(own.classes))
        ]
        for place, (name, label) in enumerate(questions):
            own = votes[name]
            items, sources, weight = len(own.items), len(own.sources), own.weights()
            strength = np.where(np.isnan(strengths[name]), np.where(own.label == label, 1.0, -1.0), strengths[name])
            said, spoke = (
                sparse.csr_array((values, (own.item, own.source)), (items, sources))
                for values in (weight * strength, weight)
            )
            fused, ones = baseline[name][:, label], np.ones(items)
            commonness = logit(np.clip(np.nanmean(fused), 0.01, 0.99))
            common = np.column_stack([ones, ones * commonness, np.nan_to_num(2 * fused - 1), said.sum(1)])
            for_this_finding = sparse.hstack([self.finding_spread * said, self.intercept_spread * ones[:, None]], "csr")
            only_here = sparse.csr_array(([1.0], ([0], [place])), (1, len(questions)))
            blocks = [
                self.source_spread * said,
                self.silence_spread * spoke,
                sparse.kron(only_here, for_this_finding, "csr"),
                sparse.csr_array(self.common_spread * common),
            ]
            yield name, label, sparse.hstack(blocks, "csr")


def _out_of_fold(logits: NDArray[np.float64], fold: NDArray[np.intp]) -> NDArray[np.float64]:
    """From ``(items, folds + 1)`` to ``(items,)``: an item's rank under its fold's model, on the last model's scale.

    A model that lacks a fold's positives scores everything a little lower. Put side by side as they are, the folds'
    values would therefore rank positives under negatives that had the very same votes.
    """
    values = logits[:, NO_FOLD].copy()
    scale, counts = np.unique(values, return_counts=True)
    ranks_on_scale = counts.cumsum() - (counts - 1) / 2
    for held_out in np.unique(fold[fold != NO_FOLD]):
        own = fold == held_out
        values[own] = np.interp(mid_ranks(logits[:, held_out])[own], ranks_on_scale, scale)
    return values


def _graded_strengths(votes: Mapping[str, Votes]) -> dict[str, NDArray[np.float64]]:
    """For each vote of a graded source, its log-odds in standard deviations from the source's mean on that finding.

    A model whose scores all lie under 0.1 is then as easy to use as any other. Other sources' votes get NaN.
    """
    if not any(own.is_graded for own in votes.values()):
        return {name: np.full(len(own.item), np.nan) for name, own in votes.items()}
    parts = (pd.DataFrame({"finding": name, "source": own.source, "score": own.score}) for name, own in votes.items())
    cells = pd.concat(parts, ignore_index=True)
    margin = cells.score.clip(upper=1 - cells.score)
    # A plain 0 or 1 among graded scores lies just beyond the surest of the others.
    edge = (margin.where(margin > 0).groupby(cells.source).transform("min") / 2).fillna(0).clip(lower=SUREST)
    odds = pd.Series(logit(cells.score.clip(edge, 1 - edge)))
    centred = odds - odds.groupby([cells.finding, cells.source]).transform("mean")
    spread = centred.groupby(cells.source).transform("std")
    is_graded = cells.source.isin(np.concatenate([own.graded_sources() for own in votes.values()]))
    z = (centred / spread).where(is_graded).to_numpy()
    squeezed = WIDEST_Z * np.tanh(z / WIDEST_Z)
    ends = np.cumsum([len(own.item) for own in votes.values()])
    return dict(zip(votes, np.split(squeezed, ends[:-1]), strict=True))
