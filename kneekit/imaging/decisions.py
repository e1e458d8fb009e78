"""What the rules decide for fixed, sound series: their side, their slots, and the slices that are kept or averaged.

The cases lie on both sides of each rule's threshold. They are part of the preprocessing's fingerprint, so editing one
makes every stored cache and package look outdated.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from kneekit.files.checksums import short_hash
from kneekit.imaging.slices import choose_slabs
from kneekit.imaging.slots import fill_slots
from kneekit.imaging.volume import render_volume
from kneekit.recipe import ImageSettings, Slot
from kneekit.stacks.records import Acquisition, Frame, Grid, Pixels
from kneekit.stacks.side import knees_of
from kneekit.stacks.stack import Stack, stacks_of
from kneekit.vocabulary import Plane, Side

_SETTINGS = ImageSettings(
    size=8,
    crop_mm=130,
    slices=5,
    keep="band",
    band=(0.1, 0.9),
    slab_mm=3,
    min_slices=3,
    percentiles=(1, 99),
    knee="auto",
    slots=(
        Slot(name="fluid_fs", plane=Plane.SAGITTAL, contrast="fluid_fs"),
        Slot(name="fluid", plane=Plane.SAGITTAL, contrast="fluid"),
        Slot(name="t1", plane=Plane.SAGITTAL, contrast="t1"),
        Slot(name="other", plane=Plane.SAGITTAL, contrast="other"),
    ),
)
_WITHOUT_OTHER = _SETTINGS.model_copy(update={"slots": _SETTINGS.slots[:-1]})
_PIXELS = 16
_SPIN_ECHO = Acquisition(scanning_sequence=frozenset({"SE"}), tr_ms=3000, te_ms=35)
_SUPPRESSED = replace(_SPIN_ECHO, scan_options=frozenset({"FS"}))
_GRADIENT_ECHO = Acquisition(scanning_sequence=frozenset({"GR"}), tr_ms=16, te_ms=5)
_CONTRASTS = (
    *(replace(_SPIN_ECHO, tr_ms=tr_ms, te_ms=12) for tr_ms in (500, 790, 810, 1500)),
    *(replace(_SPIN_ECHO, te_ms=te_ms) for te_ms in (55, 65)),
    *(replace(_SPIN_ECHO, scanning_sequence=frozenset({"SE", "IR"}), ti_ms=ti_ms) for ti_ms in (150, 220, 2200)),
    *(replace(_SPIN_ECHO, description=name) for name in ("pd_tse_fs_sag", "PDW SPAIR", "SAG PD no FS", "localizer")),
    *(replace(_GRADIENT_ECHO, description=name) for name in ("t2_de3d_we_sag", "t1_vibe_fs")),
    *(Acquisition(description=name) for name in ("", "SAG T1", "SAG T2 FS")),
    replace(_SUPPRESSED, tr_ms=500, te_ms=12),
    _SUPPRESSED,
)
_NAMED_SIDES = (
    _SPIN_ECHO,
    replace(_SPIN_ECHO, laterality=frozenset({"R"})),
    replace(_SPIN_ECHO, description="left knee"),
    replace(_SPIN_ECHO, study_description="Knie rechts"),
    replace(_SPIN_ECHO, laterality=frozenset({"L"}), description="right knee"),
)


@cache
def decisions_digest() -> str:
    """It changes if any of the cases is decided otherwise."""
    return short_hash("\n".join([*_slots(), *_sides(), *_slabs()]))


def _slots() -> Iterator[str]:
    """Which slot each contrast fills, and which of two candidates for one slot wins."""
    for acquisition in _CONTRASTS:
        stack = _stack(acquisition)
        yield from (" ".join(fill_slots([stack], settings)) for settings in (_SETTINGS, _WITHOUT_OTHER))
    rivals = [
        _stack(_SUPPRESSED),
        *(_stack(replace(_SUPPRESSED, te_ms=te_ms)) for te_ms in (20, 45, 80)),
        _stack(replace(_GRADIENT_ECHO, description="t2_de3d_we_sag")),
        _stack(_SUPPRESSED, field_mm=100),
        _stack(_SUPPRESSED, field_mm=140),
        _stack(_SUPPRESSED, slices=6),
        _stack(_SUPPRESSED, slices=40, step_mm=1),
    ]
    for pair in combinations([replace(stack, id=str(9 - place)) for place, stack in enumerate(rivals)], 2):
        yield " ".join(stack.id for stack in fill_slots(pair, _SETTINGS).values())


def _sides() -> Iterator[str]:
    studies = [[_stack(_SPIN_ECHO, x_mm=x_mm)] for x_mm in (-22, -18, 18, 22)]
    studies += [[_stack(acquisition, x_mm=x_mm)] for acquisition in _NAMED_SIDES for x_mm in (-90, 90)]
    studies += [[_stack(_SPIN_ECHO, x_mm=x_mm), _stack(_SUPPRESSED, x_mm=-x_mm)] for x_mm in (45, 55)]
    for stacks in studies:
        yield " ".join(knee.side for knee in knees_of(stacks, ""))


def _slabs() -> Iterator[str]:
    """Which slices are merged and kept, and what merging does to their values."""
    for step_mm in (0.5, 0.7, 1.0, 1.4, 1.6, 4.0):
        for settings in (_SETTINGS, _SETTINGS.model_copy(update={"keep": "all"})):
            yield str(choose_slabs([step_mm * index for index in range(47)], settings))
    pixels = render_volume(_stack(_SUPPRESSED, slices=20, step_mm=1), Plane.SAGITTAL, Side.LEFT, _SETTINGS).pixels
    # Every slice is flat, so its middle pixel is the same whichever version of OpenCV resamples it.
    yield "" if pixels is None else str(pixels[:, 4, 4].tolist())


def _stack(
    acquisition: Acquisition, *, slices: int = 12, step_mm: float = 4, field_mm: float = 160, x_mm: float = 90
) -> Stack:
    """A sagittal stack that is centred on ``x_mm``."""
    grid = Grid(_PIXELS, _PIXELS, (field_mm / _PIXELS,) * 2, ((0, 0, -1), (0, 1, 0)))
    places_mm = [x_mm + (index - (slices - 1) / 2) * step_mm for index in range(slices)]
    frames = [
        Frame("", acquisition, grid, _Flat(index), (at, 0, 0), frame_index=index) for index, at in enumerate(places_mm)
    ]
    return stacks_of(frames)[0]


@dataclass(frozen=True)
class _Flat:
    """Pixels of one value, which jumps from slice to slice."""

    index: int

    def read(self, rows: slice = slice(None), /) -> Pixels:
        return np.full((_PIXELS, _PIXELS), 100 + self.index**3 * 37 % 901, np.uint16)[rows]
