"""Comparing a file's pixel data with what its header claims, in both directions and without decoding it."""

import struct
from dataclasses import replace
from typing import BinaryIO

from kneekit.dicom import tags
from kneekit.dicom.pixels import Encoding
from kneekit.dicom.tags import Codec, Payload
from kneekit.stacks.errors import ContradictionError, FileError
from kneekit.stacks.records import Grid

UNDEFINED_LENGTH = 0xFFFFFFFF
SAMPLE_BYTES = 512  # holds the part of a codec's header that gives the image's size
RLE_MAX_RATIO = 64  # two bytes stand for at most 128
SPARE_BYTES = 128  # some writers pad the pixel data to a round length
SPARE_SHARE = 0.02

_ITEM, _SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_JPEG, _JPEG_2000 = b"\xff\xd8\xff", b"\xff\x4f\xff\x51"
_JP2_BOX, _JPEG_XL = b"\0\0\0\x0cjP  ", (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_JPEG_FRAME_MARKERS = {
    **dict.fromkeys((0xC0, 0xC1, 0xC2), tags.JPEG_EXTENDED),
    0xC3: tags.JPEG_LOSSLESS,
    0xF7: tags.JPEG_LS,
}


def measure_payload(file: BinaryIO, offset: int, length: int, file_bytes: int) -> Payload:
    """What a file really holds of the pixel data that starts at ``offset`` and claims ``length``."""
    if length != UNDEFINED_LENGTH:
        return Payload(offset, length if offset + length <= file_bytes else max(0, file_bytes - offset))
    at, items, streams, start = offset, 0, 0, b""
    while len(sample := _read(file, at, 8 + SAMPLE_BYTES)) >= 8 and sample.startswith(_ITEM):
        (item_bytes,) = struct.unpack_from("<I", sample, 4)
        if items == 1:  # the first item is the table of offsets
            start = sample[8 : 8 + item_bytes]
        streams += bool(items) and sample.startswith((_JPEG, _JPEG_2000, _JP2_BOX), 8)
        at, items = at + 8 + item_bytes, items + 1
    if not sample.startswith(_SEQUENCE_END) or len(sample) < 8:
        return Payload(offset, 0, fragments=0)
    end = _read(file, max(offset, at - SAMPLE_BYTES), min(SAMPLE_BYTES, at - offset))
    return Payload(offset, at - offset, max(0, items - 1), streams, start, end)


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def checked_encoding(path: str, encoding: Encoding, grid: Grid, frames: int, payload: Payload) -> Encoding:
    """The encoding that the pixel data really has. Raises ``FileError`` unless it can hold exactly these frames."""
    needed = frames * grid.rows * grid.columns * encoding.bits_allocated // 8
    if payload.size == needed and payload.fragments is None and encoding.syntax in tags.NATIVE_SYNTAXES:
        return encoding
    if encoding.syntax not in tags.NATIVE_SYNTAXES and encoding.syntax not in tags.CODECS:
        raise FileError("has a transfer syntax that cannot be decoded", encoding.syntax)
    if payload.fragments is not None:
        return _checked_compressed(encoding, grid, frames, payload, needed)
    if payload.size < needed:
        with open(path, "rb") as file:  # noqa: PTH123
            start = _read(file, payload.offset, SAMPLE_BYTES)
        if start.startswith(_ITEM) or _stream_header(start):
            raise FileError("holds a compressed stream, such as JPEG 2000, where it declares uncompressed pixels")
        raise FileError(f"is cut short: it holds {payload.size} of its {needed} bytes of pixels")
    if not _is_padding(payload.size - needed, needed, grid):
        raise ContradictionError(
            f"holds {payload.size} bytes of pixels, where its rows, columns and frames call for {needed}"
        )
    return encoding if encoding.syntax in tags.NATIVE_SYNTAXES else replace(encoding, syntax=tags.EXPLICIT_LITTLE)


def _is_padding(spare: int, needed: int, grid: Grid) -> bool:
    """Whether bytes beyond the last pixel are too few to be pixels, or cannot be whole columns."""
    return spare <= 1 or (spare <= SPARE_SHARE * needed and (spare <= SPARE_BYTES or spare % grid.rows != 0))


def _checked_compressed(encoding: Encoding, grid: Grid, frames: int, payload: Payload, needed: int) -> Encoding:
    if not payload.fragments:
        raise FileError("is cut short: its compressed pixels do not end")
    if payload.fragments < frames:
        raise FileError(f"claims {frames} frames but holds at most {payload.fragments}")
    if payload.streams > frames:
        raise ContradictionError(f"claims {frames} frames but holds {payload.streams}")
    declared = tags.CODECS.get(encoding.syntax)
    header = _stream_header(payload.start)
    if header is None and declared is None:
        raise FileError("holds compressed pixels of an unknown kind, where it declares uncompressed ones")
    if header is None and declared is Codec.RLE and payload.size * RLE_MAX_RATIO < needed:
        raise FileError(f"is cut short: {payload.size} bytes of RLE cannot hold its {needed} bytes of pixels")
    if header is None and declared is not Codec.RLE and frames == 1 and not payload.start.startswith(_JPEG):
        raise FileError(f"is damaged: its pixels are no {declared} stream")

    syntax, shape = header or (encoding.syntax, None)
    if shape and shape != (grid.rows, grid.columns):
        held = f"{shape[0]} by {shape[1]}"
        raise FileError(f"is damaged: it claims {grid.rows} by {grid.columns} pixels, and its stream holds {held}")
    codec = tags.CODECS[syntax]
    if frames == 1 and codec not in (Codec.RLE, Codec.JPEG_XL) and tags.lacks_end_marker(payload.end):
        raise FileError("is damaged: its compressed stream is cut short")
    return encoding if codec is declared else replace(encoding, syntax=syntax)


def _stream_header(start: bytes) -> tuple[str, tuple[int, int] | None] | None:
    """A transfer syntax that decodes the stream which starts so, and its rows and columns if they are in sight."""
    if start.startswith((_JPEG_2000, _JP2_BOX)):
        at = start.find(_JPEG_2000)
        if not 0 <= at <= len(start) - 24:
            return tags.JPEG_2000, None
        right, bottom, left, top = struct.unpack_from(">4I", start, at + 8)
        return tags.JPEG_2000, (bottom - top, right - left)
    if start.startswith(_JPEG_XL):
        return tags.JPEG_XL, None
    at = 2
    while start.startswith(_JPEG) and at + 9 <= len(start) and start[at] == 0xFF:
        marker, length, _precision, rows, columns = struct.unpack_from(">BHBHH", start, at + 1)
        if marker in _JPEG_FRAME_MARKERS:
            return _JPEG_FRAME_MARKERS[marker], (rows, columns) if rows else None
        at += 2 + length
    return None
