"""The hard phantom's lesions, which are graded down to the size of a voxel, and the things that only resemble them.

Places are in millimetres in a left knee, as in ``anatomy``.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.synth import anatomy
from kneekit.synth.lesions import LEAST_POSITIVE, Spot, Track, along
from kneekit.synth.shapes import Part, Point, ellipsoid, rod
from kneekit.synth.tissues import Tissue

RADIUS_MM = (3.0, 11.0)  # at the least positive severity and at 1: from one slice of a small study to four
MINOR_RADIUS_MM = 2.0
MINOR_OPACITY = 0.5
LOOK_ALIKE_RATE = 0.3  # of studies, for each kind
GHOST_RATE = 0.15  # of series
GHOST_OPACITY = 0.5
PLANES_A_SLICE = 3  # a small lesion fades into a thick slice, and cannot fall between two

_ORIGIN = (0.0, 0.0, 0.0)


class Form(NamedTuple):
    """Where something may lie, and what it looks like."""

    track: Track
    parts: Callable[[float], list[Part]]
    """Its picture around the origin, with about the volume of a ball of the given radius."""


def _oval(tissue: Tissue, x: float, y: float, z: float) -> Callable[[float], list[Part]]:
    return lambda r: [Part(ellipsoid(_ORIGIN, (x * r, y * r, z * r)), tissue)]


def _swollen_ligament(r: float) -> list[Part]:
    """A spindle along the ACL's fibres."""
    spindle = rod((-0.3 * r, -1.05 * r, -1.1 * r), (0.3 * r, 1.05 * r, 1.1 * r), (0.8 * r, 0.8 * r))
    return [Part(replace(spindle, kind="ellipsoid"), Tissue.OEDEMA)]


def _subchondral_cyst(r: float) -> list[Part]:
    return [Part(ellipsoid(_ORIGIN, 1.2 * r), Tissue.SCLEROSIS), Part(ellipsoid(_ORIGIN, 0.95 * r), Tissue.FLUID)]


def _fronds(r: float) -> list[Part]:
    fronds = (((0, 0, 0), 0.85), ((-1.1 * r, 0, -0.5 * r), 0.65), ((1.1 * r, 0, 0.5 * r), 0.65))
    return [Part(ellipsoid(centre, share * r), Tissue.SYNOVIUM) for centre, share in fronds]


def _bruise(r: float) -> list[Part]:
    """Oedema with a fading edge."""
    return [Part(ellipsoid(_ORIGIN, share * r), Tissue.OEDEMA, opacity) for share, opacity in ((1.3, 0.35), (0.9, 0.9))]


def _crack(r: float) -> list[Part]:
    """A dark line in a band of oedema."""
    band, line = (ellipsoid(_ORIGIN, (1.3 * r, 1.15 * r, height * r)) for height in (0.7, 0.1))
    return [Part(band, Tissue.OEDEMA), Part(line, Tissue.CORTEX, 0.6)]


_TEAR = _oval(Tissue.FLUID, 1.25, 1.25, 0.64)
_CYST = _oval(Tissue.FLUID, 0.9, 0.8, 1.4)

