"""The headers that four makers' scanners write. The values are invented; the habits are theirs."""

import hashlib

import numpy as np

from kneekit.synth.encoding import Header, Private, uid
from kneekit.synth.plan import SeriesPlan, StackPlan, StudyPlan
from kneekit.vocabulary import Plane, Weighting

MR_IMAGE = "1.2.840.10008.5.1.4.1.1.4"

_MAKERS = {
    "siemens": ("SIEMENS", ("Aera", "Skyra", "Avanto_fit")),
    "philips": ("Philips Medical Systems", ("Ingenia", "Achieva")),
    "ge": ("GE MEDICAL SYSTEMS", ("SIGNA Artist", "Optima MR450w")),
    "canon": ("CANON_MEC", ("Vantage Orian",)),
}
_IMAGE_TYPE = {
    "siemens": ("ORIGINAL", "PRIMARY", "M", "NORM", "DIS2D"),
    "philips": ("ORIGINAL", "PRIMARY", "M_SE", "M", "SE"),
    "ge": ("ORIGINAL", "PRIMARY", "OTHER"),
    "canon": ("ORIGINAL", "PRIMARY", "OTHER"),
}
_PHILIPS_GRADIENT_ECHO = ("ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE")
# ScanOptions without and with fat suppression. The former hold tokens that look like it and are not.
_SCAN_OPTIONS = {
    "siemens": (("SAT1", "PFP"), ("SAT1", "FS")),
    "philips": ("OTHER", "FS"),
    "ge": (("FAST_GEMS", "SAT_GEMS", "FSA_GEMS"), ("FAST_GEMS", "SAT_GEMS", "FS")),
    "canon": ("", "FS"),
}


def _description(vendor: str, stack: StackPlan) -> str:
    plane, weighting, suppressed = stack.view.plane[:3], stack.sequence.weighting, stack.sequence.fat_suppressed
    axial = stack.view.plane is Plane.AXIAL
    if vendor == "siemens":
        return f"{weighting}_tse{'_fs' * suppressed}_{'tra' if axial else plane}".lower()
    if vendor == "philips":
        return f"{weighting}W_TSE{'_SPAIR' * suppressed} {'TRA' if axial else plane.upper()}"
    if vendor == "ge":
        return f"{'Ax' if axial else plane} {weighting} FSE{' FS' * suppressed}"
    return f"{'AX' if axial else plane.upper()} {weighting}{' FatSAT' * suppressed}"


def stack_header(study: StudyPlan, series: SeriesPlan, stack: StackPlan) -> Header:
    """What all the slices of a stack share, apart from geometry and pixel format."""
    maker, models = _MAKERS[study.vendor]
    gradient_echo = stack.sequence.weighting is Weighting.GRE
    header: Header = {
        "SpecificCharacterSet": "ISO_IR 192",
        "ImageType": _PHILIPS_GRADIENT_ECHO
        if gradient_echo and study.vendor == "philips"
        else _IMAGE_TYPE[study.vendor],
        "SOPClassUID": MR_IMAGE,
        "StudyDate": "20240101",
        "StudyTime": "120000",
        "AccessionNumber": study.accession_number,
        "Modality": "MR",
        "Manufacturer": maker,
        "ReferringPhysicianName": "",
        "SeriesDescription": _description(study.vendor, stack),
        "ManufacturerModelName": models[int(uid(*study.key)[-4:]) % len(models)],
        "PatientName": "Phantom^Knee",
        "PatientID": study.patient_id,
        "PatientBirthDate": "",
        "PatientSex": "O",
        "BodyPartExamined": "KNEE",
        "ScanningSequence": "GR" if gradient_echo else ("SE", "IR") if stack.sequence.ti_ms else "SE",
        "SequenceVariant": "SK",
        "ScanOptions": _SCAN_OPTIONS[study.vendor][stack.sequence.fat_removed_by == "saturation"],
        "MRAcquisitionType": "2D",
        "RepetitionTime": stack.sequence.tr_ms,
        "EchoTime": stack.sequence.te_ms,
        "InversionTime": stack.sequence.ti_ms or (0 if study.vendor == "ge" else None),
        "EchoNumbers": 1,
        "MagneticFieldStrength": 1.5,
        "EchoTrainLength": 1 if gradient_echo else 3 if stack.sequence.tr_ms < 1000 else 9,
        "FlipAngle": 25 if gradient_echo else 150 if study.vendor == "siemens" else 90,
        "PatientPosition": "FFS",
        "StudyInstanceUID": study.uid,
        "SeriesInstanceUID": study.uid_of(series.number),
        "StudyID": "1",
        "SeriesNumber": series.number,
        "FrameOfReferenceUID": study.uid_of("frame"),
        "Laterality": study.side_of(series).value if study.side_tagged else None,
        "PositionReferenceIndicator": "",
    }
    if site := study.site:
        header |= {"InstitutionName": f"Phantom Imaging {site.name.title()}", "MagneticFieldStrength": site.tesla}
        if site.vendor == study.vendor:  # a quirk may have chosen another maker
            header["ManufacturerModelName"] = site.model
    return _bulk(study, series, stack) | header if study.full_headers else header


