"""Stacks: the runs of a series, with their plane and contrast, and with strays and localisers told from the rest."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kneekit.notices import Code, Notice
from kneekit.stacks.contrast import Contrast, contradicts_its_name, contrast_of
from kneekit.stacks.geometry import angle_to_plane_deg, centre_lps_mm, dot, normal_of, plane_of, tilt_deg
from kneekit.stacks.grouping import SliceRun, runs_of, step_mm, steps_mm
from kneekit.stacks.records import Acquisition, Frame, Grid, Vector
from kneekit.stacks.words import any_word, plain_words
from kneekit.tables.competition import SeriesHint
from kneekit.vocabulary import Plane

GAP_STEPS = 1.5  # halfway between a normal step and one lost slice
UNEVEN_SHARE = 0.35  # of the step; positions that were rounded to whole millimetres stay within it
UNEVEN_MM = 0.15
DRIFT_MM = 2.0  # within the plane, over a whole stack: four times what rounded cosines give
STRONG_TILT_DEG = 30.0
OTHER_PLANE_DEG = 60.0  # an oblique stack may be named for either plane, up to this angle
WIDE_FIELD_MM = 280.0  # wide enough for both knees, with the centre between them
STRAY_MAX_SLICES = 2
STRAY_MIN_RATIO = 4  # a run is a stray only beside one that is this many times as long
LOCALISER_MAX_SLICES = {2: 9, 3: 15}  # in each plane, by the number of planes; diagnostic stacks start at 11

_LOCALISER = any_word(r"locali[sz]\w+ loc scout \w*survey surview 3_?pl(?:ane)? tri_?plan\w* reperage calibration")
_REFORMATS = frozenset({"MPR", "REFORMATTED", "RESAMPLED", "CSA MPR"})
_TURKISH_RIGHT_KNEE = re.compile(r"\bsag diz\b|\bdiz sag\b")
_PLANE_WORDS = {
    Plane.SAGITTAL: any_word(r"sag sagit\w*"),
    Plane.CORONAL: any_word(r"[ck]or [ck]oro\w* frontal\w*"),
    Plane.AXIAL: any_word(r"ax axi axia\w* aksi\w+ tra trans transv\w*"),
}


@dataclass(frozen=True)
class Stack:
    """Parallel slices of one contrast, ordered towards the patient's left, back or head."""

    id: str
    """The series UID and the stack's number in it. File names and listing order do not change it."""
    frames: tuple[Frame, ...]
    positions_mm: tuple[float, ...] | None
    """None without geometry; the frames then follow their numbers, in an unknown direction."""
    plane: Plane | None
    contrast: Contrast
    usable: bool = True
    """False for what may never fill a slot, such as a localiser. A notice says why."""
    notices: tuple[Notice, ...] = ()
    rivals: tuple[tuple[Frame, Frame], ...] = ()
    """Kept frames, each with a duplicate that only its pixels could tell from it."""

    @property
    def is_diagnostic(self) -> bool:
        """Whether it was scanned to show anatomy, as a localiser or a map was not, however well it has arrived."""
        return self.contrast.component.shows_anatomy and all(n.code != Code.LOCALISER for n in self.notices)

    @property
    def is_reformatted(self) -> bool:
        return bool(self.acquisition.image_type & _REFORMATS)

    @property
    def depth_mm(self) -> float:
        """From the first slice to the last; 0 without geometry."""
        return self.positions_mm[-1] - self.positions_mm[0] if self.positions_mm else 0.0

    @property
    def acquisition(self) -> Acquisition:
        return self.frames[0].acquisition

    @property
    def grid(self) -> Grid:
        return self.frames[0].grid

    @cached_property
    def step_mm(self) -> float | None:
        return step_mm(self.positions_mm or ())

    @property
    def tilt_deg(self) -> float:
        return tilt_deg(normal_of(self.grid.axes_lps)) if self.grid.axes_lps else 0.0

    @property
    def may_span_both_knees(self) -> bool:
        return self.plane is not Plane.SAGITTAL and max(self.grid.field_mm or (0.0,)) >= WIDE_FIELD_MM

    @property
    def centre_lps_mm(self) -> Vector | None:
        """The middle of the imaged block."""
        first, last = centre_lps_mm(self.frames[0]), centre_lps_mm(self.frames[-1])
        if first is None or last is None or self.positions_mm is None or not self.grid.has_origin:
            return None
        return (first[0] + last[0]) / 2, (first[1] + last[1]) / 2, (first[2] + last[2]) / 2


