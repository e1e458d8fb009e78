"""The elements that kneekit reads, and the raw form in which both readers hand them over."""

import struct
from collections.abc import Hashable
from enum import StrEnum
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
    "RealWorldValueIntercept": 0x00409224,
    "RealWorldValueSlope": 0x00409225,
}
GRID = {
    "SliceThickness": 0x00180050,
    "SpacingBetweenSlices": 0x00180088,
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
    "HighBit": 0x00280102,
    "PixelRepresentation": 0x00280103,
    "PixelPaddingValue": 0x00280120,
    "PixelPaddingRangeLimit": 0x00280121,
    "PresentationLUTShape": 0x20500020,
}
ACQUISITION = {
    "MediaStorageSOPClassUID": 0x00020002,
    "SpecificCharacterSet": 0x00080005,
    "ImageType": 0x00080008,
    "SOPClassUID": 0x00080016,
    "StudyDate": 0x00080020,
    "AccessionNumber": 0x00080050,
    "Modality": 0x00080060,
    "Manufacturer": 0x00080070,
    "StudyDescription": 0x00081030,
    "SeriesDescription": 0x0008103E,
    "ManufacturerModelName": 0x00081090,
    "FrameType": 0x00089007,
    "ComplexImageComponent": 0x00089208,
    "AcquisitionContrast": 0x00089209,
    "PatientName": 0x00100010,
    "PatientID": 0x00100020,
    "PatientBirthDate": 0x00100030,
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
    "InversionRecovery": 0x00189009,
    "SpectrallySelectedSuppression": 0x00189025,
    "InversionTimes": 0x00189079,
    "EffectiveEchoTime": 0x00189082,
    "SpectrallySelectedExcitation": 0x00189026,
    "StudyInstanceUID": 0x0020000D,
    "SeriesInstanceUID": 0x0020000E,
    "SeriesNumber": 0x00200011,
    "Laterality": 0x00200060,
    "ImageLaterality": 0x00200062,
    "TemporalPositionIdentifier": 0x00200100,
    "ImagesInAcquisition": 0x00201002,
    "NumberOfSeriesRelatedInstances": 0x00201209,
    "FrameLaterality": 0x00209072,
    "TemporalPositionIndex": 0x00209128,
}
PRIVATE = {
    "SiemensScanOptions": 0x0021105C,  # where software XA puts what other versions put in ScanOptions
    "GeImageType": 0x0043102F,  # 0 is magnitude, 1 phase, 2 real and 3 imaginary
}
"""Vendors' own elements, under names of ours. They mean this only in that vendor's files."""
WANTED = PER_FRAME | GRID | ENCODING | ACQUISITION | PRIVATE
KEYWORDS = {tag: keyword for keyword, tag in WANTED.items()}

SIEMENS_SEQUENCE = 0x002110FE  # may hold SiemensScanOptions
MODALITY_LUT_SEQUENCE = 0x00283000
REAL_WORLD_SEQUENCE = 0x00409096
SHARED_GROUPS, PER_FRAME_GROUPS = 0x52009229, 0x52009230

BINARY = {
    **dict.fromkeys(("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation"), "H"),
    **dict.fromkeys(("HighBit", "PixelPaddingValue", "PixelPaddingRangeLimit", "GeImageType"), "H"),
    **dict.fromkeys(("InversionTimes", "EffectiveEchoTime", "RealWorldValueIntercept", "RealWorldValueSlope"), "d"),
    "TemporalPositionIndex": "I",
}
"""The ``struct`` code of each wanted element that is not text."""

MAX_VALUE_BYTES = 2048  # no wanted element is legally a quarter as long

IMPLICIT_LITTLE = "1.2.840.10008.1.2"
EXPLICIT_LITTLE = "1.2.840.10008.1.2.1"
DEFLATED = "1.2.840.10008.1.2.1.99"
EXPLICIT_BIG = "1.2.840.10008.1.2.2"
NATIVE_SYNTAXES = frozenset({IMPLICIT_LITTLE, EXPLICIT_LITTLE, DEFLATED, EXPLICIT_BIG})


class Codec(StrEnum):
    RLE = "RLE"
    JPEG = "JPEG"
    JPEG_LS = "JPEG-LS"
    JPEG_2000 = "JPEG 2000"
    JPEG_XL = "JPEG XL"


def _jpeg_family(*numbers: int) -> tuple[str, ...]:
    return tuple(f"1.2.840.10008.1.2.4.{number}" for number in numbers)


JPEG_EXTENDED, JPEG_LOSSLESS, JPEG_LS, JPEG_2000, JPEG_XL = _jpeg_family(51, 70, 81, 91, 112)
CODECS = {
    "1.2.840.10008.1.2.5": Codec.RLE,
    **dict.fromkeys(_jpeg_family(50, 51, 57, 70), Codec.JPEG),
    **dict.fromkeys(_jpeg_family(80, 81), Codec.JPEG_LS),
    **dict.fromkeys(_jpeg_family(90, 91, 201, 202, 203), Codec.JPEG_2000),
    **dict.fromkeys(_jpeg_family(110, 111, 112), Codec.JPEG_XL),
}
"""The compressed transfer syntaxes that can be decoded."""
LOSSY_SYNTAXES = frozenset(_jpeg_family(50, 51, 81, 91, 111, 112, 203))


def little_endian(keyword: str, value: bytes) -> bytes:
    """A value of a big-endian file as ``Elements`` holds it. Of several binary numbers, the first is kept."""
    code = BINARY.get(keyword)
    return value[: struct.calcsize(code)][::-1] if code else value


def lacks_end_marker(stream: bytes) -> bool:
    """Whether the end of a JPEG, JPEG-LS or JPEG 2000 stream shows it to be cut short. Padding may follow it."""
    unpadded = stream.rstrip(b"\0\xff ")
    return bool(unpadded) and b"\xff\xd9" not in unpadded[-16:]


class Payload(NamedTuple):
    """The pixel data as the file holds it."""

    offset: int
    size: int
    """In bytes; 0 for compressed data with no end."""
    fragments: int | None = None
    """None if the data is not in fragments, as compressed data must be."""
    streams: int = 0
    """How many fragments are known to start an image."""
    start: bytes = b""
    end: bytes = b""
    """Samples of the first and the last fragment."""


class LookupTable(NamedTuple):
    """A modality LUT: the value of its first entry, as an unsigned word, and its little-endian 16-bit entries."""

    first: int
    entries: bytes


class RawFile(NamedTuple):
    """What a reader found in a file, before any of it is interpreted."""

    frames: list[Elements]
    """One entry, or one a frame where the file has functional groups."""
    payload: Payload | None
    """None if the file has no pixel data."""
    lookup_table: LookupTable | None = None
    kin: Hashable = None
    """If it is not None, files that have the same one differ only in ``PER_FRAME`` elements."""
