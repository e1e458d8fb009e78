"""The figure of ``agree``."""

from matplotlib.figure import Figure

from kneekit.plots.figures import BLUE, GREY, new_figure
from lab.fusion.agreement import Agreement
from lab.plots.rows import name_rows

MOST_ROWS = 60


def kappa_figure(result: Agreement) -> Figure:
    findings = list(result.pairs)[:MOST_ROWS]
    figure = new_figure(6.5, 1.4 + 0.3 * len(findings))
    axes, means = name_rows(figure.subplots(), findings), result.kappa
    for row, finding in enumerate(findings):
        values = [pair.kappa for pair in result.pairs[finding].values() if pair.kappa is not None]
        axes.plot(values, [row] * len(values), "|", color=GREY, ms=10)
        mean = means[finding]
        if mean is not None:
            axes.plot(mean, row, "o", color=BLUE)
    axes.axvline(0, color=GREY, lw=0.8)
    axes.set(xlim=(None, 1.03))
    figure.supxlabel("Cohen's kappa: each pair of sources, and their mean", fontsize=10)
    if len(findings) < len(result.pairs):
        axes.set_title(f"The first {len(findings)} of {len(result.pairs)} findings")
    return figure
