"""Vendors, sequences and fat suppression, and series that compete for a slot."""

from collections.abc import Iterable
from typing import Any

from kneekit.synth.plan import (
    CORONAL_FS,
    PD,
    PD_FS,
    SAGITTAL_FLUID,
    SAGITTAL_FS,
    SAGITTAL_T1,
    T1,
    T2,
    T2_FS,
    VENDOR_SHARES,
    Image,
    PulseSequence,
    SeriesPlan,
    StudyPlan,
)
from kneekit.synth.quirks.quirk import Change, Quirk, all_of, setting, tags
from kneekit.synth.tissues import SUPPRESSED_FAT, SignalMix
from kneekit.vocabulary import Plane, Weighting

SAG, COR, AX = Plane

STIR = T2_FS._replace(te_ms=30, ti_ms=160, fat_removed_by="inversion")  # a TE that alone would say PD
PD_WE = PD_FS._replace(fat_removed_by="excitation")
T1_FS = T1._replace(contrast=SignalMix("t1", SUPPRESSED_FAT), fat_removed_by="saturation")
DESS = PulseSequence(Weighting.GRE, SignalMix("t2", SUPPRESSED_FAT), 16.3, 4.7, "excitation")
VIBE = PulseSequence(Weighting.GRE, SignalMix("t1", SUPPRESSED_FAT), 14, 6.2, "excitation")
T2_STAR = PulseSequence(Weighting.GRE, SignalMix("t2", 0.6), 620, 14)  # a TR and TE that alone would say T1
DIXON = (
    PD_FS._replace(contrast=SignalMix("pd", 0.03), fat_removed_by="dixon"),
    PD._replace(contrast=SignalMix("pd", 1, water=0), tr_ms=PD_FS.tr_ms, te_ms=PD_FS.te_ms),
    PD._replace(tr_ms=PD_FS.tr_ms, te_ms=PD_FS.te_ms),
    PD._replace(contrast=SignalMix("pd", -1), tr_ms=PD_FS.tr_ms, te_ms=PD_FS.te_ms),
)
"""Water, fat, in phase and opposed."""
_DIXON_USABLE = (True, False, True, False)


def series(
    plane: Plane, sequence: PulseSequence, description: str, instead_of: int | None = None, **header: Any
) -> Change:
    """Add a series whose ScanOptions say nothing unless they are given."""

    def apply(plan: StudyPlan) -> None:
        stack = plan.add_series(plane, sequence, instead_of=instead_of).stacks[0]
        stack.header.update({"SeriesDescription": description, "ScanOptions": "", **header})

    return apply


def full_sagittal(plan: StudyPlan, *sequences: PulseSequence) -> SeriesPlan:
    """Put a series of 24 slices, as many as a real one has, in place of the suppressed sagittal series."""
    added = plan.add_series(SAG, *sequences, instead_of=SAGITTAL_FS)
    for stack in added.stacks:
        view = stack.view
        stack.view = view._replace(shape=(24, *view.shape[1:]), spacing_mm=(4.5, *view.spacing_mm[1:]))
    return added


def _multi_echo(plan: StudyPlan) -> None:
    added = plan.add_series(
        SAG, PD._replace(te_ms=15), T2._replace(tr_ms=PD.tr_ms, te_ms=90), instead_of=SAGITTAL_FLUID
    )
    for echo, stack in enumerate(added.stacks):
        stack.header = {"SeriesDescription": "pd+t2_tse_sag", "EchoNumbers": echo}

    def number_each_echo_from_one(images: list[Image]) -> None:
        for image in images:
            image.header["InstanceNumber"] = image.index + 1

    added.edits.append(number_each_echo_from_one)


def dixon_in_one_series(plan: StudyPlan) -> None:
    plan.vendor = "philips"
    stacks = plan.add_series(SAG, *DIXON, instead_of=SAGITTAL_FS).stacks
    for stack, mark, usable in zip(stacks, ("W", "F", "IP", "OP"), _DIXON_USABLE, strict=True):
        kind = ("DERIVED", "PRIMARY", mark, mark, "DERIVED")
        stack.header = {"SeriesDescription": "PDW_mDIXON_TSE SAG", "ImageType": kind}
        stack.may_fill_slot = usable


def _dixon_in_four_series(vendor: str, descriptions: tuple[str, ...], options: tuple[str, ...]) -> Change:
    def apply(plan: StudyPlan) -> None:
        plan.vendor = vendor
        stacks = [plan.add_series(SAG, sequence, instead_of=SAGITTAL_FS).stacks[0] for sequence in DIXON]
        for stack, description, option, usable in zip(stacks, descriptions, options, _DIXON_USABLE, strict=True):
            stack.view, stack.may_fill_slot = stacks[0].view, usable
            stack.header = {"SeriesDescription": description, "ScanOptions": option}

    return apply


def _leave_unsaid(plan: StudyPlan, undescribed: Iterable[SeriesPlan]) -> None:
    """Canon leaves ScanOptions empty where fat is kept, so without a description nothing says that it is."""
    for own in undescribed if plan.vendor == "canon" else ():
        if not any(stack.sequence.fat_suppressed for stack in own.stacks):
            own.unsettled.add("fat_suppressed")


