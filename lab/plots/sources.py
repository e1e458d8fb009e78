"""Figures of sources: their error rates, and what each method makes of them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure, tidy
from lab.confusion import Rates
from lab.plots.rows import literal, name_rows
from lab.simulation.methods import MethodScores

NAMED_SOURCES = 10  # the colours that matplotlib tells apart


def rates_figure(rates: Mapping[str, Mapping[str, Rates]]) -> Figure:
    figure = new_figure(6.5, 5)
    axes, marks = tidy(figure.subplots()), []
    rates = {name: own for name, own in rates.items() if own}
    for place, own in enumerate(rates.values()):
        points = np.array([(each.fpr, each.fnr) for each in own.values()])
        colour = f"C{place}" if len(rates) <= NAMED_SOURCES else BLUE
        axes.plot(*points.T, ".", color=colour, alpha=0.45)
        marks += axes.plot(*points.mean(0), "o", color=colour, ms=9, mec="white")
    axes.update_datalim([(0, 0)])  # so that the margin is a share of the whole axis
    axes.autoscale_view()
    axes.set(xlabel="false-positive rate", ylabel="false-negative rate", xlim=(-0.01, None), ylim=(-0.01, None))
    axes.set_title("Learned error rates: each source, and its findings")
    if 0 < len(rates) <= NAMED_SOURCES:
        legend = figure.legend(marks, ["source"] * len(marks), loc="outside lower center", ncols=2, frameon=False)
        for text, name in zip(legend.get_texts(), rates, strict=True):
            text.set_text(literal(name))  # given as a label, a name that starts with _ would be hidden
    return figure


def simulation_figure(outcomes: Mapping[str, Mapping[str, MethodScores]]) -> Figure:
    figure = new_figure(1.6 + 2.5 * len(outcomes), 3.8)
    panels = figure.subplots(1, len(outcomes), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (scenario, own) in zip(panels, outcomes.items(), strict=True):
        name_rows(axes, list(own)).set_title(literal(scenario))
        for row, outcome in enumerate(own.values()):
            axes.plot(outcome.aucs, [row] * len(outcome.aucs), "|", color=GREY)
            axes.plot(outcome.mean, row, "o", color=ORANGE if outcome.failures else BLUE)
        if "mean" in own:
            axes.axvline(own["mean"].mean, color=GREY, lw=0.8)
    figure.supxlabel("simulated held-out macro AUC (orange: some findings swapped or collapsed)", fontsize=10)
    return figure
