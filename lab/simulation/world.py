"""Simulated studies: features with a linear signal for each finding, and tables that score them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from kneekit.findings import FINDINGS

STUDIES, ANNOTATED, FEATURES = 4407, 58, 128
CORPUS_PREVALENCE = np.geomspace(0.04, 0.4, len(FINDINGS))
ANNOTATED_PREVALENCE = np.array([24, 9, 26, 23, 15, 11, 21, 35, 27, 12, 19, 18]) / ANNOTATED  # the competition's
SEPARATION = 1.7  # between the classes, in standard deviations: training on the truth then gives an AUC near 0.89
COMORBIDITY = 0.3  # the correlation between the findings' hidden causes


def draw_truth(studies: int, prevalence: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """``(studies, 12)`` zeros and ones."""
    return np.asarray(_correlated(studies, COMORBIDITY, rng) < ndtri(prevalence), dtype=float)


def draw_features(truth: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """``(studies, FEATURES)`` of unit noise, with each finding moving one feature."""
    features = rng.standard_normal((len(truth), FEATURES))
    features[:, : len(FINDINGS)] += SEPARATION * (truth - truth.mean(0))
    return features


@dataclass(frozen=True)
class RivalTables:
    """Two tables of the same reports, whose errors are partly shared."""

    first_auc: float = 0.82
    second_auc: float = 0.80
    shared: float = 0.65
    """The correlation between their errors."""

    def draw(self, truth: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
        """``(2, studies, 12)`` scores. A study's errors are also correlated across its findings."""
        common, *own = (_correlated(len(truth), COMORBIDITY, rng) for _ in range(3))
        noise = np.sqrt(self.shared) * common + np.sqrt(1 - self.shared) * np.array(own)
        separation = np.sqrt(2) * ndtri([self.first_auc, self.second_auc])
        return np.asarray(expit(noise + separation[:, None, None] * (truth - 0.5)))


def _correlated(studies: int, correlation: float, rng: np.random.Generator) -> NDArray[np.float64]:
    common, own = rng.standard_normal((studies, 1)), rng.standard_normal((studies, len(FINDINGS)))
    return np.asarray(np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own)
