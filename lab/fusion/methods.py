"""The ways to fuse votes that need no annotations, each fitted to every finding."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lab.fusion.bwa import BayesianWeightedAverage
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import SourcePairs, compare_pairs
from lab.fusion.majority import MajorityVote
from lab.fusion.mean import MeanVote
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import Votes

Method: TypeAlias = Literal["auto", "mean", "majority", "bwa", "dawid-skene", "stack"]
Probabilities: TypeAlias = dict[str, NDArray[np.float64]]
"""By finding, ``(items, classes)``; NaN where no source spoke."""

LARGEST_PANEL = 10  # sources; a long table with more is a crowd
# A real crowd never quite fits Dawid and Skene's model, and a fit that runs on drifts to whatever explains the misfit.
CAUTIOUS_PRIOR_VOTES = 10
CAUTIOUS_ITERATIONS = 5


@dataclass(frozen=True)
class Fit:
    """What one method made of the votes."""

    method: Method
    probabilities: Probabilities
    models: dict[str, DawidSkene] = field(default_factory=dict)
    """By finding, if the method is Dawid and Skene's."""
    weights: NDArray[np.float64] | None = None
    """``(sources,)``, if the method is the weighted average: each source's weight, where the mean one has 1."""
    unsettled: list[str] = field(default_factory=list)
    """The findings whose fit should have converged, and did not."""


@dataclass(frozen=True)
class Fits:
    """Each method's fit to the same votes, made when it is first asked for.

    ``votes`` is by finding, all with the same sources and classes. ``are_tables`` says that each source is a table of
    findings, whose studies are to be ordered. Otherwise the votes answer one question, and each item needs a class.
    """

    votes: Mapping[str, Votes]
    are_tables: bool = True

    @classmethod
    def of(cls, read: SourceVotes) -> Self:
        """A long table of findings from a few sources is only label tables in another layout."""
        return cls(read.votes, bool(read.tables or (read.findings and len(read.sources) <= LARGEST_PANEL)))

    @property
    def sources(self) -> int:
        return len(next(iter(self.votes.values())).sources)

    @property
    def classes(self) -> int:
        return len(next(iter(self.votes.values())).classes)

    @property
    def is_crowd(self) -> bool:
        return self.sources > LARGEST_PANEL and not self.are_tables

    @cached_property
    def mean(self) -> Fit:
        return Fit("mean", {name: MeanVote().fit(votes).probabilities_ for name, votes in self.votes.items()})

    @cached_property
    def majority(self) -> Fit:
        return Fit("majority", {name: MajorityVote().fit(votes).probabilities_ for name, votes in self.votes.items()})

    @cached_property
    def bwa(self) -> Fit:
        models = {name: BayesianWeightedAverage().fit(votes) for name, votes in self.votes.items()}
        by_finding = np.ma.masked_invalid([model.weights_.mean(1) for model in models.values()])
        weights = (by_finding / by_finding.mean(1, keepdims=True)).mean(0).filled(np.nan)
        unsettled = [name for name, model in models.items() if not model.converged_]
        return Fit("bwa", {name: model.probabilities_ for name, model in models.items()}, {}, weights, unsettled)

    @cached_property
    def dawid_skene(self) -> Fit:
        fit = self._dawid_skene(DawidSkene)
        return replace(fit, unsettled=[name for name, model in fit.models.items() if not model.converged_])

    @cached_property
    def cautious_dawid_skene(self) -> Fit:
        return self._dawid_skene(
            lambda: DawidSkene(prior_votes=CAUTIOUS_PRIOR_VOTES, max_iterations=CAUTIOUS_ITERATIONS, leave_out_rounds=1)
        )

    def _dawid_skene(self, estimator: Callable[[], DawidSkene]) -> Fit:
        models = {name: estimator().fit(votes) for name, votes in self.votes.items()}
        return Fit("dawid-skene", {name: model.probabilities_ for name, model in models.items()}, models)

    @cached_property
    def all_pairs(self) -> SourcePairs:
        """With every sign of shared errors."""
        return compare_pairs(self.votes, self.dawid_skene.models)

    @cached_property
    def pairs(self) -> SourcePairs:
        """With the signs that call for action. A crowd shares batches and hard items, so there only copies do."""
        if not self.is_crowd:
            return self.all_pairs
        pairs = compare_pairs(self.votes, self.cautious_dawid_skene.models)
        nothing = np.zeros(len(pairs.places))
        return replace(pairs, excess=nothing, surprise=nothing, silence=nothing)
