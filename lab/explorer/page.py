"""The three experiments on one page that needs no network.

The page computes no result of its own. It shows runs, minima and measures that are worked out here.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from kneekit.parallel import ordered_map
from kneekit.progress import Progress
from kneekit.version import __version__
from lab.confusion import Rates, binary_dependence
from lab.errors import check_range, check_seed
from lab.explorer.free_logits import STARTS, FreeLogits, Start
from lab.explorer.pixel import CONSTRAINTS, band, pixel_minimum
from lab.explorer.scene import PRESETS, SIDE, Scene, draw_scene
from lab.explorer.toy import train_toy

MAX_LAMBDAS, MAX_STEPS = 20, 20_000
LEVELS = 32  # of probability in a frame; the upper half are exactly the pixels above 0.5
NOTCHES = 20  # of a slider from 0 to 1
BAND_POINTS = 100


def explorer_html(
    lams: Sequence[float], steps: int, seed: int, workers: int | None, progress: Progress
) -> tuple[str, int]:
    """Train every preset from every start at each of ``lams``. Returns the page, and the number of its runs."""
    lams = sorted(set(lams))
    check_range("The number of lambdas", len(lams), 1, MAX_LAMBDAS)
    check_range("The number of steps", steps, 1, MAX_STEPS)
    check_seed(seed)
    for lam in lams:
        FreeLogits(lam=lam)  # refuses a bad one before the first run
    grid, runs = list(product(PRESETS, lams, STARTS)), []
    for run in ordered_map(partial(_run, steps=steps, seed=seed), grid, workers):
        runs.append(run)
        progress("Training", len(runs), len(grid))
    scenes = {name: _scene(draw_scene(own, np.random.default_rng(seed))) for name, own in PRESETS.items()}
    data = {"side": SIDE, "levels": LEVELS, "scenes": scenes, "runs": runs, "pixel": _pixel(), "hsic": _hsic()}
    pages = Environment(loader=PackageLoader("lab.explorer"), autoescape=True, undefined=StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = pages.get_template("explorer.html").render(
        data=data,
        lams=lams,
        first_lam=min(lams, key=lambda lam: abs(lam - FreeLogits.lam)),
        presets=list(PRESETS),
        starts=STARTS,
        constraints=CONSTRAINTS,
        notches=NOTCHES,
        seed=seed,
        version=__version__,
    )
    return page, len(runs)


def _order(scene: Scene) -> NDArray[np.intp]:
    """Pixels with the same labels train almost alike, so frames compress well when they stand together."""
    return np.lexsort(scene.labels)


def _scene(scene: Scene) -> dict[str, Any]:
    masks = [scene.truth, *scene.labels, scene.majority]
    return {
        "masks": ["".join(map(str, mask.astype(int))) for mask in masks],
        "order": _order(scene).tolist(),
        "rates": [[rates.fpr, rates.fnr] for rates in scene.annotators],
        "trace": sum(1 + rates.youden for rates in scene.annotators),
    }


def _run(settings: tuple[str, float, Start], steps: int, seed: int) -> dict[str, Any]:
    preset, lam, start = settings
    run = train_toy(preset, lam=lam, start=start, steps=steps, seed=seed)
    levels = np.maximum(np.ceil(run.model.probabilities_[:, _order(run.scene)] * LEVELS) - 1, 0).astype(np.uint8)
    return {
        "preset": preset,
        "start": start,
        "summary": asdict(run.summary),
        "steps": run.model.steps_.tolist(),
        "dice": run.dice_curve.round(3).tolist(),
        "trace": run.trace_curve.round(2).tolist(),
        "rates": run.model.rates_.round(2).tolist(),
        "failures": [run.failure_at(record) or "" for record in range(len(levels))],
        "frames": base64.b64encode(zlib.compress(levels.tobytes())).decode(),
    }


def _pixel() -> list[dict[str, Any]]:
    """By the notch of t, from the first, and by constraint."""
    s = np.arange(1, BAND_POINTS + 1) / BAND_POINTS
    return [
        {
            kind: asdict(pixel_minimum(t, constraint=kind)) | {"band": np.round(band(t, s, kind), 3).tolist()}
            for kind in CONSTRAINTS
        }
        for t in (notch / NOTCHES for notch in range(1, NOTCHES))
    ]


def _hsic() -> list[list[list[list[float]]]]:
    """The trace and HSIC, by the notches of the false-positive rate, the false-negative rate and the prevalence."""
    shares = [notch / NOTCHES for notch in range(NOTCHES + 1)]

    def measures(fpr: float, fnr: float, prevalence: float) -> list[float]:
        measured = binary_dependence(Rates(fpr, fnr), prevalence)
        return [round(measured.trace, 2), round(measured.hsic, 4)]

    return [[[measures(fpr, fnr, prevalence) for prevalence in shares] for fnr in shares] for fpr in shares]