def _undescribed(text: str) -> Change:
    return all_of(tags(SeriesDescription=text), lambda plan: _leave_unsaid(plan, plan.series))


def localiser(labelled: bool) -> Change:
    def apply(plan: StudyPlan) -> None:
        added = plan.add_series(SAG, *[T2._replace(tr_ms=1100)] * 3)
        _leave_unsaid(plan, [added] if labelled else [])
        for stack, plane in zip(added.stacks, Plane, strict=True):
            stack.view = stack.view._replace(plane=plane, shape=(3, 64, 64), spacing_mm=(14.0, 4.0, 4.0))
            stack.header = {"SeriesDescription": "3-Plane Loc" if labelled else "t2_haste"}
            stack.may_fill_slot = False
            if labelled:
                stack.header["ImageType"] = ("ORIGINAL", "PRIMARY", "LOCALIZER")

    return apply


def _thin(instead_of: int | None) -> Change:
    def apply(plan: StudyPlan) -> None:
        stack = plan.add_series(SAG, PD_FS._replace(tr_ms=1200), instead_of=instead_of).stacks[0]
        view = stack.view
        stack.view = view._replace(shape=(120, *view.shape[1:]), spacing_mm=(0.8, *view.spacing_mm[1:]))
        stack.header = {"SeriesDescription": "pd_space_fs_sag_iso", "MRAcquisitionType": "3D", "SliceThickness": 0.8}

    return apply


def _close_up(plan: StudyPlan) -> None:
    stack = plan.add_series(AX, PD_FS).stacks[0]
    slices, matrix, _ = stack.view.shape
    spacing_mm = (round(50 / (slices + 6), 1), round(80 / matrix, 4), round(80 / matrix, 4))
    stack.view = stack.view._replace(shape=(slices + 6, matrix, matrix), spacing_mm=spacing_mm, shift_mm=(0, -28, 26))
    stack.header = {"SeriesDescription": "pd_tse_fs_tra_patella"}


def _repeat(plan: StudyPlan) -> None:
    first = plan.series[0].stacks[0]
    plan.add_series(first.view.plane, first.sequence).stacks[0].view = first.view


def adds(name: str, summary: str, *changes: Change, vendor: str | None = None, needs: str = "") -> Quirk:
    if vendor is not None:
        changes = (setting(vendor=vendor), *changes)
    return Quirk(name, summary, all_of(*changes), sets="vendor" if vendor else "", needs=f"timing description {needs}")


_GE = ("FAST_GEMS", "SAT_GEMS", "FSA_GEMS", "FSI_GEMS")
_3D: dict[str, Any] = {"MRAcquisitionType": "3D"}
_NO_TIMING = tags(RepetitionTime=None, EchoTime=None, ScanningSequence=None, InversionTime=None)

