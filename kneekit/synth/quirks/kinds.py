"""Images that are not what they seem: maps, phase images, and contrasts that only one tag or word gives away."""

import numpy as np
from numpy.typing import NDArray

from kneekit.synth.encoding import Header, Private
from kneekit.synth.plan import (
    CORONAL_FS,
    CORONAL_T1,
    PD,
    PD_FS,
    SAGITTAL_FLUID,
    SAGITTAL_FS,
    SAGITTAL_T1,
    T1,
    T2,
    T2_FS,
    PulseSequence,
    StudyPlan,
)
from kneekit.synth.quirks.contrast import COR, DESS, SAG, adds, series
from kneekit.synth.quirks.quirk import Change, Quirk, all_of, setting
from kneekit.synth.quirks.storage import ENHANCED_NEEDS, enhanced
from kneekit.synth.render import MAX_STORED
from kneekit.synth.tissues import SignalMix
from kneekit.vocabulary import Plane

T1_INVERSION = T1._replace(tr_ms=2000, te_ms=12, ti_ms=800)  # a TR and TE that alone would say PD

_GE_CREATOR: Header = {Private(0x00430010, "LO"): "GEMS_PARM_01"}
_GE_IMAGE_KIND = Private(0x0043102F, "SS")
_GE_MAGNITUDE, _GE_PHASE, _GE_REAL = range(3)
_XA_CREATOR: Header = {Private(0x00210010, "LO"): "SIEMENS MR SDS 01"}
_XA_SUPPRESSED: Header = _XA_CREATOR | {Private(0x0021105C, "CS"): "FS"}
_XA_SERIES_DATA = Private(0x002110FE, "SQ")
_XA: Header = {
    "Manufacturer": "Siemens Healthineers",
    "ManufacturerModelName": "MAGNETOM Vida",
    "SoftwareVersions": "syngo MR XA30",
}


def _wants_slot(plan: StudyPlan) -> None:
    plan.series[-1].stacks[0].wants_slot = True


def _derived(plane: Plane, sequence: PulseSequence, description: str, instead_of: int, *kind: str) -> Change:
    """A computed image that keeps its source's description and timing, and stands where a routine series would."""

    def apply(plan: StudyPlan) -> None:
        added = plan.add_series(plane, sequence, instead_of=instead_of)
        added.stacks[0].header = {"SeriesDescription": description, "ImageType": ("DERIVED", "PRIMARY", *kind)}
        added.stacks[0].may_fill_slot = False
        added.unsettled.update(("weighting", "fat_suppressed", "fluid_bright"))

    return apply


def _echoes_for_a_map(plan: StudyPlan) -> None:
    echoes = [PD_FS._replace(tr_ms=2000, te_ms=te_ms) for te_ms in (12, 30)]
    echoes += [T2_FS._replace(tr_ms=2000, te_ms=te_ms) for te_ms in (72, 90)]
    for number, stack in enumerate(plan.add_series(SAG, *echoes, instead_of=SAGITTAL_FS).stacks, start=1):
        stack.header = {"SeriesDescription": "T2MAP", "EchoNumbers": number}
        stack.wants_slot = True


def _angles(pixels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.float64]:
    """In turns: a smooth field that wraps inside the knee, and chance where there is no signal."""
    down, across = (np.linspace(-1, 1, size) for size in pixels.shape[1:])
    field = 0.5 + 0.9 * down[:, None] ** 2 + 0.4 * across + 0.1 * pixels / pixels.max()
    return np.where(pixels > 0.06 * pixels.max(), field % 1, rng.random(pixels.shape))


def _phase(pixels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.uint16]:
    return (_angles(pixels, rng) * MAX_STORED).astype(np.uint16)


def _real_part(pixels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.uint16]:
    """About the middle of the range, since the stored values have no sign."""
    return ((MAX_STORED + pixels * np.cos(2 * np.pi * _angles(pixels, rng))) / 2).astype(np.uint16)


def _ge_phase(plan: StudyPlan) -> None:
    phase, magnitude = plan.add_series(SAG, PD_FS, PD_FS, instead_of=SAGITTAL_FS).stacks
    (real,) = plan.add_series(COR, PD_FS, instead_of=CORONAL_FS).stacks
    for stack, kind in ((magnitude, _GE_MAGNITUDE), (phase, _GE_PHASE), (real, _GE_REAL)):
        stack.header = _GE_CREATOR | {_GE_IMAGE_KIND: kind}
        stack.may_fill_slot = stack is magnitude
    phase.retouch, real.retouch = _phase, _real_part
    magnitude.wants_slot = True


def _siemens_xa(*, in_functional_groups: bool) -> Change:
    def apply(plan: StudyPlan) -> None:
        (stack,) = plan.add_series(SAG, PD_FS, instead_of=SAGITTAL_FS).stacks
        stack.header = _XA | {"SeriesDescription": "pd_tse_sag", "ScanOptions": ""}
        if in_functional_groups:
            stack.header["SpectrallySelectedSuppression"] = None
            stack.shared_groups = _XA_CREATOR | {_XA_SERIES_DATA: [_XA_SUPPRESSED]}
        else:
            stack.header |= _XA_SUPPRESSED

    return apply


