"""Simulated test sets whose true figures are known, many at a time, for measuring what intervals cover."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri

from kneekit.scoring.intervals import Patients

POPULATION = 60_000


def graded(auc, spread=1.0):
    """Normal scores. With a ``spread`` above 1, the positives vary more than the negatives."""
    shift = ndtri(auc) * np.hypot(1, spread)
    return lambda noise, positive: expit(np.where(positive, shift + spread * noise, noise) - shift / 2 - 1)


def in_grades(auc):
    """Five levels, and so many ties."""
    return lambda noise, positive: np.round(graded(auc)(noise, positive) * 4) / 4


def yes_or_no(sensitivity, specificity):
    return lambda noise, positive: 1.0 * np.where(positive, ndtr(noise) > 1 - sensitivity, ndtr(noise) > specificity)


def some_invisible(share):
    """Near perfect, but a ``share`` of the positives look just like negatives. A small sample often has none."""

    def scores(noise, positive):
        invisible = ndtri(np.minimum(ndtr(noise) / share, 1 - 1e-9))
        return expit(np.where(positive, np.where(ndtr(noise) < share, invisible, 6 + noise), noise) - 3)

    return scores


MODELS = {
    "AUC 0.5": graded(0.5),
    "AUC 0.8": graded(0.8),
    "AUC 0.9, wide positives": graded(0.9, 2),
    "AUC 0.97": graded(0.97),
    "AUC 0.999": graded(0.999),
    "a tenth invisible": some_invisible(0.1),
    "five grades": in_grades(0.85),
    "0/1, .85 and .95": yes_or_no(0.85, 0.95),
    "0/1, .7 and .99": yes_or_no(0.7, 0.99),
    "0/1, .3 and .98": yes_or_no(0.3, 0.98),
}


@dataclass(frozen=True)
class Design:
    studies: int
    positives: int
    most_a_patient: int = 1
    """Patients have 1 to this many studies, in turn. Most of a patient's studies share their class."""
    likeness: float = 0.0
    """The correlation between the errors on one patient's studies."""

    @property
    def patients(self):
        sizes = np.resize(np.arange(1, self.most_a_patient + 1), self.studies)
        return Patients.of(np.repeat(np.arange(self.studies), sizes)[: self.studies])

    def noise(self, rng, *shape):
        patients = self.patients
        shared = rng.standard_normal((*shape, patients.count))[..., patients.number]
        return self.likeness**0.5 * shared + (1 - self.likeness) ** 0.5 * rng.standard_normal(shared.shape)

    def classes(self, rng, trials):
        """With exactly ``positives`` in each trial."""
        return self.noise(rng, trials).argsort(-1).argsort(-1) < self.positives

    def sampled_classes(self, rng, trials):
        """With that many on average, for the figures that depend on the prevalence. Each trial has both classes."""
        positive = ndtr(self.noise(rng, trials)) < self.positives / self.studies
        return positive[positive.any(-1) & ~positive.all(-1)]

    def population(self, model: Callable):
        """Scores and classes at evenly spaced quantiles, whose figures are the true ones."""
        counts = [round(POPULATION * n / self.studies) for n in (self.positives, self.studies - self.positives)]
        noise = np.concatenate([ndtri((np.arange(count) + 0.5) / count) for count in counts])
        positive = np.repeat([True, False], counts)
        return model(noise, positive), positive


DESIGNS = {
    "58, 9 positive": Design(58, 9),
    "58, 2 positive": Design(58, 2),
    "58, 5 positive": Design(58, 5),
    "58, 25 positive": Design(58, 25),
    "12, 4 positive": Design(12, 4),
    "300, 6 positive": Design(300, 6),
    "300, 60 positive": Design(300, 60),
    "120 of 48 patients, 24 positive": Design(120, 24, 4, 0.8),
}