_ROUTINE: Header = {
    **dict.fromkeys(("InstanceCreationDate", "SeriesDate", "AcquisitionDate", "ContentDate"), "20240101"),
    "SeriesTime": "120412.125000",
    "InstitutionName": "Phantom Imaging",
    "InstitutionAddress": "Nowhere",
    "StationName": "MR1",
    "StudyDescription": "MR KNEE",
    "InstitutionalDepartmentName": "Radiology",
    "PerformingPhysicianName": "",
    "OperatorsName": "",
    "PatientAge": "040Y",
    "PatientSize": 1.75,
    "PatientWeight": 75,
    "PregnancyStatus": 4,
    "PatientIdentityRemoved": "YES",
    "DeidentificationMethod": "Synthetic",
    "AngioFlag": "N",
    "NumberOfAverages": 2,
    "ImagingFrequency": 63.678412,
    "ImagedNucleus": "1H",
    "NumberOfPhaseEncodingSteps": 269,
    "PercentSampling": 80,
    "PercentPhaseFieldOfView": 100,
    "PixelBandwidth": 191,
    "DeviceSerialNumber": "000000",
    "SoftwareVersions": ("5.6.1", "5.6.1.2"),
    "ReceiveCoilName": "Knee_15",
    "TransmitCoilName": "Body",
    "AcquisitionMatrix": (0, 320, 256, 0),
    "InPlanePhaseEncodingDirection": "ROW",
    "VariableFlipAngleFlag": "N",
    "SAR": 0.73614,
    "dBdt": 0,
    "AcquisitionNumber": 1,
    "BurnedInAnnotation": "NO",
    "LossyImageCompression": "00",
    "RequestedProcedureDescription": "MR KNEE",
    "PerformedProcedureStepStartDate": "20240101",
    "PerformedProcedureStepStartTime": "120000",
    "PerformedProcedureStepID": "1",
    "PerformedProcedureStepDescription": "MR KNEE",
}
_PROCEDURE: Header = {"CodeValue": "MRKNEE", "CodingSchemeDesignator": "99PHANTOM", "CodeMeaning": "MR KNEE"}
# Private blocks: the group, its creator, how many small elements it holds, and the lengths of its opaque ones.
_PRIVATE_BLOCKS = {
    "siemens": ((0x0019, "SIEMENS MR HEADER", 12, ()), (0x0029, "SIEMENS CSA HEADER", 4, (2600, 4200))),
    "philips": ((0x2001, "Philips Imaging DD 001", 70, ()), (0x2005, "Philips MR Imaging DD 001", 110, ())),
    "ge": ((0x0019, "GEMS_ACQU_01", 90, ()), (0x0025, "GEMS_SERS_01", 10, (900,)), (0x0043, "GEMS_PARM_01", 60, ())),
    "canon": ((0x700D, "CANON_MEC_MR3", 24, (2200,)),),
}
_PRIVATE_VALUES = (("DS", 12.5), ("SL", 3), ("SH", "NORMAL"), ("FL", (0.5, 1.5, 2.5)), ("US", 1))


def _bulk(study: StudyPlan, series: SeriesPlan, stack: StackPlan) -> Header:
    """The rest of a real header, which no reader needs and every reader has to get past."""
    planned_on: list[Header] = [
        {"ReferencedSOPClassUID": MR_IMAGE, "ReferencedSOPInstanceUID": study.uid_of("plan", plane)}
        for plane in range(3)
    ]
    bulk = _ROUTINE | {
        "ProtocolName": f"Routine {series.number}",
        "ProcedureCodeSequence": [_PROCEDURE],
        "ReferencedImageSequence": planned_on,
        "RequestAttributesSequence": [{"RequestedProcedureID": "1", "ScheduledProtocolCodeSequence": [_PROCEDURE]}],
    }
    taken = {key.tag >> 16 for key in stack.header if isinstance(key, Private)}
    for group, creator, small, opaque in _PRIVATE_BLOCKS[study.vendor]:
        if group in taken:
            continue
        bulk[Private(group << 16 | 0x10, "LO")] = creator + " SYNTH"  # so that no tool reads meaning into the filler
        for element in range(small):
            vr, value = _PRIVATE_VALUES[element % len(_PRIVATE_VALUES)]
            bulk[Private(group << 16 | 0x1000 + element, vr)] = value
        for element, length in enumerate(opaque):
            filler = hashlib.shake_128(f"{series.number} {element}".encode()).digest(length)
            bulk[Private(group << 16 | 0x10F0 + element, "OB")] = filler
    return bulk


def slice_extras(header: Header) -> Header:
    """What differs from slice to slice in a real header. None is taken from the pixels: that would leak labels."""
    number, cosines = header["InstanceNumber"], header["ImageOrientationPatient"]
    time = f"1205{number % 60:02}.{number * 7919 % 10**6:06}"
    return {
        **dict.fromkeys(("InstanceCreationTime", "AcquisitionTime", "ContentTime"), time),
        "SliceLocation": round(float(np.cross(cosines[:3], cosines[3:]) @ header["ImagePositionPatient"]), 5),
        "WindowCenter": 900 + 7 * number,
        "WindowWidth": 1900 + 13 * number,
    }
