"""Finding the knee in one stack's pixels: the leg by its outline, and the joint line by its level layers.

The shafts, muscles and tendons of a leg all run from top to bottom. Only at the joint do thin layers lie across it:
cortex, cartilage and menisci. That holds whichever tissue is bright, so one rule serves every contrast.
"""

from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.vocabulary import Plane

Thumbnails: TypeAlias = NDArray[np.float32]
"""``(slices, rows, columns)`` in the canonical view, with pixels of ``PITCH_MM``, from 0 to about 1."""

PITCH_MM = 2.0  # the joint's layers still show, and most of the noise is averaged away
MIN_PIXELS = 16  # a field of under 32 mm cannot show a knee

TISSUE_SHARE = 0.25  # of the way from air to bright tissue: above noise, and below suppressed fat
MAX_AIR_SHARE = 0.6  # of the brightness of tissue; noise alone, and a field with no air in it, are more even
OUTLINE_SHARE = 0.08  # a row or a column is in the leg if it has this share of the tissue of the fullest one
MIN_LEG_MM = 45.0  # a small child's
SKIN_TO_JOINT_MM = 64.0  # fat gathers behind a knee and not over the patella, so the joint lies no deeper than this
ABOVE_JOINT_MM, BELOW_JOINT_MM = 50.0, 14.0  # the leg is measured from the top of the patella to the tibial plateau

JOINT_SLICES_MM = 40.0  # from the stack's middle; beyond lie only skin and fat
JOINT_REACH_MM = 24.0  # from the leg's middle, within a slice: the part of the plateau that is level
JOINT_THICKNESS_MM = 4.0  # the standard deviation of the band in which the joint's layers lie
SCANNED_SHARE = 0.25  # of the fullest row's tissue; with less, a row lies beyond the coil or the field
BORDER_MM = 20.0  # the end of the scanned leg looks like a layer, and no protocol puts the joint so near to it
CONDYLES_MM = (20.0, 32.0)  # this far above a joint there is only marrow, and above a tibial fracture is the joint
CONDYLE_PENALTY = 1.5
MIN_PROMINENCE = 0.09  # over the median row; knees reach 0.1 to 0.3, and noise stays under 0.06
MIN_LEAD = 0.03  # over the next band of layers


class KneePlace(NamedTuple):
    """Where the joint's centre lies, in millimetres from the image's. None where the pixels do not show it."""

    down_mm: float | None = None
    across_mm: float | None = None


def find_knee(images: Thumbnails, along_mm: NDArray[np.float64], plane: Plane) -> KneePlace:
    """``along_mm`` is each slice's distance from the middle of its stack."""
    if min(images.shape[1:]) < MIN_PIXELS or not images.any():
        return KneePlace()
    tissue = _tissue(images)
    if plane is Plane.AXIAL:
        by_row = tissue.sum(2).max(0)  # of any slice, since the patella may lie in only a few
        return KneePlace(_leg_middle_mm(by_row, from_front=True), _leg_middle_mm(tissue.sum((0, 1))))
    central = np.abs(along_mm) <= max(JOINT_SLICES_MM, np.abs(along_mm).min())
    down_mm = _joint_line_mm(images[central], tissue)
    if down_mm is not None:  # a bent leg's thigh and calf lie behind its knee
        below_joint_mm = _places_mm(images.shape[1]) - down_mm
        tissue = tissue[:, (below_joint_mm >= -ABOVE_JOINT_MM) & (below_joint_mm <= BELOW_JOINT_MM)]
    return KneePlace(down_mm, _leg_middle_mm(tissue.sum((0, 1)), from_front=plane is Plane.SAGITTAL))


def _places_mm(length: int) -> NDArray[np.float64]:
    return (np.arange(length) - (length - 1) / 2) * PITCH_MM


def _tissue(images: Thumbnails) -> NDArray[np.bool_]:
    """All false if no air sets the leg off."""
    smooth = np.stack([cv2.blur(image, (3, 3)) for image in images])  # or specks of noise would pass for tissue
    air, bright = np.percentile(smooth, (8, 90))
    return np.asarray((smooth > air + TISSUE_SHARE * (bright - air)) & (air < MAX_AIR_SHARE * bright))


