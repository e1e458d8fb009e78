"""Headers and pixels to DICOM files, as bytes (PS3.5 and PS3.10).

Encoded elements are remembered, so a slice costs only the few elements in which it differs from its neighbour. That
is some fifty times quicker than building a pydicom dataset for each file. The tests read everything back with pydicom.
"""

import hashlib
import struct
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Private(NamedTuple):
    """An element that the public dictionary does not hold."""

    tag: int
    vr: str


Header: TypeAlias = dict[str | Private, Any]
"""Values by keyword. Several values are a tuple, a sequence is a list of headers, and None leaves the element out."""

SYNTAXES = {
    "explicit": "1.2.840.10008.1.2.1",
    "implicit": "1.2.840.10008.1.2",
    "big-endian": "1.2.840.10008.1.2.2",
    "deflated": "1.2.840.10008.1.2.1.99",
    "rle": "1.2.840.10008.1.2.5",
    "jpeg-lossless": "1.2.840.10008.1.2.4.70",
    "jpeg-ls": "1.2.840.10008.1.2.4.80",
    "jpeg-2000": "1.2.840.10008.1.2.4.90",
}
# What only quirks write: the transfer syntax that the file declares, and how its frames are really coded.
_RARE_SYNTAXES = {
    "jpeg-xl": ("1.2.840.10008.1.2.4.110", "jpeg-xl"),
    "jpeg-padded": (SYNTAXES["jpeg-lossless"], "jpeg-lossless"),
    "jpeg-2000-padded": (SYNTAXES["jpeg-2000"], "jpeg-2000"),
    "jpeg-2000-undeclared": (SYNTAXES["explicit"], "jpeg-2000"),
    "proprietary": ("1.2.752.24.3.7.6", "proprietary"),  # the UID of one archive's own compression
}
_COMPRESSED = ("rle", "jpeg-lossless", "jpeg-ls", "jpeg-2000", "jpeg-xl", "proprietary")
_PADDED_TO_BYTES = {"jpeg-padded": 512, "jpeg-2000-padded": 512}  # as from a writer that saves its whole buffer

_UID_ROOT = "1.2.826.0.1.3680043.8.498."  # pydicom's, which it offers for generated UIDs
_BINARY = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
_LONG_VRS = ("OB", "OW", "SQ", "UN", "UT")
_UNDEFINED = 0xFFFFFFFF
_ITEM, _ITEM_END, _SEQUENCE_END, _PIXEL_DATA = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD, 0x7FE00010


def uid(*key: object) -> str:
    """A 64-character UID that depends on the key alone, and whose order says nothing about it."""
    number = int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=16).digest())
    return f"{_UID_ROOT}{10**37 + number % (9 * 10**37)}"


@lru_cache(maxsize=1024)
def _look_up(key: str | Private) -> tuple[int, str]:
    if isinstance(key, Private):
        return key
    from pydicom.datadict import dictionary_VR, keyword_dict

    return keyword_dict[key], dictionary_VR(keyword_dict[key])[:2]


def _opening(tag: int, vr: str, length: int, syntax: str) -> bytes:
    order = ">" if syntax == "big-endian" else "<"
    if syntax == "implicit" or not vr:
        return struct.pack(f"{order}HHI", tag >> 16, tag & 0xFFFF, length)
    return struct.pack(
        order + ("HH2s2xI" if vr in _LONG_VRS else "HH2sH"), tag >> 16, tag & 0xFFFF, vr.encode(), length
    )


@lru_cache(maxsize=4096)
def _element(key: str | Private, value: Any, syntax: str) -> tuple[int, bytes]:
    tag, vr = _look_up(key)
    values = value if isinstance(value, tuple) else (value,)
    order = ">" if syntax == "big-endian" else "<"
    if isinstance(value, bytes):
        body = value
    elif vr in _BINARY:
        body = struct.pack(f"{order}{len(values)}{_BINARY[vr]}", *values)
    elif vr == "AT":
        body = struct.pack(f"{order}HH", *divmod(_look_up(value)[0], 0x10000))
    else:  # adding zero turns -0.0 into 0.0, which the cache could not tell apart
        body = "\\".join(one if isinstance(one, str) else f"{one + 0.0:.10g}" for one in values).encode()
    if len(body) % 2:
        body += b"\0" if vr in ("UI", "OB") else b" "
    return tag, _opening(tag, vr, len(body), syntax) + body


def _sequence(key: str | Private, items: list[Header], syntax: str, delimited: bool) -> tuple[int, bytes]:
    def wrap(tag: int, vr: str, body: bytes, end: int) -> bytes:
        if delimited:
            return _opening(tag, vr, _UNDEFINED, syntax) + body + _opening(end, "", 0, syntax)
        return _opening(tag, vr, len(body), syntax) + body

    tag = _look_up(key)[0]
    body = b"".join(wrap(_ITEM, "", encode_header(item, syntax, delimited), _ITEM_END) for item in items)
    return tag, wrap(tag, "SQ", body, _SEQUENCE_END)


