"""A small tag scanner for plain little-endian files, far cheaper than a general parser.

It steps over elements by their lengths and reads only a few blocks of the file. It never allocates by a length from
the file, and every step moves forward. Whatever it does not fully understand it leaves to pydicom, its test oracle.
"""

import os
import re
import struct
from typing import BinaryIO

from kneekit.dicom import tags
from kneekit.dicom.payload import UNDEFINED_LENGTH, measure_payload
from kneekit.dicom.tags import EXPLICIT_LITTLE, IMPLICIT_LITTLE, MAX_VALUE_BYTES, WANTED, Elements, RawFile

BLOCK_BYTES = 8192  # holds most headers whole; vendors' large private elements are stepped over, not read
MAX_NESTING = 16


def _stored(tag: int) -> int:
    """A tag as its four bytes read in one little-endian word, which saves splitting each into group and element."""
    return (tag & 0xFFFF) << 16 | tag >> 16


_KEYWORDS = {_stored(tag): keyword for keyword, tag in WANTED.items()}
_PIXEL_DATA = _stored(0x7FE00010)
_ITEM, _ITEM_END, _SEQUENCE_END = _stored(0xFFFEE000), _stored(0xFFFEE00D), _stored(0xFFFEE0DD)
_REAL_WORLD = _stored(tags.REAL_WORLD_SEQUENCE)
_FOR_PYDICOM = {
    _stored(tag)
    for tag in (tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS, tags.MODALITY_LUT_SEQUENCE, tags.SIEMENS_SEQUENCE)
}
_SPECIAL = {*_KEYWORDS, _PIXEL_DATA, _REAL_WORLD, *_FOR_PYDICOM}
# The intercept and the slope of a real-world mapping lie side by side. Each is a tag, a length of 8 and a number.
_REAL_WORLD_LINE = re.compile(
    rb"\x40\x00\x24\x92(?:FD\x08\x00|\x08\0\0\0)(.{8})\x40\x00\x25\x92(?:FD\x08\x00|\x08\0\0\0)(.{8})", re.DOTALL
)

_SHORT_VRS = frozenset(
    int.from_bytes(vr, "little") for vr in b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split()
)
_LONG_VRS = frozenset(int.from_bytes(vr, "little") for vr in b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SQ = int.from_bytes(b"SQ", "little")
_COMPRESSED_SYNTAXES = ("1.2.840.10008.1.2.4.", "1.2.840.10008.1.2.5")

_explicit = struct.Struct("<IHH").unpack_from
_implicit = struct.Struct("<II").unpack_from
_word = struct.Struct("<I").unpack_from


class _NotPlainError(Exception):
    """The file is for pydicom to read, or to refuse."""


def scan_file(file: BinaryIO) -> RawFile | None:
    """The wanted elements of a single-frame file, or None to leave it to pydicom."""
    try:
        return _scan(file)
    except (_NotPlainError, struct.error):
        return None


def _scan(file: BinaryIO) -> RawFile:
    size = os.fstat(file.fileno()).st_size
    block = _read(file, 0)
    if block[128:140] != b"DICM\x02\x00\x00\x00UL\x04\x00":
        raise _NotPlainError
    body = 144 + _word(block, 140)[0]
    elements = _file_meta(block, body)
    syntax = elements.get("TransferSyntaxUID", b"").rstrip(b"\0 ").decode("latin-1")
    compressed = syntax.startswith(_COMPRESSED_SYNTAXES)
    if not compressed and syntax not in (EXPLICIT_LITTLE, IMPLICIT_LITTLE):
        raise _NotPlainError
    offset, length = _dataset(file, block, body, syntax != IMPLICIT_LITTLE, elements)
    if compressed != (length == UNDEFINED_LENGTH):
        raise _NotPlainError
    return RawFile([elements], measure_payload(file, offset, length, size))


def _read(file: BinaryIO, offset: int, count: int = BLOCK_BYTES) -> bytes:
    file.seek(offset)
    return file.read(count)


def _file_meta(block: bytes, end: int) -> Elements:
    elements, at = {}, 144
    while at < end:
        tag, vr, length = _explicit(block, at)
        at += 8
        if vr in _LONG_VRS:
            length, at = _word(block, at)[0], at + 4
        elif vr not in _SHORT_VRS:
            raise _NotPlainError
        if tag & 0xFFFF != 2:
            raise _NotPlainError
        if tag in _KEYWORDS:
            elements[_KEYWORDS[tag]] = block[at : at + length]
        at += length
    if at != end or _word(block, end)[0] & 0xFFFF <= 2:
        raise _NotPlainError
    return elements


def _dataset(file: BinaryIO, block: bytes, at: int, explicit: bool, elements: Elements) -> tuple[int, int]:
    """Collect the wanted top-level elements, and return the offset and stated length of the pixel data.

    This is the hot loop of caching, hence one flat function. ``at`` counts from ``base``, where ``block`` was read.
    """
    base, limit, depth, vr = 0, len(block) - 12, 0, _SQ
    if not explicit and block[at + 4 : at + 6].isalpha():  # explicit elements behind a header that says implicit
        raise _NotPlainError
    while True:
        if at > limit:
            base, at = base + at, 0
            block = _read(file, base)
            limit = len(block) - 12
        if explicit:
            tag, vr, length = _explicit(block, at)
            if vr in _SHORT_VRS and not depth:
                at += 8
                if tag not in _SPECIAL:
                    at += length
                    continue
            elif depth and tag & 0xFFFF == 0xFFFE:
                length, at = _word(block, at + 4)[0], at + 8
            elif vr in _LONG_VRS:
                length, at = _word(block, at + 8)[0], at + 12
            elif vr in _SHORT_VRS:
                at += 8
            else:
                raise _NotPlainError
        else:
            tag, length = _implicit(block, at)
            at += 8
            if tag not in _SPECIAL and length != UNDEFINED_LENGTH and tag & 0xFFFF != 0xFFFE:
                at += length
                continue

        if not depth and tag in _SPECIAL:
            if tag == _PIXEL_DATA:
                return base + at, length
            if tag == _REAL_WORLD:  # which Philips writes into every file
                elements |= _real_world_line(_read(file, base + at, min(length, MAX_VALUE_BYTES)))
                if length != UNDEFINED_LENGTH:
                    at += length
                elif vr == _SQ:
                    depth += 1
                else:
                    raise _NotPlainError
                continue
            if length > MAX_VALUE_BYTES or tag in _FOR_PYDICOM:
                raise _NotPlainError
            value = block[at : at + length]
            elements[_KEYWORDS[tag]] = value if len(value) == length else _read(file, base + at, length)
            at += length
        elif tag & 0xFFFF == 0xFFFE and (not depth or tag not in (_ITEM, _ITEM_END, _SEQUENCE_END)):
            raise _NotPlainError
        elif length == UNDEFINED_LENGTH:  # a sequence or an item, which ends at its delimiter
            depth += 1
            if depth > MAX_NESTING or (explicit and tag != _ITEM and vr != _SQ):
                raise _NotPlainError
        elif tag in (_ITEM_END, _SEQUENCE_END):
            depth -= 1
        else:
            at += length


def _real_world_line(sequence: bytes) -> Elements:
    line = _REAL_WORLD_LINE.search(sequence)
    if line is None:
        raise _NotPlainError
    return {"RealWorldValueIntercept": line[1], "RealWorldValueSlope": line[2]}
