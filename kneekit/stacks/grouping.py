"""From a series' frames to runs of parallel slices in spatial order. A series is not a stack."""

import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter

from kneekit.stacks.contrast import component_of, contrast_of
from kneekit.stacks.geometry import dot, normal_of
from kneekit.stacks.records import Acquisition, Frame, Grid
from kneekit.vocabulary import Weighting

SAME_POSITION_MM = 0.02  # above header rounding, far below any slice gap
SAME_COSINE = 0.01  # about half a degree: above rounding, below any deliberate change of angle
SAME_SPACING = 0.001  # relative; rounding again
SAME_ECHO_MS = 0.5  # echo times jitter by less, and real echoes lie further apart
SEPARATE_BLOCK_MM = 60.0  # no run of lost slices is this wide, but the space between two knees is
EVEN_SHARE = 0.9  # of the step that interleaved passes would have: any nearer, and they are repeats
OVERLAP_SHARE = 0.75  # of a slice's thickness: passes that lie nearer than this show the same tissue
MIN_PASS_SLICES = 3

# What can tell apart frames at one position, in the order of trust.
_DISCRIMINATORS: tuple[Callable[[Frame], Hashable], ...] = (
    lambda frame: frame.acquisition.image_type,
    lambda frame: frame.acquisition.ti_ms,
    lambda frame: frame.acquisition.time_point,
    lambda frame: frame.acquisition_number,
    lambda frame: frame.acquisition.tr_ms,
    lambda frame: frame.acquisition.scan_options,
    lambda frame: (frame.acquisition.sequence_name, frame.acquisition.description),
    lambda frame: frame.acquisition.series_number,
    lambda frame: frame.grid.thickness_mm,
)


@dataclass
class SliceRun:
    """Parallel frames of one contrast, in order."""

    frames: list[Frame]
    positions_mm: list[float] | None
    """Along the normal, rising; None without geometry."""
    duplicates: list[Frame] = field(default_factory=list)
    ordered: bool = True
    rivals: list[tuple[Frame, Frame]] = field(default_factory=list)
    """A kept frame and a duplicate that no number puts after it, so that the choice between them was arbitrary."""


def steps_mm(positions_mm: Iterable[float]) -> list[float]:
    """The distance from each position to the next."""
    return [after - before for before, after in pairwise(positions_mm)]


def step_mm(positions_mm: Iterable[float]) -> float | None:
    """The usual distance between neighbours. The spacing and thickness tags are too often wrong to be used."""
    steps = steps_mm(positions_mm)
    return statistics.median_low(steps) if steps else None


def runs_of(frames: Iterable[Frame]) -> list[SliceRun]:
    """Split one series' frames by grid, orientation, echo and image type, and order each part."""
    runs = []
    for group in _alike(sorted(frames, key=_acquisition_order)):
        ordered = _ordered(group)
        if any(run.duplicates for run in ordered):
            ordered = [run for part in _told_apart(group) for run in _ordered(part)]
        runs += [own for run in ordered for own in _without_shifted_repeats(run)]
    return runs


def _acquisition_order(frame: Frame) -> tuple[float, str, int, str]:
    """An order that file names and listing order cannot change."""
    return frame.instance_number or 0, frame.sop_uid, frame.frame_index, frame.path


def _alike(frames: list[Frame]) -> list[list[Frame]]:
    groups: list[list[Frame]] = []
    known: dict[tuple[int, int, bool], list[Frame]] = {}  # equal headers share their records, so most frames stop here
    for frame in frames:
        key = id(frame.grid), id(frame.acquisition), frame.corner_lps_mm is None
        if key not in known:
            known[key] = next((group for group in groups if _belongs(frame, group[0])), [])
            if not known[key]:
                groups.append(known[key])
        known[key].append(frame)
    return groups


def _belongs(frame: Frame, first: Frame) -> bool:
    both_placed = (frame.corner_lps_mm is None) == (first.corner_lps_mm is None)
    return both_placed and _same_grid(frame.grid, first.grid) and _same_contrast(frame.acquisition, first.acquisition)


def _same_grid(a: Grid, b: Grid) -> bool:
    if (a.rows, a.columns, not a.spacing_mm, not a.axes_lps) != (b.rows, b.columns, not b.spacing_mm, not b.axes_lps):
        return False
    spacings = zip(a.spacing_mm or (), b.spacing_mm or (), strict=True)
    cosines = zip(sum(a.axes_lps or (), ()), sum(b.axes_lps or (), ()), strict=True)
    same_spacing = all(abs(x / y - 1) <= SAME_SPACING for x, y in spacings)
    return same_spacing and all(abs(x - y) <= SAME_COSINE for x, y in cosines)


def _same_contrast(a: Acquisition, b: Acquisition) -> bool:
    same_number = a.echo_number is None or b.echo_number is None or a.echo_number == b.echo_number
    same_time = a.te_ms is None or b.te_ms is None or abs(a.te_ms - b.te_ms) <= SAME_ECHO_MS
    if not (same_number and same_time and component_of(a) is component_of(b)):
        return False
    first, second = contrast_of(a), contrast_of(b)
    weightings = {first.weighting, second.weighting} - {Weighting.UNKNOWN}
    return len(weightings) < 2 and len({first.fat_suppressed, second.fat_suppressed} - {None}) < 2


