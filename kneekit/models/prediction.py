"""A model's probabilities for whole studies. Validation and prediction both come here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from kneekit.models.bag import Window, make_bag
from kneekit.models.devices import autocast
from kneekit.models.network import KneeModel
from kneekit.models.sampling import SlotPixels
from kneekit.recipe import PredictSettings

# The pixels of one pass through the encoder: few enough for a CPU's cache, and for 4 GB of a GPU's memory.
PIXELS_A_PASS = {"cpu": 3 * 336**2, "cuda": 128 * 336**2}
PASS_SIZES = {"cuda": 16}  # how many different batch sizes the encoder may see; elsewhere, any


@dataclass(frozen=True)
class StudyPrediction:
    """One model's view of one study."""

    findings: tuple[str, ...]
    probabilities: NDArray[np.float64]
    """``(findings,)``; NaN if the model overflows even in fp32."""
    windows: list[tuple[str, int]]
    """The slot and the middle slice of every window that was looked at."""
    attention: NDArray[np.float32]
    """``(findings, windows)``, summing to 1 for each finding."""
    redone_in_fp32: bool = False
    out_of_memory: bool = False
    """Whether it was read again in smaller pieces. If even single windows did not fit, the probabilities are NaN."""
    cells: NDArray[np.float32] | None = None
    """``(findings, windows, cell rows, cell columns)``: the attention within each window, if the head has any."""


@torch.inference_mode()
def predict_studies(
    model: KneeModel,
    studies: Sequence[SlotPixels],
    settings: PredictSettings | None = None,
    dtype: torch.dtype = torch.float32,
    turn: AbstractContextManager[object] | None = None,
) -> list[StudyPrediction]:
    """Read a few studies in one batch. A study whose result is not finite in half precision is redone in fp32.

    Threads that share a device pass one lock as ``turn``. It is held while the device works, but not before.
    """
    settings = settings or model.recipe.predict
    model.eval()
    predictions = _read_within_memory(partial(_read, model, settings, dtype, turn or nullcontext()), model, studies)
    for index, prediction in enumerate(predictions):
        if dtype != torch.float32 and not np.isfinite(prediction.probabilities).all():
            again = predict_studies(model, [studies[index]], settings, turn=turn)[0]
            predictions[index] = replace(again, redone_in_fp32=True)
    return predictions


def _read_within_memory(
    read: Callable[[Sequence[SlotPixels], int], list[StudyPrediction]], model: KneeModel, studies: Sequence[SlotPixels]
) -> list[StudyPrediction]:
    """All together or, if the device runs out of memory, each study alone and in ever smaller passes."""

    def attempt(some: Sequence[SlotPixels], windows: int) -> list[StudyPrediction]:
        with suppress(torch.OutOfMemoryError):
            return read(some, windows)
        torch.cuda.empty_cache()  # only here, where the error no longer holds on to the failed pass's tensors
        return []

    def alone(study: SlotPixels) -> StudyPrediction:
        for windows in dict.fromkeys(max(1, most >> halvings) for halvings in range(1, most.bit_length() + 1)):
            for prediction in attempt([study], windows):
                return prediction
        count = len(model.findings)
        return StudyPrediction(model.findings, np.full(count, np.nan), [], np.zeros((count, 0), np.float32))

    most = windows_a_pass(model)
    return attempt(studies, most) or [replace(alone(study), out_of_memory=True) for study in studies]


def _read(
    model: KneeModel,
    settings: PredictSettings,
    dtype: torch.dtype,
    turn: AbstractContextManager[object],
    studies: Sequence[SlotPixels],
    windows: int,
) -> list[StudyPrediction]:
    device, recipe = model.device, model.recipe
    looks = [model.sampler.for_prediction(pixels, settings.groups) for pixels in studies]
    bag = make_bag([row for rows in looks for row in rows], pinned=device.type == "cuda")
    with turn, autocast(device, dtype):
        bag = bag.to(device)
        output = model.decide(encode_in_passes(model, bag.images, windows), bag)
        # In float64: in float32 a sigmoid gives every confident study exactly 1, and AUC counts ties against it.
        logits, attention = output.logits.cpu().double(), output.attention.cpu().numpy()
        cells = None if output.cells is None else output.cells.cpu().numpy()
    logits[~logits.isfinite()] = torch.nan
    predictions = []
    for rows, (first, last) in zip(looks, pairwise(np.cumsum([0, *map(len, looks)])), strict=True):
        own = logits[first:last]
        probabilities = own.mean(0).sigmoid() if settings.average == "logits" else own.sigmoid().mean(0)
        weights, by_cell = (
            _joined(rows, attention[first:last]),
            None if cells is None else _joined(rows, cells[first:last]),
        )
        named = _named(rows, recipe.image.view_names)
        predictions.append(StudyPrediction(model.findings, probabilities.numpy(), named, weights, cells=by_cell))
    return predictions


def _joined(rows: list[list[Window]], attention: NDArray[np.float32]) -> NDArray[np.float32]:
    """The attention of a study's looks, side by side and without their padding."""
    return np.hstack([own[:, : len(row)] for row, own in zip(rows, attention, strict=True)]) / len(rows)


def windows_a_pass(model: KneeModel) -> int:
    return max(1, PIXELS_A_PASS.get(model.device.type, PIXELS_A_PASS["cpu"]) // model.recipe.image.size**2)


def encode_in_passes(model: KneeModel, images: torch.Tensor, most: int) -> torch.Tensor:
    """cuDNN plans anew for each batch size, at more than a pass's cost, so a GPU sees few sizes."""
    unit = max(1, most // PASS_SIZES.get(images.device.type, most))
    features = []
    for part in torch.split(images, most // unit * unit):
        filler = part.new_zeros(-len(part) % unit, *part.shape[1:])
        features.append(model.encoder(torch.cat([part, filler]) if len(filler) else part)[: len(part)])
    return torch.cat(features)


def _named(rows: list[list[Window]], names: tuple[str, ...]) -> list[tuple[str, int]]:
    return [(names[window.slot], window.centre) for row in rows for window in row]
