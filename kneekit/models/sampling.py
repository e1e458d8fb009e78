"""Which windows of a study a head looks at, in training and in prediction."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.recipe import Recipe

Groups: TypeAlias = Literal["middle", "disjoint", "sliding"]
SlotPixels: TypeAlias = Mapping[str, NDArray[np.uint8]]


class Window(NamedTuple):
    """Adjacent slices of one slot, which the encoder sees as the channels of one image."""

    slot: int
    volume: NDArray[np.uint8]
    start: int
    length: int

    @property
    def centre(self) -> int:
        """The index of the middle slice."""
        return min(self.start + self.length // 2, len(self.volume) - 1)

    @property
    def position(self) -> float:
        """Where the window lies along its stack, from 0 to 1."""
        return min(1.0, (self.start + self.length / 2) / len(self.volume))

    @property
    def slices(self) -> NDArray[np.int64]:
        """The index of each of its slices. A stack that is shorter than the window repeats its last."""
        return np.minimum(np.arange(self.start, self.start + self.length), len(self.volume) - 1)


def window_starts(depth: int, length: int, groups: Groups) -> list[int]:
    """The first slices of the middle window, of side-by-side windows centred on the stack, or of every window."""
    last = max(0, depth - length)
    if groups == "middle":
        return [last // 2]
    return list(range(last + 1) if groups == "sliding" else range(last % length // 2, last + 1, length))


class WindowSampler:
    """Chooses a head's windows. A row is one look at a study: the windows that the head weighs against each other."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @property
    def training_groups(self) -> Groups:
        """The windows among which :meth:`training_row` chooses."""
        return "sliding"

    def training_row(self, slots: list[list[Window]], rng: np.random.Generator) -> list[Window]:
        """One random look. ``slots`` holds all the windows of each slot that may be shown."""
        raise NotImplementedError

    def prediction_rows(self, slots: list[list[Window]]) -> list[list[Window]]:
        """The looks whose answers are averaged. ``slots`` holds the windows that ``predict.groups`` asks for."""
        raise NotImplementedError

    def for_training(self, pixels: SlotPixels, rng: np.random.Generator) -> list[Window]:
        """One random look at a study, with some of its slots hidden if ``augment.series_dropout`` asks."""
        slots = self._windows_by_slot(pixels, self.training_groups)
        hidden = rng.random(len(slots)) < self.recipe.augment.series_dropout
        if hidden.all():
            hidden[rng.integers(len(slots))] = False
        return self.training_row([windows for windows, hide in zip(slots, hidden, strict=True) if not hide], rng)

    def for_prediction(self, pixels: SlotPixels, groups: Groups) -> list[list[Window]]:
        return self.prediction_rows(self._windows_by_slot(pixels, groups))

    def all_windows(self, pixels: SlotPixels) -> list[Window]:
        """Each window that training or the recipe's own prediction can choose, once."""
        slots = [
            own
            for groups in (self.training_groups, self.recipe.predict.groups)
            for own in self._windows_by_slot(pixels, groups)
        ]
        return list({(window.slot, window.start): window for windows in slots for window in windows}.values())

    def for_full_study(self, groups: Groups) -> list[list[Window]]:
        """The looks at a blank study with every slot full, which is the most that the recipe can give."""
        image = self.recipe.image
        full = dict.fromkeys(image.view_names, np.broadcast_to(np.uint8(0), (image.slices, image.size, image.size)))
        return self.for_prediction(full, groups)

    def cost(self, groups: Groups) -> float:
        """The pixels that are encoded for a study with every slot full, which the time budget takes for time."""
        return sum(map(len, self.for_full_study(groups))) * self.recipe.image.size**2

    def _windows_by_slot(self, pixels: SlotPixels, groups: Groups) -> list[list[Window]]:
        length = self.recipe.model.window
        return [
            [Window(slot, pixels[name], start, length) for start in window_starts(len(pixels[name]), length, groups)]
            for slot, name in enumerate(self.recipe.image.view_names)
            if name in pixels
        ]


class OneWindowASlot(WindowSampler):
    """Each look has one window of every slot, all equally far along their stacks."""

    def training_row(self, slots: list[list[Window]], rng: np.random.Generator) -> list[Window]:
        along = rng.random()
        return [windows[int(along * len(windows))] for windows in slots]

    def prediction_rows(self, slots: list[list[Window]]) -> list[list[Window]]:
        looks = max(map(len, slots))
        return [[windows[look * len(windows) // looks] for windows in slots] for look in range(looks)]


class AllWindows(WindowSampler):
    """One look has all of a study's windows or, in training, ``train.windows`` of them."""

    def training_row(self, slots: list[list[Window]], rng: np.random.Generator) -> list[Window]:
        (every,) = self.prediction_rows(slots)
        count = min(self.recipe.train.windows, len(every))
        # One window from each of `count` equal stretches, so that no step misses a whole part of the knee.
        edges = np.arange(count + 1) * len(every) // count
        return [every[index] for index in rng.integers(edges[:-1], edges[1:])]

    def prediction_rows(self, slots: list[list[Window]]) -> list[list[Window]]:
        return [[window for windows in slots for window in windows]]


class PredictionWindows(AllWindows):
    """Training is shown just what prediction reads, so that a frozen encoder has no other windows to encode."""

    @property
    def training_groups(self) -> Groups:
        return self.recipe.predict.groups

    def training_row(self, slots: list[list[Window]], rng: np.random.Generator) -> list[Window]:
        return self.prediction_rows(slots)[0]
