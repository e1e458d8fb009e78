"""The fixed studies whose answer is a model's fingerprint, and how answers are compared. It needs no torch."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kneekit.models.sampling import Window
from kneekit.recipe import Recipe

# In fp32, processors and library versions differ by about 1e-5, and a changed normalisation by 1e-1 or more.
MODEL_TOLERANCE = 2e-3
PROBE_FEATURES = 16  # of each window's features, so many are part of the answer
PROBE_CONTEXT = 4  # of each finding's context, so many numbers are part of the head's answer


def probe_rows(recipe: Recipe) -> list[list[Window]]:
    """Two closed-form studies, of which the second lacks a slot."""
    length, size, last_slot = recipe.model.window, recipe.image.size, len(recipe.image.view_names) - 1
    depth, row, column = np.ogrid[: length + 2, 0 : 1 : size * 1j, 0 : 1 : size * 1j]
    waves = np.sin(9 * row + depth) * np.cos(14 * column * (1 + row) - 2 * depth) + row - column**2
    volume = np.round(127.5 + 63 * waves).astype(np.uint8)
    return [[Window(0, volume, 0, length), Window(last_slot, volume, 1, length)], [Window(0, volume, 2, length)]]


def head_probe(recipe: Recipe, shape: tuple[int, ...]) -> tuple[list[list[Window]], NDArray[np.float32]]:
    """Three looks, and features of this shape for each of their windows. Stored fingerprints depend on every number.

    One look is at several slots, and one at two places in a slot. The third has faint features, in case the others
    saturate a head that does not normalise them. None is negative, since a head may count on an encoder's ReLU.
    """
    first, slots = probe_rows(recipe)[0][0], len(recipe.image.view_names)
    across = [first._replace(slot=slot, start=start) for start, slot in enumerate(sorted({0, slots // 2, slots - 1}))]
    along = [first, first._replace(start=2)]
    strengths = [1.0] * len(across + along) + [0.05] * len(along)
    random = np.random.RandomState(0)  # unlike the newer generators, it is promised never to change its numbers
    features = [strength * 6 * random.rand(shape[-1]) ** 3 * random.rand(*shape) for strength in strengths]
    return [across, along, along], np.array(features, np.float32)


def answer_distance(answer: ArrayLike, expected: ArrayLike) -> float:
    """The largest difference: absolute for small values, and relative for large ones. A NaN makes it infinite."""
    ours, theirs = np.asarray(answer, float), np.asarray(expected, float)
    if ours.shape != theirs.shape or not np.isfinite([ours, theirs]).all():
        return math.inf
    return float(np.max(np.abs(ours - theirs) / (1 + np.abs(theirs))))


def same_answer(answer: ArrayLike, expected: ArrayLike) -> bool:
    return answer_distance(answer, expected) <= MODEL_TOLERANCE
