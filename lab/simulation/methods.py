"""Every way of learning from several sources, tried on the same simulated studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

from kneekit.arguments import as_list
from kneekit.errors import check_choice
from kneekit.progress import Progress, no_progress
from kneekit.scoring.auc import roc_auc
from kneekit.tables.labels import LabelTable, findings_frame
from lab.errors import LabError, check_range, check_seed
from lab.fusion.annotations import read_annotations
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.fused import fuse_votes
from lab.fusion.majority import MajorityVote
from lab.fusion.source_votes import read_votes
from lab.fusion.votes import Votes
from lab.inputs.given import given_table, given_tables, reader_for
from lab.inputs.sheet import SheetLayout
from lab.learning.settings import ConfusionSettings
from lab.simulation.sources import SCENARIOS, Scenario, as_scenario
from lab.simulation.world import ANNOTATED, CORPUS_PREVALENCE, STUDIES, draw_features, draw_truth

HELD_OUT = 4000
MAX_SEEDS = 1000
CONFUSION = {
    "confusion": ConfusionSettings(),
    "trace": ConfusionSettings("trace"),
    "joint": ConfusionSettings("none"),
    "hsic": ConfusionSettings("hsic", lam=0.1),
    "unconstrained": ConfusionSettings("trace", lam=0.1, column_dominant=False),
}
METHODS = ("truth", "mean", "majority", "dawid-skene", "auto", *CONFUSION)


@dataclass(frozen=True)
class MethodScores:
    """One method in one scenario."""

    aucs: list[float]
    """The held-out macro AUC of each seed."""
    failures: int
    """Findings that said they had swapped or collapsed, over all seeds."""

    @property
    def mean(self) -> float:
        return fmean(self.aucs)

    @property
    def sd(self) -> float | None:
        return stdev(self.aucs) if len(self.aucs) > 1 else None


def simulate(
    scenarios: Mapping[str, Scenario] | Sequence[str] = tuple(SCENARIOS),
    *,
    methods: Sequence[str] = METHODS,
    seeds: Sequence[int] = (0, 1, 2),
    studies: int = STUDIES,
    annotated: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, dict[str, MethodScores]]:
    """Train a linear model by each method on simulated sources, and score it on held-out truth.

    Args:
        scenarios: Your own :class:`lab.Scenario` objects by name, or the names of built-in ones.
        methods: ``truth`` trains on the true labels. ``mean``, ``majority``, ``dawid-skene`` and ``auto`` fuse first,
            as :func:`lab.fuse` does. ``confusion`` is the default of :func:`lab.train_on_sources`, and ``trace``,
            ``joint``, ``hsic`` and ``unconstrained`` are its other methods.
        seeds: For one seed, all scenarios and methods see the same studies.
        studies: How many to train on.
        annotated: How many of them have their truth known in training; by default, 58.
        progress: Called with the task, the number of steps done, and their total.

    Returns:
        By scenario and method: each seed's macro AUC in ``aucs``, their ``mean`` and ``sd``, and the ``failures``.

    Example:
        >>> lab.simulate(["unequal"], methods=["mean"], seeds=[0], studies=200)["unequal"]["mean"].mean
    """
    if not isinstance(scenarios, Mapping):
        scenarios = {name: as_scenario(name) for name in _listed(scenarios)}
    methods, annotated = _listed(methods), min(ANNOTATED, studies) if annotated is None else annotated
    if not (scenarios and methods):
        raise LabError("There is nothing to simulate. Give at least one scenario and one method.")
    for method in methods:
        check_choice("method", method, METHODS)
    check_range("The number of studies", studies, 50, 100_000)
    check_range("The number of annotated studies", annotated, 0, studies)
    check_range("The number of seeds", len(seeds), 1, MAX_SEEDS)
    check_seed(min(seeds))
    runs: dict[tuple[str, str], list[tuple[float, int]]] = {key: [] for key in product(scenarios, methods)}
    for done, (seed, name) in enumerate(product(seeds, scenarios)):
        rng = np.random.default_rng(seed)
        truth = draw_truth(studies + HELD_OUT, CORPUS_PREVALENCE, rng)
        features, labels = draw_features(truth, rng), scenarios[name].draw(truth[:studies], rng)
        if np.isnan(labels).all((0, 1)).any():
            raise LabError(f"In the scenario '{name}' no source ever speaks on some finding. Lower the silence.")
        for method in methods:
            runs[name, method].append(try_method(method, features, truth, labels, annotated))
        progress("Simulating", done + 1, len(seeds) * len(scenarios))
    return {
        name: {m: MethodScores([auc for auc, _ in runs[name, m]], sum(n for _, n in runs[name, m])) for m in methods}
        for name in scenarios
    }


def _listed(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(as_list(names)))


def try_method(
    method: str, features: NDArray[np.float64], truth: NDArray[np.float64], labels: NDArray[np.float64], annotated: int
) -> tuple[float, int]:
    """The macro AUC on the studies after those that have ``labels``, and how many findings swapped or collapsed."""
    from lab.learning.linear import LinearClassifier

    studies = len(labels)
    annotations = np.where(np.arange(studies)[:, None] < annotated, truth[:studies], np.nan)
    if method == "truth":
        labels = truth[:studies, None]
    elif method in ("majority", "dawid-skene"):
        voter = MajorityVote if method == "majority" else DawidSkene
        fused = [voter().fit(Votes.from_scores(own)).probabilities_[:, 1] for own in labels.transpose(2, 0, 1)]
        labels = np.column_stack(fused)[:, None]
    elif method == "auto":
        labels = _fused_by_default(labels, annotations[:annotated])[:, None]
    model = LinearClassifier(CONFUSION.get(method)).fit(features[:studies], labels, annotations)
    aucs = map(roc_auc, model.logits(features[studies:]).T, truth[studies:].T)
    failures = sum(each is not None for each in model.loss_.failures()) if model.loss_ else 0
    return fmean(auc for auc in aucs if auc is not None), failures


def _fused_by_default(labels: NDArray[np.float64], annotations: NDArray[np.float64]) -> NDArray[np.float64]:
    """``(studies, findings)``: what ``lab fuse`` makes of the sources, given the first studies' annotations."""

    def table(values: NDArray[np.float64]) -> LabelTable:
        return LabelTable(findings_frame([str(row) for row in range(len(values))], values))

    if labels.shape[1] == 1:
        return labels[:, 0]
    sources = given_tables([table(own) for own in labels.swapaxes(0, 1)])
    truth, reader = given_table(table(annotations), "the truth"), reader_for(sources)
    votes = read_votes(sources, reader, SheetLayout())
    known = read_annotations(truth, votes, reader, None, None) if len(annotations) else None
    fused = fuse_votes(votes, "auto", known).labels
    assert fused is not None  # only a long table gives none
    return fused.scores.loc[table(labels[:, 0]).uids].to_numpy(float)
