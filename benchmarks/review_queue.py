"""How many of the review queue's first 100 cells are wrong labels, with 8% flipped and a model of AUC 0.95.

Run: python benchmarks/review_queue.py
"""

from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata

from kneekit.reviewing.doubt import Scores, chance_wrong

FLIPPED, AUC, FIRST, SEEDS = 0.08, 0.95, 100, 5
SEPARATION = np.sqrt(2) * ndtri(AUC)  # of two unit normals with that AUC
PREVALENCES = {"2%": [0.02], "10%": [0.1], "40%": [0.4], "2-40%": np.geomspace(0.02, 0.4, 12)}
SCALES = {
    "calibrated": expit,
    "overconfident": lambda log_odds: expit(4 * log_odds + 6),
    "ranks": lambda log_odds: rankdata(log_odds, axis=0) / len(log_odds),
}


def trial(studies, prevalence, graded, scale, seed):
    """Wrong labels among the first cells: of the queue, by the true chances, and by |label - score|."""
    random = np.random.default_rng(seed)
    truth = random.random((studies, len(prevalence))) < prevalence
    wrong = random.random(truth.shape) < FLIPPED
    positive = truth ^ wrong
    labels = np.abs(positive - random.uniform(0, 0.4, truth.shape) * graded)
    log_odds = SEPARATION * (random.normal(SEPARATION * truth) - SEPARATION / 2) + logit(prevalence)
    scores, never = SCALES[scale](log_odds), np.zeros(truth.shape, bool)
    queue = chance_wrong(Scores(labels, never), [Scores(scores, never)])
    orders = queue, np.where(positive, -log_odds, log_odds), np.abs(labels - scores)
    return [wrong.ravel()[np.argsort(-order.ravel())[:FIRST]].sum() for order in orders]


def main():
    print("findings studies prevalence | queue: mean, least | true chances: mean, least | plain gap: mean, least")
    for findings, studies, name in product((12, 1), (300, 1000, 4407), PREVALENCES):
        if len(PREVALENCES[name]) <= findings:
            prevalence = np.resize(PREVALENCES[name], findings)
            cases = product((False, True), SCALES, range(SEEDS))
            found = np.array([trial(studies, prevalence, *case) for case in cases])
            figures = " | ".join(f"{column.mean():5.1f} {column.min():3}" for column in found.T)
            print(f"{findings:8} {studies:7} {name:>10} | {figures}")


if __name__ == "__main__":
    main()
