"""The elements that kneekit reads, and the raw form in which both readers hand them over."""

from typing import NamedTuple, TypeAlias

Elements: TypeAlias = dict[str, bytes]
"""Values by keyword, as stored: padded text, or little-endian numbers."""

PER_FRAME = {
    "SOPInstanceUID": 0x00080018,
    "AcquisitionNumber": 0x00200012,
    "InstanceNumber": 0x00200013,
    "ImagePositionPatient": 0x00200032,
    "SliceLocation": 0x00201041,
    "NumberOfFrames": 0x00280008,
    "RescaleIntercept": 0x00281052,
    "RescaleSlope": 0x00281053,
}
GRID = {
    "ImageOrientationPatient": 0x00200037,
    "Rows": 0x00280010,
    "Columns": 0x00280011,
    "PixelSpacing": 0x00280030,
}
ENCODING = {
    "TransferSyntaxUID": 0x00020010,
    "SamplesPerPixel": 0x00280002,
    "PhotometricInterpretation": 0x00280004,
    "BitsAllocated": 0x00280100,
    "BitsStored": 0x00280101,
    "PixelRepresentation": 0x00280103,
}
ACQUISITION = {
    "MediaStorageSOPClassUID": 0x00020002,
    "SpecificCharacterSet": 0x00080005,
    "ImageType": 0x00080008,
    "SOPClassUID": 0x00080016,
    "AccessionNumber": 0x00080050,
    "Modality": 0x00080060,
    "Manufacturer": 0x00080070,
    "StudyDescription": 0x00081030,
    "SeriesDescription": 0x0008103E,
    "ManufacturerModelName": 0x00081090,
    "FrameType": 0x00089007,
    "ComplexImageComponent": 0x00089208,
    "AcquisitionContrast": 0x00089209,
    "PatientID": 0x00100020,
    "BodyPartExamined": 0x00180015,
    "ScanningSequence": 0x00180020,
    "ScanOptions": 0x00180022,
    "SequenceName": 0x00180024,
    "RepetitionTime": 0x00180080,
    "EchoTime": 0x00180081,
    "InversionTime": 0x00180082,
    "EchoNumbers": 0x00180086,
    "MagneticFieldStrength": 0x00180087,
    "ProtocolName": 0x00181030,
    "ReceiveCoilName": 0x00181250,
    "PulseSequenceName": 0x00189005,
    "EchoPulseSequence": 0x00189008,
    "SpectrallySelectedSuppression": 0x00189025,
    "InversionTimes": 0x00189079,
    "EffectiveEchoTime": 0x00189082,
    "SpectrallySelectedExcitation": 0x00189026,
    "StudyInstanceUID": 0x0020000D,
    "SeriesInstanceUID": 0x0020000E,
    "Laterality": 0x00200060,
    "ImageLaterality": 0x00200062,
    "TemporalPositionIdentifier": 0x00200100,
    "FrameLaterality": 0x00209072,
    "TemporalPositionIndex": 0x00209128,
}
WANTED = PER_FRAME | GRID | ENCODING | ACQUISITION

BINARY = {
    **dict.fromkeys(("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation"), "H"),
    **dict.fromkeys(("InversionTimes", "EffectiveEchoTime"), "d"),
    "TemporalPositionIndex": "I",
}
"""The ``struct`` code of each wanted element that is not text."""

MAX_VALUE_BYTES = 2048  # no wanted element is legally a quarter as long

IMPLICIT_LITTLE = "1.2.840.10008.1.2"
EXPLICIT_LITTLE = "1.2.840.10008.1.2.1"
DEFLATED = "1.2.840.10008.1.2.1.99"
EXPLICIT_BIG = "1.2.840.10008.1.2.2"
NATIVE_SYNTAXES = frozenset({IMPLICIT_LITTLE, EXPLICIT_LITTLE, DEFLATED, EXPLICIT_BIG})


class RawFile(NamedTuple):
    """What a reader found in a file, before any of it is interpreted."""

    frames: list[Elements]
    """One entry, or one a frame where the file has functional groups."""
    pixel_offset: int | None
    """Where the pixel data's value starts; None if the file has none."""
    pixel_bytes: int
    """How much of the value the file really holds."""
