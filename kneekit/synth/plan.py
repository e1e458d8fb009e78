"""What is to be scanned and how. Every random choice about a study is drawn here, before anything is rendered."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.synth.encoding import Header, uid
from kneekit.synth.lesions import LesionStyle, draw_severities
from kneekit.synth.shapes import Point, point
from kneekit.synth.sites import SITES, Site
from kneekit.synth.tissues import SUPPRESSED_FAT, SignalMix
from kneekit.vocabulary import Plane, Side, Weighting

Size: TypeAlias = Literal["small", "real"]

VENDOR_SHARES = {"siemens": 0.44, "philips": 0.30, "ge": 0.21, "canon": 0.05}
SIDE_TAGGED = 0.5
REVERSED_NUMBERING = 0.35
FIELD_CENTRE_MM = (0.0, 4.0, 9.0)  # from the joint line: a radiographer leaves room for the patella and the calf
COVER_MM = {Plane.SAGITTAL: 108.0, Plane.CORONAL: 120.0, Plane.AXIAL: 120.0}
FOCAL_SHIFT_MM = 14.0  # how far a focal study's stacks slide along their normals
FOCAL_STEP_MM = 4.6
OFF_CENTRE_MM = 30.0  # the furthest that a hard study's joint lies from the centre of its stacks
HARD_COVER_MM = 138.0  # the condyles are 72 mm across, so they stay in a stack whose centre is 30 mm away


class PulseSequence(NamedTuple):
    """A pulse sequence, and what it truly is."""

    weighting: Weighting
    contrast: SignalMix
    tr_ms: float
    te_ms: float
    fat_removed_by: Literal["saturation", "inversion", "excitation", "dixon"] | None = None
    ti_ms: float | None = None

    @property
    def fat_suppressed(self) -> bool:
        return self.fat_removed_by is not None

    @property
    def fluid_bright(self) -> bool:
        return self.contrast.water_as != "t1" and self.contrast.water > 0


PD_FS = PulseSequence(Weighting.PD, SignalMix("pd", SUPPRESSED_FAT), 3000, 34, "saturation")
T2_FS = PulseSequence(Weighting.T2, SignalMix("t2", SUPPRESSED_FAT), 4200, 78, "saturation")
PD = PulseSequence(Weighting.PD, SignalMix("pd"), 2600, 26)
T2 = PulseSequence(Weighting.T2, SignalMix("t2"), 4000, 92)
T1 = PulseSequence(Weighting.T1, SignalMix("t1"), 560, 11)

# A series' plane, the sequences that a site chooses between, and the share of studies that have it.
PROTOCOL = (
    (Plane.SAGITTAL, (PD_FS, PD_FS, T2_FS), 0.96),
    (Plane.CORONAL, (PD_FS, PD_FS, T2_FS), 0.96),
    (Plane.AXIAL, (PD_FS, T2_FS), 1.0),
    (Plane.SAGITTAL, (PD, PD, T2), 0.70),
    (Plane.CORONAL, (T1,), 0.77),
    (Plane.SAGITTAL, (T1,), 0.55),
)


SAGITTAL_FS, CORONAL_FS, AXIAL_FS, SAGITTAL_FLUID, CORONAL_T1, SAGITTAL_T1 = range(1, 7)  # their series numbers


class Subject(NamedTuple):
    """Whose knee is in the scanner."""

    key: tuple[int, int, int]
    """The seed, the split (0 for train, 1 for test) and the study's number."""
    severities: tuple[float, ...]
    lesions: LesionStyle
    is_knee: bool = True
    moved_mm: Point = (0.0, 0.0, 0.0)
    """How far the knee lies from where the stacks were planned."""


class View(NamedTuple):
    """Where a stack's voxels lie on the knee."""

    plane: Plane
    shape: tuple[int, int, int]
    spacing_mm: Point
    """Between slices, between rows and between columns."""
    tilt_deg: Point
    shift_mm: Point


class Layout(NamedTuple):
    """One of the eight ways to store a slice. The flips come before the transposition."""

    flip_rows: bool = False
    flip_columns: bool = False
    transpose: bool = False


@dataclass
class Image:
    """One slice on its way to a file."""

    header: Header
    pixels: NDArray[np.integer]
    stack: int
    """Its stack's place in the series."""
    index: int
    """Its place in that stack, in anatomical order."""
    counted: bool = True
    """False for a stray, a duplicate or a slice whose file is damaged."""
    damage: Callable[[bytes], bytes] | None = None