QUIRKS = (
    *(
        Quirk(vendor, f"{maker}'s way of writing headers", setting(vendor=vendor), "vendor", same_pixels=True)
        for vendor, maker in zip(VENDOR_SHARES, ("Siemens", "Philips", "GE", "Canon"), strict=True)
    ),
    adds(
        "ge-fat-tokens",
        "The ScanOptions token FS is the only sign of suppression; SAT_GEMS, FSA_GEMS, FSE and FRSE are none",
        series(SAG, PD_FS, "Sag PD FSE", SAGITTAL_FS, ScanOptions=(*_GE, "FS")),
        series(SAG, T2, "Sag T2 FRSE", SAGITTAL_FLUID, ScanOptions=_GE),
        vendor="ge",
    ),
    adds(
        "siemens-fat-tokens",
        "FS, SFS and WE in ScanOptions mean suppression; SAT1 to SAT3, SP, PER and PFP do not",
        series(SAG, PD_FS, "pd_tse_sag", SAGITTAL_FS, ScanOptions=("PFP", "FS")),
        series(COR, PD_FS, "pd_tse_cor", CORONAL_FS, ScanOptions="SFS"),
        series(AX, PD_WE, "pd_tse_tra", ScanOptions=("SAT1", "WE")),
        series(SAG, PD, "pd_tse_sag", SAGITTAL_FLUID, ScanOptions=("SAT1", "SAT2", "SAT3", "SP", "PER", "PFP")),
        vendor="siemens",
    ),
    adds(
        "philips-fat-words",
        "SPIR, SPAIR and ProSet in the description, while ScanOptions says OTHER",
        series(SAG, PD_FS, "SAG DP SPIR", SAGITTAL_FS, ScanOptions="OTHER"),
        series(COR, PD_FS, "COR PDW_TSE_SPAIR", CORONAL_FS, ScanOptions="OTHER"),
        series(AX, PD_WE, "PDW_TSE ProSet TRA", ScanOptions="OTHER"),
        vendor="philips",
    ),
    adds(
        "negated-fat-words",
        "NON FATSAT and NO FS in descriptions",
        series(SAG, PD, "SAG PD NON FATSAT", SAGITTAL_FLUID),
        series(SAG, PD, "SAG PD NO FS"),
    ),
    adds(
        "underscores",
        "The only sign of suppression stands between underscores",
        series(SAG, PD_FS, "pd_tse_fs_sag_320", SAGITTAL_FS),
        series(COR, T1, "t1_se_cor_384"),
    ),
    adds(
        "stir",
        "Inversion recovery at TI 160 ms with a short TE, named STIR, TIRM or nothing",
        series(SAG, STIR, "STIR_aTSE_TR_16 SENSE", SAGITTAL_FS),
        series(COR, STIR, "COR IR", CORONAL_FS),
        series(AX, STIR, "t2_tirm_tra"),
    ),
    adds(
        "long-inversion",
        "Inversion recovery at TI 1,650 and 2,200 ms, which leaves fat bright although it is named TIRM",
        series(AX, T2._replace(contrast=SignalMix("t1"), tr_ms=9000, ti_ms=2200), "t2_tirm_tra_dark-fluid"),
        series(COR, T2._replace(contrast=SignalMix("t1"), tr_ms=6000, ti_ms=1650), "t2_tirm_cor"),
    ),
    adds(
        "t1-fat-suppressed",
        "Suppressed but not fluid-bright",
        series(SAG, T1_FS, "T1W_TSE_SPIR", SAGITTAL_T1),
        series(AX, T1_FS, "AX T1 FS"),
    ),
    adds(
        "water-excitation",
        "DESS, a fluid-bright gradient echo, is the only suppressed sagittal series",
        series(SAG, DESS, "t2_de3d_we_sag", SAGITTAL_FS, **_3D),
        series(AX, DESS, "t2_de3d_we_tra_Patella_fit_T", **_3D),
    ),
    adds(
        "water-excitation-t1",
        "VIBE and WATSc are suppressed but not fluid-bright, and stand where a fluid series would",
        series(SAG, VIBE, "3D_WATSc", SAGITTAL_FS, **_3D),
        series(AX, VIBE, "t1_vibe_we_tra_cartilage", **_3D),
    ),
    adds(
        "gradient-echo",
        "A TR and TE that would pass for T1, with ScanningSequence GR or RM",
        series(SAG, T2_STAR, "t2_fl2d_sag", SAGITTAL_T1),
        series(COR, T2_STAR, "Cor T2* MERGE", ScanningSequence="RM"),
    ),
    Quirk(
        "multi-echo",
        "PD and T2 echoes in one series, with each InstanceNumber used twice",
        _multi_echo,
        needs="timing",
    ),
    Quirk(
        "dixon",
        "Water, fat, in-phase and opposed images in one DERIVED series",
        dixon_in_one_series,
        "vendor",
        "timing",
    ),
    adds(
        "dixon-siemens",
        "Dixon as four series, marked by DIXW and DIXF and by suffixes",
        _dixon_in_four_series(
            "siemens", tuple(f"pd_tse_dixon_sag_{end}" for end in ("W", "F", "in", "opp")), ("DIXW", "DIXF", "", "")
        ),
        vendor="siemens",
    ),
    adds(
        "dixon-prefixes",
        "Dixon as four series, marked only by prefixes, as in 'Water: SMART FAT'",
        _dixon_in_four_series(
            "ge", tuple(f"{start}: SMART FAT" for start in ("Water", "Fat", "InPhase", "OutPhase")), ("FAST_GEMS",) * 4
        ),
        vendor="ge",
    ),
    Quirk(
        "localiser",
        "Three slices in each of three planes, which would pass for T2 and are not called a localiser",
        localiser(labelled=False),
        needs="geometry timing matrix",
    ),
    Quirk("localiser-labelled", "A localiser that says so", localiser(labelled=True), needs="geometry timing matrix"),
    adds("thin-3d", "120 slices 0.8 mm apart are the only suppressed sagittal series", _thin(SAGITTAL_FS)),
    adds("thin-3d-rival", "A thin 3D series beside the 2D one, which is the better choice", _thin(None)),
    adds("close-up", "An 80 mm view of the patella has more slices than the full-field axial series", _close_up),
    Quirk("repeated-series", "One series was scanned twice, so two candidates tie for a slot", _repeat),
    Quirk(
        "flags-differ",
        "The series table's two flags are not always equal",
        setting(flags_differ=True),
        same_pixels=True,
    ),
    Quirk("no-description", "SeriesDescription is empty", _undescribed(""), "description", same_pixels=True),
    Quirk(
        "dummy-description",
        "Every description is 'DummySeriesDesc!'",
        _undescribed("DummySeriesDesc!"),
        "description",
        same_pixels=True,
    ),
    Quirk(
        "no-timing",
        "No TR, TE or ScanningSequence; the description tells the weighting",
        _NO_TIMING,
        "timing",
        "description",
        same_pixels=True,
    ),
    Quirk(
        "no-contrast-headers",
        "No TR, TE, ScanningSequence, ScanOptions or description; only the series table is left",
        all_of(_NO_TIMING, tags(ScanOptions=None, SeriesDescription=None)),
        "timing description",
        unsettles="weighting fat_suppressed fluid_bright",
        flag="optional",
    ),
)
