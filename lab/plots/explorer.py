"""Figures of the three experiments on the trace."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kneekit.plots.figures import BLUE, GREY, ORANGE, new_figure, tidy
from lab.confusion import Rates, binary_dependence
from lab.explorer.pixel import PixelMinimum, band, trace_on_band
from lab.explorer.scene import SIDE
from lab.explorer.toy import ToyRun, ToySummary

ANNOTATORS_SHOWN = 4
MASK_COLOURS = np.array([[244, 245, 247], [217, 115, 13], [150, 156, 165], [37, 99, 168]], np.uint8)


def pixel_figure(best: PixelMinimum) -> Figure:
    figure = new_figure(6.5, 4.8)
    axes = figure.subplots()
    s, fpr = np.linspace(0.002, 1, 500), np.linspace(0, 1, 500)[:, None]
    for constraint, alpha in (("none", 0.2), (best.constraint, 1.0)):
        low, high = band(best.t, s, "none" if constraint == "none" else best.constraint)
        traces = np.where((low <= fpr) & (fpr <= high), trace_on_band(best.t, s, fpr), np.nan)
        image = axes.imshow(traces, origin="lower", extent=(0, 1, 0, 1), aspect="auto", vmin=0, vmax=2, alpha=alpha)
    where = [best.s] if best.unique else [0, 1]
    style = "o" if best.unique else "-"
    axes.plot(where, [best.fpr] * len(where), style, color=ORANGE, ms=11, lw=3, clip_on=False, zorder=5)
    axes.set(xlabel="s, the model's probability of lesion", ylabel="the annotator's false-positive rate")
    axes.set_title(
        f"Perfect fits at t = {best.t:g}, constraint {best.constraint}: lowest trace {best.trace:.2f}", pad=12
    )
    figure.colorbar(image, label="trace")
    return figure


def hsic_figure(rates: Rates, prevalence: float) -> Figure:
    """Both measures along the straight path from this annotator to its swapped twin."""
    figure = new_figure(8, 3.4)
    shares, twin = np.linspace(0, 1, 101), rates.swapped()
    path = [
        Rates(*np.clip([rates.fpr + x * (twin.fpr - rates.fpr), rates.fnr + x * (twin.fnr - rates.fnr)], 0, 1))
        for x in shares
    ]
    measured = [binary_dependence(each, prevalence) for each in path]
    curves = {"trace": [each.trace for each in measured], "HSIC": [each.hsic for each in measured]}
    for axes, (name, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        tidy(axes).plot(shares, values, color=BLUE, marker="o", markevery=100)
        axes.set_xticks([0, 0.5, 1], ["this annotator", "a coin", "swapped"])
        axes.set_title(f"{name}: {values[0]:.4g}, and {values[-1]:.4g} when swapped")
    return figure


def toy_figure(run: ToyRun) -> Figure:
    scene, model, summary = run.scene, run.model, run.summary
    masks = {"truth": scene.truth}
    masks |= {f"annotator {n}": mask for n, mask in enumerate(scene.labels[:ANNOTATORS_SHOWN], 1)}
    masks |= {
        "majority": scene.majority,
        f"model, step {summary.peak_step:,}": model.probabilities_[run.dice_curve.argmax()] > 0.5,
        "model, at the end": model.probabilities_[-1] > 0.5,
    }
    figure = new_figure(11, 5.4)
    top, bottom = figure.subfigures(2, 1, height_ratios=[1, 1.5], squeeze=False)[:, 0]
    for axes, (name, mask) in zip(top.subplots(1, len(masks)), masks.items(), strict=True):
        _show_mask(axes, mask, scene.truth)
        axes.set_title(name, fontsize=10)
    top.supxlabel("blue: lesion found; orange: background marked as lesion; grey: lesion missed", fontsize=9)
    dice, trace = (tidy(axes) for axes in bottom.subplots(1, 2))
    dice.plot(model.steps_, run.dice_curve, color=BLUE, label="model")
    _votes(dice, summary.majority_dice, summary.weighted_dice)
    dice.set(xlabel="step")
    trace.plot(model.steps_, run.trace_curve, color=BLUE, label="learned")
    trace.axhline(sum(1 + rates.youden for rates in scene.annotators), color=GREY, ls="--", label="true")
    trace.set(xlabel="step", ylabel="sum of the traces")
    trace.legend(frameon=False)
    return figure


def sweep_figure(runs: Sequence[ToySummary]) -> Figure:
    figure = new_figure(6.5, 4.2)
    axes = tidy(figure.subplots())
    lams = sorted({run.lam for run in runs})
    axes.plot([run.lam for run in runs], [run.dice for run in runs], "o", color=BLUE, alpha=0.3)
    for name, style, label in (("dice", "-", "model, at the end"), ("peak_dice", ":", "model, at its best")):
        means = [np.mean([getattr(run, name) for run in runs if run.lam == lam]) for lam in lams]
        axes.plot(lams, means, style, marker="_", color=BLUE, label=label)
    _votes(axes, float(np.mean([r.majority_dice for r in runs])), float(np.mean([r.weighted_dice for r in runs])))
    axes.set(xlabel="lambda")
    return figure


def _votes(axes: Axes, majority: float, weighted: float) -> None:
    axes.axhline(weighted, color=ORANGE, ls="--", label="weighted vote")
    axes.axhline(majority, color=GREY, ls="--", label="majority vote")
    axes.set(ylabel="Dice", ylim=(-0.03, 1.03))
    axes.legend(frameon=False)


def _show_mask(axes: Axes, mask: NDArray[np.bool_], truth: NDArray[np.bool_]) -> None:
    axes.imshow(MASK_COLOURS[2 * truth + mask].reshape(SIDE, SIDE, 3), interpolation="nearest")
    axes.set_axis_off()
