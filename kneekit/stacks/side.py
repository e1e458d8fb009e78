"""Which knee: from the tag, then the description, then the position. Two knees in one study are kept apart."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from kneekit.notices import Code, Notice
from kneekit.stacks.stack import STRAY_MAX_SLICES, Stack
from kneekit.stacks.words import KNEE_WORD, SIDE_WORDS, any_word, plain_words
from kneekit.vocabulary import Plane, Side

UNDECIDED_BAND_MM = 20.0  # nearer the midline than this, the sign of x is no better than chance
TWO_KNEES_APART_MM = 100.0  # one knee's stacks lie within 50 mm of each other, and two knees about 200 mm apart


class SideSource(StrEnum):
    TAG = "tag"
    DESCRIPTION = "description"
    GEOMETRY = "geometry"
    USER = "user"
    NONE = "none"


@dataclass(frozen=True)
class Knee:
    """The stacks that show one knee, its side, and the evidence for it."""

    side: Side
    source: SideSource
    stacks: tuple[Stack, ...]
    notices: tuple[Notice, ...] = ()


_KNEE = KNEE_WORD.pattern
_TAGS = {"L": Side.LEFT, "LEFT": Side.LEFT, "R": Side.RIGHT, "RIGHT": Side.RIGHT}
# Short forms mean a side only beside a word for the knee, or alone at either end.
_SHORT = {
    side: re.compile(rf"\b(?:{beside}) {_KNEE}|{_KNEE} (?:{beside})\b|^{letter}\b|\b{letter}$")
    for side, beside, letter in ((Side.LEFT, "l|li|g|αρ", "l"), (Side.RIGHT, "r|re|d|dr|δε", "r"))
}
_GERMAN = any_word(r"knie\w* mrt")
_NO_SIDE = any_word("l_r r_l r_o d_t")  # directions, "rule out" and "due to"


def side_in_text(text: str, plane: Plane | None = None) -> set[Side]:
    """The sides that a description names, in any of the nine languages."""
    words = _NO_SIDE.sub("", plain_words(text)).strip()
    sides = {side for side, pattern in SIDE_WORDS.items() if pattern.search(words)}
    if re.search(r"\bder\b", words) and not _GERMAN.search(words):  # Spanish derecha, or a German article
        sides.add(Side.RIGHT)
    if not sides and plane is not Plane.SAGITTAL and re.search(r"\bsag diz\b", words):  # sağ without its breve
        sides.add(Side.RIGHT)
    return sides or {side for side, pattern in _SHORT.items() if pattern.search(words)}


def knees_of(stacks: Sequence[Stack], study_uid: str) -> tuple[Knee, ...]:
    """One knee, or the left and the right. With two, a stack that could show either belongs to neither."""
    usable = [stack for stack in stacks if stack.usable] or list(stacks)
    voters = [s for s in usable if len(s.frames) > STRAY_MAX_SLICES and not s.may_span_both_knees] or usable
    return (
        _apart_in_space(stacks, voters, study_uid)
        or _apart_in_name(stacks, voters)
        or (_one_knee(stacks, voters, study_uid),)
    )


def _x_mm(stack: Stack) -> float | None:
    centre = stack.centre_lps_mm
    return centre[0] if centre else None


def _tagged(stack: Stack) -> set[Side]:
    return {_TAGS[value] for value in stack.acquisition.laterality if value in _TAGS}


def _described(stack: Stack) -> set[Side]:
    return side_in_text(stack.acquisition.description, stack.plane)


def _side_at(x_mm: float) -> Side:
    """+x is the patient's left, whether they lie head or feet first."""
    return Side.UNKNOWN if abs(x_mm) < UNDECIDED_BAND_MM else Side.LEFT if x_mm > 0 else Side.RIGHT


def _apart_in_space(stacks: Sequence[Stack], voters: list[Stack], study_uid: str) -> tuple[Knee, ...]:
    xs = [x for x in map(_x_mm, voters) if x is not None]
    if not xs or max(xs) - min(xs) < TWO_KNEES_APART_MM:
        return ()
    reach_mm = (max(xs) - min(xs)) / 3  # a stack in the middle third spans both knees

    def shows(stack: Stack, side: Side, end_mm: float) -> bool:
        x = _x_mm(stack)
        return (_tagged(stack) or _described(stack)) == {side} if x is None else abs(x - end_mm) < reach_mm

    knees = []
    for side, end_mm in ((Side.LEFT, max(xs)), (Side.RIGHT, min(xs))):
        own = tuple(stack for stack in stacks if shows(stack, side, end_mm))
        tagged = _union(map(_tagged, own))
        conflict = Notice(Code.SIDE_CONFLICT, f"the knee that lies at {side} is tagged as the other", study_uid)
        source = SideSource.TAG if tagged == {side} else SideSource.GEOMETRY
        knees.append(Knee(side, source, own, (conflict,) if tagged - {side} else ()))
    return tuple(knees)


def _apart_in_name(stacks: Sequence[Stack], voters: list[Stack]) -> tuple[Knee, ...]:
    """Knees scanned one after the other at the magnet's centre differ only in their descriptions."""
    placed = {_side_at(x) for x in map(_x_mm, voters) if x is not None}
    named = [_described(stack) for stack in voters]
    if placed in ({Side.LEFT}, {Side.RIGHT}) or {Side.LEFT} not in named or {Side.RIGHT} not in named:
        return ()
    return tuple(
        Knee(side, SideSource.DESCRIPTION, tuple(s for s in stacks if (_described(s) or _tagged(s)) == {side}))
        for side in (Side.LEFT, Side.RIGHT)
    )


def _one_knee(stacks: Sequence[Stack], voters: list[Stack], study_uid: str) -> Knee:
    xs = [x for x in map(_x_mm, voters) if x is not None]
    described = _union(map(_described, stacks))
    described = described or _union(side_in_text(stack.acquisition.study_description) for stack in stacks)
    described = described or _union(side_in_text(stack.acquisition.protocol, stack.plane) for stack in stacks)
    evidence = {
        SideSource.TAG: _union(map(_tagged, stacks)),
        SideSource.DESCRIPTION: described,
        SideSource.GEOMETRY: {_side_at(statistics.median(xs))} - {Side.UNKNOWN} if xs else set(),
    }
    source, side = next(
        ((source, next(iter(sides))) for source, sides in evidence.items() if len(sides) == 1),
        (SideSource.NONE, Side.UNKNOWN),
    )
    notices = []
    if len(_union(evidence.values())) > 1:
        said = ", ".join(f"{name} {' and '.join(sorted(sides))}" for name, sides in evidence.items() if sides)
        notices.append(Notice(Code.SIDE_CONFLICT, f"the evidence disagrees ({said}); the side is {side}", study_uid))
    elif {Side.LEFT, Side.RIGHT} <= set(map(_side_at, xs)):
        notices.append(Notice(Code.SIDE_CONFLICT, "its stacks lie on both sides of the midline", study_uid))
    return Knee(side, source, tuple(stacks), tuple(notices))


def _union(sets: Iterable[set[Side]]) -> set[Side]:
    return set().union(*sets)
