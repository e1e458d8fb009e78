"""Reading a header by its likeness to another. The files of a series differ in a dozen of their hundreds of elements.

One file of a series is scanned, and becomes a pattern: stretches of bytes, with a gap for each value that may vary.
A file that has exactly those stretches would be scanned in the same way, so only its gaps need be looked at. Any other
file is scanned in full. What is remembered thus decides how quickly a file is read, and never what is found in it.
"""

import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO, TypeAlias

from kneekit.dicom import tags
from kneekit.dicom.elements import BLOCK_BYTES, PIXEL_DATA, Element, length_bytes
from kneekit.dicom.payload import UNDEFINED_LENGTH, measure_payload
from kneekit.dicom.scanner import META_START, SEQUENCES_READ, Scan, scan_file
from kneekit.dicom.tags import KEYWORDS, RawFile, little_endian

MAX_SERIES = 256  # then all is forgotten, so that memory stays flat and one odd series does not slow the rest for good
LONG_VALUE_BYTES = 256  # a longer value is a vendor's block, which is cheaper to step over than to compare

_SLACK_BYTES = 4 + LONG_VALUE_BYTES  # after a stretch: room for a length and a wanted value
_PREAMBLE_BYTES = 128  # may hold anything
_META_LENGTH, _META_INSTANCE_UID = 0x00020000, 0x00020003
_ALWAYS_VARYING = frozenset(
    {_META_LENGTH, _META_INSTANCE_UID, PIXEL_DATA}
    | {tags.WANTED[keyword] for keyword in ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")}
)
_NEVER_VARYING = SEQUENCES_READ | {tags.WANTED["TransferSyntaxUID"]}  # these decide how the rest is read
_SERIES_TAGS = (b"\x20\x00\x0e\x00", b"\x00\x20\x00\x0e")  # SeriesInstanceUID, in each byte order
_LENGTHS = {
    (order, width): struct.Struct(order + code).unpack_from for order in "<>" for width, code in ((2, "H"), (4, "I"))
}


_Gap: TypeAlias = tuple[bytes, int, Callable[[bytes, int], tuple[int]], int, str | None]
"""A value that may vary: the stretch from the gap before up to its length, and that stretch's size; what reads the
length, and the length's size; and its keyword, if it is wanted. A plain tuple, because those unpack fastest."""


class _Pattern:
    """What the files of a series have in common. Its last gap is the pixel data."""

    def __init__(self, scan: Scan, varying: set[int]) -> None:
        self.elements = scan.raw.frames[0]
        self._compressed = scan.body[-1][3] == UNDEFINED_LENGTH
        self._gaps: list[_Gap] = []
        start = _PREAMBLE_BYTES
        for order, elements in (("<", scan.meta), (scan.header.order, scan.body)):
            for (tag, vr, at, length, _), is_top in _varying_values(elements, varying):
                width, keyword = length_bytes(vr), KEYWORDS.get(tag) if is_top else None
                stretch = scan.header.data[start : at - width]
                self._gaps.append((stretch, len(stretch), _LENGTHS[order, width], width, keyword))
                start = at + length
        keywords = {keyword for *_, keyword in self._gaps if keyword}
        self._telling = keywords - tags.PER_FRAME.keys()
        self._swapped = tags.BINARY.keys() & keywords if scan.header.order == ">" else ()

    def read(self, file: BinaryIO, block: bytes, file_bytes: int) -> RawFile | None:
        """What a scan would find in the file that starts with ``block``; None if it does not fit the pattern.

        This is the hot loop of reading headers. ``at`` counts from ``base``, where ``block`` was read.
        """
        elements = self.elements.copy()
        base, at, length = 0, _PREAMBLE_BYTES, 0
        limit = len(block) - _SLACK_BYTES
        for stretch, stretch_bytes, length_at, width, keyword in self._gaps:
            at += length
            if at + stretch_bytes > limit:
                base, at = base + at, 0
                file.seek(base)
                block = file.read(max(stretch_bytes + _SLACK_BYTES, BLOCK_BYTES))
                if len(block) < stretch_bytes + width:
                    return None
                limit = len(block) - _SLACK_BYTES
            if not block.startswith(stretch, at):
                return None
            at += stretch_bytes
            (length,) = length_at(block, at)
            at += width
            if keyword:
                if length > LONG_VALUE_BYTES:
                    return None
                elements[keyword] = block[at : at + length]
        if self._compressed != (length == UNDEFINED_LENGTH) or base + at > file_bytes:
            return None
        for keyword in self._swapped:
            elements[keyword] = little_endian(keyword, elements[keyword])
        kin = (self, *map(elements.get, self._telling))
        return RawFile([elements], measure_payload(file, base + at, length, file_bytes), None, kin)

    def differences(self, scan: Scan) -> set[int]:
        """The tags of a sibling's values that are not in the stretches."""
        known, data = b"".join(stretch for stretch, *_ in self._gaps), scan.header.data
        values = _values([*scan.meta, *scan.body[:-1]])
        return {tag for tag, _, at, length, _ in values if data[at - 8 : at + length] not in known}


def _values(elements: list[Element]) -> Iterator[Element]:
    """The elements, at any depth, that a scan steps over by their length and does not look into."""
    for element in elements:
        if element[0] not in _NEVER_VARYING:
            yield from (element,) if element[4] is None else _values(element[4])


def _varying_values(elements: list[Element], varying: set[int]) -> Iterator[tuple[Element, bool]]:
    """Those that get a gap, and whether each is of the top level. A wanted tag in a sequence is not the image's own."""
    for element in elements:
        tag, _, _, length, parts = element
        may_vary = tag in varying or (length > LONG_VALUE_BYTES and tag not in KEYWORDS)
        if parts is None:
            if may_vary and tag not in _NEVER_VARYING:
                yield element, True
        elif tag not in _NEVER_VARYING:
            yield from ((inner, False) for inner, _ in _varying_values(parts, varying))


class SiblingScanner:
    """Scans files, and remembers the patterns of the latest series. Threads may share one."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._latest: _Pattern | None = None
        self._patterns: dict[bytes, _Pattern] = {}
        self._varying = set(_ALWAYS_VARYING)

    def read(self, file: BinaryIO, file_bytes: int) -> RawFile | None:
        """The wanted elements of a file that has just been opened, or None to leave it to pydicom."""
        block, latest = file.read(BLOCK_BYTES), self._latest
        if latest and (raw := latest.read(file, block, file_bytes)):
            return raw
        series = _likely_series(block)
        pattern = self._patterns.get(series)
        if pattern and pattern is not latest and (raw := pattern.read(file, block, file_bytes)):
            self._latest = pattern
            return raw
        scan = scan_file(file, file_bytes)
        if scan is None:
            return None
        if not scan.overruled:  # else a gap would put the top level's value back
            self._learn(series, scan, pattern)
        return scan.raw

    def _learn(self, series: bytes, scan: Scan, earlier: _Pattern | None) -> None:
        if len(self._patterns) >= MAX_SERIES:
            self._forget()
        if earlier and earlier.elements.get("SeriesInstanceUID") == scan.raw.frames[0].get("SeriesInstanceUID"):
            self._varying |= earlier.differences(scan)
        self._latest = self._patterns[series] = _Pattern(scan, self._varying)


def _likely_series(block: bytes) -> bytes:
    """The series UID, if it is the first thing to look like one. It only chooses which pattern is tried."""
    for tag in _SERIES_TAGS:
        if (at := block.find(tag, META_START)) >= 0:
            uid = block[at + 8 : at + 72]
            return uid[: len(uid) - len(uid.lstrip(b"0123456789."))]
    return b""
