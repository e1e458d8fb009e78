"""Stepping over a header's elements by their lengths, which is far cheaper than a general parser.

Every step moves forward, and no more is read than the file holds. Whatever is not fully understood raises
``NotPlainError``, and is left to pydicom.
"""

import struct
from typing import BinaryIO, TypeAlias

from kneekit.dicom.payload import UNDEFINED_LENGTH

BLOCK_BYTES = 8192  # holds most headers whole
MAX_HEADER_BYTES = 32 * 2**20  # the functional groups of several thousand frames
MAX_NESTING = 16

PIXEL_DATA = 0x7FE00010
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_DELIMITER_GROUP = 0xFFFE
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_NO_VR = b""  # of an item, and of every element in an implicit file

Element: TypeAlias = tuple[int, bytes, int, int, "list[Element] | None"]
"""Its tag, its VR, where its value starts, and its length. Last come its parts, if it ends at a delimiter."""


class NotPlainError(Exception):
    """The file is for pydicom to read, or to refuse."""


class Header:
    """The start of a file, which is read as far as it is walked. ``order`` is ``<`` or ``>``, as in ``struct``."""

    def __init__(self, file: BinaryIO, file_bytes: int, start: bytes, order: str, *, explicit: bool) -> None:
        self.data = start
        self.order = order
        self._file = file
        self._file_bytes = file_bytes
        self._explicit = explicit
        self._opening = struct.Struct(f"{order}HH2sH").unpack_from
        self._word = struct.Struct(f"{order}I").unpack_from
        self._item_tag = struct.pack(f"{order}HH", *divmod(_ITEM, 0x10000))

    def between(self, start: int, end: int) -> list[Element]:
        """The elements that fill a stretch exactly."""
        return self._walk(start, end, None, 0)[0]

    def up_to_pixels(self, start: int) -> list[Element]:
        """The elements of the top level. The last is the pixel data, with the length that it claims."""
        return self._walk(start, MAX_HEADER_BYTES, PIXEL_DATA, 0)[0]

    def items(self, sequence: Element) -> list[Element]:
        """A sequence's items; none for an element that is no sequence."""
        _, vr, at, length, items = sequence
        if items is None:
            if vr != b"SQ" and not self.data.startswith(self._item_tag, at, at + length):
                return []
            if vr not in (b"SQ", _NO_VR):  # an archive has stored it as plain bytes, in some other syntax
                raise NotPlainError
            items = self._walk(at, at + length, None, 0, of_items=True)[0]
        return items

    def inside(self, item: Element) -> list[Element]:
        """An item's elements."""
        _, _, at, length, elements = item
        return self.between(at, at + length) if elements is None else elements

    def _walk(
        self, at: int, end: int, last: int | None, depth: int, *, of_items: bool = False
    ) -> tuple[list[Element], int]:
        """The elements from ``at`` to ``end``, or to the tag ``last`` if that is given, and where they stop."""
        if depth > MAX_NESTING:
            raise NotPlainError
        elements: list[Element] = []
        data, explicit, opening = self.data, self._explicit, self._opening
        usual_vrs = _SHORT_VRS if explicit and not of_items else ()
        while at < end:
            if at + 12 > len(data):
                data = self._read_past(at)
            group, number, vr, length = opening(data, at)
            tag = group << 16 | number
            at += 8
            if vr in usual_vrs and tag < PIXEL_DATA:  # nine elements in ten
                elements.append((tag, vr, at, length, None))
                at += length
                continue
            if group == _DELIMITER_GROUP or not explicit:
                vr, (length,) = _NO_VR, self._word(data, at - 4)
            elif vr not in _SHORT_VRS:
                if vr not in _LONG_VRS:
                    raise NotPlainError
                (length,) = self._word(data, at)
                at += 4
            if tag == last:
                if tag == PIXEL_DATA:
                    elements.append((tag, vr, at, length, None))
                return elements, at
            if (tag != _ITEM) if of_items else (group == _DELIMITER_GROUP):
                raise NotPlainError
            if length != UNDEFINED_LENGTH:
                elements.append((tag, vr, at, length, None))
                at += length
            elif vr in (b"SQ", _NO_VR):
                delimiter = _ITEM_END if of_items else _SEQUENCE_END
                parts, after = self._walk(at, MAX_HEADER_BYTES, delimiter, depth + 1, of_items=not of_items)
                elements.append((tag, vr, at, after - at, parts))
                at, data = after, self.data
            else:
                raise NotPlainError
        if at != end or last is not None:
            raise NotPlainError
        return elements, at

    def _read_past(self, at: int) -> bytes:
        """At least as much again, so that a long header takes few reads."""
        if at >= self._file_bytes:
            raise NotPlainError
        self._file.seek(len(self.data))
        self.data += self._file.read(max(len(self.data), at + BLOCK_BYTES - len(self.data)))
        return self.data


def length_bytes(vr: bytes) -> int:
    """The width of the length that stands just before a value."""
    return 2 if vr in _SHORT_VRS else 4
