"""Stored bytes as text, tokens and numbers. An empty or malformed value is a missing one."""

import math
import struct
from functools import lru_cache

from kneekit.dicom.tags import BINARY, Elements


def ascii_text(elements: Elements, keyword: str) -> str:
    """A UID or a code."""
    return elements.get(keyword, b"").strip(b"\0 ").decode("latin-1")


def text(elements: Elements, keyword: str) -> str:
    """Free text, in the file's character set."""
    value = elements.get(keyword, b"").strip(b"\0 ")
    if value.isascii() and b"\x1b" not in value:
        return value.decode()
    from pydicom.charset import convert_encodings, decode_bytes

    character_sets = [name.strip() for name in ascii_text(elements, "SpecificCharacterSet").split("\\")]
    try:
        if character_sets == [""]:  # undeclared, and so not ASCII only by accident: UTF-8 if it decodes as that
            return value.decode()
        return decode_bytes(value, convert_encodings(character_sets), set())
    except (LookupError, ValueError):
        return value.decode("latin-1")


def tokens(elements: Elements, *keywords: str) -> frozenset[str]:
    """The values of coded elements, each whole, so that ``SAT_GEMS`` is never found by looking for ``SAT``."""
    values = (value.strip().upper() for keyword in keywords for value in ascii_text(elements, keyword).split("\\"))
    return frozenset(filter(None, values))


def numbers(value: bytes | None, count: int) -> tuple[float, ...] | None:
    """Exactly ``count`` finite decimal numbers."""
    if not value:
        return None
    try:
        parsed = tuple(map(float, value.rstrip(b"\0").replace(b",", b".").split(b"\\")))
    except ValueError:
        return None
    return parsed if len(parsed) == count and math.isfinite(sum(parsed)) else None


def number(elements: Elements, keyword: str) -> float | None:
    """An element's first number, whether it is stored as text or in binary."""
    value, code = elements.get(keyword), BINARY.get(keyword)
    if not value or not code:
        return decimal(value)
    try:
        result = float(struct.unpack_from(f"<{code}", value)[0])
    except struct.error:
        return None
    return result if math.isfinite(result) else None


@lru_cache(maxsize=1024)
def decimal(value: bytes | None) -> float | None:
    """The first number of a value that is stored as text. Most come again and again, and so are remembered."""
    try:
        result = float((value or b"").partition(b"\\")[0].rstrip(b"\0").replace(b",", b"."))
    except ValueError:
        return None
    return result if math.isfinite(result) else None
