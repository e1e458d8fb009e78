"""Which windows of a study the model looks at, in training and in prediction."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.models.bag import Window
from kneekit.recipe import Recipe

Groups: TypeAlias = Literal["middle", "disjoint", "sliding"]
SlotPixels: TypeAlias = Mapping[str, NDArray[np.uint8]]


def window_starts(depth: int, length: int, groups: Groups) -> list[int]:
    """The first slices of the middle window, of side-by-side windows centred on the stack, or of every window."""
    last = max(0, depth - length)
    if groups == "middle":
        return [last // 2]
    return list(range(last + 1) if groups == "sliding" else range(last % length // 2, last + 1, length))


def prediction_rows(pixels: SlotPixels, recipe: Recipe, groups: Groups) -> list[list[Window]]:
    """The looks that are averaged for a study: one a group for the slot head, and one of everything for the other."""
    slots = _windows_by_slot(pixels, recipe, groups)
    if recipe.model.head == "windows":
        return [[window for windows in slots for window in windows]]
    looks = max(map(len, slots))
    return [[windows[look * len(windows) // looks] for windows in slots] for look in range(looks)]


def training_row(pixels: SlotPixels, recipe: Recipe, rng: np.random.Generator) -> list[Window]:
    """One random look: the same group in every slot for the slot head, and a sample of all windows for the other."""
    slots = _windows_by_slot(pixels, recipe, "sliding")
    hidden = rng.random(len(slots)) < recipe.augment.series_dropout
    if hidden.all():
        hidden[rng.integers(len(slots))] = False
    slots = [windows for windows, hide in zip(slots, hidden, strict=True) if not hide]
    if recipe.model.head == "slots":
        along = rng.random()
        return [windows[int(along * len(windows))] for windows in slots]
    every = [window for windows in slots for window in windows]
    count = min(recipe.train.windows, len(every))
    # One window from each of `count` equal stretches, so that no step misses a whole part of the knee.
    edges = np.arange(count + 1) * len(every) // count
    return [every[index] for index in rng.integers(edges[:-1], edges[1:])]


def _windows_by_slot(pixels: SlotPixels, recipe: Recipe, groups: Groups) -> list[list[Window]]:
    length = recipe.model.window
    return [
        [Window(slot, pixels[name], start, length) for start in window_starts(len(pixels[name]), length, groups)]
        for slot, name in enumerate(recipe.image.slot_names)
        if name in pixels
    ]
