"""Figures of a training run and of its predictions."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from kneekit.findings import POSITIVE_ABOVE
from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure, tidy
from kneekit.scoring.auc import roc_auc

CURVES_A_ROW = 6
TITLE_WIDTH = 18  # characters; a longer name would run into its neighbour's


def training_curves(losses: Sequence[float], holdout_aucs: Sequence[float | None], kept_epoch: int) -> Figure:
    figure = new_figure(9.4, 3)
    curves = {"Training loss": losses, "Holdout macro AUC, against the labels": holdout_aucs}
    for axes, (title, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        tidy(axes).plot(range(1, len(values) + 1), np.array(values, dtype=float), color=BLUE, marker=".")
        axes.axvline(kept_epoch, color=ORANGE, linestyle="--", label="kept")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend(frameon=False)
    return figure


def roc_curves(scores: pd.DataFrame, truth: pd.DataFrame) -> Figure:
    """One panel for each finding of ``scores``."""
    columns = min(CURVES_A_ROW, len(scores.columns))
    rows = math.ceil(len(scores.columns) / columns)
    figure = new_figure(0.7 + 1.45 * columns, 0.5 + 1.7 * rows)
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for unused in panels[len(scores.columns) :]:
        unused.set_axis_off()
    for axes, finding in zip(panels, scores.columns, strict=False):
        known = pd.DataFrame({"score": scores[finding], "truth": truth[finding]}).dropna()
        positive = known["truth"] > POSITIVE_ABOVE
        auc = roc_auc(known["score"], positive)
        tidy(axes).plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
        if auc is not None:
            axes.plot(*roc_curve(positive, known["score"])[:2], color=BLUE)
        axes.text(0.97, 0.05, "one class" if auc is None else f"{auc:.3f}", ha="right")
        axes.set_title(textwrap.fill(finding, TITLE_WIDTH), fontsize=10, parse_math=False)
        axes.set(aspect="equal", xticks=[0, 1], yticks=[0, 1])
    figure.supxlabel("False-positive rate", fontsize=10)
    figure.supylabel("True-positive rate", fontsize=10)
    return figure
