"""The fixed studies whose answer is a model's fingerprint, and how answers are compared. It needs no torch."""

import math

import numpy as np
from numpy.typing import ArrayLike

from kneekit.models.sampling import Window
from kneekit.recipe import Recipe

# In fp32, processors and library versions differ by about 1e-5, and a changed normalisation by 1e-1 or more.
MODEL_TOLERANCE = 2e-3
PROBE_FEATURES = 16  # of each window's features, so many are part of the answer


def probe_rows(recipe: Recipe) -> list[list[Window]]:
    """Two closed-form studies, of which the second lacks a slot."""
    length, size, last_slot = recipe.model.window, recipe.image.size, len(recipe.image.view_names) - 1
    depth, row, column = np.ogrid[: length + 2, 0 : 1 : size * 1j, 0 : 1 : size * 1j]
    waves = np.sin(9 * row + depth) * np.cos(14 * column * (1 + row) - 2 * depth) + row - column**2
    volume = np.round(127.5 + 63 * waves).astype(np.uint8)
    return [[Window(0, volume, 0, length), Window(last_slot, volume, 1, length)], [Window(0, volume, 2, length)]]


def answer_distance(answer: ArrayLike, expected: ArrayLike) -> float:
    """The largest difference: absolute for small values, and relative for large ones. A NaN makes it infinite."""
    ours, theirs = np.asarray(answer, float), np.asarray(expected, float)
    if ours.shape != theirs.shape or not np.isfinite([ours, theirs]).all():
        return math.inf
    return float(np.max(np.abs(ours - theirs) / (1 + np.abs(theirs))))


def same_answer(answer: ArrayLike, expected: ArrayLike) -> bool:
    return answer_distance(answer, expected) <= MODEL_TOLERANCE
