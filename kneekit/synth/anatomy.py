"""A healthy left knee, in millimetres from the middle of the joint line.

The axes are the patient's (LPS), so +x is lateral, +y posterior and +z superior. A right knee is its mirror image.
"""

from dataclasses import dataclass

import numpy as np

from kneekit.synth.shapes import Part, Solid, Vector, block, crescent, ellipsoid, rod
from kneekit.synth.tissues import Tissue

CORTEX_MM = 1.6
LIMB_MM = 260.0  # half the length of the leg that exists: more than any field of view shows

CONDYLES = (ellipsoid((-21, 7, 23), (14.5, 28, 19)), ellipsoid((21, 5, 23), (15, 27, 19)))
TROCHLEA = ellipsoid((2, -11, 28), (25, 15, 19))
FEMUR = (
    *CONDYLES,
    TROCHLEA,
    rod((0, 1, 24), (0, -3, 68), (33, 21), taper=0.56),
    rod((0, -3, 64), (6, -4, LIMB_MM), (18.5, 12.5), taper=0.7),
)
PLATEAU = block((0, 4, -17), (36, 25, 11.5))
TIBIA = (
    PLATEAU,
    ellipsoid((0, 4, -6), (6, 8, 6)),
    rod((0, 3, -20), (-2, -3, -62), (31, 22), taper=0.52),
    rod((-2, -3, -58), (-2, -3, -LIMB_MM), (16.5, 12.5), taper=0.7),
)
PATELLA = ellipsoid((3, -41, 35), (20, 8, 19))
FIBULA = (ellipsoid((32, 22, -40), (9, 9, 12)), rod((32, 22, -44), (30, 22, -LIMB_MM), (5.5, 5.5), taper=0.8))
BONES = (*FEMUR, *TIBIA, PATELLA, *FIBULA)

ACL = rod((-2, -9, -4), (6, 19, 25), (4.5, 4.5))
MCL = rod((-39.5, 4, 30), (-37, 2, -36), (2.2, 8))

_MUSCLES = (
    rod((-23, -13, 52), (-14, -14, LIMB_MM), (13, 13), taper=2.2),  # vastus medialis
    ellipsoid((-25, -12, 70), (17, 19, 34)),
    ellipsoid((26, -8, 140), (19, 26, 88)),  # vastus lateralis
    ellipsoid((-19, 36, 130), (19, 19, 92)),  # semimembranosus
    ellipsoid((28, 32, 115), (15, 18, 92)),  # biceps femoris
    ellipsoid((-18, 43, -85), (21, 17, 105)),  # gastrocnemius, both heads
    ellipsoid((17, 44, -85), (17, 15, 100)),
    ellipsoid((3, 24, -130), (27, 15, 98)),  # popliteus and soleus
    ellipsoid((26, -3, -135), (14, 19, 98)),  # tibialis anterior
)
_FIBRES = (
    ACL,
    rod((-5, 6, 19), (-3, 22, 12), (4, 4)),  # the PCL, which arches
    rod((-3, 20, 14), (0, 29, -10), (4, 4)),
    MCL,
    rod((39, 7, 26), (37, 21, -30), (2.2, 3)),  # LCL
    rod((3, -43, 17), (1, -23, -42), (13, 2.6), taper=0.85),  # patellar tendon
    rod((3, -42, 53), (2, -30, 150), (15, 3.5)),  # quadriceps tendon
    crescent((-19, 5, -0.5), (-18, 23, 5.5)),
    crescent((20, 4, -0.5), (17, 19, 5.5)),
)


@dataclass(frozen=True)
class Build:
    """What differs between people, apart from disease."""

    scale: Vector
    """Stretch along x, y and z."""
    fat_mm: float
    muscle_mm: float
    cartilage_mm: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Build":
        scale = rng.uniform(0.95, 1.05) * rng.uniform(0.975, 1.025, 3)
        return cls(scale, rng.uniform(-2, 5), rng.uniform(-2, 1.5), rng.uniform(2.0, 2.8))


def _fill(solids: tuple[Solid, ...], tissue: Tissue, coat_mm: float = 0.0) -> list[Part]:
    return [Part(solid.grown(coat_mm) if coat_mm else solid, tissue) for solid in solids]


def _leg(build: Build) -> list[Part]:
    leg = rod((0, 10, -LIMB_MM), (0, 2, LIMB_MM), (47, 55), taper=1.25).grown(build.fat_mm)
    return [Part(leg.grown(1.5), Tissue.SKIN), Part(leg, Tissue.FAT), *_fill(_MUSCLES, Tissue.MUSCLE, build.muscle_mm)]


def soft_tissue(build: Build) -> list[Part]:
    """What lies around the joint, with the film of fluid that a healthy knee has."""
    return [
        *_leg(build),
        Part(rod((4, 39, -90), (-2, 33, 120), (3, 3)), Tissue.VESSEL),
        Part(ellipsoid((2, -28, 40), (19, 2.5, 22)), Tissue.FLUID, 0.7),
    ]


def joint(build: Build) -> list[Part]:
    """Cartilage, bones, ligaments and menisci."""
    cartilage = (*CONDYLES, ellipsoid((2, -12, 27), (21, 15, 18)), ellipsoid((3, -37, 35), (16, 5, 14)))
    return [
        *_fill((*cartilage, block((0, 4, -10), (32, 21, 5))), Tissue.CARTILAGE, CORTEX_MM / 2 + build.cartilage_mm),
        *_fill(BONES, Tissue.CORTEX, CORTEX_MM),
        *_fill(BONES, Tissue.MARROW),
        Part(ellipsoid((0, 15, 13), (8.5, 25, 15)), Tissue.FAT),  # the intercondylar notch
        *_fill(_FIBRES, Tissue.FIBRE),
    ]


def mid_thigh(build: Build) -> list[Part]:
    """Something that is not a knee: one long bone in muscle."""
    shaft = (rod((0, 0, -LIMB_MM), (4, 0, LIMB_MM), (9, 9)),)
    muscle = rod((0, 9, -LIMB_MM), (0, 3, LIMB_MM), (41, 47), taper=1.25)
    return [
        *_leg(build)[:2],
        Part(muscle, Tissue.MUSCLE),
        *_fill(shaft, Tissue.CORTEX, 5),
        *_fill(shaft, Tissue.MARROW),
    ]
