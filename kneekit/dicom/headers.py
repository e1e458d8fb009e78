"""From a file to its frames: the edge at which headers are parsed, checked, and turned into records."""

import math
import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from typing import TypeVar

from kneekit.dicom import tags
from kneekit.dicom.payload import checked_encoding
from kneekit.dicom.pixels import Encoding, StoredFrame
from kneekit.dicom.siblings import MAX_SERIES, SiblingScanner
from kneekit.dicom.tags import Elements, RawFile
from kneekit.dicom.values import ascii_text, decimal, number, numbers, text, tokens
from kneekit.files.checksums import short_hash
from kneekit.files.stamps import Stamp, stamp_of
from kneekit.notices import Code, Notice
from kneekit.stacks.errors import FileError, bad_file
from kneekit.stacks.geometry import cross
from kneekit.stacks.records import Acquisition, Frame, Grid, Vector

MAX_SIDE_PX = 8192  # six times the largest knee matrix
MAX_FRAMES = 20_000
SPACING_RANGE_MM = (0.01, 50.0)  # beyond this the value is damage, not a measurement
MAX_POSITION_MM = 1e5
COSINE_ERROR = 0.05  # direction cosines are rounded, but not by this much

_MR_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.4{suffix}" for suffix in ("", ".1", ".4"))
_CAPTURE_CLASS = "1.2.840.10008.5.1.4.1.1.7"
_ENHANCED_OPTIONS = {
    "SpectrallySelectedSuppression": {"FAT": "FS", "FAT_AND_WATER": "FS", "NONE": "NO_FS"},
    "SpectrallySelectedExcitation": {"WATER": "WE"},
    "AcquisitionContrast": {"STIR": "STIR"},
}
_GE_COMPONENTS = {1.0: "PHASE", 2.0: "REAL", 3.0: "IMAGINARY"}
_ENHANCED_SEQUENCES = {"SPIN": {"SE"}, "GRADIENT": {"GR"}, "BOTH": {"SE", "GR"}}

_SCANNER = SiblingScanner()
_RECORDS_BY_KIN: dict[Hashable, tuple[Acquisition, Encoding, Grid]] = {}

Record = TypeVar("Record")


class _NotMrError(FileError):
    """A sound file that holds no greyscale MR image."""


def read_frames(path: str) -> list[Frame] | Notice:
    """A file's frames, or the notice that says why it has none."""
    return read_stamped_frames(path)[1]


def read_stamped_frames(path: str) -> tuple[Stamp | None, list[Frame] | Notice]:
    """The same, after the stamp that the file had before it was read."""
    try:
        status, raw = _parsed(path)
        return stamp_of(status), raw if isinstance(raw, Notice) else frames_of(path, raw)
    except _NotMrError as error:
        return None, Notice(Code.NOT_MR, error.detail, path, error.private)
    except (FileError, OSError) as error:
        return None, bad_file(path, error)


def study_uid_of(path: str) -> str:
    """The study of a file whose header is whole, whatever is wrong with its pixels; else the empty string."""
    try:
        _, raw = _parsed(path)
    except (FileError, OSError):
        return ""
    return "" if isinstance(raw, Notice) or raw.payload is None else ascii_text(raw.frames[0], "StudyInstanceUID")


def acquisition_of(path: str) -> Acquisition | None:
    """What the header of an MR file says, if it is whole, whatever is wrong with the pixels."""
    try:
        _, raw = _parsed(path)
        return None if isinstance(raw, Notice) or raw.payload is None else _acquisition(raw.frames[0])
    except (FileError, OSError):
        return None


def _parsed(path: str) -> tuple[os.stat_result, RawFile | Notice]:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - building a Path costs a tenth of the whole scan
        status = os.fstat(file.fileno())
        raw = _SCANNER.read(file, status.st_size)
        if raw is not None:
            return status, raw
        file.seek(0)
        start = file.read(132)
    if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        return status, _not_dicom(path, start)
    from kneekit.dicom.fallback import parse_file

    return status, parse_file(path)


