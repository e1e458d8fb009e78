"""Figures of a comparison between label tables."""

import numpy as np
from matplotlib.figure import Figure

from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure, tidy
from lab.comparison.annotation_plan import AnnotationPlan
from lab.comparison.interval import SampleSize
from lab.comparison.results import Comparison
from lab.plots.rows import LONGEST_NAME, literal, name_rows

PANELS_ACROSS = 3
MOST_PANELS = 15  # the pairs of six tables


def forest_figure(result: Comparison) -> Figure:
    pairs = result.pairs[:MOST_PANELS]
    across, down = min(len(pairs), PANELS_ACROSS), -(-len(pairs) // PANELS_ACROSS)
    figure = new_figure(2 + 4.6 * across, down * (1.9 + 0.3 * max(len(pair.findings) for pair in pairs)))
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, pair in zip(panels, pairs, strict=False):
        verdict = f"{literal(pair.better)} is better" if pair.better else pair.verdict
        between = " " if len(pair.first + pair.second) <= LONGEST_NAME else "\n"
        axes.set_title(f"{literal(pair.first)}{between}minus {literal(pair.second)}\n{verdict}", fontsize=10)
        if pair.macro is None:
            tidy(axes).text(0.5, 0.5, "not measured:\none is in the truth", ha="center", transform=axes.transAxes)
            continue
        gaps = [*pair.findings.values(), pair.macro]
        name_rows(axes, [*pair.findings, "macro"]).axvline(0, color=GREY, lw=0.8)
        axes.axhline(len(gaps) - 1.5, color=GREY, lw=0.4)
        for row, gap in enumerate(gaps):
            shift = 0.15 if gap.powered else 0
            for own, colour, y in ((gap.delong, BLUE, row - shift), (gap.powered, ORANGE, row + shift)):
                if own is not None:
                    axes.plot([own.low, own.high], [y, y], color=colour)
                    axes.plot(own.difference, y, "D" if gap is pair.macro else "o", color=colour, ms=5)
    for axes in panels[len(pairs) :]:
        axes.set_axis_off()
    if len(pairs) < len(result.pairs):
        figure.suptitle(f"The first {len(pairs)} of {len(result.pairs)} pairs")
    powered = "; orange: prediction-powered" if result.worklist_cells else ""
    figure.supxlabel(f"difference in AUC, 95% intervals (blue: paired DeLong{powered})", fontsize=10)
    return figure


def sample_size_figure(size: SampleSize, studies: int) -> Figure:
    figure = new_figure(6.5, 4)
    axes, gaps = tidy(figure.subplots()), np.geomspace(0.01, 0.4, 60)
    axes.loglog(gaps, [size.studies_for(gap) for gap in gaps], color=BLUE, label="needed")
    axes.axhline(studies, color=ORANGE, ls="--", label=f"at hand: {studies:,}")
    ticks = [0.01, 0.02, 0.05, 0.1, 0.2, 0.4]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel="gap between two AUCs", ylabel="annotated studies")
    axes.set_title(f"To see a gap {size.power:.0%} of the time, near an AUC of {size.auc:g}")
    axes.legend(frameon=False)
    return figure


def plan_figure(plan: AnnotationPlan) -> Figure:
    figure = new_figure(6.5, 1.2 + 0.3 * len(plan.by_finding))
    axes = figure.subplots()
    axes.barh(range(len(plan.by_finding)), list(plan.by_finding.values()), color=BLUE)
    name_rows(axes, list(plan.by_finding)).set(xlabel="cells to annotate")
    axes.locator_params(axis="x", integer=True)
    return figure
