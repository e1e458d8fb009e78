"""Seeded crowds and panels of label tables whose truth is known, for judging the ways to fuse them."""

import numpy as np
from scipy.special import expit, softmax

from lab.fusion.votes import Votes
from lab.simulation.sources import SCENARIOS, Scenario, Source
from lab.simulation.world import CORPUS_PREVALENCE, draw_truth

CROWDS = ("skill", "spammers", "difficulty", "confusions", "ordinal", "shared errors", "copiers")


def draw_crowd(kind, seed, items=None, classes=None, workers=None, per_item=None):
    """The votes and the true classes. Sizes that are not given are drawn, and a few workers give most of the labels."""
    rng = np.random.default_rng([seed, CROWDS.index(kind)])
    items = items or int(np.exp(rng.uniform(np.log(100), np.log(5000))))
    classes = classes or int(rng.choice([3, 4, 5] if kind == "ordinal" else [2, 2, 2, 3, 4, 5, 10]))
    workers = workers or int(np.exp(rng.uniform(np.log(5), np.log(1000))))
    per_item = per_item or min(int(rng.choice([3, 5, 5, 10, 20])), workers)
    truth = rng.choice(classes, items, p=0.7 * rng.dirichlet(np.full(classes, 2)) + 0.3 / classes)
    activity = rng.lognormal(0, 1.5, workers)
    drawn = rng.choice(workers, (items, per_item), p=activity / activity.sum())
    if per_item == workers:
        drawn = np.tile(np.arange(workers), (items, 1))
    item, source = np.divmod(np.unique(np.arange(items)[:, None] * workers + drawn), workers)

    seen, skill = truth[item], (rng.normal(1.1, 0.7, workers).clip(0) + 0.8 * np.log(classes - 1))[source]
    if kind == "difficulty":
        skill = skill * rng.lognormal(0, 0.7, items)[item]
    if kind == "shared errors":  # some items mislead most of those who see them
        decoy = np.where(rng.random(items) < 0.2, rng.integers(classes, size=items), truth)
        seen = np.where(rng.random(len(item)) < rng.beta(3, 2, workers)[source], decoy[item], seen)
    logits = skill[:, None] * np.eye(classes)[seen]
    if kind == "confusions":
        logits += (rng.normal(0, 0.5, (classes, classes)) + rng.normal(0, 0.6, (workers, classes, classes)))[
            source, seen
        ]
    label = (softmax(logits, axis=1).cumsum(1) < rng.random((len(item), 1))).sum(1).clip(max=classes - 1)
    if kind == "ordinal":
        impression = (truth + rng.normal(0, 0.25, items))[item] + rng.normal(0, 0.35, workers)[source]
        label = (impression + rng.normal(0, rng.lognormal(-0.6, 0.5, workers)[source])).round().clip(0, classes - 1)
    if kind == "spammers":  # half of them guess, and half always give one answer
        habit = np.where(source % 2, rng.integers(classes, size=len(item)), rng.integers(classes, size=workers)[source])
        label = np.where((rng.random(workers) < 0.3)[source], habit, label)
    if kind == "copiers":  # a fifth of the workers take their answers from one poor key
        key = np.where(rng.random(items) < 0.5, truth, rng.integers(classes, size=items))
        label = np.where((rng.random(workers) < 0.2)[source], key[item], label)
    names = [[str(number) for number in range(count)] for count in (items, workers, classes)]
    return Votes(*names, item, source, label), truth


def accuracy(probabilities, truth):
    """A tie gets the credit that a guess among the tied classes would."""
    best = probabilities >= probabilities.max(1, keepdims=True) - 1e-9
    return float((best[np.arange(len(truth)), truth] / best.sum(1)).mean())


_CAREFUL, _FAIR, _POOR = Source(0.03, 0.05), Source(0.1, 0.2), Source(0.25, 0.3)
HARD_PANELS = {
    **SCENARIOS,
    "two sources": Scenario([_CAREFUL, _POOR]),
    "three, one a copy": Scenario([_CAREFUL, _POOR, Source(0, 0, reads=2)]),
    "three, one a loose copy": Scenario([_CAREFUL, _POOR, Source(0.1, 0.1, reads=2)]),
    "four, one a loose copy": Scenario([_CAREFUL, _FAIR, _POOR, Source(0.15, 0.15, reads=3)]),
    "three of four share": Scenario([_CAREFUL, _POOR, Source(0.05, 0.05, reads=2), Source(0.1, 0.1, reads=2)]),
    "three of four share loosely": Scenario([_CAREFUL, _POOR, Source(0.15, 0.1, reads=2), Source(0.2, 0.2, reads=2)]),
    "two pairs": Scenario([_CAREFUL, _POOR, Source(0.1, 0.1, reads=1), Source(0.1, 0.1, reads=2)]),
    "one report, never silent": Scenario([_CAREFUL, _CAREFUL, _FAIR, _POOR], report=Source(0.05, 0.2)),
}
# For each source: how far apart it sees the classes, the share of its noise that is common, and its scores' steepness.
GRADED_PANELS = {
    "graded, alike": [(1.5, 0.6, 1.5)] * 3,
    "graded, unequal": [(2.2, 0, 1), (1.0, 0.7, 3), (0.9, 0.7, 3), (0.4, 0, 2)],
    "graded beside 0/1": [(2.0, 0, 0.5), (1.4, 0.8, np.inf), (1.3, 0.8, np.inf)],
    "graded, skill varies by finding": [(None, 0.3, 2)] * 4,
}
PANELS = (*HARD_PANELS, *GRADED_PANELS)


def draw_panel(kind, seed, studies=2000, prevalence=CORPUS_PREVALENCE):
    """``(studies, sources, 12)`` scores, NaN for silence, and the ``(studies, 12)`` truth."""
    rng = np.random.default_rng([seed, PANELS.index(kind)])
    truth = draw_truth(studies, prevalence, rng)
    if kind in HARD_PANELS:
        return HARD_PANELS[kind].draw(truth, rng), truth
    common, scores = rng.standard_normal(truth.shape), []
    for separation, shared, steepness in GRADED_PANELS[kind]:
        noise = np.sqrt(shared) * common + np.sqrt(1 - shared) * rng.standard_normal(truth.shape)
        impression = (separation or rng.uniform(0, 2.5, 12)) * (truth - 0.5) + noise + rng.normal(0, 0.3, 12)
        scores.append(expit(steepness * impression))
    return np.stack(scores, axis=1), truth