def _leg_middle_mm(tissue_counts: NDArray[np.int64], *, from_front: bool = False) -> float | None:
    """The middle of the one wide run of tissue. ``from_front`` says that the axis runs from the patella backwards."""
    inside = np.r_[False, tissue_counts > OUTLINE_SHARE * tissue_counts.max(), False]
    runs_mm = (np.flatnonzero(np.diff(inside)).reshape(-1, 2) - len(tissue_counts) / 2) * PITCH_MM
    legs = [(float(start), float(end)) for start, end in runs_mm if end - start >= MIN_LEG_MM]
    if len(legs) > 1:  # the other leg is usually cut off by the field's edge
        legs = [(start, end) for start, end in legs if start < 0 < end]
    if len(legs) != 1 or inside[1:-1].all():
        return None
    start, end = legs[0]
    shows_skin = start > -len(tissue_counts) / 2 * PITCH_MM
    return min((start + end) / 2, start + SKIN_TO_JOINT_MM) if from_front and shows_skin else (start + end) / 2


def _joint_line_mm(images: Thumbnails, tissue: NDArray[np.bool_]) -> float | None:
    levelness, places_mm = _levelness(images, _leg_middle_mm(tissue.sum((0, 1))) or 0.0), _places_mm(images.shape[1])
    by_row = tissue.sum((0, 2))
    leg_mm = places_mm[by_row >= SCANNED_SHARE * by_row.max()]
    inside = (places_mm >= leg_mm[0] + BORDER_MM) & (places_mm <= leg_mm[-1] - BORDER_MM)
    if not inside.any():
        return None
    usual = float(np.median(levelness[(places_mm >= leg_mm[0]) & (places_mm <= leg_mm[-1])]))
    levelness[~inside] = usual
    above_mm = places_mm[:, None] - places_mm
    in_condyles = (above_mm >= CONDYLES_MM[0]) & (above_mm <= CONDYLES_MM[1])
    layers_above = (in_condyles * (levelness - max(usual, 0))).max(axis=1).clip(min=0)
    scores = levelness - CONDYLE_PENALTY * layers_above

    inner = levelness[1:-1]
    peaks = 1 + np.flatnonzero((inner > levelness[:-2]) & (inner >= levelness[2:]))
    if not len(peaks):
        return None
    best = peaks[scores[peaks].argmax()]
    distances_mm = np.abs(places_mm - places_mm[best])
    rival = scores[peaks[distances_mm[peaks] > CONDYLES_MM[0]]].max(initial=usual)
    if levelness[best] - usual < MIN_PROMINENCE or scores[best] - rival < MIN_LEAD:
        return None
    # The femur's and the tibia's surfaces can make two peaks, and the joint lies between them.
    weights = (levelness - (levelness[best] + usual) / 2).clip(min=0) * (distances_mm < CONDYLES_MM[0] * 0.75)
    return float(np.average(places_mm, weights=weights))


def _levelness(images: Thumbnails, leg_middle_mm: float) -> NDArray[np.float64]:
    """For each row, from -1 to 1: how far thin layers near the leg's middle run across it and not along it."""
    gentle = np.sqrt(images)  # so that bright fluid does not outweigh grey cartilage
    level, upright = (
        np.abs([cv2.sepFilter2D(image, -1, np.array(across), np.array(down)) for image in gentle])
        for across, down in (([1.0, 1, 1], [-1.0, 2, -1]), ([-1.0, 2, -1], [1.0, 1, 1]))
    )
    weights = np.exp(-0.5 * ((_places_mm(images.shape[2]) - leg_middle_mm) / JOINT_REACH_MM) ** 4)
    usual_contrast = np.average((level + upright).mean((0, 1)), weights=weights)
    by_pixel = (level - upright) / (level + upright + usual_contrast + np.finfo(np.float32).tiny)
    by_row = np.average(by_pixel.mean(0), axis=1, weights=weights)
    return np.asarray(cv2.GaussianBlur(by_row[None], (0, 0), JOINT_THICKNESS_MM / PITCH_MM)[0], np.float64)
