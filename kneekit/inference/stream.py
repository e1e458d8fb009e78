"""Every member's prediction for every study, on all devices at once, while the next studies are being decoded."""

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

from kneekit.inference.budget import TimeBudget, Workload
from kneekit.inference.feed import Decoded
from kneekit.models.devices import compute_dtype
from kneekit.models.prediction import StudyPrediction, predict_studies
from kneekit.packages.members import LoadedMember
from kneekit.recipe import PredictSettings

# Pixels a side squared, summed over a batch's studies: at 336 px a GPU takes four studies, and a CPU one.
BATCH_PIXELS = {"cpu": 336**2, "cuda": 4 * 336**2}
MAX_BATCH = 16
THREADS_A_DEVICE = {"cpu": 1, "cuda": 2}  # while a GPU reads one batch, the next is copied to pinned memory


@dataclass(frozen=True)
class Predicted:
    decoded: Decoded
    workload: Workload
    predictions: dict[str, StudyPrediction]
    """By member name. A member is missing if it was skipped, or if it gave no finite answer.
    Its probability is NaN for a finding that it has not learned."""
    out_of_memory: bool = False


def predict_stream(
    replicas: Sequence[Sequence[LoadedMember]],
    feed: Iterable[Decoded],
    total: int,
    budget: TimeBudget,
    average: str | None = None,
    precision: str = "auto",
) -> Iterator[Predicted]:
    """Yield the studies in order. ``replicas`` holds all the members once for each device; a free one takes a batch."""
    kind = replicas[0][0].model.device.type
    threads = [(replica, Lock()) for replica in replicas] * THREADS_A_DEVICE[kind]
    idle: SimpleQueue[tuple[Sequence[LoadedMember], Lock]] = SimpleQueue()
    for replica_and_lock in threads:
        idle.put(replica_and_lock)

    def read(batch: list[Decoded], workload: Workload) -> list[Predicted]:
        replica, lock = idle.get()
        try:
            return _read_batch(replica, lock, batch, workload, average, precision)
        finally:
            idle.put((replica, lock))

    largest = max(loaded.member.recipe.image.size for loaded in replicas[0])
    size = min(MAX_BATCH, max(1, BATCH_PIXELS[kind] // largest**2))
    studies, done, last = iter(feed), 0, None
    running: deque[Future[list[Predicted]]] = deque()
    with ThreadPoolExecutor(len(threads)) as pool:
        while (batch := list(islice(studies, size))) or running:
            if batch:
                running.append(pool.submit(read, batch, budget.choose(total - done, time.monotonic())))
            if len(running) > len(threads) or not batch:
                finished, now = running.popleft().result(), time.monotonic()
                if last is not None:  # the first batch pays for starting workers and warming up, and is no guide
                    budget.record(finished[0].workload, len(finished), now - last)
                done, last = done + len(finished), now
                yield from finished


def _read_batch(
    members: Sequence[LoadedMember],
    turn: Lock,
    batch: list[Decoded],
    workload: Workload,
    average: str | None,
    precision: str,
) -> list[Predicted]:
    device = members[0].model.device
    if device.type == "cuda":
        torch.cuda.set_device(device)
    predictions: dict[str, dict[str, StudyPrediction]] = {study.uid: {} for study in batch}
    short_of_memory: set[str] = set()
    for loaded, groups in zip(members, workload.groups, strict=False):
        recipe = loaded.member.recipe
        settings = PredictSettings.model_validate({"groups": groups, "average": average or recipe.predict.average})
        if suited := [study for study in batch if recipe.image in study.images and not study.shows_another_part]:
            pixels = [study.images[recipe.image].pixels for study in suited]
            results = predict_studies(loaded.model, pixels, settings, compute_dtype(device, precision), turn)
            for study, prediction in zip(suited, results, strict=True):
                if prediction.out_of_memory:
                    short_of_memory.add(study.uid)
                if np.isfinite(prediction.probabilities).all():
                    learned = np.where(
                        np.isin(prediction.findings, loaded.member.unlearned), np.nan, prediction.probabilities
                    )
                    predictions[study.uid][loaded.member.name] = replace(prediction, probabilities=learned)
    return [Predicted(study, workload, predictions[study.uid], study.uid in short_of_memory) for study in batch]