def stacks_of(frames: list[Frame], hint: SeriesHint | None = None) -> list[Stack]:
    """The stacks of one series. Strays are left out, and reported on the longest stack."""
    runs = sorted(runs_of(frames), key=_run_order)
    longest = max(runs, key=lambda run: len(run.frames))
    stray_length = min(STRAY_MAX_SLICES, len(longest.frames) // STRAY_MIN_RATIO)
    strays = [frame for run in runs if len(run.frames) <= stray_length for frame in run.frames]
    kept = [run for run in runs if len(run.frames) > stray_length]
    planes = {_geometric_plane(run) for run in kept} - {None}
    several_planes = len(longest.frames) <= LOCALISER_MAX_SLICES.get(len(planes), 0)
    return [
        _stack(number, run, hint or SeriesHint(), several_planes, strays if run is longest else [])
        for number, run in enumerate(kept, 1)
    ]


def _run_order(run: SliceRun) -> tuple[str, float, float, list[str], float]:
    acquisition = run.frames[0].acquisition
    position = run.positions_mm[0] if run.positions_mm else 0.0
    echo = acquisition.te_ms or 0.0, acquisition.echo_number or 0.0
    return _geometric_plane(run) or "", *echo, sorted(acquisition.image_type), position


def _geometric_plane(run: SliceRun) -> Plane | None:
    axes = run.frames[0].grid.axes_lps
    return plane_of(normal_of(axes)) if axes else None


def _stack(number: int, run: SliceRun, hint: SeriesHint, several_planes: bool, strays: list[Frame]) -> Stack:
    acquisition = run.frames[0].acquisition
    stack_id = f"{acquisition.series_uid}#{number}"
    words = plain_words(acquisition.description)
    contrast = contrast_of(acquisition, hint)
    named = [plane for plane, pattern in _PLANE_WORDS.items() if pattern.search(words)]
    plane = _geometric_plane(run) or hint.plane or (named[0] if len(named) == 1 else None)

    refusals = []
    if several_planes or "LOCALIZER" in acquisition.image_type or _LOCALISER.search(words):
        refusals.append((Code.LOCALISER, "is a localiser"))
    if not contrast.component.shows_anatomy:
        refusals.append((Code.NOT_FOR_SLOTS, f"is a {contrast.component} image"))
    if not run.ordered:
        refusals.append((Code.NOT_FOR_SLOTS, "has neither positions nor numbers to order its slices by"))
    if plane is None:
        refusals.append((Code.NO_PLANE, "has no orientation, and nothing else names its plane"))
    remarks = list(_remarks(run))
    if axes := run.frames[0].grid.axes_lps:
        normal = normal_of(axes)
        described = _described_planes(acquisition)
        if hint.plane and not several_planes and _is_far_from(normal, [hint.plane]):
            remarks.append((Code.PLANE_CONFLICT, f"lies {plane}, but the series table says {hint.plane}"))
        if hint.plane is not plane and _is_far_from(normal, described):
            # Scanners tilt every stack to the knee. An orientation with no tilt at all is a converter's default.
            made_up = max(normal) == 1
            conflict = Code.PLANE_CONFLICT, f"lies {plane} by its orientation, but is described as {described[0]}"
            (refusals if made_up else remarks).append(conflict)
    if contradicts_its_name(acquisition):
        remarks.append(
            (Code.CONTRAST_CONFLICT, "is described as another contrast than its header gives, which decides")
        )
    if contrast.from_table or (hint.plane and _geometric_plane(run) is None):
        remarks.append((Code.SERIES_TABLE_USED, "takes from the series table what its header leaves open"))

    notices = [Notice(code, detail, stack_id) for code, detail in refusals + remarks]
    notices += [Notice(Code.STRAY_SLICE, "does not fit its series and is left out", frame.path) for frame in strays]
    positions = tuple(run.positions_mm) if run.positions_mm else None
    return Stack(
        stack_id, tuple(run.frames), positions, plane, contrast, not refusals, tuple(notices), tuple(run.rivals)
    )


def _described_planes(acquisition: Acquisition) -> list[Plane]:
    """The planes that the description names beyond doubt. A reformat may keep the name of its source."""
    if acquisition.image_type & _REFORMATS:
        return []
    words = _TURKISH_RIGHT_KNEE.sub("", plain_words(acquisition.description))
    return [plane for plane, pattern in _PLANE_WORDS.items() if pattern.search(words)]


def _is_far_from(normal: Vector, planes: list[Plane]) -> bool:
    return bool(planes) and all(angle_to_plane_deg(normal, plane) > OTHER_PLANE_DEG for plane in planes)


def _drift_mm(frames: list[Frame]) -> float:
    """How far the slices are shifted against each other, within their plane."""
    corners = [frame.corner_lps_mm for frame in frames if frame.corner_lps_mm]
    offsets = [[dot(corner, axis) for corner in corners] for axis in frames[0].grid.axes_lps or ()]
    return math.hypot(*(max(along) - min(along) for along in offsets))


def _remarks(run: SliceRun) -> Iterator[tuple[Code, str]]:
    grid = run.frames[0].grid
    if run.positions_mm is None:
        yield Code.NO_GEOMETRY, "has no positions or no orientation, so the direction of its slices is unknown"
    elif step := step_mm(run.positions_mm):
        steps = steps_mm(run.positions_mm)
        for gap in (own for own in steps if own > GAP_STEPS * step):
            yield Code.GAP, f"has a gap of {gap:.1f} mm between slices that are {step:.1f} mm apart"
        if any(abs(own - step) > max(UNEVEN_SHARE * step, UNEVEN_MM) for own in steps if own <= GAP_STEPS * step):
            yield Code.MISPLACED_SLICES, f"has uneven steps, from {min(steps):.1f} to {max(steps):.1f} mm"
        if (drift := _drift_mm(run.frames)) > DRIFT_MM:
            yield Code.MISPLACED_SLICES, f"has slices that are shifted by up to {drift:.1f} mm within their plane"
        if run.frames[0].corner_assumed:
            yield Code.NO_GEOMETRY, "gives one position for all its frames, so their direction is assumed"
    if grid.spacing_mm is None:
        yield Code.NO_SPACING, "has no pixel spacing, so its scale is assumed"
    if grid.axes_lps and (tilt := tilt_deg(normal_of(grid.axes_lps))) > STRONG_TILT_DEG:
        yield Code.STRONG_TILT, f"is tilted by {tilt:.0f} degrees"
    if run.duplicates:
        yield Code.DUPLICATE_SLICE, f"repeats {len(run.duplicates)} of its slices; the lowest-numbered of each is kept"
