"""A look over a whole cache: its mean images, and the studies that are most in doubt."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.cache.store import Cache
from kneekit.notices import Code, Status
from kneekit.progress import Progress, no_progress
from kneekit.vocabulary import Plane, Side

THUMBNAIL_PX = 24  # anatomy shows at this size, and lesions and noise do not
MIRROR_MARGIN = 0.05  # of correlation: more than two views of the same side differ by
MIN_PEERS = 8  # the mean of fewer studies is mostly the study that is being compared with it
UNLIKE_SHARE = 0.5  # of the usual likeness: knees differ by far less, and a turned or foreign image by more
MIN_USUAL_LIKENESS = 0.3  # below this the studies have too little in common for one to stand out

# Besides the notices that lower a study's status.
_DOUBTING = (Code.SIDE_CONFLICT, Code.TWO_KNEES, Code.PLANE_ASSUMED, Code.KNEE_NOT_FOUND)


@dataclass(frozen=True)
class Doubt:
    uid: str
    likeness: float | None
    """The mean correlation of its slots with the cache's means; None in a very small cache."""
    reasons: list[str]
    """Empty if nothing is in doubt."""


@dataclass(frozen=True)
class Survey:
    means: dict[tuple[str, Side], NDArray[np.float64]]
    """The mean middle slice, by slot and side."""
    counts: Counter[tuple[str, Side]]
    doubts: list[Doubt]
    """Every study, the most doubtful first."""


def survey(cache: Cache, progress: Progress = no_progress) -> Survey:
    """Only three slices of each slot are read."""
    sums: dict[tuple[str, Side], NDArray[np.float64]] = {}
    counts: Counter[tuple[str, Side]] = Counter()
    thumbnails: dict[str, dict[str, NDArray[np.uint8]]] = {name: {} for name in cache.settings.slot_names}
    for done, (uid, study) in enumerate(cache.items(), 1):
        for slot in study.slots:
            volume = study.pixels[slot]
            quarter, key = len(volume) // 4, (slot, study.side)
            sums[key] = sums.get(key, 0.0) + volume[len(volume) // 2].astype(np.float64)
            counts[key] += 1
            three = volume[[quarter, len(volume) // 2, -1 - quarter]]
            small = [cv2.resize(image, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA) for image in three]
            thumbnails[slot][uid] = np.stack(small).astype(np.uint8)
        progress("Surveying", done, len(cache))

    likeness: dict[str, list[tuple[float, float]]] = {uid: [] for uid in cache}
    for spec in cache.settings.slots:
        if len(own := thumbnails[spec.name]) >= MIN_PEERS:
            images = np.stack(list(own.values())).astype(np.float32)
            mirrored = images[:, ::-1] if spec.plane is Plane.SAGITTAL else images[..., ::-1]
            for uid, *pair in zip(own, _correlations(images, images), _correlations(mirrored, images), strict=True):
                likeness[uid].append((pair[0], pair[1]))
    usual = float(np.median([straight for pairs in likeness.values() for straight, _ in pairs] or [0]))
    doubts = [_doubt(cache, uid, pairs, usual) for uid, pairs in likeness.items()]
    doubts.sort(key=lambda doubt: (-len(doubt.reasons), doubt.likeness or 0))
    return Survey({key: total / counts[key] for key, total in sums.items()}, counts, doubts)


def _correlations(images: NDArray[np.float32], peers: NDArray[np.float32]) -> list[float]:
    """Of each image with the mean of all the other studies' images."""
    first, second = (x.reshape(len(x), -1) for x in (images, peers.sum(0) - peers))
    first, second = (x - x.mean(1, keepdims=True) for x in (first, second))
    scale = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return [float(value) for value in (first * second).sum(1) / np.maximum(scale, 1e-9)]


def _doubt(cache: Cache, uid: str, pairs: list[tuple[float, float]], usual_likeness: float) -> Doubt:
    doubting = [n for n in cache.facts(uid).notices if n.code in _DOUBTING or Status.of([n]) is not Status.OK]
    reasons = list(dict.fromkeys(f"{notice.code}: {notice.detail}" for notice in doubting))
    if not pairs:
        return Doubt(uid, None, reasons)
    straight, mirrored = np.mean(pairs, axis=0)
    if mirrored > straight + MIRROR_MARGIN:
        reasons.append("looks more like the others when mirrored")
    elif usual_likeness > MIN_USUAL_LIKENESS and straight < UNLIKE_SHARE * usual_likeness:
        reasons.append(
            f"looks unlike the others: its likeness to their mean image is {straight:.2f}, and {usual_likeness:.2f} "
            "is usual"
        )
    return Doubt(uid, float(straight), reasons)
