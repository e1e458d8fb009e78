"""Which stack fills which slot. The choice depends on the headers alone, never on names or listing order."""

from collections.abc import Iterable, Iterator
from typing import Literal

from kneekit.imaging.slices import is_thin
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings, Slot
from kneekit.stacks.contrast import Contrast
from kneekit.stacks.stack import STRONG_TILT_DEG, Stack
from kneekit.vocabulary import Plane, Weighting

CLOSE_UP_SHARE = 0.9  # of the crop; a smaller field shows part of the knee, such as the patella alone
SHORT_STACK_MM = 30.0  # a few slices through one ligament
WHOLE_FIELD_MM = 150.0  # more field or more depth than a whole knee needs earns nothing
WHOLE_DEPTH_MM = 90.0
USUAL_TE_MS = 35.0  # of several echoes, the nearest to the usual intermediate weighting

_EXACT, _SECOND_BEST, _ASSUMED, _ASSUMED_SECOND, _LAST_RESORT = range(5)
_CONTRASTS: tuple[Literal["t1", "fluid", "fluid_fs", "other"], ...] = ("t1", "fluid", "fluid_fs", "other")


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


def slots_suited(stack: Stack, settings: ImageSettings) -> list[Slot]:
    """The slots that a stack's contrast suits, in its plane, or in any plane if its own is unknown or in doubt."""
    in_doubt = stack.plane is None or any(notice.code == Code.PLANE_CONFLICT for notice in stack.notices)
    planes = {slot.plane for slot in settings.slots} if in_doubt else {stack.plane}
    return [slot for slot in settings.slots if slot.plane in planes and _fit(stack.contrast, slot) is not None]


def slots_denied(stack: Stack, filled: dict[str, Stack], settings: ImageSettings) -> list[str]:
    """The slots that a stack would have taken if it were sound: those that are empty, or hold a worse contrast."""

    def would_win(slot: Slot) -> bool:
        holder = filled.get(slot.name)
        return holder is None or (_fit(stack.contrast, slot) or _EXACT) < (_fit(holder.contrast, slot) or _EXACT)

    return [slot.name for slot in slots_suited(stack, settings) if would_win(slot)]


def assumptions(slot: Slot, stack: Stack) -> Iterator[Notice]:
    """What had to be assumed for a stack to fill a slot."""
    if _unknown(stack.contrast):
        yield Notice(Code.WEIGHTING_ASSUMED, f"has an unknown weighting, and is taken for {slot.name}", stack.id)
    if stack.contrast.fat_suppressed is None:
        taken = "it" if slot.contrast == "fluid_fs" else "none"
        yield Notice(
            Code.SUPPRESSION_ASSUMED, f"says nothing of fat suppression, and is taken to have {taken}", stack.id
        )


def why_no_slot(stack: Stack, settings: ImageSettings) -> str:
    """Why a usable stack fills no slot and, if the recipe has none for it, what to add."""
    if len(stack.frames) < settings.min_slices:
        return f"has under image.min_slices = {settings.min_slices} slices"
    contrast = stack.contrast
    kind = f"is {stack.plane} {contrast.weighting}{' with fat suppression' if contrast.fat_suppressed else ''}"
    if any(slot.plane is stack.plane and _fit(contrast, slot) is not None for slot in settings.slots):
        return f"{kind}, and another stack fills its slot"
    offers = (Slot(name="EXTRA", plane=stack.plane or Plane.SAGITTAL, contrast=name) for name in _CONTRASTS)
    wanted = next(slot for slot in offers if _fit(contrast, slot) is not None)
    entry = f'{{name="{wanted.plane}_{wanted.contrast}", plane="{wanted.plane}", contrast="{wanted.contrast}"}}'
    return f"{kind}, for which the recipe has no slot; add {entry} to image.slots"


def _unknown(contrast: Contrast) -> bool:
    return contrast.weighting is Weighting.UNKNOWN and contrast.fluid_bright is None


def _fit(contrast: Contrast, slot: Slot) -> int | None:
    """How well a contrast suits a slot: lower is better, and None is not at all.

    Where the weighting stays unknown, a suppressed stack is taken for fluid-bright, and an unsuppressed one first for
    T1 and then for PD or T2, which is their order of frequency. It only ever fills a slot that no known stack can.
    """
    gradient = contrast.weighting is Weighting.GRE
    fluid_fs = contrast.fat_suppressed and (contrast.fluid_bright or _unknown(contrast))
    if fluid_fs:
        if slot.contrast != "fluid_fs":
            return None
        if _unknown(contrast):
            return _ASSUMED
        return _SECOND_BEST if gradient else _EXACT
    if slot.contrast == "fluid_fs":
        # A volume that the user listed is rather used than dropped, unless the list rules this slot out.
        is_ruled_out = contrast.fat_suppressed is False or contrast.fluid_bright is False
        return _LAST_RESORT if contrast.listed and not is_ruled_out else None
    if slot.contrast == "other":
        return _SECOND_BEST if gradient or contrast.fat_suppressed else _EXACT
    if contrast.fat_suppressed or gradient:
        return None
    if _unknown(contrast):
        return _ASSUMED if slot.contrast == "t1" else _ASSUMED_SECOND
    if slot.contrast == "t1":
        return _EXACT if contrast.weighting is Weighting.T1 else None
    return _EXACT if contrast.fluid_bright else None


def _preference(stack: Stack, settings: ImageSettings) -> tuple[object, ...]:
    """Lower is better. The number of slices is no merit: it would favour thin 3D series and close-ups."""
    field_mm = min(stack.grid.field_mm or (0.0,))
    return (
        stack.centre_lps_mm is None,
        stack.depth_mm < SHORT_STACK_MM,
        field_mm < CLOSE_UP_SHARE * settings.crop_mm or stack.may_span_both_knees,
        stack.tilt_deg > STRONG_TILT_DEG,
        is_thin(stack.step_mm, settings.slab_mm),
        stack.contrast.fat_suppressed is None,
        "DERIVED" in stack.acquisition.image_type,
        -round(min(field_mm, WHOLE_FIELD_MM) / 10),
        -round(min(stack.depth_mm, WHOLE_DEPTH_MM) / 10),
        round(abs((stack.acquisition.te_ms or USUAL_TE_MS) - USUAL_TE_MS) / 5),
        round(max(stack.grid.spacing_mm or (0.0,)), 2),
        stack.id,
    )
