"""The three experiments on one page that needs no network.

The training runs and the pixel's minima are worked out here. The page's scripts repeat only the closed forms of
``pixel.py`` and ``confusion.py``, and a browser test holds them to the same results. What the page's text says of a
run is filled in from that run, and left out where it does not hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kneekit.parallel import ordered_map
from kneekit.progress import Progress
from kneekit.version import __version__
from lab.confusion import Rates, binary_dependence
from lab.errors import check_range, check_seed
from lab.explorer.free_logits import RECORD_EVERY, STARTS, WARMUP_STEPS, FreeLogits
from lab.explorer.pixel import CONSTRAINTS, pixel_minimum
from lab.explorer.recording import LEVELS, LOST_DICE, Choice, Recording, pixel_order, record_run
from lab.explorer.scene import PRESETS, SIDE, Scene, draw_scene

MAX_LAMBDAS, MAX_STEPS = 20, 20_000
T_VALUES = [notch / 20 for notch in range(1, 20)]  # where the slider of t stops


def explorer_html(
    lams: Sequence[float], steps: int, seed: int, workers: int | None, progress: Progress
) -> tuple[str, int]:
    """Train every preset from every start at each of ``lams``. Returns the page, and the number of its runs."""
    lams = sorted({float(lam) for lam in lams})
    check_range("The number of lambdas", len(lams), 1, MAX_LAMBDAS)
    check_range("The number of steps", steps, 1, MAX_STEPS)
    check_seed(seed)
    for lam in lams:
        FreeLogits(lam=lam)  # refuses a bad one before the first run
    choices = [Choice(*settings) for settings in product(PRESETS, lams, STARTS)]
    recordings = ordered_map(partial(record_run, steps=steps, seed=seed), choices, workers)
    runs: dict[Choice, Recording] = {}
    for choice, recording in zip(choices, recordings, strict=True):
        runs[choice] = recording
        progress("Training", len(runs), len(choices))
    return render_page(runs, seed), len(runs)


def render_page(runs: Mapping[Choice, Recording], seed: int) -> str:
    """``runs`` holds every preset from every start at each of its lambdas, all drawn with ``seed``."""
    lams = sorted({choice.lam for choice in runs})
    scenes = {name: draw_scene(annotators, np.random.default_rng(seed)) for name, annotators in PRESETS.items()}
    data = {
        "side": SIDE,
        "levels": LEVELS,
        "warmupSteps": WARMUP_STEPS,
        "scenes": {name: _scene(scene) for name, scene in scenes.items()},
        "runs": [choice._asdict() | asdict(recording) for choice, recording in runs.items()],
        "minima": [asdict(pixel_minimum(t, constraint=kind)) for t, kind in product(T_VALUES, CONSTRAINTS)],
    }
    pages = Environment(loader=PackageLoader("lab.explorer"), autoescape=True, undefined=StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters |= {"two": "{:.2f}".format, "three": "{:.3f}".format, "four": "{:.4f}".format}
    pages.filters |= {"commas": "{:,}".format, "short": "{:.15g}".format, "percent": "{:.0%}".format}
    return pages.get_template("explorer.html").render(
        data=data,
        runs=runs,
        scenes=scenes,
        lams=lams,
        main_lam=min([lam for lam in lams if lam > 0] or lams, key=lambda lam: abs(lam - FreeLogits.lam)),
        record_every=RECORD_EVERY,
        lost_dice=LOST_DICE,
        t_values=T_VALUES,
        minimum=pixel_minimum,
        measure=lambda fpr, fnr, prevalence: binary_dependence(Rates(fpr, fnr), prevalence),
        zip=zip,
        seed=seed,
        version=__version__,
    )


def _scene(scene: Scene) -> dict[str, Any]:
    masks = [scene.truth, *scene.labels, scene.majority, scene.weighted_vote]
    return {
        "masks": ["".join(map(str, mask.astype(int))) for mask in masks],
        "order": pixel_order(scene).tolist(),
        "annotators": [[rates.fpr, rates.fnr, 1 + rates.youden] for rates in scene.annotators],
        "trace": sum(1 + rates.youden for rates in scene.annotators),
    }
