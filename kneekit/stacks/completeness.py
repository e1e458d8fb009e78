"""Whether a stack has all its slices, by what the headers themselves claim. A gap shows only a loss in the middle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kneekit.notices import Code, Notice
from kneekit.stacks.records import Frame
from kneekit.stacks.stack import Stack

PARTIAL_DEPTH_MM = 65.0  # a whole knee is 80 mm or more across, in any direction
MAX_DEPTH_MM = 250.0  # numbers that would need a deeper stack start high for another reason
WHOLE_RATIO = 0.02  # how near a whole number the ratio of two distances must be, to be no accident
MAX_STEP_THICKNESSES = 1.6  # scanners leave far less than a slice's thickness between slices


def with_completeness(series: Sequence[tuple[list[Frame], list[Stack]]]) -> list[Stack]:
    """The stacks of a study's series, with a notice on each that lacks slices. Each series is its frames and stacks."""
    everything = [stack for _, stacks in series for stack in stacks]
    numbered_by_study = _numbers_run_on([frames for frames, _ in series])
    checked = []
    for frames, stacks in series:
        numbers = _numbers(frames)
        found = len({(frame.sop_uid or frame.path, frame.frame_index, frame.corner_lps_mm) for frame in frames})
        for stack in stacks:
            signs = [
                *_by_count(stack, found, everything),
                *_by_siblings(stack, stacks),
                *_by_step(stack, numbers),
                *(() if numbered_by_study else _by_first_number(stack, frames, numbers)),
            ]
            notices = [Notice(Code.INCOMPLETE, sign, stack.id) for sign in signs[:1]]
            checked.append(replace(stack, notices=(*stack.notices, *notices)) if notices else stack)
    return checked


def _by_count(stack: Stack, found: int, study: list[Stack]) -> Iterator[str]:
    """``found`` is the number of different images in the stack's series."""
    acquisition = stack.acquisition
    stated = acquisition.stated_images
    if found >= stated or stack.is_reformatted:  # a reformat inherits the count of its source
        return
    # One acquisition can be exported as several series, such as an echo or a Dixon image each.
    parts = {
        (other.acquisition.te_ms, other.contrast.component)
        for other in study
        if (other.acquisition.stated_images, other.acquisition.tr_ms) == (stated, acquisition.tr_ms)
        and other.positions_mm == stack.positions_mm
    }
    if len(parts) * len(stack.frames) != stated:
        yield f"belongs to a series that has {found} of the {stated} images that its headers count"


def _by_siblings(stack: Stack, stacks: list[Stack]) -> Iterator[str]:
    """The echoes and passes of one series have the same slices, and a series does not change its grid halfway."""
    own, step = stack.positions_mm, stack.step_mm
    for other in stacks:
        if other is stack or not own or not step or not other.positions_mm or other.plane is not stack.plane:
            continue
        apart_mm = max(own[0] - other.positions_mm[-1], other.positions_mm[0] - own[-1])
        same_echo = other.contrast == stack.contrast and other.acquisition.te_ms == stack.acquisition.te_ms
        if apart_mm <= 0 and other.grid == stack.grid and len(own) < len(other.frames):
            yield f"has {len(own)} slices, where another stack of its series has {len(other.frames)}"
        elif 0 < apart_mm < 2 * step and same_echo:
            yield "is one part of a series whose grid or orientation changes on the way"


def _by_step(stack: Stack, numbers: set[float]) -> Iterator[str]:
    """If every second slice is lost, the rest are evenly spaced, but further apart than the header says."""
    step, stated, thickness = stack.step_mm, stack.grid.stated_step_mm, stack.grid.thickness_mm
    if not step:
        return
    if stated and stated >= max(thickness or 0.0, 1.0):  # a smaller value is the gap between slices, or a placeholder
        ratio = step / stated
        if round(ratio) > 1 and abs(ratio - round(ratio)) < WHOLE_RATIO:
            yield f"has slices {step:.1f} mm apart, where its headers say {stated:.1f} mm"
    if thickness and step > MAX_STEP_THICKNESSES * thickness and len(numbers) > 1:
        stride = (max(numbers) - min(numbers)) / (len(numbers) - 1)
        if stride > MAX_STEP_THICKNESSES and 1 - WHOLE_RATIO < step / stride / thickness < MAX_STEP_THICKNESSES:
            yield f"has slices of {thickness:.1f} mm that lie {step:.1f} mm apart, and its instance numbers skip"


def _by_first_number(stack: Stack, frames: list[Frame], numbers: set[float]) -> Iterator[str]:
    """Numbers may start anywhere, so they count only where the stack is too shallow for a knee as well."""
    step, depth = stack.step_mm, stack.depth_mm
    if step and depth < PARTIAL_DEPTH_MM and len(numbers) == len(frames):
        missing = (min(numbers) - 1) * len(stack.frames) / len(frames)
        consecutive = max(numbers) - min(numbers) + 1 == len(numbers)
        if consecutive and missing >= 1 and depth + missing * step <= MAX_DEPTH_MM:
            yield f"covers only {depth:.0f} mm, and its instance numbers start at {min(numbers):.0f}"


def _numbers(frames: list[Frame]) -> set[float]:
    return {frame.instance_number for frame in frames if frame.instance_number is not None}


def _numbers_run_on(series: list[list[Frame]]) -> bool:
    """Whether instance numbers count through the whole study, and so start high in all series but the first."""
    numbers = [_numbers(frames) for frames in series]
    return len(series) > 1 and len(set().union(*numbers)) == sum(map(len, series))
