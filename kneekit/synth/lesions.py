"""The twelve findings: how often each occurs, how large and plain it is, and where it lies in a left knee."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.synth import anatomy
from kneekit.synth.shapes import Part, Point, Vector, ellipsoid, point, rod
from kneekit.synth.tissues import Tissue

LesionStyle: TypeAlias = Literal["bold", "focal", "hard"]
Track: TypeAlias = tuple[Point, Point]
"""The ends of the line on which a lesion's centre may lie."""


class Spot(NamedTuple):
    """A lesion that lies in one place, in a left knee of average build."""

    finding: str
    centre_mm: Point
    radius_mm: float
    severity: float


class Look(NamedTuple):
    prevalence: float
    radius_mm: float
    opacity: float


# Far bolder and commoner than in life, so that a small network learns them in minutes at 2 mm a pixel.
LOOKS = {
    "ACL": Look(0.38, 10.0, 1.0),
    "MCL": Look(0.30, 7.0, 1.0),
    "Medial Meniscus": Look(0.42, 8.0, 1.0),
    "Lateral Meniscus": Look(0.36, 8.0, 1.0),
    "Medial OA": Look(0.33, 11.0, 1.0),
    "Lateral OA": Look(0.30, 11.0, 1.0),
    "PF OA": Look(0.35, 10.0, 1.0),
    "Effusion": Look(0.42, 9.0, 1.0),
    "Synovitis": Look(0.33, 5.5, 1.0),
    "Baker's": Look(0.30, 12.0, 1.0),
    "Contusion": Look(0.33, 13.0, 0.9),
    "Fracture": Look(0.28, 7.0, 1.0),
}
LEAST_POSITIVE = 0.6  # no severity lies between this and the cut
MINOR_RATE = 0.08  # findings that are there but under the cut
MINOR_SIZE = 0.55
MINOR_OPACITY = 0.35
FOCAL_RADIUS_MM = 5.0  # two or three slices of 4 to 5 mm
JITTER_MM = 1.5


def draw_severities(rng: np.random.Generator) -> tuple[float, ...]:
    """One independent severity a finding: 0 is absent, up to 0.5 is under the annotators' cut, above it is positive."""
    severities = []
    for finding in FINDINGS:
        chance, grade = rng.random(2).tolist()
        if chance < LOOKS[finding].prevalence:
            severities.append(round(LEAST_POSITIVE + (1 - LEAST_POSITIVE) * grade, 2))
        else:
            severities.append(round(0.15 + 0.2 * grade, 2) if chance > 1 - MINOR_RATE else 0.0)
    return tuple(severities)


def _acl(r: float) -> list[Part]:
    return [Part(ellipsoid((1, 6, 12), (0.8 * r, 1.5 * r, 1.2 * r)), Tissue.OEDEMA)]


def _mcl(r: float) -> list[Part]:
    return [Part(ellipsoid((-42, 3, 17), (0.9 * r, 2.2 * r, 2.8 * r)), Tissue.OEDEMA)]


def _medial_meniscus(r: float) -> list[Part]:
    """A tear from the body into the posterior horn, where most medial tears are."""
    along = ((-31, 12, -1), (-25, 21, -1), (-16, 27, -1))
    return [Part(ellipsoid(centre, (r, r, 0.75 * r)), Tissue.FLUID) for centre in along]


def _lateral_meniscus(r: float) -> list[Part]:
    """A tear of the body, with a parameniscal cyst."""
    return [
        Part(ellipsoid((29, 2, -1), (1.2 * r, 2 * r, 0.6 * r)), Tissue.FLUID),
        Part(ellipsoid((41, -2, -1), (0.9 * r, 1.4 * r, 1.1 * r)), Tissue.FLUID),
    ]


def _worn_compartment(x: float, r: float) -> list[Part]:
    """Cartilage gone, the bone on both sides of the joint sclerotic, cysts in it, and a marginal osteophyte."""
    worn = ellipsoid((x, 1, -1), (1.35 * r, 1.9 * r, 1.9 * r))
    return [
        Part(worn, Tissue.SCLEROSIS, within=(*(c.grown(4) for c in anatomy.CONDYLES), anatomy.PLATEAU.grown(3))),
        Part(ellipsoid((x, -1, -13), (0.6 * r, 0.9 * r, 0.45 * r)), Tissue.FLUID),
        Part(ellipsoid((x, -1, 11), (0.5 * r, 0.8 * r, 0.4 * r)), Tissue.FLUID),
        Part(ellipsoid((1.8 * x, 2, -11), (0.5 * r, r, 0.3 * r)), Tissue.MARROW),
    ]


def _patellofemoral(r: float) -> list[Part]:
    return [
        Part(ellipsoid((3, -31, 33), (1.8 * r, 0.9 * r, 1.5 * r)), Tissue.SCLEROSIS),
        Part(ellipsoid((3, -41, 34), (1.6 * r, 0.7 * r, 1.3 * r)), Tissue.OEDEMA, within=(anatomy.PATELLA,)),
    ]


def _effusion(r: float) -> list[Part]:
    """The suprapatellar recess and the gutters beside the trochlea."""
    return [
        Part(ellipsoid((2, -25, 55), (3.2 * r, 1.2 * r, 2.2 * r)), Tissue.FLUID),
        *(Part(ellipsoid((x, -18, 40), (0.9 * r, 1.6 * r, 2.2 * r)), Tissue.FLUID) for x in (-27, 31)),
    ]


