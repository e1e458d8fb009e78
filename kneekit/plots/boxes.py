"""Where a study's crops and close-ups lie."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from kneekit.imaging.canonical import reorientation
from kneekit.imaging.oriented import Offset
from kneekit.imaging.study import StudyImages
from kneekit.imaging.volume import close_up_centre
from kneekit.plots.directions import mark_directions
from kneekit.plots.figures import ORANGE, new_figure
from kneekit.recipe import ImageSettings, Slot

PANELS_A_ROW = 4
LIGHT_BLUE = "#6db3ff"


def boxes_figure(study: StudyImages, settings: ImageSettings) -> Figure:
    """Each slot's slice through the crop's centre, and then each close-up's box on the middle one of its slices."""
    slots = [slot for slot in settings.slots if slot.name in study.slots]
    close_ups = [close_up for close_up in settings.close_ups if close_up.name in study.close_ups]
    count = len(slots) + len(close_ups)
    columns = min(count, PANELS_A_ROW)
    rows, side_in = math.ceil(count / columns), min(3.0, 9.4 / columns)
    figure = new_figure(columns * side_in, rows * (side_in + 0.25))
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.set_axis_off()

    for axes, slot in zip(panels, slots, strict=False):
        centre = study.slots[slot.name].centre_mm
        _draw_slice(axes, study, settings, slot.name, _slice_through_centre(study, slot), slot.name)
        axes.plot(0, 0, "+", color=ORANGE, markersize=12, markeredgewidth=1.5)
        axes.add_patch(_square(Offset(0, -centre.down_mm, -centre.across_mm), settings.crop_mm, LIGHT_BLUE, "--"))
    for axes, close_up in zip(panels[len(slots) :], close_ups, strict=False):
        first, past_last = study.close_ups[close_up.name]
        _draw_slice(axes, study, settings, close_up.slot, (first + past_last) // 2, close_up.name)
        axes.add_patch(
            _square(close_up_centre(close_up, settings.plane_of(close_up.slot)), close_up.crop_mm, ORANGE, "-")
        )
    return figure


def _slice_through_centre(study: StudyImages, slot: Slot) -> int:
    origin = study.slots[slot.name]
    if not origin.positions_mm:
        return len(study.pixels[slot.name]) // 2
    past_middle_mm = np.array(origin.positions_mm) - (origin.positions_mm[0] + origin.positions_mm[-1]) / 2
    sign = -1 if reorientation(None, slot.plane, study.side).reverse_slices else 1
    return int(np.abs(sign * past_middle_mm - origin.centre_mm.along_mm).argmin())


def _draw_slice(axes: Axes, study: StudyImages, settings: ImageSettings, slot: str, index: int, title: str) -> None:
    """The axes count millimetres from the crop's centre."""
    half_mm, volume = settings.crop_mm / 2, study.pixels[slot]
    axes.imshow(volume[index], cmap="gray", vmin=0, vmax=255, extent=(-half_mm, half_mm, half_mm, -half_mm))
    axes.set(xlim=(-half_mm, half_mm), ylim=(half_mm, -half_mm))
    axes.set_title(f"{title} {index + 1}/{len(volume)}", fontsize=8)
    mark_directions(axes, settings.plane_of(slot), study.side)


def _square(centre: Offset, side_mm: float, colour: str, style: str) -> Rectangle:
    corner = centre.across_mm - side_mm / 2, centre.down_mm - side_mm / 2
    return Rectangle(corner, side_mm, side_mm, fill=False, edgecolor=colour, linestyle=style, linewidth=1.3)
