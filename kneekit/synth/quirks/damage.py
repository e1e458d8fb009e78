"""Files and studies that are broken, or are not what they should be."""

import struct
from collections.abc import Callable

import numpy as np

from kneekit.synth.encoding import encode_file
from kneekit.synth.plan import Image, StudyPlan
from kneekit.synth.quirks.geometry import on_axial
from kneekit.synth.quirks.quirk import Change, Quirk, every_slice, first_study

INSIDE_THE_HEADER = 420  # bytes: past the file meta information, and before any UID of the study or series


def _spoil(place: int, damage: Callable[[bytes], bytes]) -> Change:
    """Each kind of damage has its own slice, so that they combine."""

    def edit(images: list[Image]) -> None:
        images[place].counted, images[place].damage = False, damage

    return on_axial(edit)


def _as_encoded(content: bytes) -> bytes:
    """Counts a file as damaged whose fault is already in its header or its pixels."""
    return content


def _half_the_rows(images: list[Image]) -> None:
    images[5].pixels = images[5].pixels[: len(images[5].pixels) // 2]
    images[5].counted, images[5].damage = False, _as_encoded


def _absurd(content: bytes) -> bytes:
    for element in (0x0010, 0x0011):  # Rows and Columns
        value = content.index(struct.pack("<HH2sH", 0x0028, element, b"US", 2)) + 8
        content = content[:value] + b"\xff\xff" + content[value + 2 :]
    return content


def _countless_frames(images: list[Image]) -> None:
    header = images[1].header | {"NumberOfFrames": 19_999}
    images[1].counted = False
    images[1].damage = lambda _: encode_file(header, np.zeros((1, 2, 2), np.uint16), "rle")


def _matrix_understated(images: list[Image]) -> None:
    for image in images:
        image.header |= {keyword: image.header[keyword] * 4 // 5 for keyword in ("Rows", "Columns")}
        image.counted, image.damage = False, _as_encoded


def _all_cut_short(images: list[Image]) -> None:
    for image in images:
        image.counted, image.damage = False, lambda content: content[:-1000]


def _cut_in_header(content: bytes) -> bytes:
    return content[:INSIDE_THE_HEADER]


def _ruin(image: Image) -> None:
    image.counted, image.damage = False, _cut_in_header


def _thigh(plan: StudyPlan) -> None:
    plan.subject = plan.subject._replace(is_knee=False, severities=(0.0,) * len(plan.subject.severities))
    plan.set_in_every_header({"BodyPartExamined": "THIGH", "StudyDescription": "MR THIGH"})


def _one_file(name: str, summary: str, change: Change, needs: str = "") -> Quirk:
    return Quirk(name, summary, change, needs=f"classic duplicates axial {needs}", flag="required")


QUIRKS = (
    _one_file("truncated-file", "One axial file ends inside its pixels", _spoil(3, lambda content: content[:-1000])),
    _one_file("truncated-header", "One axial file ends inside its header", _spoil(0, _cut_in_header)),
    _one_file("empty-file", "One axial file has no bytes", _spoil(9, lambda content: b"")),
    _one_file(
        "half-pixel-data",
        "One axial file is well formed, but holds half its pixels",
        on_axial(_half_the_rows),
        "syntax",
    ),
    _one_file("absurd-size", "One axial header claims 65,535 by 65,535 pixels", _spoil(7, _absurd), "syntax"),
    Quirk(
        "countless-frames",
        "One axial file of under 2 KB claims 19,999 RLE frames",
        on_axial(_countless_frames),
        "axial",
        "classic syntax",
        flag="required",
    ),
    Quirk(
        "excess-pixel-data",
        "Every axial file holds a quarter more rows and columns than its header says",
        on_axial(_matrix_understated),
        "axial",
        "classic syntax protocol",
        flag="required",
    ),
    Quirk(
        "truncated-series",
        "Every axial file ends inside its pixels",
        on_axial(_all_cut_short),
        "axial",
        "classic syntax protocol",
        flag="required",
    ),
    Quirk(
        "bad-study",
        "Every file of one study ends inside its header",
        every_slice(_ruin),
        needs="export",
        flag="required",
        strikes=first_study,
    ),
    Quirk(
        "not-a-knee",
        "One study shows the middle of a thigh, and its headers say so",
        _thigh,
        needs="export",
        flag="required",
        strikes=first_study,
    ),
)
