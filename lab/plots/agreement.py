"""The figure of ``agree``: each source's accuracy above, and each finding's agreement below."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure
from lab.fusion.agreement import Agreement
from lab.fusion.beyond_chance import WithInterval
from lab.fusion.source_accuracy import Accuracies
from lab.plots.rows import literal, name_rows

MOST_ROWS = 40
ROW_INCHES = 0.28
NOTE_WIDTH = 105  # characters


def agreement_figure(result: Agreement) -> Figure:
    sources = [] if result.accuracy.basis == "unknown" else result.accuracy.weakest_first[:MOST_ROWS]
    findings = list(result.pairs)[:MOST_ROWS]
    heights = [1.6 + ROW_INCHES * len(sources) if sources else 0.8, 1.2 + ROW_INCHES * len(findings)]
    figure = new_figure(7.5, sum(heights))
    top, bottom = figure.subfigures(2, height_ratios=heights, squeeze=False)[:, 0]
    _draw_sources(top, result.accuracy, sources)
    _draw_findings(bottom, result, findings)
    return figure


def _draw_figure(axes: Axes, row: int, figure: WithInterval | None, colour: str) -> None:
    if figure is None:
        axes.text(0.02, row, "unknown", color=GREY, va="center", transform=axes.get_yaxis_transform())
        return
    axes.plot(figure.value, row, "o", color=colour)
    if figure.low is not None and figure.high is not None:
        axes.plot([figure.low, figure.high], [row, row], color=colour)


def _draw_sources(part: SubFigure, accuracy: Accuracies, names: list[str]) -> None:
    weakest, note = accuracy.weakest, textwrap.fill(f"{accuracy.note}.", NOTE_WIDTH)
    if weakest is None:
        part.suptitle(accuracy.verdict)
    else:
        part.suptitle(f"Weakest source: {literal(weakest)}{', but not clearly' if accuracy.rivals else ''}")
    if not names:
        part.text(0.5, 0.35, note, ha="center", va="center", fontsize=8.5)
        return
    sensitivity, specificity = part.subplots(1, 2, sharex=True, sharey=True)
    for axes, title in ((sensitivity, "Sensitivity"), (specificity, "Specificity")):
        name_rows(axes, names).set_title(title, fontsize=10)
        axes.set_xlim(-0.02, 1.02)
    for row, name in enumerate(names):
        own, colour = accuracy.sources[name].overall, ORANGE if name == weakest else BLUE
        _draw_figure(sensitivity, row, own.sensitivity, colour)
        _draw_figure(specificity, row, own.specificity, colour)
    if len(names) < len(accuracy.sources):
        note += f"\nThese are the {len(names)} weakest of {len(accuracy.sources)} sources."
    part.supxlabel(note, fontsize=8.5)


def _draw_findings(part: SubFigure, result: Agreement, findings: list[str]) -> None:
    axes = name_rows(part.subplots(), findings)
    for row, finding in enumerate(findings):
        values = [pair.kappa for pair in result.pairs[finding].values() if pair.kappa is not None]
        axes.plot(values, [row] * len(values), "|", color=GREY, ms=10)
        _draw_figure(axes, row, result.alpha[finding], BLUE)
    axes.axvline(0, color=GREY, lw=0.8)
    axes.set(xlim=(None, 1.03))
    cut = (
        f", for the first {len(findings)} of {len(result.pairs)} findings" if len(findings) < len(result.pairs) else ""
    )
    part.suptitle(f"Agreement beyond chance{cut}")
    part.supxlabel("Dots: Krippendorff's alpha. Grey marks: each pair's kappa. Lines: 95% intervals.", fontsize=8.5)
