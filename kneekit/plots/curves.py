"""The figures of an evaluation: ROC, precision-recall and calibration curves, and the subgroups' AUCs."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from kneekit.plots.figures import BLUE, GREY, ORANGE, printable, tidy
from kneekit.scoring import measures
from kneekit.scoring.evaluation import Evaluation
from kneekit.scoring.performance import Performance, Statistic

Draw: TypeAlias = Callable[[Axes, Evaluation, str], None]

PANELS_A_ROW = 4
PANEL_INCHES = (2.5, 2.85)
AXES_BOX = (0.21, 0.17, 0.74, 0.65)  # left, bottom, width and height, as shares of a panel; it is square
TITLE_WIDTH = 26  # characters; a longer name would run into its neighbour's
STUDIES_A_BIN, FEWEST_BINS, MOST_BINS = 20, 3, 10
_TICKS, _LIMITS = (0, 0.5, 1), (-0.02, 1.02)


def curve_sheet(draw: Draw, evaluation: Evaluation, findings: Sequence[str]) -> Figure:
    """A panel for each finding. The layout is fixed, as working one out would take most of a report's time."""
    columns = min(PANELS_A_ROW, len(findings))
    rows = math.ceil(len(findings) / columns)
    figure = Figure(figsize=(columns * PANEL_INCHES[0], rows * PANEL_INCHES[1]))
    left, bottom, width, height = AXES_BOX
    for place, finding in enumerate(findings):
        row, column = divmod(place, columns)
        box = ((column + left) / columns, (rows - 1 - row + bottom) / rows, width / columns, height / rows)
        axes = tidy(figure.add_axes(box, xlim=_LIMITS, ylim=_LIMITS))
        axes.set_xticks(_TICKS, map(str, _TICKS), fontsize=9)
        axes.set_yticks(_TICKS, map(str, _TICKS), fontsize=9)
        title = finding if len(finding) <= TITLE_WIDTH else f"{finding[: TITLE_WIDTH - 1]}…"
        axes.text(0.45, 1.15, title, ha="center", weight="bold", size=10, parse_math=False, transform=axes.transAxes)
        draw(axes, evaluation, finding)
    return figure


def _label(axes: Axes, name: str, figure: Statistic | None, across: str, up: str) -> None:
    caption = f"{name} {figure.shown('.2f')}" if figure else ""
    axes.text(0.45, 1.04, caption, ha="center", size=9, transform=axes.transAxes)
    axes.set_xlabel(across, fontsize=9)
    axes.set_ylabel(up, fontsize=9)


def _mark(axes: Axes, across: float, up: float) -> None:
    axes.plot(across, up, "o", color=ORANGE, markersize=6, markeredgecolor="white", clip_on=False, zorder=3)


def draw_roc(axes: Axes, evaluation: Evaluation, finding: str) -> None:
    cells, figures = evaluation.studies.cells(evaluation.studies.scores, finding), evaluation.overall.figures
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    axes.plot(*roc_curve(cells.positive, cells.values)[:2], color=BLUE)
    sensitivity, specificity = figures["sensitivity"][finding], figures["specificity"][finding]
    if sensitivity and specificity:
        _mark(axes, 1 - specificity.value, sensitivity.value)
    _label(axes, "AUC", figures["auc"][finding], "1 − specificity", "Sensitivity")


def draw_precision_recall(axes: Axes, evaluation: Evaluation, finding: str) -> None:
    cells, figures = evaluation.studies.cells(evaluation.studies.scores, finding), evaluation.overall.figures
    precision, recall, _ = precision_recall_curve(cells.positive, cells.values)
    axes.axhline(float(cells.positive.mean()), color=GREY, linewidth=0.7, linestyle=":")
    axes.step(recall, [*precision[:-1], precision[-2]], where="post", color=BLUE)  # its area is the average precision
    sensitivity, ppv = figures["sensitivity"][finding], figures["ppv"][finding]
    if sensitivity and ppv:
        _mark(axes, sensitivity.value, ppv.value)
    _label(axes, "AP", figures["average_precision"][finding], "Recall (sensitivity)", "Precision (PPV)")


def draw_calibration(axes: Axes, evaluation: Evaluation, finding: str) -> None:
    """Bins hold about the same number of studies, and never part equal scores."""
    cells = evaluation.studies.cells(evaluation.studies.probabilities, finding)
    count = np.clip(len(cells.values) // STUDIES_A_BIN, FEWEST_BINS, MOST_BINS)
    bin_of = np.ceil(pd.Series(cells.values).rank(pct=True).to_numpy() * count)
    members = bin_of == np.unique(bin_of)[:, None]
    seen = measures.proportion(cells.positive, members, cells.patients)
    predicted = members @ cells.values / members.sum(1)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    axes.vlines(predicted, seen.low, seen.high, color=BLUE, linewidth=1, alpha=0.5)
    axes.plot(predicted, seen.value, "o-", color=BLUE, markersize=4, linewidth=1, clip_on=False)
    _label(axes, "Brier", evaluation.overall.figures["brier"][finding], "Predicted probability", "Share positive")


def subgroup_aucs(overall: Performance, subgroups: Mapping[str, Performance]) -> Figure:
    """The macro AUC of each, with its interval."""
    rows = [("All", overall), *subgroups.items()]
    figure = Figure(figsize=(5, 0.8 + 0.42 * len(rows)), layout="constrained")
    axes = tidy(figure.add_subplot(ylim=(len(rows) - 0.5, -0.5)))
    for place, (_, performance) in enumerate(rows):
        if performance.macro:
            colour = BLUE if place else GREY
            axes.hlines(place, performance.macro.low, performance.macro.high, color=colour)
            axes.plot(performance.macro.value, place, "o", color=colour, clip_on=False)
    if overall.macro:
        axes.axvline(overall.macro.value, color=GREY, linewidth=0.7, linestyle=":")
    names = (textwrap.fill(printable(name), TITLE_WIDTH, max_lines=2, placeholder="…") for name, _ in rows)
    labels = [f"{name} (n={performance.card.studies})" for name, (_, performance) in zip(names, rows, strict=True)]
    axes.set_yticks(range(len(rows)), labels, fontsize=9, parse_math=False)
    axes.set(xlabel="Macro AUC, with its 95% interval", xlim=(min(axes.get_xlim()[0], 0.5), 1))
    return figure
