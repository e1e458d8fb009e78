"""Which stack fills which slot. The choice depends on the headers alone, never on names or listing order."""

from collections.abc import Iterable, Iterator

from kneekit.imaging.slices import is_thin
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings, Slot
from kneekit.stacks.contrast import Contrast
from kneekit.stacks.stack import STRONG_TILT_DEG, Stack
from kneekit.vocabulary import Weighting

CLOSE_UP_SHARE = 0.9  # of the crop; a smaller field shows part of the knee, such as the patella alone
SHORT_STACK_MM = 30.0  # a few slices through one ligament
WHOLE_FIELD_MM = 150.0  # more field or more depth than a whole knee needs earns nothing
WHOLE_DEPTH_MM = 90.0
USUAL_TE_MS = 35.0  # of several echoes, the nearest to the usual intermediate weighting

_EXACT, _SECOND_BEST, _ASSUMED, _ASSUMED_SECOND = range(4)


def fill_slots(stacks: Iterable[Stack], settings: ImageSettings) -> dict[str, Stack]:
    """The best stack for each slot that has one, in the recipe's order. A stack fills at most one slot."""
    offers = [
        ((fit, _preference(stack, settings), place), slot.name, stack)
        for stack in stacks
        if stack.usable and len(stack.frames) >= settings.min_slices
        for place, slot in enumerate(settings.slots)
        if slot.plane is stack.plane and (fit := _fit(stack.contrast, slot)) is not None
    ]
    filled: dict[str, Stack] = {}
    for _, name, stack in sorted(offers, key=lambda offer: offer[0]):
        if name not in filled and all(stack is not taken for taken in filled.values()):
            filled[name] = stack
    return {name: filled[name] for name in settings.slot_names if name in filled}


def assumptions(name: str, stack: Stack) -> Iterator[Notice]:
    """What had to be assumed for a stack to fill the slot ``name``."""
    if _unknown(stack.contrast):
        yield Notice(Code.WEIGHTING_ASSUMED, f"has an unknown weighting, and is taken for {name}", stack.id)
    if stack.contrast.fat_suppressed is None:
        yield Notice(Code.SUPPRESSION_ASSUMED, "says nothing of fat suppression, and is taken to have none", stack.id)


def _unknown(contrast: Contrast) -> bool:
    return contrast.weighting is Weighting.UNKNOWN and contrast.fluid_bright is None


def _fit(contrast: Contrast, slot: Slot) -> int | None:
    """How well a contrast suits a slot: lower is better, and None is not at all.

    Where the weighting stays unknown, a suppressed stack is taken for fluid-bright, and an unsuppressed one first for
    T1 and then for PD or T2, which is their order of frequency. It only ever fills a slot that no known stack can.
    """
    gradient = contrast.weighting is Weighting.GRE
    fluid_fs = contrast.fat_suppressed and (contrast.fluid_bright or _unknown(contrast))
    if slot.contrast == "fluid_fs":
        return None if not fluid_fs else _ASSUMED if _unknown(contrast) else _SECOND_BEST if gradient else _EXACT
    if slot.contrast == "other":
        return None if fluid_fs else _SECOND_BEST if gradient or contrast.fat_suppressed else _EXACT
    if contrast.fat_suppressed or gradient:
        return None
    if _unknown(contrast):
        return _ASSUMED if slot.contrast == "t1" else _ASSUMED_SECOND
    return _EXACT if (contrast.weighting is Weighting.T1 if slot.contrast == "t1" else contrast.fluid_bright) else None


def _preference(stack: Stack, settings: ImageSettings) -> tuple[object, ...]:
    """Lower is better. The number of slices is no merit: it would favour thin 3D series and close-ups."""
    field_mm = min(stack.grid.field_mm or (0.0,))
    depth_mm = stack.positions_mm[-1] - stack.positions_mm[0] if stack.positions_mm else 0.0
    return (
        stack.centre_lps_mm is None,
        depth_mm < SHORT_STACK_MM,
        field_mm < CLOSE_UP_SHARE * settings.crop_mm or stack.may_span_both_knees,
        stack.tilt_deg > STRONG_TILT_DEG,
        is_thin(stack.step_mm, settings.slab_mm),
        stack.contrast.fat_suppressed is None,
        "DERIVED" in stack.acquisition.image_type,
        -round(min(field_mm, WHOLE_FIELD_MM) / 10),
        -round(min(depth_mm, WHOLE_DEPTH_MM) / 10),
        round(abs((stack.acquisition.te_ms or USUAL_TE_MS) - USUAL_TE_MS) / 5),
        round(max(stack.grid.spacing_mm or (0.0,)), 2),
        stack.id,
    )
