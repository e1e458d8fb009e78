"""The figures of ``fuse``."""

import numpy as np
from matplotlib.figure import Figure

from kneekit.plots.figures import BLUE, new_figure, tidy
from lab.confusion import Rates
from lab.fusion.fused import Fused
from lab.plots.sources import rates_figure


def fusion_figure(fused: Fused) -> Figure:
    """The sources' rates, where they were fitted and are known. Otherwise, how sure the fused labels are."""
    rates = {
        source: {name: Rates(r.fpr, r.fnr) for name, r in own.items() if r.fpr is not None and r.fnr is not None}
        for source, own in fused.rates.items()
    }
    if any(rates.values()):
        return rates_figure(rates)
    figure = new_figure(6.5, 4)
    axes = tidy(figure.subplots())
    surest = np.concatenate([each.max(1) for each in fused.probabilities.values()])
    axes.hist(surest[~np.isnan(surest)], bins=20, range=(0, 1), color=BLUE)
    axes.set(xlabel="fused probability of the likeliest class", ylabel="number of labels")
    axes.set_title(f"How sure the fused labels are ({fused.method})")
    return figure
