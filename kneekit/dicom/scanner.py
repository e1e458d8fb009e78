"""The fast reader of headers: classic and enhanced files, in either byte order.

Whatever it does not fully understand it leaves to pydicom, in ``fallback``, which is also its test oracle.
"""

import struct
from typing import BinaryIO, NamedTuple

from kneekit.dicom import tags
from kneekit.dicom.elements import BLOCK_BYTES, Element, Header, NotPlainError
from kneekit.dicom.payload import UNDEFINED_LENGTH, measure_payload
from kneekit.dicom.tags import (
    EXPLICIT_BIG,
    EXPLICIT_LITTLE,
    IMPLICIT_LITTLE,
    KEYWORDS,
    MAX_VALUE_BYTES,
    Elements,
    RawFile,
    little_endian,
)

META_START = 132
_META_OPENING = b"DICM\x02\x00\x00\x00UL\x04\x00"  # the first element gives the length of the others
_COMPRESSED_SYNTAXES = ("1.2.840.10008.1.2.4.", "1.2.840.10008.1.2.5")
_PRIVATE_GROUP = 0x10000  # the bit of a tag that makes its group odd

SEQUENCES_READ = frozenset(
    {tags.REAL_WORLD_SEQUENCE, tags.SIEMENS_SEQUENCE, tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS}
    | {tags.MODALITY_LUT_SEQUENCE}
)
"""The sequences whose content matters. All others are stepped over."""


class Scan(NamedTuple):
    """What was found in a file, and where."""

    raw: RawFile
    header: Header
    meta: list[Element]
    body: list[Element]
    overruled: bool
    """Whether a sequence has had the last word on an element of the top level, or may have."""


def scan_file(file: BinaryIO, file_bytes: int) -> Scan | None:
    """The wanted elements of a file, or None to leave it to pydicom."""
    try:
        return _scan(file, file_bytes)
    except (NotPlainError, struct.error):
        return None


def _scan(file: BinaryIO, file_bytes: int) -> Scan:
    file.seek(0)
    block = file.read(BLOCK_BYTES)
    if not block.startswith(_META_OPENING, 128):
        raise NotPlainError
    body_start = 144 + struct.unpack_from("<I", block, 140)[0]
    if struct.unpack_from("<H", block, body_start)[0] in (0, 2):  # a command or a meta element, past the stated end
        raise NotPlainError
    header = Header(file, file_bytes, block, "<", explicit=True)
    meta = header.between(META_START, body_start)
    if any(tag >> 16 != 2 for tag, *_ in meta):
        raise NotPlainError
    common = _wanted(header, meta)

    syntax = common.get("TransferSyntaxUID", b"").rstrip(b"\0 ").decode("latin-1")
    compressed = syntax.startswith(_COMPRESSED_SYNTAXES)
    if not compressed and syntax not in (EXPLICIT_LITTLE, IMPLICIT_LITTLE, EXPLICIT_BIG):
        raise NotPlainError
    if syntax == IMPLICIT_LITTLE and block[body_start + 4 : body_start + 6].isalpha():  # explicit, whatever it says
        raise NotPlainError
    order = ">" if syntax == EXPLICIT_BIG else "<"
    header = Header(file, file_bytes, block, order, explicit=syntax != IMPLICIT_LITTLE)
    body = header.up_to_pixels(body_start)
    _, _, offset, length, _ = body[-1]
    if compressed != (length == UNDEFINED_LENGTH):
        raise NotPlainError

    common |= _wanted(header, body)
    nested, per_frame = _from_sequences(header, body)
    frames = [common | nested | own for own in per_frame or [{}]]
    overruled = bool(per_frame or nested.keys() & common.keys())
    return Scan(RawFile(frames, measure_payload(file, offset, length, file_bytes)), header, meta, body, overruled)


def _from_sequences(header: Header, body: list[Element]) -> tuple[Elements, list[Elements]]:
    """What the sequences say of all the frames, and of each."""
    sequences = {element[0]: element for element in body if element[0] in SEQUENCES_READ}
    if tags.MODALITY_LUT_SEQUENCE in sequences:
        raise NotPlainError
    common: Elements = {}
    for tag in (tags.REAL_WORLD_SEQUENCE, tags.SIEMENS_SEQUENCE):
        if tag in sequences:
            common |= _first_item(header, sequences[tag])
    shared, per_frame = (
        [_group(header, item) for item in header.items(sequences[tag])] if tag in sequences else []
        for tag in (tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS)
    )
    for group in shared:
        common |= group
    return common, per_frame


def _group(header: Header, item: Element) -> Elements:
    """The elements of a functional group's public sequences. Philips repeats them, differently, in a private one."""
    elements: Elements = {}
    for sequence in header.inside(item):
        if not sequence[0] & _PRIVATE_GROUP or sequence[0] == tags.SIEMENS_SEQUENCE:
            elements |= _first_item(header, sequence)
    return elements


def _first_item(header: Header, sequence: Element) -> Elements:
    """From a vendor's sequence, only the vendor's own elements are taken."""
    items = header.items(sequence)
    elements = _wanted(header, header.inside(items[0])) if items else {}
    if sequence[0] == tags.SIEMENS_SEQUENCE:
        return {keyword: value for keyword, value in elements.items() if keyword in tags.PRIVATE}
    return elements


def _wanted(header: Header, elements: list[Element]) -> Elements:
    wanted = {}
    for tag, vr, at, length, parts in elements:
        if tag in KEYWORDS:
            if length > MAX_VALUE_BYTES or parts is not None or vr == b"SQ":
                raise NotPlainError
            keyword, value = KEYWORDS[tag], header.data[at : at + length]
            wanted[keyword] = value if header.order == "<" else little_endian(keyword, value)
    return wanted