def _in_enhanced(name: str, summary: str, *changes: Change, sets: str = "") -> Quirk:
    return Quirk(name, summary, all_of(*changes, enhanced()), f"classic {sets}", f"{ENHANCED_NEEDS} description")


def _map(name: str, summary: str, *changes: Change) -> Quirk:
    return adds(name, summary, *changes, vendor="siemens", needs="classic")


QUIRKS = (
    _map(
        "subtraction",
        "Only ImageType SUB tells a subtraction from the T1 series that it stands in for",
        _derived(COR, T1._replace(contrast=SignalMix("t1", 0.03, 0.4)), "t1_tse_cor", CORONAL_T1, "M", "SUB", "DIS2D"),
    ),
    _map(
        "t2-map",
        "Only ImageType 'T2 MAP' tells a map from the T2 series that it stands in for",
        _derived(SAG, T2._replace(contrast=SignalMix("t2", 0.3)), "t2_se_sag", SAGITTAL_FLUID, "T2 MAP", "DIS2D"),
    ),
    _map(
        "adc-map",
        "Only ImageType ADC tells a map from the suppressed series that it stands in for",
        _derived(
            SAG, T2_FS._replace(contrast=SignalMix("t2", 0)), "resolve_fs_sag", SAGITTAL_FS, "DIFFUSION", "ADC", "ND"
        ),
    ),
    _map(
        "other-maps",
        "Only ImageType tells a T1 map and a fat fraction from the series that they stand in for",
        _derived(COR, T1._replace(contrast=SignalMix("t2", 0.1)), "t1_se_cor", CORONAL_T1, "T1 MAP", "DIS2D"),
        _derived(SAG, T1._replace(contrast=SignalMix("t1", 1, 0)), "t1_se_sag", SAGITTAL_T1, "FAT_FRAC", "DIS2D"),
    ),
    adds(
        "echoes-named-map",
        "Four ORIGINAL echoes described as 'T2MAP' are the only suppressed sagittal series",
        _echoes_for_a_map,
        vendor="ge",
    ),
    adds(
        "ge-phase",
        "Only GE's private (0043,102F) marks a phase image beside its magnitude, and a real part",
        _ge_phase,
        vendor="ge",
        needs="classic geometry",
    ),
    adds(
        "siemens-xa-fat",
        "Only the private (0021,105C) of Siemens XA says FS",
        _siemens_xa(in_functional_groups=False),
        vendor="siemens",
        needs="classic",
    ),
    _in_enhanced(
        "enhanced-siemens-xa-fat",
        "Enhanced MR, with that private element inside the shared functional groups",
        setting(vendor="siemens"),
        _siemens_xa(in_functional_groups=True),
        sets="vendor",
    ),
    adds(
        "philips-mspair",
        "'PDW_mSPAIR' in the description, while ScanOptions says OTHER",
        series(SAG, PD_FS, "PDW_mSPAIR", SAGITTAL_FS, ScanOptions="OTHER"),
        vendor="philips",
    ),
    adds(
        "water-excitation-names",
        "Only the names WATSf and trufi3d_we say that gradient echoes are suppressed and fluid-bright",
        series(SAG, DESS._replace(tr_ms=20, te_ms=7.7), "3D_WATSf", SAGITTAL_FS, MRAcquisitionType="3D"),
        _wants_slot,
        series(COR, DESS._replace(tr_ms=9.4, te_ms=4.1), "t2_trufi3d_we_cor", CORONAL_FS, MRAcquisitionType="3D"),
        _wants_slot,
    ),
    adds(
        "t1-inversion",
        "Inversion recovery at TI 800 ms is T1, although TR 2,000 and TE 12 ms would say PD",
        series(COR, T1_INVERSION, "COR IR", CORONAL_T1, ScanOptions="SP"),
    ),
    _in_enhanced(
        "enhanced-t1-inversion",
        "The same in Enhanced MR, where only InversionRecovery and InversionTimes say so",
        series(COR, T1_INVERSION, "COR", CORONAL_T1, AcquisitionContrast="UNKNOWN"),
    ),
    _in_enhanced(
        "enhanced-contrast-t1",
        "Only AcquisitionContrast says T1, while TR 1,400 and TE 12 ms would say PD",
        series(COR, T1._replace(tr_ms=1400, te_ms=12), "COR", CORONAL_T1),
    ),
    _in_enhanced(
        "enhanced-contrast-pd",
        "Only AcquisitionContrast says PROTON_DENSITY, and there is no TR or TE",
        series(SAG, PD, "SAG", SAGITTAL_FLUID, RepetitionTime=None, EchoTime=None),
    ),
)