def _by_position(frames: list[Frame]) -> list[tuple[float, list[Frame]]] | None:
    """The frames at each position along the normal; None where geometry is missing, or all zeros."""
    axes = frames[0].grid.axes_lps
    if axes is None or frames[0].corner_lps_mm is None:
        return None
    normal = normal_of(axes)
    places: list[tuple[float, list[Frame]]] = []
    projected = [(dot(frame.corner_lps_mm, normal), frame) for frame in frames if frame.corner_lps_mm]
    for position, frame in sorted(projected, key=itemgetter(0)):
        if places and position - places[-1][0] <= SAME_POSITION_MM:
            places[-1][1].append(frame)
        else:
            places.append((position, [frame]))
    return None if len(frames) > 1 and {frame.corner_lps_mm for frame in frames} == {(0, 0, 0)} else places


def _told_apart(frames: list[Frame], tried: int = 0) -> list[list[Frame]]:
    """Split frames that share positions by the first header value that differs between them and makes real stacks."""
    shared = [together for _, together in _by_position(frames) or () if len(together) > 1]
    for place, value_of in enumerate(_DISCRIMINATORS[tried:] if shared else (), tried):
        parts: dict[Hashable, list[Frame]] = {}
        for frame in frames:
            parts.setdefault(value_of(frame), []).append(frame)
        separates = all(len({value_of(frame) for frame in together}) > 1 for together in shared)
        if separates and len(parts) <= max(map(len, shared)):  # more parts than repeats: the value counts slices
            return [piece for part in parts.values() for piece in _told_apart(part, place + 1)]
    return [frames]


def _without_shifted_repeats(run: SliceRun) -> list[SliceRun]:
    """Split a run that holds a stack twice, a little apart. Passes that interleave evenly are one stack."""
    frames, positions = run.frames, run.positions_mm
    if positions is None or len(frames) < 2 * MIN_PASS_SLICES:
        return [run]
    steps = steps_mm(positions)
    overlapping = min(steps) < OVERLAP_SHARE * (frames[0].grid.thickness_mm or 0.0)
    even = min(steps) >= EVEN_SHARE * max(steps)
    if even and not overlapping:
        return [run]
    labellings = [[value_of(frame) for frame in frames] for value_of in _DISCRIMINATORS]
    for labels in labellings if even else [*labellings, _sweeps(frames)]:
        parts = [[index for index, own in enumerate(labels) if own == label] for label in dict.fromkeys(labels)]
        if len(parts) < 2 or min(map(len, parts)) < MIN_PASS_SLICES:
            continue
        own_step = min(step_mm(positions[index] for index in part) or 0.0 for part in parts)
        too_near = min(steps) < EVEN_SHARE * own_step / len(parts) - SAME_POSITION_MM
        if too_near or (overlapping and min(steps) < OVERLAP_SHARE * own_step):
            runs = [SliceRun([frames[index] for index in part], [positions[index] for index in part]) for part in parts]
            runs[0].duplicates, runs[0].rivals = run.duplicates, run.rivals
            return runs
    return [run]


def _sweeps(frames: list[Frame]) -> list[Hashable]:
    """For frames in spatial order: whether each is numbered before or after the scanner's one return to the start."""
    order = sorted(range(len(frames)), key=lambda index: _acquisition_order(frames[index]))
    rising = [after > before for before, after in pairwise(order)]
    mostly_rising = statistics.mode(rising)
    returns = [place for place, up in enumerate(rising) if up != mostly_rising]
    first = set(order[: returns[0] + 1]) if len(returns) == 1 else set()
    return [index in first for index in range(len(frames))]


def _ordered(frames: list[Frame]) -> list[SliceRun]:
    places = _by_position(frames)
    if places is None:
        return [_ordered_by_number(frames)]
    step = step_mm(position for position, _ in places) or 0.0
    runs: list[SliceRun] = []
    previous = -float("inf")
    for position, together in places:
        if position - previous > max(SEPARATE_BLOCK_MM, 3 * step):
            positions: list[float] = []
            runs.append(SliceRun([], positions))
        first, *others = sorted(together, key=_acquisition_order) if len(together) > 1 else together
        runs[-1].frames.append(first)
        runs[-1].duplicates.extend(others)
        if others and others[0].instance_number == first.instance_number and others[0].path != first.path:
            runs[-1].rivals.append((first, others[0]))
        positions.append(position)
        previous = position
    return runs


def _ordered_by_number(frames: list[Frame]) -> SliceRun:
    """Without geometry, instance numbers or slice locations give an order, though not its direction."""
    unique: dict[tuple[str, int], Frame] = {}
    for frame in frames:
        unique.setdefault((frame.sop_uid or frame.path, frame.frame_index), frame)
    kept = list(unique.values())
    duplicates = [frame for frame in frames if unique[frame.sop_uid or frame.path, frame.frame_index] is not frame]
    if len({(frame.instance_number or 0, frame.frame_index) for frame in kept}) == len(kept):
        return SliceRun(kept, None, duplicates)
    if len({frame.slice_location for frame in kept} - {None}) == len(kept):
        return SliceRun(sorted(kept, key=lambda frame: frame.slice_location or 0), None, duplicates)
    return SliceRun(kept, None, duplicates, ordered=False)
