"""Where each stack's crop is centred, for ``image.centre = "knee"``.

A stack goes by its own pixels wherever they show the knee, since a patient may move between series. The study's other
stacks supply what it cannot see: the place across its slices, and a joint line that is unclear in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.imaging.brightness import windowed
from kneekit.imaging.kept_frames import read_kept
from kneekit.imaging.knee_finder import PITCH_MM, KneePlace, find_knee
from kneekit.imaging.oriented import Offset, OrientedStack
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings
from kneekit.vocabulary import Plane

SLICES_LOOKED_AT = 12
WINDOW_PERCENTILES = (0.0, 99.5)
SAME_DIRECTION = 0.8  # the cosine above which another stack's axis can stand in for one of this stack
SAME_KNEE_MM = 25.0  # two stacks that see the knee further apart than this do not share their coordinates


@dataclass(frozen=True)
class KneeView:
    """What one stack shows of the knee."""

    oriented: OrientedStack
    place: KneePlace

    @property
    def seen(self) -> tuple[float | None, ...]:
        """In the order of an :class:`Offset`."""
        return None, *self.place


def look_for_knee(oriented: OrientedStack, settings: ImageSettings) -> KneeView:
    """Frames that cannot be read are passed over here. Making the volume reports them."""
    few = settings.model_copy(update={"keep": "all", "slices": SLICES_LOOKED_AT, "slab_mm": 0})
    slabs, frames, _ = read_kept(oriented, few, slice(None), slice(None))
    if not slabs:
        return KneeView(oriented, KneePlace())
    images, black, white = windowed(oriented.stack.frames, slabs, frames, WINDOW_PERCENTILES)
    if black == white or not np.isfinite(black - white):
        return KneeView(oriented, KneePlace())
    height, width = (max(1, round(length_mm / PITCH_MM)) for length_mm in oriented.field_mm)
    turned = (oriented.turn.apply(image.astype(np.float32)) for image in images)
    small = np.stack([cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) for image in turned])
    thumbnails = ((small - black) / (white - black)).clip(min=0).astype(np.float32)
    along_mm = np.array([oriented.along_mm(oriented.positions_mm[slab[0]]) for slab in slabs])
    return KneeView(oriented, find_knee(thumbnails, along_mm, oriented.plane))


def knee_centre(view: KneeView, study: Sequence[KneeView]) -> tuple[Offset, list[Notice]]:
    """The joint's centre from the middle of one stack, in whole millimetres, with a notice if it had to fall back."""
    oriented = view.oriented
    reaches_mm = np.array([oriented.stack.depth_mm, *oriented.field_mm]) / 2
    borrowed = _seen_by_others(view, [other for other in study if other is not view])
    found = [
        lent if own is None and lent is not None and abs(lent) < reach_mm else own
        for own, lent, reach_mm in zip(view.seen, borrowed, reaches_mm, strict=True)
    ]
    centre = Offset(*(float(round(distance_mm or 0)) for distance_mm in found))
    _, down_mm, across_mm = found
    if down_mm is not None and across_mm is not None:
        return centre, []
    unclear = "joint line" if across_mm is not None and oriented.plane is not Plane.AXIAL else "outline of one leg"
    detail = f"shows no clear {unclear}, so its crop falls back on the image's centre"
    return centre, [Notice(Code.KNEE_NOT_FOUND, detail, oriented.stack.id)]


def _seen_by_others(view: KneeView, others: Sequence[KneeView]) -> list[float | None]:
    """Along each of this stack's three directions, the median of where the others see the knee."""
    own = _placement(view)
    if own is None:
        return [None, None, None]
    middle, directions = own
    mine = {axis: distance for axis, distance in enumerate(view.seen) if distance is not None}
    votes: list[list[float]] = [[], [], []]
    for other in others:
        theirs = _placement(other)
        if theirs is None:
            continue
        their_middle, their_directions = theirs
        knee_lps_mm = their_middle + np.array([distance or 0 for distance in other.seen]) @ their_directions
        measured = their_directions[[distance is not None for distance in other.seen]]
        is_known = (np.abs(directions @ measured.T) > SAME_DIRECTION).any(axis=1)
        known = {axis: float(directions[axis] @ (knee_lps_mm - middle)) for axis in np.flatnonzero(is_known).tolist()}
        if all(abs(known[axis] - mine[axis]) <= SAME_KNEE_MM for axis in known.keys() & mine.keys()):
            for axis, distance in known.items():
                votes[axis].append(distance)
    return [float(np.median(distances)) if distances else None for distances in votes]


def _placement(view: KneeView) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """The stack's middle and its three directions, in the patient; None if the files do not say."""
    middle, directions = view.oriented.stack.centre_lps_mm, view.oriented.directions_lps()
    return (np.array(middle), np.array(directions)) if middle and directions else None
