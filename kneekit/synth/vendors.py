"""The headers that four makers' scanners write. The values are invented; the habits are theirs."""

from kneekit.synth.encoding import Header, uid
from kneekit.synth.plan import SeriesPlan, StackPlan, StudyPlan
from kneekit.vocabulary import Plane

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
# ScanOptions without and with fat suppression. The former hold tokens that look like it and are not.
_SCAN_OPTIONS = {
    "siemens": (("SAT1", "PFP"), ("SAT1", "FS")),
    "philips": ("OTHER", "FS"),
    "ge": (("FAST_GEMS", "SAT_GEMS", "FSA_GEMS"), ("FAST_GEMS", "SAT_GEMS", "FS")),
    "canon": ("", "FS"),
}


def _description(vendor: str, stack: StackPlan) -> str:
    plane, weighting, suppressed = stack.plane[:3], stack.sequence.weighting, stack.sequence.fat_suppressed
    axial = stack.plane is Plane.AXIAL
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
    header: Header = {
        "SpecificCharacterSet": "ISO_IR 192",
        "ImageType": _IMAGE_TYPE[study.vendor],
        "SOPClassUID": MR_IMAGE,
        "StudyDate": "20240101",
        "StudyTime": "120000",
        "AccessionNumber": "",
        "Modality": "MR",
        "Manufacturer": maker,
        "ReferringPhysicianName": "",
        "SeriesDescription": _description(study.vendor, stack),
        "ManufacturerModelName": models[int(study.uid[-4:]) % len(models)],
        "PatientName": "Phantom^Knee",
        "PatientID": f"PHANTOM{study.uid[-12:]}",
        "PatientBirthDate": "",
        "PatientSex": "O",
        "BodyPartExamined": "KNEE",
        "ScanningSequence": "SE",
        "SequenceVariant": "SK",
        "ScanOptions": _SCAN_OPTIONS[study.vendor][stack.sequence.fat_suppressed],
        "MRAcquisitionType": "2D",
        "RepetitionTime": stack.sequence.tr_ms,
        "EchoTime": stack.sequence.te_ms,
        "InversionTime": 0 if study.vendor == "ge" else None,
        "EchoNumbers": 1,
        "MagneticFieldStrength": 1.5,
        "EchoTrainLength": 3 if stack.sequence.tr_ms < 1000 else 9,
        "FlipAngle": 150 if study.vendor == "siemens" else 90,
        "PatientPosition": "FFS",
        "StudyInstanceUID": study.uid,
        "SeriesInstanceUID": uid(*study.key, series.number),
        "StudyID": "1",
        "SeriesNumber": series.number,
        "FrameOfReferenceUID": uid(*study.key, "frame"),
        "Laterality": series.side.value if study.side_tagged else None,
        "PositionReferenceIndicator": "",
    }
    return header
