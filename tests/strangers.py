"""Phantom studies that differ from the usual ones in one way each, with headers that give nothing away."""

import numpy as np
from scipy import ndimage

from kneekit.synth.plan import draw_study
from kneekit.synth.study import FAITHFUL, write_plan


def _noisy(signal, rng):
    return np.hypot(signal + rng.normal(0, 0.12, signal.shape), rng.normal(0, 0.12, signal.shape))


def _blurred(signal, rng):
    width = signal.shape[-1] / 50  # about 3 mm
    return ndimage.gaussian_filter(signal, (0, width, width))


def _flat_contrast(signal, rng):
    return signal**0.5


def _surface_coil(signal, rng):
    return signal * np.exp(np.linspace(-1.5, 1.5, signal.shape[-1]))


def _head(signal, rng):
    """A bright shell around a folded inside."""
    axes = np.meshgrid(*(np.linspace(-1, 1, n) / rng.uniform(0.75, 0.95) for n in signal.shape), indexing="ij")
    radius = np.sqrt(sum(axis**2 for axis in axes))
    folds = ndimage.gaussian_filter(rng.normal(size=signal.shape), (0.5, *[signal.shape[-1] / 40] * 2)) > 0
    tissue = np.select([radius < 0.8, radius < 0.9, radius < 1], [0.4 + 0.25 * folds, 0.05, 0.9])
    return np.abs(tissue + rng.normal(0, 0.02, signal.shape))


def _retouched(change):
    def retouch(pixels, rng):
        changed = change(pixels / np.percentile(pixels, 99.5), rng)
        return (changed * 3000 / changed.max()).astype(np.uint16)

    def apply(plan):
        for series in plan.series:
            series.stacks[0].retouch = retouch

    return apply


def _one_series(plan):
    plan.series = [plan.series[plan.rng("kept").integers(3 if len(plan.series) > 3 else 1)]]


def _thigh(plan):
    plan.subject = plan.subject._replace(is_knee=False)


KINDS = {
    "fresh": lambda plan: None,
    "one_series": _one_series,
    "noisy": _retouched(_noisy),
    "blurred": _retouched(_blurred),
    "flat_contrast": _retouched(_flat_contrast),
    "surface_coil": _retouched(_surface_coil),
    "thigh": _thigh,
    "head": _retouched(_head),
}


def write_strangers(root, kinds, studies, seed, lesions="bold"):
    """Write the same knees to ``root / kind`` for each of these kinds."""
    for number in range(studies):
        for kind in kinds:
            plan = draw_study((seed, 1, number), lesions=lesions)
            KINDS[kind](plan)
            write_plan(plan, (), root / kind / plan.uid, FAITHFUL, keep_pixels=False)
