"""Figures of a comparison between label tables."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure, tidy
from lab.comparison.annotation_plan import AnnotationPlan
from lab.comparison.interval import SampleSize
from lab.comparison.results import Comparison, MeasuredGap
from lab.plots.rows import LONGEST_NAME, literal, name_rows

PANELS_ACROSS = 3
INK = "#1f2328"
MOST_PANELS = 15  # the pairs of six tables


def forest_figure(result: Comparison) -> Figure:
    pairs = result.pairs[:MOST_PANELS]
    across, down = min(len(pairs), PANELS_ACROSS), -(-len(pairs) // PANELS_ACROSS)
    row_height = 0.42 if result.worklist_cells or any(pair.cut for pair in pairs) else 0.3
    figure = new_figure(2 + 4.6 * across, 0.5 + down * (1.9 + row_height * max(len(pair.findings) for pair in pairs)))
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, pair in zip(panels, pairs, strict=False):
        verdict = f"{literal(pair.better)} is better" if pair.better else pair.verdict
        if pair.macro and pair.macro.like_for_like:
            alike, grading = pair.macro.like_for_like.difference, pair.macro.from_grading
            verdict += f"\n{alike:+.3f} like for like, {grading:+.3f} from grading"
        between = " " if len(pair.first + pair.second) <= LONGEST_NAME else "\n"
        axes.set_title(f"{literal(pair.first)}{between}minus {literal(pair.second)}\n{verdict}", fontsize=10)
        if pair.macro is None:
            tidy(axes).text(0.5, 0.5, "not measured:\none is in the truth", ha="center", transform=axes.transAxes)
            continue
        gaps = [*pair.findings.values(), pair.macro]
        name_rows(axes, [*pair.findings, "macro"]).axvline(0, color=GREY, lw=0.8)
        axes.axhline(len(gaps) - 1.5, color=GREY, lw=0.4)
        for row, gap in enumerate(gaps):
            _draw_gap(axes, row, gap, "D" if gap is pair.macro else "o")
    for axes in panels[len(pairs) :]:
        axes.set_axis_off()
    if len(pairs) < len(result.pairs):
        figure.suptitle(f"The first {len(pairs)} of {len(result.pairs)} pairs")
    for axes in panels[max(len(pairs) - across, 0) : len(pairs)]:
        axes.set_xlabel("difference in AUC, with its 95% interval")
        axes.tick_params(labelbottom=True)
    legend = {label: mark for axes in panels for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if len(legend) > 1:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=min(2 * across, 4), frameon=False)
    return figure


def _draw_gap(axes: Axes, row: int, gap: MeasuredGap, marker: str) -> None:
    """Each estimate on a line of its own, and the gain from grading as a bar between the two that it separates."""
    kinds = (
        (gap.delong, BLUE, "on the annotated studies"),
        (gap.powered, ORANGE, "with the worklist"),
        (gap.like_for_like, INK, "like for like"),
    )
    shown = [(own, colour, label) for own, colour, label in kinds if own is not None]
    heights = row + 0.28 * (np.arange(len(shown)) - (len(shown) - 1) / 2)
    for y, (own, colour, label) in zip(heights, shown, strict=True):
        axes.plot([own.low, own.high], [y, y], color=colour, label=label)
        axes.plot(own.difference, y, marker, color=colour, ms=5)
    if gap.like_for_like:
        ends = [gap.like_for_like.difference, gap.as_given.difference]
        axes.fill_between(ends, heights[-2], heights[-1], color=GREY, alpha=0.45, lw=0, label="from grading")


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
