"""Line charts that a page draws as SVG. Every training run gets some, and matplotlib would take longer than many runs.

This module places things, and ``templates/chart.html`` draws them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

COLOURS = ("#2563a8", "#d9730d", "#2f8f5b", "#b0356b", "#7353ba", "#7a828c")
MOST_INTERVALS = 5  # between an axis's ticks


class ChartAxis(NamedTuple):
    """It runs from its first tick to its last."""

    ticks: Sequence[float]
    label: str = ""

    @classmethod
    def covering(cls, low: float, high: float, least_step: float, label: str = "") -> "ChartAxis":
        """Ticks at round numbers, from at most ``low`` to at least ``high``."""
        rough = max((high - low) / MOST_INTERVALS, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        return cls([place * step for place in range(first, max(math.ceil(high / step), first + 1) + 1)], label)

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class ChartLine(NamedTuple):
    points: Sequence[tuple[float, float | None]]
    """None leaves a gap."""
    name: str = ""
    """For the legend, which lists only lines that have one."""
    colour: str = COLOURS[0]
    marked: float | None = None
    """The x of a point that gets a ring."""


@dataclass(frozen=True)
class LineChart:
    title: str
    x: ChartAxis
    y: ChartAxis
    lines: Sequence[ChartLine]
    width: int
    height: int
    """Of the area between the axes, in pixels."""

    def pixel(self, x: float, y: float) -> tuple[float, float]:
        """From the top left corner of the area between the axes."""
        return round(self.width * self.x.share(x), 1), round(self.height * (1 - self.y.share(y)), 1)

    def path(self, line: ChartLine) -> str:
        """SVG path data. A point between two gaps is a stroke of no length, which shows as a dot."""
        pixels = (None if y is None else "{:g} {:g}".format(*self.pixel(x, y)) for x, y in line.points)
        strokes = ([pixel for pixel, _ in groupby(run) if pixel] for _, run in groupby(pixels, key=bool))
        return "".join(f"M{' '.join(stroke)}h0" for stroke in strokes if stroke)

    def rings(self, line: ChartLine) -> list[tuple[float, float]]:
        return [self.pixel(x, y) for x, y in line.points if x == line.marked and y is not None]
