"""Which slots a model looks at for each finding."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from kneekit.models.study_prediction import StudyPrediction
from kneekit.plots.figures import new_figure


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
