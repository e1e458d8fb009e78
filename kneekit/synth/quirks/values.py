"""Stored values that are not the signal as they stand. Each quirk strikes the axial series."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kneekit.synth.answers import FlagRule
from kneekit.synth.encoding import Header, Private
from kneekit.synth.plan import AXIAL_FS, Image, Retouch, StudyPlan
from kneekit.synth.quirks.quirk import Change, Quirk, all_of
from kneekit.synth.render import MAX_STORED

PADDING = -32768
PAST_TWELVE_BITS = 4500

# Elements whose VR the dictionary leaves open.
_PIXEL_PADDING_VALUE = Private(0x00280120, "SS")
_LUT_DATA = Private(0x00283006, "OW")

_SQUARES = np.round(np.arange(MAX_STORED + 1) ** 2 / MAX_STORED).astype(np.uint16)
"""A modality LUT, under which the stored values are the signal's square roots."""
_NO_UNITS: Header = {"CodeValue": "1", "CodingSchemeDesignator": "UCUM", "CodeMeaning": "no units"}


def _shows(retouch: Retouch) -> Change:
    def apply(plan: StudyPlan) -> None:
        plan.numbered(AXIAL_FS).stacks[0].retouch = retouch

    return apply


def _stored(edit: Callable[[Image], None]) -> Change:
    def edit_all(images: list[Image]) -> None:
        for image in images:
            edit(image)

    return lambda plan: plan.numbered(AXIAL_FS).edits.append(edit_all)


def _right_or_flagged(plan: StudyPlan) -> None:
    plan.numbered(AXIAL_FS).right_or_flagged.add("pixels")


def _refusable(plan: StudyPlan) -> None:
    plan.numbered(AXIAL_FS).may_be_refused = True


def _corners(pixels: NDArray[np.integer]) -> NDArray[np.bool_]:
    """What lies outside the round field that distortion correction leaves."""
    down, across = (np.linspace(-1, 1, size) for size in pixels.shape[-2:])
    return np.asarray(np.hypot(down[:, None], across) > 1.001)


def _padded(*, declared: bool) -> Change:
    def pad(image: Image) -> None:
        image.pixels = np.where(_corners(image.pixels), PADDING, image.pixels.astype(np.int16))
        image.header |= {"PixelRepresentation": 1, "BitsStored": 16, "HighBit": 15}
        if declared:
            image.header[_PIXEL_PADDING_VALUE] = PADDING

    return all_of(_shows(lambda pixels, rng: pixels * ~_corners(pixels)), _stored(pad))


def _brighter(pixels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.uint16]:
    """The brightest hundredth of the pixels no longer fits."""
    levels = (0, np.percentile(pixels, 99), pixels.max())
    return np.asarray(np.interp(pixels, levels, (0, MAX_STORED, PAST_TWELVE_BITS)).round(), np.uint16)


def _inverse_shape(image: Image) -> None:
    image.pixels = MAX_STORED - image.pixels
    image.header["PresentationLUTShape"] = "INVERSE"


def _in_the_table(pixels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.uint16]:
    """The table skips some bright values, which become the next that it has."""
    return _SQUARES[np.searchsorted(_SQUARES, pixels)]


def _modality_lut(image: Image) -> None:
    image.pixels = np.searchsorted(_SQUARES, image.pixels).astype(np.uint16)
    table: Header = {
        "LUTDescriptor": (len(_SQUARES), 0, 16),
        "ModalityLUTType": "US",
        _LUT_DATA: _SQUARES.astype("<u2").tobytes(),
    }
    image.header["ModalityLUTSequence"] = [table]


def _in_the_high_bits(image: Image) -> None:
    image.pixels = image.pixels << 4
    image.header["HighBit"] = 15


def _real_world_slope(image: Image) -> None:
    factor = 2 ** (image.index % 3)
    image.pixels = image.pixels * factor
    mapping: Header = {
        "LUTExplanation": "Real World Value Mapping for normalized",
        "MeasurementUnitsCodeSequence": [_NO_UNITS],
        "LUTLabel": "NORMALIZED",
        "RealWorldValueFirstValueMapped": 0,
        "RealWorldValueLastValueMapped": 4 * MAX_STORED,
        "RealWorldValueIntercept": 0.0,
        "RealWorldValueSlope": 1 / factor,
    }
    image.header |= {"BitsStored": 16, "HighBit": 15, "RealWorldValueMappingSequence": [mapping]}


def _undeclared_codec(plan: StudyPlan) -> None:
    plan.numbered(AXIAL_FS).syntax = "jpeg-2000-undeclared"


def _noise(pixels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.uint16]:
    """The magnitude of complex noise, as from a coil that is not plugged in."""
    return rng.rayleigh(200, pixels.shape).astype(np.uint16)


def _values(name: str, summary: str, *changes: Change, flag: FlagRule = "never", needs: str = "") -> Quirk:
    return Quirk(name, summary, all_of(*changes), "axial values", f"bits rescale classic syntax {needs}", flag=flag)


def _applied_or_flagged(name: str, summary: str, *changes: Change) -> Quirk:
    return _values(name, summary, *changes, _right_or_flagged, flag="optional")


QUIRKS = (
    _values(
        "padding-declared",
        "Signed axial pixels are -32768 outside a round field, as PixelPaddingValue says",
        _padded(declared=True),
    ),
    _values(
        "padding-undeclared",
        "Signed axial pixels are -32768 outside a round field, with no PixelPaddingValue",
        _padded(declared=False),
    ),
    _applied_or_flagged("bits-understated", "BitsStored is 12, and real axial values reach 4,500", _shows(_brighter)),
    _applied_or_flagged(
        "inverse-lut-shape",
        "Axial pixels are MONOCHROME2, and inverted by PresentationLUTShape",
        _stored(_inverse_shape),
    ),
    _applied_or_flagged(
        "modality-lut", "A ModalityLUTSequence squares the axial values", _shows(_in_the_table), _stored(_modality_lut)
    ),
    _applied_or_flagged(
        "high-bit-15", "The 12 stored bits of axial pixels end at HighBit 15", _stored(_in_the_high_bits)
    ),
    _applied_or_flagged(
        "real-world-slopes",
        "RealWorldValueSlope is 1, 0.5 and 0.25 in turn in the axial slices",
        _stored(_real_world_slope),
    ),
    _values(
        "jpeg-2000-undeclared",
        "Axial frames are JPEG 2000, under an uncompressed transfer syntax",
        _undeclared_codec,
        _refusable,
        flag="optional",
        needs="protocol",
    ),
    _values("noise-series", "The axial series is pure noise", _shows(_noise), _refusable, flag="required"),
)