def encode_header(header: Mapping[str | Private, Any], syntax: str = "explicit", delimited: bool = False) -> bytes:
    """The elements in tag order. ``delimited`` sequences end with a marker in place of stating their length."""
    elements = [
        _sequence(key, value, syntax, delimited) if type(value) is list else _element(key, value, syntax)
        for key, value in header.items()
        if value is not None
    ]
    return b"".join([encoded for _, encoded in sorted(elements)])


def encode_as_unknown(items: list[Header]) -> bytes:
    """A sequence's value under the VR UN, which is always implicit and little endian (PS3.5 6.2.2)."""
    bodies = [encode_header(item, "implicit") for item in items]
    return b"".join(_opening(_ITEM, "", len(body), "implicit") + body for body in bodies)


def _declared_and_coded(syntax: str) -> tuple[str, str]:
    return _RARE_SYNTAXES[syntax] if syntax in _RARE_SYNTAXES else (SYNTAXES[syntax], syntax)


def _compress(frame: NDArray[np.integer], syntax: str, bits: int) -> bytes:
    import imagecodecs

    words = np.ascontiguousarray(frame).view(np.uint16)
    if syntax == "rle":  # high bytes, then low bytes, each row packed apart
        planes = [b"".join(map(imagecodecs.packbits_encode, (words >> shift).astype(np.uint8))) for shift in (8, 0)]
        high, low = (plane + b"\0" * (len(plane) % 2) for plane in planes)
        return struct.pack("<16I", 2, 64, 64 + len(high), *[0] * 13) + high + low
    if syntax == "proprietary":  # stands in for a codec that only its maker has
        return hashlib.shake_128(words.tobytes()).digest(words.size)
    spare = 16 - bits
    values = np.ascontiguousarray((frame << spare) >> spare)  # these codecs carry values, so spare bits cannot be set
    if syntax == "jpeg-2000":
        return bytes(imagecodecs.jpeg2k_encode(values, codecformat="j2k", reversible=True, bitspersample=bits))
    if syntax == "jpeg-xl":
        return bytes(imagecodecs.jpegxl_encode(values.view(np.uint16), lossless=True, effort=1, bitspersample=bits))
    if syntax == "jpeg-ls":
        stream = bytes(imagecodecs.jpegls_encode(values.view(np.uint16)))
        return stream[:2] + stream[stream.index(b"\xff\xf7") :]  # DICOM has no place for a SPIFF header
    return bytes(imagecodecs.jpeg8_encode(values.view(np.uint16), lossless=True, predictor=1, bitspersample=16))


def _pixel_data(frames: NDArray[np.integer], syntax: str, bits: int) -> bytes:
    _, codec = _declared_and_coded(syntax)
    if codec not in _COMPRESSED:
        body = frames.astype(frames.dtype.newbyteorder(">" if syntax == "big-endian" else "<"), copy=False).tobytes()
        return _opening(_PIXEL_DATA, "OW", len(body), syntax) + body
    streams = [_compress(frame, codec, bits) for frame in frames]
    padded = [stream + bytes(-len(stream) % _PADDED_TO_BYTES.get(syntax, 2)) for stream in streams]
    padded.insert(0, b"")  # an empty offset table comes first
    items = b"".join(_opening(_ITEM, "", len(stream), syntax) + stream for stream in padded)
    return _opening(_PIXEL_DATA, "OB", _UNDEFINED, syntax) + items + _opening(_SEQUENCE_END, "", 0, syntax)


def file_start(sop_class: str, sop_instance: str, syntax: str) -> bytes:
    """The preamble and the file meta information."""
    meta = encode_header(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": sop_class,
            "MediaStorageSOPInstanceUID": sop_instance,
            "TransferSyntaxUID": _declared_and_coded(syntax)[0],
            "ImplementationClassUID": f"{_UID_ROOT}1",
            "ImplementationVersionName": "KNEEKIT_SYNTH",
        }
    )
    return bytes(128) + b"DICM" + encode_header({"FileMetaInformationGroupLength": len(meta)}) + meta


def encode_file(header: Header, frames: NDArray[np.integer] | None, syntax: str, delimited: bool = False) -> bytes:
    """A whole file. ``frames`` holds 16-bit words, of shape (frames, rows, columns)."""
    body = encode_header(header, syntax, delimited)
    if frames is not None:
        body += _pixel_data(frames, syntax, header["BitsStored"])
    if syntax == "deflated":
        body = zlib.compress(body, 1, wbits=-zlib.MAX_WBITS)
        body += b"\0" * (len(body) % 2)
    return file_start(header["SOPClassUID"], header["SOPInstanceUID"], syntax) + body
