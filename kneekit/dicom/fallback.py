"""The general reader, through pydicom: deflated files, lookup tables, and whatever else the scanner declines."""

import io
import os
import struct
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.values import convert_SQ

from kneekit.dicom import tags
from kneekit.dicom.payload import measure_payload
from kneekit.dicom.tags import (
    BINARY,
    DEFLATED,
    EXPLICIT_BIG,
    EXPLICIT_LITTLE,
    IMPLICIT_LITTLE,
    KEYWORDS,
    MAX_VALUE_BYTES,
    Elements,
    LookupTable,
    Payload,
    RawFile,
)
from kneekit.stacks.errors import FileError

MAX_INFLATED_BYTES = 256 * 2**20  # pydicom inflates a whole file at once, so a small one could claim any size

# Scanners bend the standard all the time. What matters to us is checked and counted, so pydicom's remarks are noise.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


class _BoundedFile(io.BufferedReader):
    """A file whose reads never allocate more than it holds, whatever length a damaged header states."""

    def __init__(self, path: str) -> None:
        super().__init__(io.FileIO(path))
        self.size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size if size is None else min(size, self.size))


@contextmanager
def opened(path: str) -> Iterator[_BoundedFile]:
    """Open a file for pydicom, and turn the many errors that it raises on a damaged one into ours."""
    try:
        with _BoundedFile(path) as file:
            yield file
    except FileError:
        raise
    except Exception as error:
        raise FileError("is damaged", f"{type(error).__name__}: {' '.join(str(error).split())[:160]}") from error


def parse_file(path: str) -> RawFile:
    """The wanted elements of any DICOM file."""
    with opened(path) as file:
        deflated = _check_deflated(file)
        dataset = pydicom.dcmread(file, stop_before_pixels=not deflated, force=True)
        implicit, little = dataset.original_encoding
        common = _elements(dataset.file_meta) | _elements(dataset)
        for tag in (tags.REAL_WORLD_SEQUENCE, tags.SIEMENS_SEQUENCE):
            common |= _nested_elements(dataset, tag)
        if not common.get("TransferSyntaxUID"):
            guess = IMPLICIT_LITTLE if implicit else EXPLICIT_LITTLE if little else EXPLICIT_BIG
            common["TransferSyntaxUID"] = guess.encode()
        for shared in _items(dataset, tags.SHARED_GROUPS):
            common |= _group_elements(shared)
        frames = [common | _group_elements(own) for own in _items(dataset, tags.PER_FRAME_GROUPS)]
        if deflated:
            pixels = dataset.get("PixelData")
            payload = None if pixels is None else Payload(0, len(pixels))
        else:
            payload = _locate_pixels(file, "<" if little else ">")
        return RawFile(frames or [common], payload, _lookup_table(dataset, "<" if little else ">"))


def _check_deflated(file: _BoundedFile) -> bool:
    """Whether the file is deflated; one that inflates past the limit is refused."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
    deflated = meta.get("TransferSyntaxUID") == DEFLATED
    if deflated:
        inflater, total = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := file.read(2**14):
            total += len(inflater.decompress(chunk))
            if total > MAX_INFLATED_BYTES:
                raise FileError(f"inflates past the limit of {MAX_INFLATED_BYTES // 2**20} MB")
    file.seek(0)
    return bool(deflated)


def _locate_pixels(file: _BoundedFile, order: str) -> Payload | None:
    """The pixel data, at whose element pydicom has stopped."""
    start = file.tell()
    header = file.read(12)
    if len(header) < 12 or struct.unpack_from(f"{order}HH", header) != (0x7FE0, 0x0010):
        return None
    used = 12 if header[4:8] in (b"OB\0\0", b"OW\0\0", b"UN\0\0") else 8
    (length,) = struct.unpack_from(f"{order}I", header, used - 4)
    return measure_payload(file, start + used, length, file.size)


def _group_elements(group: pydicom.Dataset) -> Elements:
    """The elements of a functional group's public sequences. Philips repeats them, differently, in a private one."""
    elements: Elements = {}
    for tag in list(group.keys()):
        if not tag.is_private or tag == tags.SIEMENS_SEQUENCE:
            elements |= _nested_elements(group, tag)
    return elements


def _nested_elements(dataset: pydicom.Dataset, tag: int) -> Elements:
    """The elements of a sequence's first item. From a vendor's sequence, only the vendor's own are taken."""
    items = _items(dataset, tag)
    elements = _elements(items[0]) if items else {}
    if tag == tags.SIEMENS_SEQUENCE:
        return {keyword: value for keyword, value in elements.items() if keyword in tags.PRIVATE}
    return elements


def _items(dataset: pydicom.Dataset, tag: int) -> Sequence[pydicom.Dataset]:
    """A sequence's items, also where an archive that did not know the element has stored it as plain bytes (UN)."""
    if tag not in dataset:
        return ()
    value = dataset[tag].value
    if isinstance(value, bytes) and value.startswith(b"\xfe\xff\x00\xe0"):
        value = convert_SQ(value, is_implicit_VR=False, is_little_endian=True)  # it recognises implicit items itself
    return value if isinstance(value, pydicom.Sequence) else ()


def _lookup_table(dataset: pydicom.Dataset, order: str) -> LookupTable | None:
    items = _items(dataset, tags.MODALITY_LUT_SEQUENCE)
    if not items:
        return None
    count, first, _bits = items[0].LUTDescriptor
    count, data = count % 2**16 or 2**16, items[0].LUTData
    if isinstance(data, bytes):
        data = np.frombuffer(data, f"{order}u2" if len(data) >= 2 * count else "u1")
    entries = np.atleast_1d(data)[:count]
    if len(entries) < count:
        raise FileError(f"has {len(entries)} of the {count} entries of its lookup table")
    return LookupTable(first % 2**16, entries.astype("<u2").tobytes())


def _elements(dataset: pydicom.Dataset) -> Elements:
    """Values as stored, not as pydicom converts them: one malformed number must not cost the file."""
    elements = {}
    for tag in KEYWORDS.keys() & set(map(int, dataset.keys())):
        keyword, element = KEYWORDS[tag], dataset.get_item(tag, keep_deferred=True)
        code = BINARY.get(keyword)
        if element.value is None:
            value = b""
        elif isinstance(element, RawDataElement):
            value = (
                element.value if element.is_little_endian or not code else element.value[: struct.calcsize(code)][::-1]
            )
        elif code:
            value = struct.pack(f"<{code}", element.value % 2**16 if code == "H" else element.value)
        else:
            parts = element.value if isinstance(element.value, MultiValue) else [element.value]
            value = "\\".join(map(str, parts)).encode()
        elements[keyword] = value[:MAX_VALUE_BYTES]
    return elements