# No track reaches past 45 mm on any axis, which keeps it in a field of 160 mm whose centre is 30 mm away.
LESIONS = {
    "ACL": Form(((0, -1, 5), (4, 13, 19)), _swollen_ligament),
    "MCL": Form(((-42, 4, 22), (-40, 1, -14)), _oval(Tissue.OEDEMA, 0.6, 1.0, 1.65)),
    "Medial Meniscus": Form(((-30, 12, -1), (-17, 24, -1)), _TEAR),
    "Lateral Meniscus": Form(((32, 8, -1), (21, -9, -1)), _TEAR),
    "Medial OA": Form(((-23, -6, 14), (-20, 14, 13)), _subchondral_cyst),
    "Lateral OA": Form(((22, 2, 13), (20, 20, 14)), _subchondral_cyst),
    "PF OA": Form(((-4, -42, 29), (10, -42, 38)), _oval(Tissue.FLUID, 1.15, 0.8, 1.1)),
    "Effusion": Form(((35, -13, 34), (27, -23, 45)), _oval(Tissue.FLUID, 0.75, 1.0, 1.35)),
    "Synovitis": Form(((-12, -29, -2), (12, -29, 3)), _fronds),
    "Baker's": Form(((-26, 43, 16), (-16, 45, -4)), _CYST),
    "Contusion": Form(((-14, 0, 36), (14, 2, 38)), _bruise),
    "Fracture": Form(((-15, 6, -24), (13, 1, -28)), _crack),
}
# As bright and as large as lesions, where no finding lies. No report or table mentions them.
LOOK_ALIKES = {
    "varicose vein": Form(((-42, 27, -42), (-40, 29, -22)), _oval(Tissue.FLUID, 0.7, 0.7, 2.0)),
    "infrapatellar bursa": Form(((3, -46, -14), (1, -38, -34)), _oval(Tissue.FLUID, 1.4, 0.55, 1.3)),
    "tibiofibular ganglion": Form(((24, 32, -24), (38, 14, -28)), _oval(Tissue.FLUID, 1.0, 1.0, 1.0)),
    "lymph node": Form(((14, 44, 28), (22, 44, -2)), _oval(Tissue.SYNOVIUM, 0.9, 0.8, 1.4)),
    "red marrow in the femur": Form(((-4, -2, 60), (4, -3, 74)), _bruise),
    "red marrow in the tibia": Form(((-3, -1, -50), (0, -3, -66)), _bruise),
}


def _graded_radius_mm(grade: float) -> float:
    """From the smallest at 0 to the largest at 1."""
    return float(np.interp(grade, (0, 1), RADIUS_MM))


def draw_spots(severities: Sequence[float], rng: np.random.Generator) -> list[Spot]:
    """Where each finding that is there lies, and how large it is."""
    spots = []
    for finding, severity, share in zip(FINDINGS, severities, rng.random(len(FINDINGS)), strict=True):
        if severity > 0:
            graded_mm = _graded_radius_mm((severity - LEAST_POSITIVE) / (1 - LEAST_POSITIVE))
            radius_mm = graded_mm if severity > POSITIVE_ABOVE else MINOR_RADIUS_MM
            spots.append(Spot(finding, along(LESIONS[finding].track, share), radius_mm, severity))
    return spots


def _placed(form: Form, centre_mm: Point, radius_mm: float, opacity: float = 1.0) -> list[Part]:
    return [
        replace(part.moved(np.array(centre_mm)), opacity=part.opacity * opacity, planes=PLANES_A_SLICE)
        for part in form.parts(radius_mm)
    ]


def _by_chance(form: Form, rate: float, rng: np.random.Generator, opacity: float = 1.0) -> list[Part]:
    chance, share, grade = rng.random(3).tolist()
    return _placed(form, along(form.track, share), _graded_radius_mm(grade), opacity) if chance < rate else []


def draw_look_alikes(rng: np.random.Generator) -> list[Part]:
    """The harmless things that one knee has."""
    return [part for form in LOOK_ALIKES.values() for part in _by_chance(form, LOOK_ALIKE_RATE, rng)]


def draw_ghost(rng: np.random.Generator) -> list[Part]:
    """An artefact of one series, or nothing: a faint copy of a lesion in its own place, which no other series shows."""
    return _by_chance(LESIONS[FINDINGS[rng.integers(len(FINDINGS))]], GHOST_RATE, rng, GHOST_OPACITY)


def knee(build: anatomy.Build, spots: Sequence[Spot], look_alikes: Sequence[Part]) -> list[Part]:
    """A left knee in painting order. The smallest lesions come last, so that nothing is painted over them."""
    parts = [*anatomy.soft_tissue(build), *anatomy.joint(build), *look_alikes]
    for spot in sorted(spots, key=lambda spot: -spot.radius_mm):
        opacity = 1.0 if spot.severity > POSITIVE_ABOVE else MINOR_OPACITY
        parts += _placed(LESIONS[spot.finding], spot.centre_mm, spot.radius_mm, opacity)
    return parts