Edit: TypeAlias = Callable[[list[Image]], None]
"""A change to one series' finished slices, which come stack by stack in anatomical order."""

Retouch: TypeAlias = Callable[[NDArray[np.uint16], np.random.Generator], NDArray[np.uint16]]
"""A change to what a stack truly shows, in the canonical view."""


@dataclass
class StackPlan:
    """Parallel slices of one contrast."""

    view: View
    sequence: PulseSequence
    header: Header = field(default_factory=dict)
    """Laid over the vendor's header."""
    may_fill_slot: bool = True
    wants_slot: bool = False
    """Whether it must fill a slot, as long as no other series could fill the same one."""
    retouch: Retouch | None = None
    shared_groups: Header = field(default_factory=dict)
    """Added to the shared functional groups of an Enhanced MR file."""


@dataclass
class SeriesPlan:
    number: int
    stacks: list[StackPlan]
    numbered_backwards: bool = False
    other_knee: bool = False
    layout: Layout = field(default_factory=Layout)
    edits: list[Edit] = field(default_factory=list)
    unsettled: set[str] = field(default_factory=set)
    """The answers that this series' files do not decide."""
    right_or_flagged: set[str] = field(default_factory=set)
    """The answers that a reader may get wrong if it flags the series."""
    may_be_refused: bool = False
    needs_aligning: bool = False
    other_patient: bool = False
    syntax: str | None = None
    """In place of the study's."""
    in_one_file: bool = False
    """Whether its slices are the frames of one file that has no functional groups."""


@dataclass
class Enhanced:
    """How a series is packed into multi-frame files."""

    files: int = 1
    shuffled: bool = False
    all_per_frame: bool = False
    private_copies: bool = False
    groups_as_unknown: bool = False


@dataclass
class StudyPlan:
    subject: Subject
    size: Size
    side: Side
    side_tagged: bool
    vendor: str
    centre_mm: Point
    """Where the joint would lie in the scanner if this were a left knee that had not moved."""
    pose_deg: Point
    export_key: tuple[int, int, int]
    """Decides the UIDs, the IDs and the report's wording. It is the subject's key, except in a second export."""
    site: Site | None = None
    series: list[SeriesPlan] = field(default_factory=list)
    absent_series: list[SeriesPlan] = field(default_factory=list)
    """Those that a corpus's series table lists, and that have no files."""
    edits: list[Edit] = field(default_factory=list)
    """Applied to every series, after its own."""
    full_headers: bool = False
    syntax: str = "explicit"
    enhanced: Enhanced | None = None
    file_name: str = "{series}/{sop}.dcm"
    """Within the study's folder."""
    extra_files: list[Callable[[dict[str, Header]], dict[str, bytes]]] = field(default_factory=list)
    """Makers of files that hold no slices, given the headers of those that do, by file name."""
    links_to_itself: bool = False
    """Whether one of its folders holds a link to that folder."""
    flags_differ: bool = False
    """Whether the series table keeps its two flags apart."""
    report_on: Literal["this", "other", "both"] = "this"

    @property
    def key(self) -> tuple[int, int, int]:
        return self.subject.key

    @property
    def uid(self) -> str:
        return self.uid_of()

    def uid_of(self, *part: object) -> str:
        """The UID of a part of the study, such as a series by its number."""
        return uid(*self.export_key, *part)

    @property
    def patient_id(self) -> str:
        return f"PHANTOM{self.uid[-12:]}"

    @property
    def accession_number(self) -> str:
        """Unique in a corpus, and among seeds under 100,000. It starts with the zeros that spreadsheets drop."""
        seed, split, number = self.export_key
        return f"00{seed % 10**5:05}{split + 1}{number + 1:07}"

    def rng(self, *purpose: object) -> np.random.Generator:
        return keyed_rng(self.key, *purpose)

    def side_of(self, series: SeriesPlan) -> Side:
        return opposite(self.side) if series.other_knee else self.side

    def numbered(self, number: int) -> SeriesPlan:
        return next(series for series in self.series if series.number == number)

    def draw_view(self, plane: Plane, rng: np.random.Generator) -> View:
        """A stack that covers the knee, with a matrix, field and tilt of its own."""
        if self.site:
            return _view_at_site(self.site, self.size, plane, rng)
        if self.size == "real":
            slices, matrix = int(rng.integers(27, 34)), int(rng.choice([320, 384, 448, 512, 640]))
        else:
            slices, matrix = int(rng.integers(11, 14)), int(rng.choice([64, 72, 80]))
        step_mm = round(COVER_MM[plane] / slices, 1)
        pixel_mm = round(float(rng.choice([140, 150, 160])) / matrix, 4)
        tilt_deg, shift_mm = rng.uniform(-2.5, 2.5, 3), rng.uniform(-2, 2, 3)
        if self.subject.lesions == "focal":
            shift_mm[list(Plane).index(plane)] = rng.uniform(-FOCAL_SHIFT_MM, FOCAL_SHIFT_MM)
            if self.size == "small":
                slices, step_mm = slices + 13, FOCAL_STEP_MM
        return View(plane, (slices, matrix, matrix), (step_mm, pixel_mm, pixel_mm), point(tilt_deg), point(shift_mm))

    def add_series(self, plane: Plane, *sequences: PulseSequence, instead_of: int | None = None) -> SeriesPlan:
        """Add a series with one stack for each sequence, all in the same place."""
        number = max(len(PROTOCOL), *(series.number for series in self.series)) + 1
        view = self.draw_view(plane, self.rng("added", number))
        added = SeriesPlan(number, [StackPlan(view, sequence) for sequence in sequences])
        self.series = [*(series for series in self.series if series.number != instead_of), added]
        return added

    def edit_every_slice(self, edit: Callable[[Image], None]) -> None:
        def edit_all(images: list[Image]) -> None:
            for image in images:
                edit(image)

        self.edits.append(edit_all)

    def set_in_every_header(self, header: Header) -> None:
        self.edit_every_slice(lambda image: image.header.update(header))