def _synovitis(r: float) -> list[Part]:
    """Fronds of thickened lining along the back of Hoffa's fat pad."""
    fronds = ((-15, -27, 3), (-5, -30, -4), (5, -28, 6), (15, -28, -3), (-3, -24, 3), (22, -25, 5), (-22, -24, -3))
    return [Part(ellipsoid(centre, (1.1 * r, 1.1 * r, 1.3 * r)), Tissue.SYNOVIUM) for centre in fronds]


def _bakers(r: float) -> list[Part]:
    return [Part(ellipsoid((-21, 47, 10), (1.15 * r, 0.95 * r, 2 * r)), Tissue.FLUID)]


def _contusion(r: float) -> list[Part]:
    """A bruise of the lateral femoral condyle, with a fading edge."""
    core = ellipsoid((20, 8, 29), (r, 1.3 * r, 0.9 * r))
    return [Part(core.grown(3), Tissue.OEDEMA, 0.4, anatomy.FEMUR), Part(core, Tissue.OEDEMA, 0.9, anatomy.FEMUR)]


def _fracture(r: float) -> list[Part]:
    """A dark oblique line across the upper tibia, in a band of oedema."""
    band = rod((-2, 2, -31 - 1.3 * r), (1, 2, -31 + 1.3 * r), (5 * r, 4 * r))
    line = rod((-0.8, 2, -31 - 0.25 * r), (-0.2, 2, -31 + 0.25 * r), (5 * r, 4 * r))
    return [Part(band, Tissue.OEDEMA, within=anatomy.TIBIA), Part(line, Tissue.CORTEX, within=anatomy.TIBIA)]


@dataclass(frozen=True)
class LesionSite:
    """A finding's full picture at a given radius, and the track along which its focal form may lie."""

    parts: Callable[[float], list[Part]]
    track: Track
    focal: Tissue = Tissue.FLUID


SITES = {
    "ACL": LesionSite(_acl, ((-1, -5, 1), (5, 17, 23)), Tissue.OEDEMA),
    "MCL": LesionSite(_mcl, ((-41, 8, 28), (-39, -3, -26)), Tissue.OEDEMA),
    "Medial Meniscus": LesionSite(_medial_meniscus, ((-32, 2, 0), (-13, 26, 0))),
    "Lateral Meniscus": LesionSite(_lateral_meniscus, ((33, 8, 0), (15, -13, 0))),
    "Medial OA": LesionSite(lambda r: _worn_compartment(-21, r), ((-27, -8, 13), (-15, 24, 14))),
    "Lateral OA": LesionSite(lambda r: _worn_compartment(21, r), ((27, -8, 13), (15, 22, 14))),
    "PF OA": LesionSite(_patellofemoral, ((-10, -38, 26), (16, -38, 44))),
    "Effusion": LesionSite(_effusion, ((-20, -24, 48), (22, -25, 58))),
    "Synovitis": LesionSite(_synovitis, ((-20, -26, -4), (20, -28, 6)), Tissue.SYNOVIUM),
    "Baker's": LesionSite(_bakers, ((-30, 42, 24), (-10, 49, -12))),
    "Contusion": LesionSite(_contusion, ((-22, 14, 30), (24, -6, 38)), Tissue.OEDEMA),
    "Fracture": LesionSite(_fracture, ((-22, 12, -22), (18, -6, -32)), Tissue.OEDEMA),
}
_BEHIND_THE_BONES = ("Effusion", "Synovitis", "Baker's")  # these push into fat and muscle, never into the joint's parts


def along(track: Track, share: float) -> Point:
    """The point this share of the way along a track."""
    start, end = np.array(track)
    return point(start + (end - start) * share)


def _size(severity: float) -> float:
    return 0.7 + 0.4 * severity if severity > POSITIVE_ABOVE else MINOR_SIZE


def _opacity(finding: str, severity: float) -> float:
    return LOOKS[finding].opacity * (1.0 if severity > POSITIVE_ABOVE else MINOR_OPACITY)


def _present(severities: Sequence[float], rng: np.random.Generator) -> list[tuple[str, float, Vector]]:
    """Each finding that is there, with its severity and three random shares that decide its place."""
    drawn = zip(FINDINGS, severities, rng.random((len(FINDINGS), 3)), strict=True)
    return [(finding, severity, place) for finding, severity, place in drawn if severity > 0]


def bold_knee(build: anatomy.Build, severities: Sequence[float], rng: np.random.Generator) -> list[Part]:
    """A left knee with each finding's full picture, in painting order."""
    behind: list[Part] = []
    over: list[Part] = []
    for finding, severity, place in _present(severities, rng):
        layer = behind if finding in _BEHIND_THE_BONES else over
        for part in SITES[finding].parts(LOOKS[finding].radius_mm * _size(severity)):
            opacity = part.opacity * _opacity(finding, severity)
            layer.append(replace(part.moved((2 * place - 1) * JITTER_MM), opacity=opacity))
    return [*anatomy.soft_tissue(build), *behind, *anatomy.joint(build), *over]


def draw_focal_spots(severities: Sequence[float], rng: np.random.Generator) -> list[Spot]:
    """Where each finding that is there lies, and how large it is."""
    return [
        Spot(finding, along(SITES[finding].track, place[0]), FOCAL_RADIUS_MM * _size(severity), severity)
        for finding, severity, place in _present(severities, rng)
    ]


def focal_knee(build: anatomy.Build, spots: Sequence[Spot]) -> list[Part]:
    """A left knee with a ball for each finding, in painting order."""
    balls = [
        Part(ellipsoid(centre_mm, radius_mm), SITES[finding].focal, _opacity(finding, severity))
        for finding, centre_mm, radius_mm, severity in spots
    ]
    return [*anatomy.soft_tissue(build), *anatomy.joint(build), *balls]