def _not_dicom(path: str, start: bytes) -> Notice:
    name = PurePath(path).name.lower()
    meant_as_dicom = name.endswith((".dcm", ".dicom", ".ima")) or (start and not start.strip(b"\0"))
    if meant_as_dicom and not name.startswith("."):
        return Notice(Code.BAD_FILE, "has no DICOM header" if start else "is empty", path)
    return Notice(Code.NOT_DICOM, "is not a DICOM file", path)


def frames_of(path: str, raw: RawFile) -> list[Frame]:
    """Interpret what a reader found, and refuse a file whose pixels cannot all be there."""
    first = raw.frames[0]
    acquisition, encoding, grid = _records(raw)
    assert raw.payload is not None
    count = int(decimal(first.get("NumberOfFrames")) or 1)
    if not 1 <= count <= MAX_FRAMES:
        raise FileError(f"claims {count} frames; the limit is {MAX_FRAMES}")
    if len(raw.frames) not in (1, count):
        raise FileError(f"claims {count} frames but describes {len(raw.frames)}")
    encoding = checked_encoding(path, encoding, grid, count, raw.payload)
    if raw.lookup_table:
        encoding = replace(encoding, lookup_table=raw.lookup_table, padding=None)

    frames = []
    one_position = len(raw.frames) < count
    for index in range(count):
        own = raw.frames[index % len(raw.frames)]
        if index and not one_position:
            acquisition, grid = _acquisition(own), _grid(own)
        frames.append(
            Frame(
                path,
                acquisition,
                grid,
                StoredFrame(path, grid, encoding, raw.payload.offset, index, count),
                _stepped(_position(own), grid, index) if one_position else _position(own),
                ascii_text(own, "SOPInstanceUID"),
                decimal(own.get("InstanceNumber")),
                decimal(own.get("AcquisitionNumber")),
                decimal(own.get("SliceLocation")),
                decimal(own.get("RescaleSlope")) or 1.0,
                decimal(own.get("RescaleIntercept")) or 0.0,
                index,
                count,
                encoding.inverted,
                encoding.padding,
                _real_world_scale(own) if "RealWorldValueSlope" in own else None,
                one_position,
            )
        )
    return frames


def _records(raw: RawFile) -> tuple[Acquisition, Encoding, Grid]:
    """Those of the first frame. Even to look them up by their values would cost a fifth of reading a sibling."""
    if records := _RECORDS_BY_KIN.get(raw.kin):
        return records
    first = raw.frames[0]
    acquisition = _acquisition(first)
    if raw.payload is None:
        raise FileError("ends before its pixel data")
    records = acquisition, _encoding(first), _grid(first)
    if not acquisition.study_uid or not acquisition.series_uid:
        raise FileError("has no study UID or no series UID")
    if raw.kin is not None:
        if len(_RECORDS_BY_KIN) >= MAX_SERIES:
            _RECORDS_BY_KIN.clear()
        _RECORDS_BY_KIN[raw.kin] = records
    return records


def _parsed_once(keywords: dict[str, int]) -> Callable[[Callable[[Elements], Record]], Callable[[Elements], Record]]:
    """Remember a parser's result by the bytes of ``keywords``, which are the same in every file of a stack."""

    def decorate(parse: Callable[[Elements], Record]) -> Callable[[Elements], Record]:
        @lru_cache(maxsize=256)
        def remembered(values: tuple[bytes | None, ...]) -> Record:
            return parse({keyword: value for keyword, value in zip(keywords, values, strict=True) if value})

        return lambda elements: remembered(tuple(map(elements.get, keywords)))

    return decorate


