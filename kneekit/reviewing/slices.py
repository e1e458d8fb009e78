"""A cache's slices as JPEG pictures for the page, within a size that a browser opens."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.cache.store import Cache
from kneekit.errors import OutputError, count_of, size_of
from kneekit.imaging.study import StudyFacts
from kneekit.notices import Code, Notice, Status
from kneekit.progress import Progress
from kneekit.vocabulary import Plane, Side

FINE_QUALITY, COARSE_QUALITY = 85, 70  # of JPEG
SMALLER_SIZES_PX = (320, 256, 224, 192, 160, 128)
SAMPLED_STUDIES = 8  # whose pictures foretell the size of the page

_KNEES = {Side.LEFT: "Left knee", Side.RIGHT: "Right knee", Side.UNKNOWN: "Side unknown"}
_DOUBTS_OF_DIRECTION = (Code.SIDE_UNKNOWN, Code.SIDE_CONFLICT, Code.LAYOUT_ASSUMED, Code.TWO_KNEES)


class SeriesPictures(TypedDict):
    name: str
    plane: str
    edges: list[str]
    """The directions of the top, right, bottom and left edges."""
    order: str
    """The direction in which the slices run."""
    scanned: int
    """How many slices the series has. The cache may keep fewer."""
    slices: list[str]
    """JPEG files in base 64."""


class StudyPictures(TypedDict):
    knee: str
    warnings: list[str]
    series: list[SeriesPictures]


@dataclass(frozen=True)
class PictureDetail:
    """How much of a study is shown. No cached slice of a series is left out, since a tear may lie on just one."""

    size_px: int
    quality: int
    every_series: bool
    """If not, the recipe's first in each plane."""


def page_pictures(
    cache: Cache, uids: Sequence[str], max_bytes: float, progress: Progress
) -> tuple[dict[str, StudyPictures], list[Notice]]:
    """The pictures of those of ``uids`` that are cached, as detailed as fits into about ``max_bytes``."""
    cached = [uid for uid in uids if uid in cache]
    notices = [
        Notice(Code.UNCACHED_STUDY, "is not in the cache, so the page has no slices of it", uid)
        for uid in uids
        if uid not in cache
    ]
    if not cached:
        raise OutputError(f"{cache.folders[0]}: has none of the studies to review. Give the cache of these studies.")
    detail = _detail_that_fits(cache, cached, max_bytes)
    if detail.size_px < cache.settings.size or not detail.every_series:
        series = "every series" if detail.every_series else "one series in each plane"
        said = f"the page has {series}, at {detail.size_px} of the cache's {cache.settings.size} px"
        notices.append(Notice(Code.REDUCED_PICTURES, f"{said}; for more, lower --limit or raise --max-mb"))
    pictures = {}
    for done, uid in enumerate(cached, 1):
        pictures[uid] = _study_pictures(cache, uid, detail)
        progress("Drawing slices", done, len(cached))
    return pictures, notices


def _details(size_px: int) -> Iterator[PictureDetail]:
    """From the best to the smallest."""
    yield PictureDetail(size_px, FINE_QUALITY, every_series=True)
    yield PictureDetail(size_px, COARSE_QUALITY, every_series=True)
    for size in (size_px, *(size for size in SMALLER_SIZES_PX if size < size_px)):
        yield PictureDetail(size, COARSE_QUALITY, every_series=False)


def _detail_that_fits(cache: Cache, uids: Sequence[str], max_bytes: float) -> PictureDetail:
    sample = uids[:: max(len(uids) // SAMPLED_STUDIES, 1)]
    for detail in _details(cache.settings.size):
        series = [one for uid in sample for one in _study_pictures(cache, uid, detail)["series"]]
        needed = sum(len(picture) for one in series for picture in one["slices"]) * len(uids) / len(sample)
        if needed <= max_bytes:
            return detail
    raise OutputError(
        f"The slices of {count_of(len(uids), 'study', 'studies')} need at least {size_of(needed)}, and a page may "
        f"have {size_of(max_bytes)}. Lower --limit, or raise --max-mb."
    )


def _study_pictures(cache: Cache, uid: str, detail: PictureDetail) -> StudyPictures:
    study = cache[uid]
    series: list[SeriesPictures] = []
    for slot in cache.settings.slots:
        is_first_of_plane = all(one["plane"] != slot.plane for one in series)
        if slot.name in study.pixels and (detail.every_series or is_first_of_plane):
            # The cache mirrors a right knee. A radiologist expects the patient's right at the picture's left.
            is_mirrored = study.side is Side.RIGHT and slot.plane is not Plane.SAGITTAL
            pixels = study.pixels[slot.name][:, :, ::-1] if is_mirrored else study.pixels[slot.name]
            edges, order = _directions(slot.plane, study.side)
            series.append(
                SeriesPictures(
                    name=slot.name,
                    plane=slot.plane,
                    edges=edges,
                    order=order,
                    scanned=study.slots[slot.name].n_slices,
                    slices=[_jpeg(picture, detail) for picture in pixels],
                )
            )
    return {"knee": _KNEES[study.side], "warnings": _warnings(study), "series": series}


def _directions(plane: Plane, side: Side) -> tuple[list[str], str]:
    """What lies at each edge, and the order of the slices. Without a side, medial and lateral are not known."""
    right, left = {
        Side.LEFT: ("medial", "lateral"),
        Side.RIGHT: ("lateral", "medial"),
        Side.UNKNOWN: ("patient's right", "patient's left"),
    }[side]
    if plane is Plane.SAGITTAL:
        order = f"{left} to {right}" if side is Side.UNKNOWN else "lateral to medial"
        return ["superior", "posterior", "inferior", "anterior"], order
    if plane is Plane.CORONAL:
        return ["superior", left, "inferior", right], "anterior to posterior"
    return ["anterior", left, "posterior", right], "inferior to superior"


def _warnings(study: StudyFacts) -> list[str]:
    """What is missing from the pictures, or could make their directions wrong."""
    serious = (
        notice
        for notice in study.notices
        if notice.code in _DOUBTS_OF_DIRECTION or Status.of([notice]) is Status.DEGRADED
    )
    return list(dict.fromkeys(f"{notice.code}: {notice.detail}" for notice in serious))


def _jpeg(picture: NDArray[np.uint8], detail: PictureDetail) -> str:
    resized = cv2.resize(np.ascontiguousarray(picture), (detail.size_px,) * 2, interpolation=cv2.INTER_AREA)
    _, content = cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, detail.quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
    return base64.b64encode(content.tobytes()).decode()
