"""Pack slices into multi-frame files. In Enhanced MR, the header largely moves to functional groups (PS3.3 A.36.2)."""

from collections.abc import Iterator

import numpy as np

from kneekit.synth.encoding import Header, Private, encode_as_unknown, uid
from kneekit.synth.plan import Enhanced, Image, PulseSequence, SeriesPlan, StudyPlan
from kneekit.vocabulary import Weighting

ENHANCED_MR_IMAGE = "1.2.840.10008.5.1.4.1.1.4.1"

_MOVED = {
    "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    "PlanePositionSequence": ("ImagePositionPatient",),
    "PlaneOrientationSequence": ("ImageOrientationPatient",),
    "MRTimingAndRelatedParametersSequence": ("RepetitionTime", "FlipAngle", "EchoTrainLength"),
}
_CLASSIC_ONLY = (
    *(keyword for keywords in _MOVED.values() for keyword in keywords),
    *("ScanningSequence", "SequenceVariant", "ScanOptions", "EchoTime", "EchoNumbers", "InversionTime"),
    *("RescaleSlope", "RescaleIntercept", "RescaleType", "Laterality", "SliceLocation", "WindowCenter", "WindowWidth"),
)
_ALWAYS_PER_FRAME = ("FrameContentSequence", "PlanePositionSequence")
_DIXON = {"W": "WATER", "F": "FAT", "IP": "IN_PHASE", "OP": "OUT_OF_PHASE"}
_CONTRAST = {Weighting.T1: "T1", Weighting.T2: "T2", Weighting.PD: "PROTON_DENSITY"}
_PER_FRAME_AS_UNKNOWN = Private(0x52009230, "UN")
_PRIVATE_BYTES = 2**16  # in all of a file's frames: libraries give an unknown element its VR back only below this size
_KNEE: Header = {"CodeValue": "72696002", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Knee"}


def _frame_type(image: Image, sequence: PulseSequence) -> Header:
    kind = image.header["ImageType"]
    contrast = "STIR" if sequence.fat_removed_by == "inversion" else _CONTRAST.get(sequence.weighting, "UNKNOWN")
    flavour = "LOCALIZER" if "LOCALIZER" in kind else "DIXON" if kind[2] in _DIXON else "VOLUME"
    return {
        "FrameType": (kind[0], "PRIMARY", flavour, _DIXON.get(kind[2], "NONE")),
        "ComplexImageComponent": "MAGNITUDE",
        "AcquisitionContrast": image.header.get("AcquisitionContrast", contrast),
    }


def _groups(image: Image, sequence: PulseSequence, how: Enhanced) -> Header:
    """One frame's functional groups."""
    old = image.header
    groups: dict[str | Private, Header] = {name: {key: old.get(key) for key in keys} for name, keys in _MOVED.items()}
    groups["FrameContentSequence"] = {"StackID": str(image.stack + 1), "InStackPositionNumber": old["InstanceNumber"]}
    groups["MREchoSequence"] = {"EffectiveEchoTime": old["EchoTime"]}
    groups["MRImageFrameTypeSequence"] = _frame_type(image, sequence)
    groups["MRModifierSequence"] = {
        "InversionRecovery": "YES" if sequence.ti_ms else "NO",
        "InversionTimes": sequence.ti_ms,
        "SpectrallySelectedExcitation": "WATER" if sequence.fat_removed_by == "excitation" else "NONE",
    }
    groups["PixelValueTransformationSequence"] = {
        "RescaleIntercept": old.get("RescaleIntercept", 0),
        "RescaleSlope": old.get("RescaleSlope", 1),
        "RescaleType": "US",
    }
    if old["Laterality"]:
        groups["FrameAnatomySequence"] = {"AnatomicRegionSequence": [_KNEE], "FrameLaterality": old["Laterality"]}
    frame: Header = {name: [item] for name, item in groups.items()}
    if how.private_copies:  # other values under the same tags, so that a search by tag alone goes wrong
        frame[Private(0x20050014, "LO")] = "Philips MR Imaging DD 005"
        decoy = {"ImagePositionPatient": (0, 0, 0), "PixelSpacing": (1, 1), "RepetitionTime": 1, "RescaleSlope": 7}
        frame[Private(0x2005140F, "SQ")] = [decoy | {"SOPInstanceUID": old["SOPInstanceUID"]}]
    return frame


def _header(images: list[Image], series: SeriesPlan, how: Enhanced) -> Header:
    sequence = series.stacks[images[0].stack].sequence
    frames = [_groups(image, series.stacks[image.stack].sequence, how) for image in images]
    shared = {
        name: group
        for name, group in frames[0].items()
        if isinstance(name, str) and name not in _ALWAYS_PER_FRAME and not how.all_per_frame
        if all(frame.get(name) == group for frame in frames)
    }
    kinds = [_frame_type(image, series.stacks[image.stack].sequence) for image in images]
    header: Header = {
        "SOPClassUID": ENHANCED_MR_IMAGE,
        "SOPInstanceUID": uid(images[0].header["SOPInstanceUID"], "enhanced"),
        "ImageType": tuple(map(_one_or_mixed, zip(*(kind["FrameType"] for kind in kinds), strict=True))),
        "AcquisitionContrast": _one_or_mixed(tuple(kind["AcquisitionContrast"] for kind in kinds)),
        "ComplexImageComponent": "MAGNITUDE",
        "ContentQualification": "RESEARCH",
        "EchoPulseSequence": "GRADIENT" if sequence.weighting is Weighting.GRE else "SPIN",
        "SpectrallySelectedSuppression": "FAT" if sequence.fat_removed_by == "saturation" else "NONE",
        "NumberOfFrames": len(images),
        "SharedFunctionalGroupsSequence": [shared | series.stacks[images[0].stack].shared_groups],
        "PerFrameFunctionalGroupsSequence": [{k: v for k, v in frame.items() if k not in shared} for frame in frames],
    }
    if how.groups_as_unknown:
        header[_PER_FRAME_AS_UNKNOWN] = _as_unknown(header.pop("PerFrameFunctionalGroupsSequence"))
    kept = {key: value for key, value in images[0].header.items() if key not in _CLASSIC_ONLY}
    return kept | header | {key: kept[key] for key in ("SpectrallySelectedSuppression",) if key in kept}


def _as_unknown(frames: list[Header]) -> bytes:
    """The per-frame groups after an archive whose dictionary lacks them, swollen by a maker's private data."""
    private: Header = {
        Private(0x00290010, "LO"): "SYNTH FRAME DATA",
        Private(0x00291010, "OB"): bytes(_PRIVATE_BYTES // len(frames)),
    }
    return encode_as_unknown([frame | private for frame in frames])


def _one_or_mixed(values: tuple[str, ...]) -> str:
    return values[0] if len(set(values)) == 1 else "MIXED"


def pack(
    study: StudyPlan, series: SeriesPlan, images: list[Image], how: Enhanced
) -> Iterator[tuple[Header, list[Image]]]:
    """Each file's header, and its frames in the order in which they are stored."""
    stored = sorted(images, key=lambda image: image.header["InstanceNumber"])
    if how.shuffled:
        stored = [stored[place] for place in study.rng("frames", series.number).permutation(len(stored))]
    for number, places in enumerate(np.array_split(np.arange(len(stored)), how.files), start=1):
        frames = [stored[place] for place in places]
        yield _header(frames, series, how) | {"InstanceNumber": number}, frames


def pack_without_groups(images: list[Image]) -> tuple[Header, list[Image]]:
    """A classic header over all the frames, as converters write it: they follow the normal from the one position."""
    normal = np.cross(*np.reshape(images[0].header["ImageOrientationPatient"], (2, 3)))
    frames = sorted(images, key=lambda image: float(normal @ image.header["ImagePositionPatient"]))
    return frames[0].header | {"NumberOfFrames": len(frames), "InstanceNumber": 1}, frames
