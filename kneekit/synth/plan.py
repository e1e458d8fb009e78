"""What is to be scanned and how. Every random choice about a study is drawn here, before anything is rendered."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.synth.anatomy import Build
from kneekit.synth.encoding import Header, uid
from kneekit.synth.lesions import LesionStyle, draw_severities
from kneekit.synth.shapes import Point
from kneekit.synth.tissues import SUPPRESSED_FAT, Contrast
from kneekit.vocabulary import Plane, Side, Weighting

Size: TypeAlias = Literal["small", "real"]

VENDOR_SHARES = {"siemens": 0.44, "philips": 0.30, "ge": 0.21, "canon": 0.05}
SIDE_TAGGED = 0.5
REVERSED_NUMBERING = 0.35
FIELD_CENTRE_MM = (0.0, 4.0, 9.0)  # from the joint line: a radiographer leaves room for the patella and the calf
COVER_MM = {Plane.SAGITTAL: 108.0, Plane.CORONAL: 120.0, Plane.AXIAL: 120.0}
FOCAL_SHIFT_MM = 14.0  # how far a focal study's stacks slide along their normals
FOCAL_STEP_MM = 4.6


class Sequence(NamedTuple):
    """A pulse sequence, and what it truly is."""

    weighting: Weighting
    fat_suppressed: bool
    contrast: Contrast
    tr_ms: float
    te_ms: float


PD_FS = Sequence(Weighting.PD, True, Contrast("pd", SUPPRESSED_FAT), 3000, 34)
T2_FS = Sequence(Weighting.T2, True, Contrast("t2", SUPPRESSED_FAT), 4200, 78)
PD = Sequence(Weighting.PD, False, Contrast("pd"), 2600, 26)
T2 = Sequence(Weighting.T2, False, Contrast("t2"), 4000, 92)
T1 = Sequence(Weighting.T1, False, Contrast("t1"), 560, 11)

# A series' plane, the sequences that a site chooses between, and the share of studies that have it.
PROTOCOL = (
    (Plane.SAGITTAL, (PD_FS, PD_FS, T2_FS), 0.96),
    (Plane.CORONAL, (PD_FS, PD_FS, T2_FS), 0.96),
    (Plane.AXIAL, (PD_FS, T2_FS), 1.0),
    (Plane.SAGITTAL, (PD, PD, T2), 0.70),
    (Plane.CORONAL, (T1,), 0.77),
    (Plane.SAGITTAL, (T1,), 0.55),
)


@dataclass
class Image:
    """One slice on its way to a file."""

    header: Header
    pixels: NDArray[np.integer]
    stack: int | None = 0
    """Which of its series' stacks counts it; None for a stray, a duplicate or a lost slice."""
    damage: Callable[[bytes], bytes] | None = None


@dataclass
class StackPlan:
    """Parallel slices of one contrast."""

    plane: Plane
    sequence: Sequence
    shape: tuple[int, int, int]
    spacing_mm: Point
    """Between slices, between rows and between columns."""
    tilt_deg: Point
    shift_mm: Point
    header: Header = field(default_factory=dict)
    """Laid over the vendor's header."""
    may_fill_slot: bool = True


@dataclass
class SeriesPlan:
    number: int
    side: Side
    stacks: list[StackPlan]
    numbered_backwards: bool = False
    edits: list[Callable[[list[Image]], None]] = field(default_factory=list)
    """Changes to the finished slices, which come stack by stack in anatomical order."""


@dataclass
class StudyPlan:
    key: tuple[int, int, int]
    """The seed, the split (0 for train, 1 for test) and the study's number."""
    size: Size
    lesions: LesionStyle
    severities: dict[str, float]
    build: Build
    side: Side
    side_tagged: bool
    vendor: str
    centre_mm: Point
    """Where the joint would lie in the scanner if this were a left knee."""
    pose_deg: Point
    series: list[SeriesPlan]
    syntax: str = "explicit"

    @property
    def uid(self) -> str:
        return uid(*self.key)

    def rng(self, *purpose: object) -> np.random.Generator:
        return keyed_rng(self.key, *purpose)


def keyed_rng(key: tuple[int, ...], *purpose: object) -> np.random.Generator:
    """A stream of its own for each purpose, so that no choice depends on another having been made."""
    return np.random.default_rng([zlib.crc32(repr(purpose).encode()), *reversed(key)])


def _point(values: NDArray[np.float64]) -> Point:
    x, y, z = values.tolist()
    return x, y, z


def draw_stack(
    plane: Plane, sequence: Sequence, size: Size, lesions: LesionStyle, rng: np.random.Generator
) -> StackPlan:
    """A stack that covers the knee, with a matrix, field and tilt of its own."""
    if size == "real":
        slices, matrix = int(rng.integers(27, 34)), int(rng.choice([320, 384, 448, 512, 640]))
    else:
        slices, matrix = int(rng.integers(11, 14)), int(rng.choice([64, 72, 80]))
    step_mm = round(COVER_MM[plane] / slices, 1)
    pixel_mm = round(float(rng.choice([140, 150, 160])) / matrix, 4)
    tilt_deg, shift_mm = rng.uniform(-2.5, 2.5, 3), rng.uniform(-2, 2, 3)
    if lesions == "focal":
        shift_mm[list(Plane).index(plane)] = rng.uniform(-FOCAL_SHIFT_MM, FOCAL_SHIFT_MM)
        if size == "small":
            slices, step_mm = slices + 13, FOCAL_STEP_MM
    spacing_mm = (step_mm, pixel_mm, pixel_mm)
    return StackPlan(plane, sequence, (slices, matrix, matrix), spacing_mm, _point(tilt_deg), _point(shift_mm))


def draw_study(
    key: tuple[int, int, int],
    size: Size = "small",
    lesions: LesionStyle = "bold",
    *,
    side: Side | None = None,
    complete: bool = False,
) -> StudyPlan:
    """Plan a study. Its findings have their own random stream, so nothing but the pixels depends on them."""
    rng = keyed_rng(key, "scanner")
    drawn_side = Side.LEFT if rng.random() < 0.5 else Side.RIGHT
    plan = StudyPlan(
        key=key,
        size=size,
        lesions=lesions,
        severities=draw_severities(keyed_rng(key, "findings")),
        build=Build.draw(keyed_rng(key, "build")),
        side=side or drawn_side,
        side_tagged=rng.random() < SIDE_TAGGED,
        vendor=str(rng.choice(list(VENDOR_SHARES), p=list(VENDOR_SHARES.values()))),
        centre_mm=_point(rng.uniform((55, -30, -40), (120, 30, 40))),
        pose_deg=_point(rng.uniform((-4, -4, -9), (4, 4, 9))),
        series=[],
    )
    for number, (plane, sequences, share) in enumerate(PROTOCOL, start=1):
        stack = draw_stack(plane, sequences[rng.integers(len(sequences))], size, lesions, rng)
        backwards, present = (rng.random(2) < (REVERSED_NUMBERING, share)).tolist()
        if present or complete or (size == "real" and number < len(PROTOCOL)):
            plan.series.append(SeriesPlan(number, plan.side, [stack], backwards))
    return plan
