"""A model's probabilities for whole studies. Validation and prediction both come here."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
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
class Reading:
    """One model's view of one study."""

    findings: tuple[str, ...]
    probabilities: NDArray[np.float64]
    """``(findings,)``; NaN if the model overflows even in fp32."""
    windows: list[tuple[str, int]]
    """The slot and the middle slice of every window that was looked at."""
    attention: NDArray[np.float32]
    """``(findings, windows)``, summing to 1 for each finding."""
    redone_in_fp32: bool = False


@torch.inference_mode()
def read_studies(
    model: KneeModel,
    studies: Sequence[SlotPixels],
    settings: PredictSettings | None = None,
    dtype: torch.dtype = torch.float32,
    turn: AbstractContextManager[object] | None = None,
) -> list[Reading]:
    """Read a few studies in one batch. A study whose result is not finite in half precision is redone in fp32.

    Threads that share a device pass one lock as ``turn``. It is held while the device works, but not before.
    """
    settings = settings or model.recipe.predict
    model.eval()
    readings = _read(model, studies, settings, dtype, turn or nullcontext())
    for index, reading in enumerate(readings):
        if dtype != torch.float32 and not np.isfinite(reading.probabilities).all():
            again = read_studies(model, [studies[index]], settings, turn=turn)[0]
            readings[index] = replace(again, redone_in_fp32=True)
    return readings


def _read(
    model: KneeModel,
    studies: Sequence[SlotPixels],
    settings: PredictSettings,
    dtype: torch.dtype,
    turn: AbstractContextManager[object],
) -> list[Reading]:
    device, recipe = model.device, model.recipe
    looks = [model.sampler.for_prediction(pixels, settings.groups) for pixels in studies]
    bag = make_bag([row for rows in looks for row in rows], pinned=device.type == "cuda")
    with turn, autocast(device, dtype):
        bag = bag.to(device)
        output = model.decide(_encode(model, bag.images), bag)
        # In float64: in float32 a sigmoid gives every confident study exactly 1, and AUC counts ties against it.
        logits, attention = output.logits.cpu().double(), output.attention.cpu().numpy()
    logits[~logits.isfinite()] = torch.nan
    readings = []
    for rows, (first, last) in zip(looks, pairwise(np.cumsum([0, *map(len, looks)])), strict=True):
        own = logits[first:last]
        probabilities = own.mean(0).sigmoid() if settings.average == "logits" else own.sigmoid().mean(0)
        weights = np.hstack([weights[:, : len(row)] for row, weights in zip(rows, attention[first:last], strict=True)])
        windows = _named(rows, recipe.image.slot_names)
        readings.append(Reading(model.findings, probabilities.numpy(), windows, weights / len(rows)))
    return readings


def _encode(model: KneeModel, images: torch.Tensor) -> torch.Tensor:
    """Encode in passes. cuDNN plans anew for each batch size, at more than a pass's cost, so a GPU sees few sizes."""
    most = max(1, PIXELS_A_PASS[images.device.type] // images.shape[-1] ** 2)
    unit = max(1, most // PASS_SIZES.get(images.device.type, most))
    features = []
    for part in torch.split(images, most // unit * unit):
        filler = part.new_zeros(-len(part) % unit, *part.shape[1:])
        features.append(model.encoder(torch.cat([part, filler]) if len(filler) else part)[: len(part)])
    return torch.cat(features)


def _named(rows: list[list[Window]], names: tuple[str, ...]) -> list[tuple[str, int]]:
    return [(names[window.slot], window.centre) for row in rows for window in row]
