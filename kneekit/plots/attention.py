"""Where a model looked."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kneekit.models.study_prediction import StudyPrediction
from kneekit.plots.figures import new_figure

SHOWN_A_FINDING = 3
PANELS_A_ROW = 3


def attended_slices(prediction: StudyPrediction, pixels: Mapping[str, NDArray[np.uint8]], title: str) -> Figure:
    """For each finding, its probability and the middle slices of the windows that it weighed most."""
    columns = min(PANELS_A_ROW, len(prediction.findings))
    rows = math.ceil(len(prediction.findings) / columns)
    figure = new_figure(16 * max(columns, 2) / PANELS_A_ROW, 0.4 + 2.25 * rows)
    figure.suptitle(title, parse_math=False, fontsize=11)
    for panel, finding, probability, weights in zip(
        figure.subfigures(rows, columns, squeeze=False, wspace=0.08).flat[: len(prediction.findings)],
        prediction.findings,
        prediction.probabilities,
        prediction.attention,
        strict=True,
    ):
        if np.isnan(probability):
            panel.suptitle(f"{finding}: not learned", parse_math=False)
            continue
        panel.suptitle(f"{finding}: {probability:.2f}", fontweight="bold", parse_math=False)
        shares: dict[tuple[str, int], float] = defaultdict(float)
        for window, weight in zip(prediction.windows, weights, strict=True):
            shares[window] += weight
        best = sorted(shares, key=lambda window: -shares[window])
        for place, axes in enumerate(panel.subplots(1, SHOWN_A_FINDING)):
            axes.set_axis_off()
            if place < len(best):
                slot, index = best[place]
                axes.imshow(pixels[slot][index], cmap="gray", vmin=0, vmax=255)
                axes.set_title(f"{slot} {index + 1}/{len(pixels[slot])}: {shares[slot, index]:.0%}", fontsize=8)
    return figure


def attention_by_slot(predictions: Sequence[StudyPrediction], slots: Sequence[str]) -> Figure:
    """Each finding's attention to each slot, averaged over the studies that have the slot."""
    findings = predictions[0].findings
    means = np.full((len(findings), len(slots)), np.nan)
    for column, slot in enumerate(slots):
        owned = [(prediction, [name == slot for name, _ in prediction.windows]) for prediction in predictions]
        if shares := [prediction.attention[:, own].sum(1) for prediction, own in owned if any(own)]:
            means[:, column] = np.mean(shares, axis=0)
    figure = new_figure(8.5, 0.8 + 0.35 * len(findings))
    axes = figure.subplots()
    axes.imshow(means, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(slots)), slots, fontsize=8)
    axes.set_yticks(range(len(findings)), findings, parse_math=False)
    for (row, column), value in np.ndenumerate(means):
        text = "" if np.isnan(value) else f"{value:.0%}"
        axes.text(column, row, text, ha="center", va="center", color="white" if value > 0.6 else "black", fontsize=9)
    return figure
