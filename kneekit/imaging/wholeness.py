"""Whether a study is whole. ``scan``, ``cache``, ``qc`` and ``predict`` all take its status from these notices."""

import statistics
from collections.abc import Iterator

from kneekit.errors import some_of
from kneekit.imaging.plan import SlotPlan
from kneekit.imaging.slices import is_thin
from kneekit.imaging.slots import slots_denied, slots_suited, why_no_slot
from kneekit.notices import Code, Notice, Status
from kneekit.recipe import ImageSettings
from kneekit.stacks.completeness import PARTIAL_DEPTH_MM
from kneekit.stacks.errors import Contradiction, ContradictionError, StudyError, is_damage
from kneekit.stacks.stack import Stack
from kneekit.stacks.study import Study
from kneekit.vocabulary import Plane

PARTIAL_SHARE = 0.62  # of the depth of the study's other stacks; a knee's three depths differ by less
PARTIAL_AXIAL_DEPTH_MM = 55.0  # a leg has no length of its own, and a protocol may cover only the joint and patella

_LACKING = (Code.GAP, Code.INCOMPLETE)


def study_notices(
    study: Study, plan: SlotPlan, settings: ImageSettings, pixel_notices: tuple[Notice, ...] = ()
) -> tuple[Notice, ...]:
    """All that is to be said of a study; ``Status.of`` these is its status. Raises if no stack fills a slot.

    ``pixel_notices`` are those of decoding and resampling, for a command that reads pixels.
    """
    used = {stack.id for stack in plan.slots.values()}
    unused = [stack for stack in study.stacks if stack.id not in used]
    notices = (
        *study.notices,
        *plan.notices,
        *_partial_stacks(plan, settings),
        *(notice for stack in unused for notice in _unused_stack(stack, plan, settings)),
        *pixel_notices,
    )
    if not plan.slots:
        raise _no_slots(study, settings, (*study.notices, *pixel_notices))
    return tuple(dict.fromkeys(notices))


def _partial_stacks(plan: SlotPlan, settings: ImageSettings) -> Iterator[Notice]:
    """With no count in the headers, a stack that has lost one end is known by the depth of the study's others."""
    for stack in plan.knee.stacks:
        if not _is_first_choice(stack, plan, settings):
            continue  # a short extra stack, as through one ligament, is whole
        others = [other.depth_mm for other in plan.slots.values() if other.id != stack.id and other.positions_mm]
        if not others or not stack.positions_mm or any(notice.code in _LACKING for notice in stack.notices):
            continue
        usual_mm = statistics.median_high(others)
        least_mm = PARTIAL_AXIAL_DEPTH_MM if stack.plane is Plane.AXIAL else PARTIAL_DEPTH_MM
        if stack.depth_mm < min(least_mm, PARTIAL_SHARE * usual_mm) and usual_mm >= PARTIAL_DEPTH_MM:
            detail = f"covers {stack.depth_mm:.0f} mm, where the study's other stacks cover {usual_mm:.0f} mm"
            yield Notice(Code.INCOMPLETE, detail, stack.id)


def _is_first_choice(stack: Stack, plan: SlotPlan, settings: ImageSettings) -> bool:
    """Whether a stack fills a slot, or has given way to thin slices, which are used only for want of thick ones."""
    if any(holder.id == stack.id for holder in plan.slots.values()):
        return True
    if not stack.usable or is_thin(stack.step_mm, settings.slab_mm):
        return False
    holders = [plan.slots[slot.name] for slot in slots_suited(stack, settings) if slot.name in plan.slots]
    return any(is_thin(holder.step_mm, settings.slab_mm) for holder in holders)


def _unused_stack(stack: Stack, plan: SlotPlan, settings: ImageSettings) -> Iterator[Notice]:
    """A stack in no slot counts against its study if it lacks slices, or if a fault may have cost it a slot."""
    if not stack.is_diagnostic:
        return
    long_enough = len(stack.frames) >= settings.min_slices
    if long_enough and slots_suited(stack, settings):
        yield from (notice for notice in stack.notices if Status.of([notice]) is Status.DEGRADED)
    else:
        yield from (notice for notice in stack.notices if notice.code in _LACKING)
    is_screenshot = not long_enough and "SECONDARY" in stack.acquisition.image_type
    of_other_knee = any(stack is own for knee in plan.knees if knee is not plan.knee for own in knee.stacks)
    if (stack.usable and long_enough) or is_screenshot or of_other_knee:
        return
    if denied := slots_denied(stack, plan.slots, settings):
        yield Notice(Code.SLOT_LOST, f"cannot fill {' or '.join(denied)}: it {_why_unused(stack, settings)}", stack.id)


def _no_slots(study: Study, settings: ImageSettings, notices: tuple[Notice, ...]) -> StudyError:
    causes = [notice for notice in notices if notice.code in (Code.BAD_FILE, Code.STACK_LOST, Code.INCOMPLETE)]
    lost = {notice.where for notice in causes}
    reasons = [
        *(f"it {n.detail}" if n.where == study.uid else f"one {n.detail}" for n in reversed(causes[-2:])),
        *(f"one {_why_unused(stack, settings)}" for stack in study.stacks if stack.id not in lost),
    ]
    refusals = {stack.notices[0].code for stack in study.stacks if not stack.usable} - {Code.LOCALISER}
    refused = refusals or any(isinstance(notice, Contradiction) for notice in notices)
    kind = ContradictionError if refused and not any(map(is_damage, notices)) else StudyError
    return kind(f"none of its {len(study.stacks)} stacks fills a slot ({some_of(dict.fromkeys(reasons))})")


def _why_unused(stack: Stack, settings: ImageSettings) -> str:
    return why_no_slot(stack, settings) if stack.usable else stack.notices[0].detail
