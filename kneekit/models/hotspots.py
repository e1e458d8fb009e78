"""Where in a study a model finds the evidence for each finding.

First the windows are chosen: by their cells' attention if the head has any, and else by what the head makes of each
one alone. A cell sees far more than its own square, and all the slices of its window, so the gradient of the finding's
logit then picks out the slice and the pixel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from kneekit.models.bag import make_bag
from kneekit.models.network import KneeModel
from kneekit.models.prediction import encode_in_passes, windows_a_pass
from kneekit.models.sampling import SlotPixels, Window
from kneekit.models.study_prediction import StudyPrediction

PLACES_A_FINDING = 3
MIN_WEIGHT = 0.02  # a further place with less of the finding's attention than this is not worth a look
SURROUNDINGS_SHARE = 1 / 12  # of the image's width: the blur that takes a lesion out and leaves its surroundings
SMOOTHING_SHARE = 1 / 50  # of the image's width: a gradient is ragged at any finer scale
GRADIENT_MEMORY = 4  # how many times as much memory a window needs for its gradient as for its features


class Hotspot(NamedTuple):
    """One place that speaks for a finding."""

    view: str
    """The slot or close-up."""
    slice_index: int
    down_px: int
    across_px: int
    weight: float
    """The share of the finding's attention, from 0 to 1, that goes to this window and those that overlap it."""
    heat: NDArray[np.float32]
    """``(size, size)``, from 0 to 1 at the place itself: how much each pixel of the slice speaks for the finding."""
    cells: NDArray[np.float32] | None = None
    """``(cell rows, cell columns)``: the attention within the window, if the head has any."""


class _ChosenWindow(NamedTuple):
    finding: int
    place: int
    """Of the window, in the list of all."""
    weight: float


def find_hotspots(model: KneeModel, pixels: SlotPixels, prediction: StudyPrediction) -> dict[str, list[Hotspot]]:
    """The strongest places first, for each finding that ``prediction`` scores. The model must be in evaluation mode."""
    if prediction.cells is None:
        windows, weights = _weigh_windows(model, pixels)
    else:
        windows, weights = _windows_of(prediction, model, pixels), prediction.attention
    scored = np.flatnonzero(np.isfinite(prediction.probabilities)).tolist()
    choices = [choice for finding in scored for choice in _strongest(finding, windows, weights[finding])]

    hotspots: dict[str, list[Hotspot]] = {model.findings[finding]: [] for finding in scored}
    most = max(1, windows_a_pass(model) // GRADIENT_MEMORY)
    for start in range(0, len(choices), most):
        some = choices[start : start + most]
        evidences = _evidence(model, [windows[choice.place] for choice in some], [choice.finding for choice in some])
        for choice, evidence in zip(some, evidences, strict=True):
            window = windows[choice.place]
            if not evidence.max() > 0:  # nothing in the window speaks for the finding, as in a blank one
                continue
            channel, down_px, across_px = map(int, np.unravel_index(evidence.argmax(), evidence.shape))
            heat = evidence[channel].clip(min=0) / evidence.max()
            cells = None if prediction.cells is None else prediction.cells[choice.finding, choice.place]
            view, index = model.recipe.image.view_names[window.slot], int(window.slices[channel])
            hotspot = Hotspot(view, index, down_px, across_px, choice.weight, heat, cells)
            hotspots[model.findings[choice.finding]].append(hotspot)
    return hotspots


def _windows_of(prediction: StudyPrediction, model: KneeModel, pixels: SlotPixels) -> list[Window]:
    names, length = model.recipe.image.view_names, model.recipe.model.window
    return [
        Window(names.index(name), pixels[name], max(0, centre - length // 2), length)
        for name, centre in prediction.windows
    ]


@torch.no_grad()
def _weigh_windows(model: KneeModel, pixels: SlotPixels) -> tuple[list[Window], NDArray[np.float32]]:
    """Every window, and ``(findings, windows)`` weights: its attention times the odds that it gives on its own.

    Attention alone cannot tell the windows of a study with one series apart, if the head sees one at a time.
    """
    looks = model.sampler.for_prediction(pixels, "sliding")
    windows, bag = [window for look in looks for window in look], make_bag(looks).to(model.device)
    features = encode_in_passes(model, bag.images, windows_a_pass(model))
    attention = model.decide(features, bag).attention.transpose(0, 1)[:, bag.present]
    alone = model.decide(features, make_bag([[window] for window in windows]).to(model.device)).logits
    return windows, softmax((attention.log() + alone.T).cpu().numpy(), axis=1)


def _strongest(finding: int, windows: Sequence[Window], weights: NDArray[np.float32]) -> list[_ChosenWindow]:
    """Windows that share a slice show the same thing, so the strongest takes the weight of the others."""
    slots, starts = np.array([(window.slot, window.start) for window in windows]).T
    left = weights.astype(np.float64)
    choices: list[_ChosenWindow] = []
    while len(choices) < 2 * PLACES_A_FINDING and left.max() > 0:
        place = int(left.argmax())
        overlapping = (slots == slots[place]) & (np.abs(starts - starts[place]) < windows[place].length)
        choices.append(_ChosenWindow(finding, place, min(1.0, float(left[overlapping].sum()))))
        left[overlapping] = 0
    choices.sort(key=lambda choice: -choice.weight)
    return [choice for rank, choice in enumerate(choices[:PLACES_A_FINDING]) if not rank or choice.weight >= MIN_WEIGHT]


@torch.enable_grad()
def _evidence(model: KneeModel, windows: list[Window], findings: list[int]) -> NDArray[np.float32]:
    """``(windows, channels, size, size)``: how far each window's logit would fall if a spot were blurred away.

    That is weighed by how far the spot stands out, or the dark rim of a bright lesion could outdo the lesion.
    """
    bag = make_bag([[window] for window in windows]).to(model.device)
    images = bag.images.float().requires_grad_()
    logits = model(bag.with_images(images)).logits[range(len(windows)), findings]
    (gradient,) = torch.autograd.grad(logits.sum(), images)
    values = images.detach().cpu().numpy()
    detail = values - _blurred(values, SURROUNDINGS_SHARE)
    return _blurred(gradient.cpu().numpy() * detail * np.abs(detail), SMOOTHING_SHARE)


def _blurred(images: NDArray[np.float32], share: float) -> NDArray[np.float32]:
    slices = np.ascontiguousarray(images).reshape(-1, *images.shape[-2:])
    blurred = [cv2.GaussianBlur(image, (0, 0), share * len(image)) for image in slices]
    return np.asarray(blurred, np.float32).reshape(images.shape)
