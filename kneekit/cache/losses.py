"""Whether a study, as it reads now, is worse than a file that was cached from it earlier."""

from collections import Counter

from kneekit.cache.entry import Description
from kneekit.imaging.study import StudyFacts
from kneekit.notices import Code, Status
from kneekit.stacks.errors import Contradiction
from kneekit.stacks.reader import READING_RULES
from kneekit.stacks.study import Study

# These say what a study shows. To learn that is no loss, though it lowers the status.
_NO_LOSS = (Code.NOT_A_KNEE, Code.OTHER_BODY_PART, Code.WIDE_FIELD)


def loss_since(earlier: Description, study: Study, now: StudyFacts, *, same_request: bool) -> str:
    """What has been lost, in words, or the empty string. ``now`` is what was made of ``study``.

    Stacks are looked for in the study itself, so a slot that a setting or a correction has emptied is no loss.
    ``same_request`` says that both were made with the same settings and corrections.
    """
    if earlier.reading_rules != READING_RULES:
        return _loss_under_other_rules(earlier.study, study, now)
    slices = {stack.id: len(stack.frames) for stack in study.stacks}
    undecodable = {notice.where for notice in now.notices if notice.code == Code.STACK_LOST}
    for name, origin in earlier.study.slots.items():
        if origin.stack_id in undecodable:
            return f"the stack of its slot {name} is now blank or cannot be decoded"
        if origin.stack_id in slices:
            if slices[origin.stack_id] < origin.n_slices:
                return f"its slot {name} now has {slices[origin.stack_id]} of {origin.n_slices} slices"
        elif name not in now.slots or now.slots[name].n_slices < origin.n_slices or study.images < earlier.images:
            return f"the stack of its slot {name} is gone"  # and no other has been sent in its place
    if same_request and len(now.slots) < len(earlier.study.slots):
        return f"it now fills {len(now.slots)} slots in place of {len(earlier.study.slots)}"
    if _slices(now) > _slices(earlier.study) and now.slots.keys() >= earlier.study.slots.keys():
        return ""  # more has arrived, and flaws in that are no reason to go without it
    if _flaws(now) > _flaws(earlier.study):
        return "more of it is now damaged or unknown"
    return ""


def _loss_under_other_rules(earlier: StudyFacts, study: Study, now: StudyFacts) -> str:
    """Only lost images count. Other stacks, other slots and new doubts are what the mended rules are for."""
    images: Counter[str] = Counter()
    for stack in study.stacks:
        images[stack.acquisition.series_uid] += len(stack.frames)
    refused = any(isinstance(notice, Contradiction) or notice.code == Code.SERIES_JOINED for notice in now.notices)
    blank = {notice.where for notice in now.notices if notice.code in (Code.STACK_LOST, Code.BLANK_SLICE)}
    blank -= {notice.where for notice in earlier.notices if notice.code == Code.BLANK_SLICE}
    for name, origin in earlier.slots.items():
        if origin.stack_id in blank:
            return f"the stack of its slot {name} is now blank or cannot be decoded"
        left = images[origin.stack_id.rpartition("#")[0]]
        replaced = not left and name in now.slots and now.slots[name].n_slices >= origin.n_slices
        if left < origin.n_slices and not (refused or replaced):
            return f"its slot {name} now has {left} of {origin.n_slices} slices"
    return ""


def _slices(study: StudyFacts) -> int:
    return sum(origin.n_slices for origin in study.slots.values())


def _flaws(study: StudyFacts) -> tuple[int, bool]:
    """How many of its notices degrade it, and whether its side is unknown."""
    statuses = [Status.of([notice]) for notice in study.notices if notice.code not in _NO_LOSS]
    return statuses.count(Status.DEGRADED), Status.SIDE_UNKNOWN in statuses
