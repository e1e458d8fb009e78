"""A study's pixels. Caching and prediction both come here, so training and inference cannot drift apart."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.files.overlap import overlap_waits
from kneekit.imaging.centring import KneeView, knee_centre, look_for_knee
from kneekit.imaging.content import content_keys
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.oriented import MIDDLE, Offset, OrientedStack
from kneekit.imaging.pixel_doubts import looks_sound
from kneekit.imaging.plan import SlotPlan, plan_study
from kneekit.imaging.source_map import SourceMap
from kneekit.imaging.volume import CloseUpVolume, Volume, render_volume
from kneekit.imaging.wholeness import study_notices
from kneekit.notices import Code, Notice, Status
from kneekit.recipe import ImageSettings, Slot
from kneekit.stacks.stack import Stack
from kneekit.stacks.study import Study
from kneekit.vocabulary import Side

FINEST_TEAR_MM = 1.0  # a structure survives resampling only if it spans two pixels
KEPT_BLOCK_BYTES = 31 * 2**20  # glibc learns from freed blocks of up to 32 MB

_InSlot: TypeAlias = tuple[str, str]
"""A stack's id and a slot's name. A stack that moves to another slot is rendered again, with that slot's close-ups."""


@dataclass(frozen=True)
class SlotOrigin:
    """The stack that a slot's pixels came from."""

    stack_id: str
    n_slices: int
    step_mm: float | None
    spacing_mm: tuple[float, float] | None
    field_mm: tuple[float, float] | None
    positions_mm: list[float] | None
    """Of each kept slice along the stack's normal, in patient coordinates."""
    centre_mm: Offset = MIDDLE
    """Where the crop is centred, from the middle of the stack."""


@dataclass(frozen=True)
class StudyFacts:
    """All that is kept of a study besides its pixels."""

    uid: str
    side: Side
    side_source: str
    slots: dict[str, SlotOrigin]
    """The present slots, in the recipe's order."""
    patient_hash: str
    """Empty, except in a cache file of format 1. ``Cache.patient_keys`` tells which studies are of one patient."""
    scanner: str
    notices: tuple[Notice, ...]
    close_ups: dict[str, tuple[int, int]] = field(default_factory=dict, kw_only=True)
    """The present ones, in the recipe's order: the first of its slot's slices in each, and one past the last."""

    @property
    def status(self) -> Status:
        return Status.of(self.notices)


@dataclass(frozen=True)
class StudyImages(StudyFacts):
    """A study in the canonical view."""

    pixels: dict[str, NDArray[np.uint8]]
    """``(slices, size, size)`` for each present slot, and then for each present close-up."""
    source_maps: dict[str, SourceMap] = field(default_factory=dict, repr=False)
    """For each of those volumes. A cache gives them only when asked, by ``StudyFile.source_maps``."""

    @property
    def content_keys(self) -> tuple[str, ...]:
        """A digest of each slot's pixels. Studies that share one hold the same scan, whatever their UIDs."""
        return content_keys(self.pixels.values())


