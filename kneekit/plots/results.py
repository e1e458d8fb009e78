"""Parts of a page about a training run and its predictions."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import pandas as pd

from kneekit.findings import POSITIVE_ABOVE
from kneekit.plots.charts import COLOURS, ChartAxis, ChartLine, LineChart
from kneekit.plots.page import Section
from kneekit.scoring.auc import Estimate, Scorecard
from kneekit.scoring.ordering import Ordering

CURVE_PIXELS = (430, 210)
ROC_PIXELS = (104, 104)
FINEST_TICK = 0.001  # scores are shown with three decimals


class LearningCurve(NamedTuple):
    """One member's epochs."""

    name: str
    losses: Sequence[float]
    holdout_aucs: Sequence[float | None]
    kept_epoch: int


def learning_charts(curves: Sequence[LearningCurve]) -> list[LineChart]:
    """The loss, and the holdout's AUC if there is one, with a line a member and a ring on the epoch that was kept."""
    charts = []
    for title, series in (
        ("Training loss", [curve.losses for curve in curves]),
        ("Holdout macro AUC, against the labels", [curve.holdout_aucs for curve in curves]),
    ):
        known = [value for values in series for value in values if value is not None]
        if known:
            lines = [
                ChartLine(list(enumerate(values, start=1)), curve.name, colour, curve.kept_epoch)
                for curve, values, colour in zip(curves, series, cycle(COLOURS))
            ]
            epochs = ChartAxis.covering(1, max(map(len, series)), 1, "Epoch")
            scale = ChartAxis.covering(min(known), max(known), FINEST_TICK)
            charts.append(LineChart(title, epochs, scale, lines, *CURVE_PIXELS))
    return charts


def roc_charts(scores: pd.DataFrame, truth: pd.DataFrame) -> list[LineChart]:
    """One for each finding of ``scores`` that has both classes."""
    charts, chance = [], ChartLine([(0, 0), (1, 1)], colour="#d9dee3")
    axes = ChartAxis((0, 1), "1 - specificity"), ChartAxis((0, 1), "Sensitivity")
    scores, truth = scores.align(truth.reindex(columns=scores.columns), join="inner", axis=0)
    known = (scores.notna() & truth.notna()).to_numpy()
    for finding, own, labels, rows in zip(
        scores.columns, scores.to_numpy().T, truth.to_numpy().T, known.T, strict=True
    ):
        positive = labels[rows] > POSITIVE_ABOVE
        if positive.any() and not positive.all():
            order = Ordering(own[rows])  # scikit-learn has the curve too, but takes a second to import
            false_rates, true_rates = (
                (order.at_or_above(cases) / cases.sum()).tolist() for cases in (~positive, positive)
            )
            curve = ChartLine([(0, 0), *sorted(set(zip(false_rates, true_rates, strict=True)))])
            charts.append(LineChart(finding, *axes, [chance, curve], *ROC_PIXELS))
    return charts


def auc_in_words(estimate: Estimate) -> str:
    low, high = estimate.interval
    return f"{estimate.auc:.3f} (95% interval {low:.3f} to {high:.3f})"


def score_section(title: str, note: str, card: Scorecard, charts: Sequence[LineChart] = ()) -> Section:
    """Each finding's AUC as text. ``note`` says what it was measured on, and against what."""

    def cells(estimate: Estimate | None) -> tuple[str, str]:
        return (f"{estimate.auc:.3f}", "{:.3f} to {:.3f}".format(*estimate.interval)) if estimate else ("no score", "")

    rows: list[Sequence[object]] = [
        (finding, *cells(score.estimate), score.positives, score.negatives) for finding, score in card.findings.items()
    ]
    rows.append(("Macro (their mean)", *cells(card.macro), "", ""))
    if None in card.auc.values():
        note += " A finding has no score if it was not learned, or lacks positives or negatives."
    header = ("Finding", "AUC", "95% interval", "Positives", "Negatives")
    return Section(title, note, header=header, rows=rows, charts=charts)
