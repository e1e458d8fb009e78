"""``predict --explain``: for each finding, the slices that speak for it most, under their heat maps."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
NAME_WIDTH = 20  # so many capitals of a slot's name fit above its slice
MOST_OPACITY = 0.6  # the anatomy must show through the hottest place
CAUTION = (
    "A heat map shows what moved the model's score. It is no proof that a lesion is there, and every finding gets one, "
    "however low its score."
)


@dataclass(frozen=True)
class TableScores:
    """A study's row in the table of predictions. A member's own answer is neither averaged nor calibrated."""

    scores: Sequence[float]
    """In the order of the member's findings, and NaN where the table has none."""
    members: int = 1
    """How many models are behind the table."""
    are_ranks: bool = False


def heat_maps(
    study: StudyImages,
    settings: ImageSettings,
    prediction: StudyPrediction,
    hotspots: "Mapping[str, Sequence[Hotspot]]",
    member: str,
    table: TableScores,
) -> Figure:
    """The ``hotspots`` of one ``member`` and its ``prediction``, under the scores that the ``table`` has."""
    count = len(prediction.findings)
    columns = min(FINDINGS_A_ROW, count)
    rows = math.ceil(count / columns)
    figure = new_figure(6 * max(columns, 2), 1.3 + 2.7 * rows)
    mirrored = ", with coronal and axial slices mirrored to look like a left one" if study.side is Side.RIGHT else ""
    key = "Colour shows the pixels that raise the score, and the ring is their peak."
    if prediction.cells is not None:
        key += " The dotted square is the cell that gets most attention."
    if table.members == 1:
        whose = f"Scores are those in the table. The heat maps are of its one model, {member}."
    else:
        whose = f"Scores are those in the table, from {table.members} models. The heat maps are of only one, {member}."
    title = f"{study.uid}: {knee_in_words(study.side)}{mirrored}.\n{whose}\n{key}\n{CAUTION}"
    figure.suptitle(title, parse_math=False, fontsize=10, wrap=True)
    panels = figure.subfigures(rows, columns, squeeze=False, wspace=0.08).flat[:count]
    by_finding = zip(panels, prediction.findings, prediction.probabilities, table.scores, strict=True)
    for panel, finding, own_probability, score in by_finding:
        heading = f"{finding}: " + ("no score" if math.isnan(score) else f"{'rank ' * table.are_ranks}{score:.3f}")
        if np.isnan(own_probability):
            panel.suptitle(f"{heading} (not learned by this model)", x=0.02, ha="left", parse_math=False)
            continue
        panel.suptitle(heading, fontweight="bold", x=0.02, ha="left", parse_math=False)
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
    view = textwrap.fill(spot.view, NAME_WIDTH)
    where = f"{view}\nslice {spot.slice_index + 1}/{len(volume)}, weight {spot.weight:.0%}"
    axes.set_title(f"{plane}, {knee_in_words(study.side)}\n{where}", fontsize=8)
    mark_directions(axes, plane, study.side)
