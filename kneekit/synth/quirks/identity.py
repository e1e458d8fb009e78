"""UIDs and IDs that do not say what belongs together."""

import numpy as np

from kneekit.synth.encoding import uid
from kneekit.synth.grid import CANONICAL_AXES, SLICES, rotation
from kneekit.synth.plan import PD, PD_FS, SAGITTAL_FLUID, SAGITTAL_FS, T1, Image, StudyPlan, draw_study
from kneekit.synth.quirks.contrast import AX, SAG, adds, full_sagittal
from kneekit.synth.quirks.geometry import on_axial
from kneekit.synth.quirks.quirk import Quirk, lossless

REPEAT_SHIFT_MM = 0.4


def _export_again(plan: StudyPlan) -> None:
    """Become the scan of the seed's first study, under UIDs and IDs of its own."""
    seed = plan.key[0]
    if plan.key == (seed, 0, 0):  # a study by itself, which becomes a second export of the plain one
        plan.export_key = (seed, 0, 1)
    else:
        first = draw_study((seed, 0, 0), plan.size, plan.subject.lesions)
        vars(plan).update(vars(first), export_key=plan.export_key)


def _second_export(split: int, number: int) -> bool:
    """The second training study and the first test study."""
    return (split, number) in ((0, 1), (1, 0))


def _own_series_uids(images: list[Image]) -> None:
    for image in images[1:]:
        image.header["SeriesInstanceUID"] = uid(image.header["SOPInstanceUID"], "series")


def _own_study_uids(plan: StudyPlan) -> None:
    def edit(image: Image) -> None:
        image.header["StudyInstanceUID"] = uid(image.header["SOPInstanceUID"], "study")

    plan.edit_every_slice(edit)
    for series in plan.series:
        series.may_be_refused = True


def _second_patient(plan: StudyPlan) -> None:
    """The second patient has a series that the first lacks, so that a reader is tempted to mix them."""
    theirs = [
        plan.add_series(SAG, PD, instead_of=SAGITTAL_FLUID),
        plan.add_series(SAG, PD_FS),
        plan.add_series(AX, PD_FS),
    ]
    for number, series in enumerate(theirs, start=1):
        series.other_patient = True
        series.stacks[0].header = {
            "PatientName": "Phantom^Second",
            "PatientID": f"PHANTOM{plan.uid_of('second patient')[-12:]}",
            "AccessionNumber": f"9{plan.accession_number[1:]}",
            "StudyTime": "153000",
            "FrameOfReferenceUID": plan.uid_of("second patient", "frame"),
            "SeriesNumber": number,
        }
    for series in plan.series:
        series.may_be_refused = True


def _repeat_in_series(plan: StudyPlan) -> None:
    first, repeat = full_sagittal(plan, PD_FS, PD_FS).stacks
    normal = rotation(first.view.tilt_deg) @ CANONICAL_AXES[SAG][SLICES]
    x, y, z = np.add(first.view.shift_mm, REPEAT_SHIFT_MM * normal).tolist()
    repeat.view = first.view._replace(shift_mm=(x, y, z))
    first.header, repeat.header = {"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}


def _two_repetition_times(plan: StudyPlan) -> None:
    for stack in plan.add_series(SAG, T1, PD._replace(te_ms=T1.te_ms), instead_of=SAGITTAL_FLUID).stacks:
        stack.header = {"SeriesDescription": "tse_sag", "EchoTrainLength": 3}


def _with_and_without_suppression(plan: StudyPlan) -> None:
    unsuppressed = PD._replace(tr_ms=PD_FS.tr_ms, te_ms=PD_FS.te_ms)
    for stack in plan.add_series(SAG, unsuppressed, PD_FS, instead_of=SAGITTAL_FS).stacks:
        stack.header = {"SeriesDescription": "pd_tse_sag"}


# This replaces the whole plan, so it is applied first.
EARLY_QUIRKS = (
    Quirk(
        "exported-twice",
        "A second export of one scan, under new UIDs and a new PatientID",
        _export_again,
        "export",
        same_pixels=True,
        strikes=_second_export,
    ),
)

QUIRKS = (
    adds(
        "repeat-in-series",
        "One series holds a stack twice, the repeat 0.4 mm along, with AcquisitionNumber 2",
        _repeat_in_series,
        needs="geometry classic",
    ),
    adds(
        "two-trs-in-series",
        "One series holds a T1 and a PD stack, which differ only in TR",
        _two_repetition_times,
        vendor="siemens",
    ),
    adds(
        "two-suppressions-in-series",
        "One series holds PD with and without suppression, which differ only in ScanOptions",
        _with_and_without_suppression,
        vendor="siemens",
        needs="geometry classic",
    ),
    lossless(
        "series-uid-per-slice",
        "An anonymiser gave each axial slice its own SeriesInstanceUID",
        on_axial(_own_series_uids),
        "axial series-uids",
        "geometry classic",
        flag="optional",
    ),
    Quirk(
        "two-patients",
        "Two patients' series lie under one placeholder StudyInstanceUID",
        _second_patient,
        "study-uid",
        "side",
        flag="optional",
    ),
    Quirk(
        "study-uid-per-file",
        "An anonymiser gave each file its own StudyInstanceUID",
        _own_study_uids,
        "study-uid",
        "classic",
        flag="optional",
    ),
)