@_parsed_once(tags.ACQUISITION | tags.PRIVATE)
def _acquisition(elements: Elements) -> Acquisition:
    kind = ascii_text(elements, "SOPClassUID") or ascii_text(elements, "MediaStorageSOPClassUID")
    modality = ascii_text(elements, "Modality")
    if kind and kind not in _MR_CLASSES and not (kind.startswith(_CAPTURE_CLASS) and modality == "MR"):
        if not any(known.startswith(kind) for known in _MR_CLASSES):  # else the file is cut short inside this UID
            raise _NotMrError("is not an MR image", f"SOP class {kind}")
    elif not kind and modality not in ("", "MR"):
        raise _NotMrError("is not an MR image", f"modality {modality}")
    options = {table.get(ascii_text(elements, keyword), "") for keyword, table in _ENHANCED_OPTIONS.items()} - {""}
    maker = ascii_text(elements, "Manufacturer").upper()
    if not maker.startswith(("GE", "PHILIPS", "CANON", "TOSHIBA")):  # an anonymiser may have emptied the name
        options |= tokens(elements, "SiemensScanOptions")
    image_type = tokens(elements, "FrameType") or tokens(elements, "ImageType")
    image_type |= tokens(elements, "ComplexImageComponent")
    if not maker.startswith(("SIEMENS", "PHILIPS", "CANON", "TOSHIBA")):
        image_type |= {_GE_COMPONENTS.get(number(elements, "GeImageType") or 0.0, "")} - {""}
    sequence = tokens(elements, "ScanningSequence")
    sequence = sequence or frozenset(_ENHANCED_SEQUENCES.get(ascii_text(elements, "EchoPulseSequence"), ()))
    if ascii_text(elements, "InversionRecovery") == "YES":
        sequence |= {"IR"}
    counts = (number(elements, keyword) or 0 for keyword in ("ImagesInAcquisition", "NumberOfSeriesRelatedInstances"))
    patient = text(elements, "PatientID")
    scanner = (text(elements, name) for name in ("Manufacturer", "ManufacturerModelName", "MagneticFieldStrength"))
    return Acquisition(
        study_uid=ascii_text(elements, "StudyInstanceUID"),
        series_uid=ascii_text(elements, "SeriesInstanceUID"),
        patient_hash=patient and short_hash(patient),
        accession=text(elements, "AccessionNumber"),
        scanner=" ".join(filter(None, scanner)),
        description=text(elements, "SeriesDescription"),
        protocol=text(elements, "ProtocolName"),
        study_description=text(elements, "StudyDescription"),
        body_part=text(elements, "BodyPartExamined"),
        coil=text(elements, "ReceiveCoilName"),
        laterality=tokens(elements, "Laterality", "ImageLaterality", "FrameLaterality"),
        image_type=image_type,
        scanning_sequence=sequence,
        sequence_name=text(elements, "SequenceName") or text(elements, "PulseSequenceName"),
        scan_options=tokens(elements, "ScanOptions") | options,
        # Scanners write 0 for a time that does not apply.
        tr_ms=number(elements, "RepetitionTime") or None,
        te_ms=number(elements, "EffectiveEchoTime") or number(elements, "EchoTime") or None,
        ti_ms=number(elements, "InversionTimes") or number(elements, "InversionTime") or None,
        echo_number=number(elements, "EchoNumbers"),
        time_point=number(elements, "TemporalPositionIndex") or number(elements, "TemporalPositionIdentifier"),
        stated_contrast=ascii_text(elements, "AcquisitionContrast"),
        series_number=number(elements, "SeriesNumber"),
        stated_images=int(max(counts)),
        person=(_digest(patient), _digest(text(elements, "PatientName")), _digest(text(elements, "PatientBirthDate"))),
        study_date=ascii_text(elements, "StudyDate"),
    )


def _digest(value: str) -> str:
    """The same for spellings that differ only in case, punctuation or leading zeros."""
    plain = "".join(filter(str.isalnum, value)).casefold().lstrip("0")
    return plain and short_hash(plain)


