"""A checksum inside a page or a picture, by which kneekit later knows that it wrote the file and nobody changed it."""

import hashlib
import re
import struct
import zlib

_PNG_START, _PNG_END_BYTES, _PDF_START = b"\x89PNG", 12, b"%PDF"
_SEAL = re.compile(rb"kneekit sha256 [0-9a-f]{64}")
_SEAL_WITHIN_BYTES = 256  # of the file's end


def sealed(content: bytes) -> bytes:
    """HTML, SVG, PDF or PNG with its own checksum added, as a comment of that format."""
    seal = _comment(content, b"kneekit sha256 " + hashlib.sha256(content).hexdigest().encode())
    place = _place(content)
    return content[:place] + seal + content[place:]


def is_sealed(content: bytes) -> bool:
    """Whether this is exactly what :func:`sealed` returned."""
    found = _SEAL.search(content[-_SEAL_WITHIN_BYTES:])
    if found is None:
        return False
    end = _place(content)
    start = end - len(_comment(content, found[0]))
    return sealed(content[:start] + content[end:]) == content


def _place(content: bytes) -> int:
    """Where the seal goes: at the end, or before the chunk that must end a PNG."""
    return len(content) - _PNG_END_BYTES if content.startswith(_PNG_START) else len(content)


def _comment(content: bytes, text: bytes) -> bytes:
    if content.startswith(_PNG_START):
        data = b"Comment\0" + text
        return struct.pack(">I", len(data)) + b"tEXt" + data + struct.pack(">I", zlib.crc32(b"tEXt" + data))
    return b"%" + text + b"\n" if content.startswith(_PDF_START) else b"<!-- " + text + b" -->\n"
