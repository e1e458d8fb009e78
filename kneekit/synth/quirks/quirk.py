"""What a quirk is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from kneekit.synth.answers import FlagRule
from kneekit.synth.encoding import Header
from kneekit.synth.plan import Image, StudyPlan

Change = Callable[[StudyPlan], None]


def any_study(split: int, number: int) -> bool:
    return True


def first_study(split: int, number: int) -> bool:
    return number == 0


@dataclass(frozen=True)
class Quirk:
    """One thing that real scanners or archives do, as a change to a study's plan."""

    name: str
    summary: str
    apply: Change = field(repr=False)
    sets: str = field(default="", repr=False)
    """What it decides, as words. Two quirks cannot decide the same thing."""
    needs: str = field(default="", repr=False)
    """What its right answer rests on, as words. No other quirk may decide these."""
    same_pixels: bool = False
    """Whether the study keeps the very stacks and canonical pixels that it has without the quirk."""
    unsettles: str = field(default="", repr=False)
    """The answers, as words, that the files then no longer decide."""
    flag: FlagRule = field(default="never", repr=False)
    """Whether a reader should warn of the study."""
    strikes: Callable[[int, int], bool] = field(default=any_study, repr=False)
    """Whether a study of a corpus has it, given the index of its split and its number."""

    def clashes_with(self, other: "Quirk") -> bool:
        mine, theirs = set(self.sets.split()), set(other.sets.split())
        return bool(mine & (theirs | set(other.needs.split())) or theirs & set(self.needs.split()))


def lossless(
    name: str, summary: str, change: Change, sets: str = "", needs: str = "", flag: FlagRule = "never"
) -> Quirk:
    """A quirk that only stores the same pixels differently."""
    return Quirk(name, summary, change, sets, needs, same_pixels=True, flag=flag)


def every_slice(edit: Callable[[Image], None]) -> Change:
    return lambda plan: plan.edit_every_slice(edit)


def setting(**attributes: object) -> Change:
    """A change that sets attributes of the plan."""
    return lambda plan: vars(plan).update(attributes)


def tags(**header: object) -> Change:
    """A change that sets elements in every header, or removes those given as None."""
    return lambda plan: plan.set_in_every_header(cast(Header, header))


def all_of(*changes: Change) -> Change:
    def apply(plan: StudyPlan) -> None:
        for change in changes:
            change(plan)

    return apply