def opposite(side: Side) -> Side:
    return Side.RIGHT if side is Side.LEFT else Side.LEFT


def keyed_rng(key: tuple[int, ...], *purpose: object) -> np.random.Generator:
    """A stream of its own for each purpose, so that no choice depends on another having been made."""
    return np.random.default_rng([zlib.crc32(repr(purpose).encode()), *reversed(key)])


def _view_at_site(site: Site, size: Size, plane: Plane, rng: np.random.Generator) -> View:
    """A stack with the site's field and matrix. All of a study's stacks have one centre."""
    if size == "real":
        slices, matrix = int(rng.integers(30, 37)), site.real_matrix
    else:
        slices, matrix = int(rng.integers(24, 27)), site.small_matrix
    pixel_mm = round(site.field_mm / matrix, 4)
    spacing_mm = (round(HARD_COVER_MM / slices, 1), pixel_mm, pixel_mm)
    return View(plane, (slices, matrix, matrix), spacing_mm, point(rng.uniform(-2.5, 2.5, 3)), (0.0, 0.0, 0.0))


def _make_hard(plan: StudyPlan) -> None:
    """Choose the site, and put the joint off the centre of the field: any direction and any distance are as likely."""
    rng = plan.rng("hard")
    plan.site = SITES[rng.integers(len(SITES))]
    plan.vendor = plan.site.vendor
    direction = rng.standard_normal(3)
    off_centre_mm = rng.uniform(0, OFF_CENTRE_MM) * direction / np.linalg.norm(direction)
    plan.subject = plan.subject._replace(moved_mm=point(off_centre_mm + FIELD_CENTRE_MM))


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
        subject=Subject(key, draw_severities(keyed_rng(key, "findings")), lesions),
        size=size,
        side=side or drawn_side,
        side_tagged=rng.random() < SIDE_TAGGED,
        vendor=str(rng.choice(list(VENDOR_SHARES), p=list(VENDOR_SHARES.values()))),
        centre_mm=point(rng.uniform((55, -30, -40), (120, 30, 40))),
        pose_deg=point(rng.uniform((-4, -4, -9), (4, 4, 9))),
        export_key=key,
        full_headers=size == "real",
    )
    if lesions == "hard":
        _make_hard(plan)
    for number, (plane, sequences, share) in enumerate(PROTOCOL, start=1):
        sequence = sequences[rng.integers(len(sequences))]
        stack = StackPlan(plan.draw_view(plane, rng), sequence)
        backwards, present = (rng.random(2) < (REVERSED_NUMBERING, share)).tolist()
        if plan.site and number > AXIAL_FS:
            present = number == plan.site.further_series
        if present or complete or (size == "real" and number < len(PROTOCOL)):
            plan.series.append(SeriesPlan(number, [stack], backwards))
    return plan