def prepare_study(study: Study, settings: ImageSettings, corrections: Corrections | None = None) -> StudyImages:
    """Fill the slots with pixels. A stack whose pixels are lost gives way to the next candidate."""
    _keep_freed_memory()
    volumes: dict[_InSlot, Volume] = {}
    knee_views: dict[str, KneeView] = {}
    while True:
        lost = {stack_id: volume for (stack_id, _), volume in volumes.items() if volume.pixels is None}
        plan = plan_study(study, settings, corrections, lost)
        if all((stack.id, name) in volumes for name, stack in plan.slots.items()):
            break
        volumes |= _render_new(plan, settings, set(volumes), knee_views)

    kept = {name: (stack, volumes[stack.id, name]) for name, stack in plan.slots.items()}
    losses = [notice for stack_id in sorted(lost) for notice in lost[stack_id].notices]
    remarks = [notice for _, volume in kept.values() for notice in volume.notices]
    notices = study_notices(study, plan, settings, (*losses, *remarks))
    acquisition = next(iter(plan.slots.values())).acquisition
    cut_out = {name: own for _, volume in kept.values() for name, own in volume.close_ups.items()}
    close_ups = {name: cut_out[name] for name in settings.view_names if name in cut_out}
    views: dict[str, Volume | CloseUpVolume] = {name: volume for name, (_, volume) in kept.items()} | close_ups
    return StudyImages(
        uid=study.uid,
        side=plan.knee.side,
        side_source=plan.knee.source,
        slots={name: _origin(stack, volume) for name, (stack, volume) in kept.items()},
        patient_hash="",
        scanner=acquisition.scanner,
        notices=notices,
        close_ups={name: close_up.slices for name, close_up in close_ups.items()},
        pixels={name: view.pixels for name, view in views.items() if view.pixels is not None},
        source_maps={name: view.source_map for name, view in views.items() if view.source_map is not None},
    )


def scanned_notices(
    study: Study, plan: SlotPlan, settings: ImageSettings, corrections: Corrections | None = None
) -> tuple[Notice, ...]:
    """A study's notices at little cost: all its pixels are prepared only if a slot's middle slice raises a doubt."""
    if all(map(looks_sound, plan.slots.values())):
        return study_notices(study, plan, settings)
    return prepare_study(study, settings, corrections).notices


def settings_notices(settings: ImageSettings) -> Iterator[Notice]:
    """What the settings cost every study alike."""
    if settings.pitch_mm > FINEST_TEAR_MM / 2:
        yield Notice(
            Code.COARSE_PITCH,
            f"the pixel pitch is {settings.pitch_mm:.2f} mm, coarser than {FINEST_TEAR_MM / 2} mm, so a "
            f"{FINEST_TEAR_MM:g} mm tear is lost; raise image.size or lower image.crop_mm",
        )


@cache
def _keep_freed_memory() -> None:
    """Free one large block, after which glibc keeps a study's memory for the next instead of handing it back.

    Faulting those pages in again would add two fifths to the CPU time of an uncompressed study.
    """
    np.empty(KEPT_BLOCK_BYTES, np.uint8)


def _render_new(
    plan: SlotPlan, settings: ImageSettings, done: set[_InSlot], knee_views: dict[str, KneeView]
) -> dict[_InSlot, Volume]:
    """The plan's volumes that are not ``done``. What their stacks show of the knee is added to ``knee_views``."""
    side = plan.knee.side
    planned = [(plan.slots[slot.name], slot) for slot in settings.slots if slot.name in plan.slots]
    new = [(stack, slot) for stack, slot in planned if (stack.id, slot.name) not in done]
    if settings.centre == "knee":
        oriented = [OrientedStack(stack, slot.plane, side) for stack, slot in new]
        views = overlap_waits(lambda own: look_for_knee(own, settings), oriented)
        knee_views |= {view.oriented.stack.id: view for view in views}

    def render(filled: tuple[Stack, Slot]) -> Volume:
        stack, slot = filled
        centre, notices = knee_centre(knee_views[stack.id], list(knee_views.values())) if knee_views else (MIDDLE, [])
        close_ups = [close_up for close_up in settings.close_ups if close_up.slot == slot.name]
        volume = render_volume(stack, slot.plane, side, settings, centre, close_ups)
        return volume if volume.pixels is None else replace(volume, notices=volume.notices + notices)

    volumes = overlap_waits(render, new)
    return {(stack.id, slot.name): volume for (stack, slot), volume in zip(new, volumes, strict=True)}


def _origin(stack: Stack, volume: Volume) -> SlotOrigin:
    step = stack.step_mm and round(stack.step_mm, 3)
    return SlotOrigin(
        stack.id,
        len(stack.frames),
        step,
        stack.grid.spacing_mm,
        stack.grid.field_mm,
        volume.positions_mm,
        volume.centre,
    )
