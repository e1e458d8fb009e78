"""What will be used of a study: which knee, which side it is, and which stack fills each slot."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kneekit.errors import some_of
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.slots import assumptions, fill_slots, why_no_slot
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings
from kneekit.stacks.errors import StudyError
from kneekit.stacks.side import Knee, SideSource
from kneekit.stacks.stack import Stack
from kneekit.stacks.study import Study
from kneekit.vocabulary import Side


@dataclass(frozen=True)
class SlotPlan:
    knees: tuple[Knee, ...]
    """All the study's knees, with any corrected sides."""
    knee: Knee
    """The one that is used."""
    slots: dict[str, Stack]
    notices: tuple[Notice, ...]
    """About the choices, the chosen stacks, and the stacks that can never be chosen."""


def plan_study(
    study: Study, settings: ImageSettings, corrections: Corrections | None = None, lost: Collection[str] = ()
) -> SlotPlan:
    """Decide from headers and corrections alone. ``lost`` names stacks whose pixels turned out to be unreadable."""
    corrections = corrections or Corrections()
    if unknown := {*corrections.slots, *corrections.sides} - {stack.id for stack in study.stacks}:
        raise StudyError("the corrections name stacks that it does not have; scan it again", some_of(sorted(unknown)))
    knees = tuple(_with_corrected_side(knee, corrections) for knee in study.knees)
    knee, slots = _choose(knees, settings, lost)
    notices = [Notice(Code.CORRECTED, f"its side is set to {k.side}", study.uid) for k in knees if k not in study.knees]
    if corrections.slots:
        automatic = slots
        knee, slots = _with_corrected_slots(study, knees, knee, slots, settings, corrections, lost)
        changed = [name for name in settings.slot_names if _id(slots.get(name)) != _id(automatic.get(name))]
        notices += [Notice(Code.CORRECTED, f"its slot {name} is set by hand", study.uid) for name in changed]
    return SlotPlan(
        knees, knee, slots, (*notices, *_notices(study, knee, slots, settings, {*lost, *corrections.slots}))
    )


def _id(stack: Stack | None) -> str | None:
    return stack.id if stack else None


def _choose(knees: tuple[Knee, ...], settings: ImageSettings, lost: Collection[str]) -> tuple[Knee, dict[str, Stack]]:
    """The recipe's knee if the study has it; else the one that fills more slots, and the left one on a tie."""
    wanted = {"left": Side.LEFT, "right": Side.RIGHT}.get(settings.knee)
    options = [(knee, fill_slots((stack for stack in knee.stacks if stack.id not in lost), settings)) for knee in knees]
    return max(options, key=lambda option: (option[0].side is wanted, len(option[1])))


def _with_corrected_side(knee: Knee, corrections: Corrections) -> Knee:
    """Editing any one row of a knee is enough: the rows that still say what the scan said are not edits."""
    edits = {corrections.sides.get(stack.id, knee.side) for stack in knee.stacks} - {knee.side}
    if len(edits) > 1:
        raise StudyError(f"the corrections call one knee both {' and '.join(sorted(edits))}")
    return Knee(edits.pop(), SideSource.USER, knee.stacks) if edits else knee


def _with_corrected_slots(
    study: Study,
    knees: tuple[Knee, ...],
    chosen: Knee,
    automatic: dict[str, Stack],
    settings: ImageSettings,
    corrections: Corrections,
    lost: Collection[str],
) -> tuple[Knee, dict[str, Stack]]:
    """The table's slots. Where two rows claim one, the edited row wins over the row that the scan filled in."""
    slots: dict[str, Stack] = {}
    for slot in settings.slots:
        standing = automatic.get(slot.name)
        claims = [s for s in study.stacks if corrections.slots.get(s.id) == slot.name and s.id not in lost]
        edited = [stack for stack in claims if stack is not standing]
        if len(edited) > 1:
            raise StudyError(f"the corrections put {len(edited)} stacks into {slot.name}")
        if edited and edited[0].grid.axes_lps and edited[0].plane is not slot.plane:
            raise StudyError(f"the corrections put the {edited[0].plane} stack {edited[0].id} into {slot.name}")
        if edited:
            slots[slot.name] = replace(edited[0], plane=slot.plane)
        elif standing and (claims or standing.id not in corrections.slots):
            slots[slot.name] = standing
    ids = {stack.id for stack in slots.values()}
    owners = [knee for knee in knees if ids & {stack.id for stack in knee.stacks}]
    if len(owners) > 1:
        raise StudyError("the corrections mix stacks of its two knees; clear the slots of one")
    return owners[0] if owners else chosen, slots


def _notices(
    study: Study, knee: Knee, slots: dict[str, Stack], settings: ImageSettings, left_out: set[str]
) -> Iterator[Notice]:
    yield from knee.notices
    if len(study.knees) > 1:
        yield Notice(Code.TWO_KNEES, f"holds both knees; only {knee.side} is used", study.uid)
    if knee.side is Side.UNKNOWN:
        yield Notice(Code.SIDE_UNKNOWN, "nothing says which knee it is, so it is not mirrored", study.uid)
    for slot in settings.slots:
        if slot.name in slots:
            yield from slots[slot.name].notices
            yield from assumptions(slot, slots[slot.name])
    used = {stack.id for stack in slots.values()}
    yield from (stack.notices[0] for stack in study.stacks if not stack.usable and stack.id not in used)
    for stack in knee.stacks:
        if stack.contrast.listed and stack.usable and stack.id not in used | left_out:
            yield Notice(Code.NO_SLOT, why_no_slot(stack, settings), stack.id)
