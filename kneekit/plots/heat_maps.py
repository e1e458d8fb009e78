"""``predict --explain``: for each finding, the slices that speak for it most, under their heat maps."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from kneekit.imaging.study import StudyImages
from kneekit.models.study_prediction import StudyPrediction
from kneekit.plots.directions import knee_in_words, mark_directions
from kneekit.plots.figures import new_figure
from kneekit.recipe import ImageSettings
from kneekit.vocabulary import Side

if TYPE_CHECKING:
    from kneekit.models.hotspots import Hotspot

SLICES_A_FINDING = 3
FINDINGS_A_ROW = 3
MOST_OPACITY = 0.6  # the anatomy must show through the hottest place
CAUTION = (
    "A heat map shows what moved the model's score. It is no proof that a lesion is there, and every finding gets one, "
    "however low its score."
)


def heat_maps(
    study: StudyImages,
    settings: ImageSettings,
    prediction: StudyPrediction,
    hotspots: "Mapping[str, Sequence[Hotspot]]",
    member: str,
) -> Figure:
    count = len(prediction.findings)
    columns = min(FINDINGS_A_ROW, count)
    rows = math.ceil(count / columns)
    figure = new_figure(6 * max(columns, 2), 1.1 + 2.55 * rows)
    mirrored = ", with coronal and axial slices mirrored to look like a left one" if study.side is Side.RIGHT else ""
    key = "Colour shows the pixels that raise the score, and the ring is their peak."
    if prediction.cells is not None:
        key += " The dotted square is the cell that gets most attention."
    title = f"{study.uid}: {knee_in_words(study.side)}{mirrored}. Read by {member}.\n{key}\n{CAUTION}"
    figure.suptitle(title, parse_math=False, fontsize=10, wrap=True)
    panels = figure.subfigures(rows, columns, squeeze=False, wspace=0.08).flat[:count]
    for panel, finding, probability in zip(panels, prediction.findings, prediction.probabilities, strict=True):
        if np.isnan(probability):
            panel.suptitle(f"{finding}: not learned", x=0.02, ha="left", parse_math=False)
            continue
        panel.suptitle(f"{finding}: {probability:.2f}", fontweight="bold", x=0.02, ha="left", parse_math=False)
        for rank, axes in enumerate(panel.subplots(1, SLICES_A_FINDING)):
            axes.set_axis_off()
            if rank < len(hotspots[finding]):
                _draw(axes, study, settings, hotspots[finding][rank])
    return figure


def _draw(axes: Axes, study: StudyImages, settings: ImageSettings, spot: "Hotspot") -> None:
    volume, plane = study.pixels[spot.view], settings.plane_of(spot.view)
    overlay = colormaps["autumn"](spot.heat)
    overlay[..., 3] = MOST_OPACITY * spot.heat
    axes.imshow(volume[spot.slice_index], cmap="gray", vmin=0, vmax=255)
    axes.imshow(overlay)
    axes.plot(
        spot.across_px,
        spot.down_px,
        "o",
        markersize=15,
        markerfacecolor="none",
        color="cyan",
        scalex=False,
        scaley=False,
    )
    if spot.cells is not None:
        row, column = np.unravel_index(spot.cells.argmax(), spot.cells.shape)
        height, width = np.divide(spot.heat.shape, spot.cells.shape)
        corner = float(column * width - 0.5), float(row * height - 0.5)
        axes.add_patch(Rectangle(corner, width, height, fill=False, edgecolor="cyan", linestyle=":"))
    where = f"{spot.view} {spot.slice_index + 1}/{len(volume)}, weight {spot.weight:.0%}"
    axes.set_title(f"{plane}, {knee_in_words(study.side)}\n{where}", fontsize=8)
    mark_directions(axes, plane, study.side)