@_parsed_once(tags.ENCODING)
def _encoding(elements: Elements) -> Encoding:
    photometric = ascii_text(elements, "PhotometricInterpretation")
    if number(elements, "SamplesPerPixel") not in (None, 1) or photometric.startswith(("PALETTE", "RGB", "YBR")):
        raise _NotMrError("is a colour picture")
    allocated = int(number(elements, "BitsAllocated") or 0)
    stored = int(number(elements, "BitsStored") or allocated)
    if allocated not in (8, 16, 32) or stored > allocated:
        raise FileError(f"stores {stored} bits in {allocated}; 8, 16 and 32 bits can be read")
    signed = number(elements, "PixelRepresentation") == 1
    # MONOCHROME1 goes with INVERSE in the standard, so the two together invert once.
    inverted = photometric == "MONOCHROME1" or ascii_text(elements, "PresentationLUTShape") == "INVERSE"
    high_bit = int(number(elements, "HighBit") or stored - 1)
    syntax = ascii_text(elements, "TransferSyntaxUID")
    return Encoding(syntax, allocated, stored, signed, inverted, high_bit, _padding(elements, signed))


def _padding(elements: Elements, signed: bool) -> tuple[int, int] | None:
    words = (number(elements, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"))
    values = [int(word) - 2**16 * (signed and word >= 2**15) for word in words if word is not None]
    return (min(values), max(values)) if values else None


@_parsed_once(tags.GRID)
def _grid(elements: Elements) -> Grid:
    rows, columns = int(number(elements, "Rows") or 0), int(number(elements, "Columns") or 0)
    if not (0 < rows <= MAX_SIDE_PX and 0 < columns <= MAX_SIDE_PX):
        raise FileError(f"claims {rows} by {columns} pixels; the limit is {MAX_SIDE_PX} a side")
    spacing = numbers(elements.get("PixelSpacing"), 2)
    plausible = spacing and all(SPACING_RANGE_MM[0] <= step <= SPACING_RANGE_MM[1] for step in spacing)
    spacing_mm = (spacing[0], spacing[1]) if spacing and plausible else None
    thickness_mm, step_mm = number(elements, "SliceThickness"), number(elements, "SpacingBetweenSlices")
    return Grid(
        rows, columns, spacing_mm, _axes(elements), thickness_mm=thickness_mm or None, stated_step_mm=step_mm or None
    )


def _axes(elements: Elements) -> tuple[Vector, Vector] | None:
    cosines = numbers(elements.get("ImageOrientationPatient"), 6)
    if cosines is None:
        return None
    ax, ay, az, dx, dy, dz = cosines
    errors = (math.hypot(ax, ay, az) - 1, math.hypot(dx, dy, dz) - 1, ax * dx + ay * dy + az * dz)
    return ((dx, dy, dz), (ax, ay, az)) if all(abs(error) < COSINE_ERROR for error in errors) else None


def _stepped(first: Vector | None, grid: Grid, index: int) -> Vector | None:
    """A frame's position in a file that gives only the first. By convention, frames follow row x column direction."""
    step_mm = grid.stated_step_mm or grid.thickness_mm
    if first is None or grid.axes_lps is None or step_mm is None or abs(step_mm) > SPACING_RANGE_MM[1]:
        return None
    down, across = grid.axes_lps
    x, y, z = (at + index * step_mm * along for at, along in zip(first, cross(across, down), strict=True))
    return x, y, z


def _real_world_scale(elements: Elements) -> tuple[float, float] | None:
    slope = number(elements, "RealWorldValueSlope")
    return (slope, number(elements, "RealWorldValueIntercept") or 0.0) if slope else None


def _position(elements: Elements) -> Vector | None:
    xyz = numbers(elements.get("ImagePositionPatient"), 3)
    return (xyz[0], xyz[1], xyz[2]) if xyz and math.hypot(*xyz) < MAX_POSITION_MM else None
