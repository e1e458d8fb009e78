"""Every member's reading of every study, on all devices at once, while the next studies are being decoded."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from queue import SimpleQueue
from threading import Lock

import numpy as np
import torch

from kneekit.inference.budget import Effort, Pacer
from kneekit.inference.feed import Decoded
from kneekit.models.devices import compute_dtype
from kneekit.models.reading import Reading, read_studies
from kneekit.packages.members import LoadedMember
from kneekit.recipe import PredictSettings

# Pixels a side squared, summed over a batch's studies: at 336 px a GPU takes four studies, and a CPU one.
BATCH_PIXELS = {"cpu": 336**2, "cuda": 4 * 336**2}
MAX_BATCH = 16
LANES = {"cpu": 1, "cuda": 2}  # threads a device: while a GPU reads one batch, the next is copied to pinned memory


@dataclass(frozen=True)
class Predicted:
    decoded: Decoded
    effort: Effort
    readings: dict[str, Reading]
    """By member name. A member is missing if it was skipped, or if it gave no finite answer.
    Its probability is NaN for a finding that it has not learned."""


def predict_stream(
    replicas: Sequence[Sequence[LoadedMember]],
    feed: Iterable[Decoded],
    total: int,
    pacer: Pacer,
    average: str | None = None,
    precision: str = "auto",
) -> Iterator[Predicted]:
    """Yield the studies in order. ``replicas`` holds all the members once for each device; a free one takes a batch."""
    kind = replicas[0][0].model.device.type
    lanes = [(replica, Lock()) for replica in replicas] * LANES[kind]
    idle: SimpleQueue[tuple[Sequence[LoadedMember], Lock]] = SimpleQueue()
    for lane in lanes:
        idle.put(lane)

    def read(batch: list[Decoded], effort: Effort) -> list[Predicted]:
        lane = idle.get()
        try:
            return _read_batch(*lane, batch, effort, average, precision)
        finally:
            idle.put(lane)

    largest = max(loaded.member.recipe.image.size for loaded in replicas[0])
    size = min(MAX_BATCH, max(1, BATCH_PIXELS[kind] // largest**2))
    studies, done, last = iter(feed), 0, None
    flying: deque[Future[list[Predicted]]] = deque()
    with ThreadPoolExecutor(len(lanes)) as pool:
        while (batch := list(islice(studies, size))) or flying:
            if batch:
                flying.append(pool.submit(read, batch, pacer.choose(total - done, time.monotonic())))
            if len(flying) > len(lanes) or not batch:
                finished, now = flying.popleft().result(), time.monotonic()
                if last is not None:  # the first batch pays for starting workers and warming up, and is no guide
                    pacer.record(finished[0].effort, len(finished), now - last)
                done, last = done + len(finished), now
                yield from finished


def _read_batch(
    members: Sequence[LoadedMember],
    turn: Lock,
    batch: list[Decoded],
    effort: Effort,
    average: str | None,
    precision: str,
) -> list[Predicted]:
    device = members[0].model.device
    if device.type == "cuda":
        torch.cuda.set_device(device)
    readings: dict[str, dict[str, Reading]] = {study.uid: {} for study in batch}
    for loaded, groups in zip(members, effort.groups, strict=False):
        recipe = loaded.member.recipe
        settings = PredictSettings.model_validate({"groups": groups, "average": average or recipe.predict.average})
        if suited := [study for study in batch if recipe.image in study.images and not study.shows_another_part]:
            pixels = [study.images[recipe.image].pixels for study in suited]
            results = read_studies(loaded.model, pixels, settings, compute_dtype(device, precision), turn)
            for study, reading in zip(suited, results, strict=True):
                if np.isfinite(reading.probabilities).all():
                    learned = np.where(
                        np.isin(reading.findings, loaded.member.unlearned), np.nan, reading.probabilities
                    )
                    readings[study.uid][loaded.member.name] = replace(reading, probabilities=learned)
    return [Predicted(study, effort, readings[study.uid]) for study in batch]
