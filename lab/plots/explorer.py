"""Figures of the three experiments on the trace."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure, tidy
from lab.confusion import Rates, binary_dependence
from lab.explorer.free_logits import WARMUP_STEPS
from lab.explorer.pixel import CONSTRAINT_NAMES, PixelMinimum, band
from lab.explorer.scene import SIDE
from lab.explorer.toy import ToyRun, ToySummary

ANNOTATORS_SHOWN = 4
TRACE_LEVELS = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75)
CROWDED_S = 0.15  # lines that end before this s lie too close together for labels
LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 1}
ALLOWED, RULED_OUT = "#c5daf2", "#e6e7ea"
MASK_KINDS = ("background", "background marked as lesion", "lesion missed", "lesion found")
MASK_COLOURS = np.array([[244, 245, 247], [217, 115, 13], [150, 156, 165], [37, 99, 168]], np.uint8)


def pixel_figure(best: PixelMinimum) -> Figure:
    """The perfect fits of one pixel, the lines of equal trace across them, and the lowest trace."""
    figure = new_figure(6.5, 5.2)
    axes = tidy(figure.subplots())
    s = np.linspace(0.002, 1, 500)
    low, high = band(best.t, s)
    if best.constraint != "none":
        axes.fill_between(s, low, high, color=RULED_OUT, label="perfect fits that are ruled out")
    for level in TRACE_LEVELS:
        fpr = best.t + (1 - level) * s
        fits = np.flatnonzero((low <= fpr) & (fpr <= high))
        axes.plot(s[fits], fpr[fits], color=GREY, lw=0.8, label="equal trace, with its value" if level == 1 else None)
        if len(fits) and s[fits[-1]] >= CROWDED_S:
            at = fits[len(fits) * 3 // 4]
            axes.text(s[at], fpr[at], f"{level:g}", ha="center", va="center", fontsize=9, bbox=LABEL_BOX, zorder=6)
    low, high = band(best.t, s, best.constraint)
    axes.fill_between(s, low, high, where=(low <= high).tolist(), color=ALLOWED, label="perfect fits")
    where = [best.s] if best.unique else [0, 1]
    style, label = "o" if best.unique else "-", f"lowest trace: {best.trace:.2f}, {best.place}"
    axes.plot(where, [best.fpr] * len(where), style, color=ORANGE, ms=11, lw=3, clip_on=False, zorder=5, label=label)
    axes.set(xlabel="s, the model's probability of lesion", ylabel="the annotator's false-positive rate")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_title(f"Models that fit one pixel at t = {best.t:g}, with {CONSTRAINT_NAMES[best.constraint]}", pad=12)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def hsic_figure(rates: Rates, prevalence: float) -> Figure:
    """Both measures by Youden's J, with this annotator and its swapped twin marked."""
    figure = new_figure(8, 3.8)
    # The measures depend on the rates only through J, so annotators with two equal rates stand for all.
    everyone = [Rates(rate, rate) for rate in np.linspace(0, 1, 101)]
    marks = {
        "all annotators": (everyone, "-", BLUE),
        f"this annotator (FPR {rates.fpr:g}, FNR {rates.fnr:g})": ([rates], "o", ORANGE),
        "with its labels swapped": ([rates.swapped()], "x", "black"),
    }
    panels = figure.subplots(1, 2)
    for axes, name in zip(panels, ("trace", "HSIC"), strict=True):
        values = []
        for label, (annotators, style, colour) in marks.items():
            values.append([getattr(binary_dependence(each, prevalence), name.lower()) for each in annotators])
            tidy(axes).plot([each.youden for each in annotators], values[-1], style, color=colour, ms=8, label=label)
        axes.set_xticks([-1, 0, 1], ["−1\nalways wrong", "0\nignores the truth", "1\nalways right"])
        axes.set(xlabel="Youden's J = 1 − FPR − FNR", ylabel=name)
        axes.set_title(f"{name}: {values[1][0]:.4f}; swapped: {values[2][0]:.4f}")
    panels[1].set(ylabel=f"HSIC at a prevalence of {prevalence:g}")
    figure.legend(handles=panels[0].get_lines(), loc="outside lower center", ncols=len(marks), frameon=False)
    return figure


def toy_figure(run: ToyRun) -> Figure:
    scene, model, summary = run.scene, run.model, run.summary
    masks = {"truth": scene.truth}
    masks |= {f"annotator {n}": mask for n, mask in enumerate(scene.labels[:ANNOTATORS_SHOWN], 1)}
    masks |= {
        "majority vote": scene.majority,
        f"model at its best\n(step {summary.peak_step:,})": model.probabilities_[run.dice_curve.argmax()] > 0.5,
        f"model at the end\n(step {model.steps:,})": model.probabilities_[-1] > 0.5,
    }
    figure = new_figure(11, 6.2)
    top, bottom = figure.subfigures(2, 1, height_ratios=[1, 1.2], squeeze=False)[:, 0]
    for axes, (name, mask) in zip(top.subplots(1, len(masks)), masks.items(), strict=True):
        _show_mask(axes, mask, scene.truth)
        axes.set_title(name, fontsize=10)
    kinds = [Patch(color=colour / 255, label=kind) for colour, kind in zip(MASK_COLOURS, MASK_KINDS, strict=True)]
    top.legend(handles=kinds[::-1], loc="outside lower center", ncols=len(kinds), frameon=False)
    dice, trace = (tidy(axes) for axes in bottom.subplots(1, 2))
    if model.start == "warmup":
        for axes in (dice, trace):
            axes.axvspan(0, min(WARMUP_STEPS, model.steps), color=RULED_OUT, label="warm-up")
    dice.plot(model.steps_, run.dice_curve, color=BLUE, label="model")
    _votes(dice, summary.majority_dice, summary.weighted_dice)
    dice.set(xlabel="training step")
    trace.plot(model.steps_, run.trace_curve, color=BLUE, label="learned")
    trace.axhline(sum(1 + rates.youden for rates in scene.annotators), color=GREY, ls="--", label="true")
    trace.set(xlabel="training step", ylabel="sum of the annotators' traces")
    trace.legend(frameon=False)
    return figure


def sweep_figure(runs: Sequence[ToySummary]) -> Figure:
    figure = new_figure(6.5, 4.2)
    axes = tidy(figure.subplots())
    lams = sorted({run.lam for run in runs})
    axes.plot(
        [run.lam for run in runs], [run.dice for run in runs], "o", color=BLUE, alpha=0.3, label="one run, at the end"
    )
    for name, style, label in (("dice", "-", "model, at the end"), ("peak_dice", ":", "model, at its best")):
        means = [np.mean([getattr(run, name) for run in runs if run.lam == lam]) for lam in lams]
        axes.plot(lams, means, style, marker="_", color=BLUE, label=label)
    _votes(axes, float(np.mean([r.majority_dice for r in runs])), float(np.mean([r.weighted_dice for r in runs])))
    axes.set(xlabel="lambda, the penalty's weight", title="Lines are means over the seeds")
    return figure


def _votes(axes: Axes, majority: float, weighted: float) -> None:
    axes.axhline(weighted, color=ORANGE, ls="--", label="weighted vote")
    axes.axhline(majority, color=GREY, ls="--", label="majority vote")
    axes.set(ylabel="Dice (overlap with the truth)", ylim=(-0.03, 1.03))
    axes.legend(frameon=False)


def _show_mask(axes: Axes, mask: NDArray[np.bool_], truth: NDArray[np.bool_]) -> None:
    axes.imshow(MASK_COLOURS[2 * truth + mask].reshape(SIDE, SIDE, 3), interpolation="nearest")
    axes.set_axis_off()
