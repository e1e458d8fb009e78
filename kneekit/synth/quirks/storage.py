"""How the same slices can be stored: pixel formats, transfer syntaxes, multi-frame files and folders."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kneekit.synth.encoding import SYNTAXES, Header
from kneekit.synth.extras import clutter, dicomdir, structured_report
from kneekit.synth.plan import CORONAL_FS, PD_FS, SAGITTAL_FS, Enhanced, Image, StudyPlan
from kneekit.synth.quirks import contrast
from kneekit.synth.quirks.quirk import Change, Quirk, all_of, every_slice, lossless, setting, tags
from kneekit.synth.render import MAX_STORED
from kneekit.vocabulary import Plane


def _rescale(slope: float, intercept: float) -> Header:
    return {"RescaleSlope": slope, "RescaleIntercept": intercept, "RescaleType": "US"}


def _invert(image: Image) -> None:
    image.pixels = MAX_STORED - image.pixels
    image.header["PhotometricInterpretation"] = "MONOCHROME1"


def _signed(image: Image) -> None:
    image.pixels = image.pixels.astype(np.int16)
    image.header |= {"PixelRepresentation": 1, "BitsStored": 16, "HighBit": 15}


def _signed_13(image: Image) -> None:
    """Dark pixels are negative, and the sign is not extended into the three spare bits."""
    image.pixels = (image.pixels.astype(np.int16) - 256) & 0x1FFF
    image.header |= {"PixelRepresentation": 1, "BitsStored": 13, "HighBit": 12, **_rescale(1, 256)}


def _dirty(image: Image) -> None:
    image.pixels = image.pixels.copy()
    image.pixels[::3, ::2] |= 0xF000


def _rescaled(image: Image) -> None:
    image.header |= _rescale(48.5, -120)


def _own_slope(image: Image) -> None:
    factor = 1 + image.index % 2
    image.pixels = image.pixels * factor
    image.header |= {"BitsStored": 16, "HighBit": 15, **_rescale(1 / factor, 0)}


def enhanced(**how: Any) -> Change:
    def apply(plan: StudyPlan) -> None:
        plan.enhanced = replace(plan.enhanced or Enhanced(), **how)

    return apply


def _syntax(name: str) -> Quirk:
    return lossless(name, f"Transfer syntax {SYNTAXES[name]}", setting(syntax=name), "syntax")


def _extra(make: Callable[[dict[str, Header]], dict[str, bytes]]) -> Change:
    return lambda plan: plan.extra_files.append(make)


ENHANCED_NEEDS = "geometry timing"
_EMPTY = dict.fromkeys(("InversionTime", "SliceLocation", "SpacingBetweenSlices", "EchoNumbers", "ImageLaterality"), "")

# These add series, so they are applied before the rest.
EARLY_QUIRKS = (
    Quirk(
        "enhanced-dixon",
        "Dixon's four images as frames of one Enhanced MR file",
        all_of(contrast.dixon_in_one_series, enhanced()),
        "vendor classic",
        ENHANCED_NEEDS,
    ),
    Quirk(
        "enhanced-fat-tags",
        "Enhanced MR, with suppression stated only as FAT, FAT_AND_WATER, water excitation or STIR contrast",
        all_of(
            contrast.series(Plane.SAGITTAL, contrast.STIR, "", SAGITTAL_FS),
            contrast.series(Plane.CORONAL, contrast.PD_WE, "", CORONAL_FS),
            contrast.series(Plane.AXIAL, PD_FS, "", SpectrallySelectedSuppression="FAT_AND_WATER"),
            tags(SeriesDescription=""),
            enhanced(),
        ),
        "description classic",
        ENHANCED_NEEDS,
    ),
)

QUIRKS = (
    lossless("monochrome1", "MONOCHROME1: the lowest value is white", every_slice(_invert), needs="values"),
    lossless("signed", "Signed 16-bit pixels", every_slice(_signed), "bits"),
    lossless(
        "signed-13-bit",
        "Signed, 13 bits stored, so that the word 8191 means -1",
        every_slice(_signed_13),
        "bits rescale",
    ),
    lossless(
        "dirty-high-bits", "12 bits stored, with the four spare bits set in some pixels", every_slice(_dirty), "bits"
    ),
    lossless("rescaled", "A slope and an intercept take the values past 65,535", every_slice(_rescaled), "rescale"),
    lossless("slice-slopes", "RescaleSlope is 1 and 0.5 in alternate slices", every_slice(_own_slope), "bits rescale"),
    *(_syntax(name) for name in SYNTAXES if name != "explicit"),
    lossless("jpeg-xl", "Transfer syntax 1.2.840.10008.1.2.4.110", setting(syntax="jpeg-xl"), "syntax", "bits"),
    lossless(
        "jpeg-padded",
        "Each lossless JPEG frame has zeros after its end marker",
        setting(syntax="jpeg-padded"),
        "syntax",
    ),
    lossless(
        "jpeg-2000-padded",
        "Each JPEG 2000 frame has zeros after its end marker",
        setting(syntax="jpeg-2000-padded"),
        "syntax",
    ),
    lossless(
        "enhanced",
        "One Enhanced MR file a series, with geometry and timing in functional groups",
        enhanced(),
        "classic",
        ENHANCED_NEEDS,
    ),
    lossless(
        "enhanced-shuffled",
        "Enhanced MR with frames stored in no order",
        enhanced(shuffled=True),
        "classic",
        ENHANCED_NEEDS,
    ),
    lossless(
        "enhanced-split",
        "Enhanced MR with each series spread over two files",
        enhanced(files=2),
        "classic",
        ENHANCED_NEEDS,
    ),
    lossless(
        "enhanced-per-frame",
        "Enhanced MR with no shared functional group",
        enhanced(all_per_frame=True),
        "classic",
        ENHANCED_NEEDS,
    ),
    lossless(
        "enhanced-private-copies",
        "Enhanced MR with public tags repeated, with other values, in a private sequence",
        enhanced(private_copies=True),
        "classic",
        ENHANCED_NEEDS,
    ),
    lossless(
        "enhanced-unknown-vr",
        "Enhanced MR whose per-frame functional groups, over 64 KB, are stored as UN",
        enhanced(groups_as_unknown=True),
        "classic",
        f"{ENHANCED_NEEDS} syntax",
    ),
    lossless(
        "full-headers",
        "Over a hundred elements, with sequences and private blocks, as at real size",
        setting(full_headers=True),
    ),
    lossless("empty-tags", "Optional numbers are there but empty", tags(**_EMPTY), "spacing timing side"),
    lossless("wrong-body-part", "BodyPartExamined says SHOULDER", tags(BodyPartExamined="SHOULDER"), flag="optional"),
    lossless(
        "mixed-folder", "All of a study's series share one folder", setting(file_name="images/{sop}.dcm"), "names"
    ),
    lossless("no-extension", "Files have no extension", setting(file_name="{series}/IM{short}"), "names"),
    lossless(
        "nested-folders",
        "Files lie deep in folders with spaces and accents in their names",
        setting(file_name="export 1/série {number}/a/b/{short}.IMA"),
        "names",
    ),
    lossless(
        "dicomdir",
        "A disc's layout: a DICOMDIR, and eight-character names",
        all_of(setting(file_name="DICOM/SE{number}/{short}"), _extra(dicomdir)),
        "names",
        "syntax",
    ),
    lossless("folder-link", "A folder of slices holds a link to itself", setting(links_to_itself=True)),
    lossless(
        "non-dicom-files", "Notes, a thumbnail and a file manager's leavings lie among the slices", _extra(clutter)
    ),
    lossless(
        "non-image-dicom",
        "A structured report, which has no pixels, is filed with the study",
        _extra(structured_report),
    ),
)
