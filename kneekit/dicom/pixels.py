"""A frame's stored values. Of an uncompressed file, only the rows that are asked for are read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kneekit.dicom.tags import DEFLATED, EXPLICIT_BIG, NATIVE_SYNTAXES
from kneekit.stacks.errors import FileError
from kneekit.stacks.records import Grid, Pixels

# A lossy decoder may overshoot the stored range a little, and masking would wrap that from white to black.
_LOSSY_SYNTAXES = frozenset(f"1.2.840.10008.1.2.4.{suffix}" for suffix in (50, 51, 81, 91, 203))
_JPEG_LOSSLESS = ("1.2.840.10008.1.2.4.57", "1.2.840.10008.1.2.4.70")


@dataclass(frozen=True, slots=True)
class Encoding:
    """How pixel values are stored."""

    syntax: str
    bits_allocated: int = 16
    bits_stored: int = 16
    signed: bool = False
    inverted: bool = False
    """MONOCHROME1: the lowest value is white."""


class StoredFrame(NamedTuple):
    """Where one frame's pixels lie in a file: the ``PixelHandle`` of DICOM."""

    path: str
    grid: Grid
    encoding: Encoding
    pixel_offset: int
    frame_index: int
    frames_in_file: int

    def read(self, rows: slice = slice(None), /) -> Pixels:
        return _read_pixels(self, rows)


def _read_pixels(frame: StoredFrame, rows: slice) -> Pixels:
    """``(rows, columns)`` integers in native byte order, with unused bits cleared and the rescale not yet applied."""
    encoding = frame.encoding
    if encoding.syntax in _JPEG_LOSSLESS and frame.frames_in_file == 1:
        pixels = _jpeg_lossless(frame)[rows]
    elif encoding.syntax not in NATIVE_SYNTAXES:
        pixels = _decompress(frame)[rows]
    elif encoding.syntax == DEFLATED or (encoding.syntax == EXPLICIT_BIG and encoding.bits_allocated != 16):
        pixels = _through_pydicom(frame)[rows]
    else:
        pixels = _read_rows(frame, rows)
    return pixels if encoding.syntax in _LOSSY_SYNTAXES else _keep_stored_bits(pixels, encoding)


def _read_rows(frame: StoredFrame, rows: slice) -> Pixels:
    grid, encoding = frame.grid, frame.encoding
    first, last, _ = rows.indices(grid.rows)
    pixels = np.empty((last - first, grid.columns), f"{'i' if encoding.signed else 'u'}{encoding.bits_allocated // 8}")
    try:
        with open(frame.path, "rb", buffering=0) as file:  # noqa: PTH123
            file.seek(frame.pixel_offset + (frame.frame_index * grid.rows + first) * grid.columns * pixels.itemsize)
            unfilled = pixels.data.cast("B")
            while unfilled and (count := file.readinto(unfilled)):
                unfilled = unfilled[count:]
    except OSError as error:
        raise FileError("cannot be read", str(error.strerror)) from error
    if unfilled:
        raise FileError("is cut short inside its pixels")
    return pixels.byteswap(inplace=True) if (encoding.syntax == EXPLICIT_BIG) == np.little_endian else pixels


def _jpeg_lossless(frame: StoredFrame) -> Pixels:
    """The commonest compression needs none of pydicom's corrections, whose set-up costs a tenth of its decoding."""
    from pydicom.encaps import generate_fragments

    from kneekit.dicom import codecs, fallback

    grid, encoding = frame.grid, frame.encoding
    with fallback.opened(frame.path) as file:
        file.seek(frame.pixel_offset)
        _offset_table, *fragments = generate_fragments(file)
        dtype = np.dtype(f"u{encoding.bits_allocated // 8}")
        pixels = codecs.decode_jpeg(b"".join(fragments), encoding.syntax, (grid.rows, grid.columns), dtype)
    return pixels.view(f"i{dtype.itemsize}") if encoding.signed else pixels


def _decompress(frame: StoredFrame) -> Pixels:
    from kneekit.dicom import codecs, fallback

    encoding = frame.encoding
    if not codecs.is_available(encoding.syntax):
        raise FileError("has a transfer syntax that cannot be decoded", encoding.syntax)
    options: dict[str, Any] = {
        "rows": frame.grid.rows,
        "columns": frame.grid.columns,
        "number_of_frames": frame.frames_in_file,
        "samples_per_pixel": 1,
        "bits_allocated": encoding.bits_allocated,
        "bits_stored": encoding.bits_stored,
        "pixel_representation": int(encoding.signed),
        "photometric_interpretation": "MONOCHROME2",
        "pixel_keyword": "PixelData",
    }
    with fallback.opened(frame.path) as file:
        file.seek(frame.pixel_offset)
        decoder = codecs.decoder_for(encoding.syntax)
        pixels, _ = decoder.as_array(file, index=frame.frame_index, raw=True, decoding_plugin=codecs.PLUGIN, **options)
    return pixels


def _through_pydicom(frame: StoredFrame) -> Pixels:
    from pydicom import dcmread
    from pydicom.pixels.utils import pixel_array

    from kneekit.dicom import fallback

    with fallback.opened(frame.path) as file:
        pixels = pixel_array(dcmread(file, force=True), index=frame.frame_index, raw=True)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _keep_stored_bits(pixels: Pixels, encoding: Encoding) -> Pixels:
    """Clear the unused high bits, which may hold anything, or fill them with the sign."""
    unused = encoding.bits_allocated - encoding.bits_stored
    if unused and encoding.signed:
        pixels <<= unused
        pixels >>= unused
    elif unused:
        pixels &= (1 << encoding.bits_stored) - 1
    return pixels
