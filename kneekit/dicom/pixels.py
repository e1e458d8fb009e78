"""A frame's stored values. Of an uncompressed file, only the rows that are asked for are read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kneekit.dicom.bits import stored_values
from kneekit.dicom.tags import CODECS, DEFLATED, EXPLICIT_BIG, LOSSY_SYNTAXES, NATIVE_SYNTAXES, Codec, LookupTable
from kneekit.stacks.errors import FileError
from kneekit.stacks.records import Grid, Pixels

_JPEG_LOSSLESS = ("1.2.840.10008.1.2.4.57", "1.2.840.10008.1.2.4.70")


@dataclass(frozen=True, slots=True)
class Encoding:
    """How pixel values are stored."""

    syntax: str
    bits_allocated: int = 16
    bits_stored: int = 16
    signed: bool = False
    inverted: bool = False
    """Whether the lowest value is white."""
    high_bit: int = 0
    padding: tuple[int, int] | None = None
    """The lowest and highest value that mark a pixel as outside the image."""
    lookup_table: LookupTable | None = None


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
    """``(rows, columns)`` integers in native byte order, after any lookup table and before any rescale."""
    encoding = frame.encoding
    is_single_lossless_jpeg = encoding.syntax in _JPEG_LOSSLESS and frame.frames_in_file == 1
    if is_single_lossless_jpeg or CODECS.get(encoding.syntax) is Codec.JPEG_XL:
        pixels = _decode_directly(frame)[rows]
    elif encoding.syntax not in NATIVE_SYNTAXES:
        pixels = _decompress(frame)[rows]
    elif encoding.syntax == DEFLATED or (encoding.syntax == EXPLICIT_BIG and encoding.bits_allocated != 16):
        pixels = _through_pydicom(frame)[rows]
    else:
        pixels = _read_rows(frame, rows)
    # A lossy decoder may overshoot the stored range a little, and masking would wrap that from white to black.
    if encoding.syntax not in LOSSY_SYNTAXES:
        pixels = stored_values(pixels, encoding.bits_stored, encoding.high_bit)
    return _looked_up(pixels, encoding.lookup_table) if encoding.lookup_table else pixels


def _looked_up(pixels: Pixels, table: LookupTable) -> Pixels:
    """Values beyond either end of the table take that end's entry."""
    first = table.first - 2**16 if pixels.dtype.kind == "i" and table.first >= 2**15 else table.first
    entries = np.frombuffer(table.entries, "<u2").astype(np.uint16, copy=False)
    return entries.take(pixels.astype(np.int64) - first, mode="clip")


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


def _decode_directly(frame: StoredFrame) -> Pixels:
    """For JPEG XL, which pydicom lacks, and for JPEG Lossless, where pydicom's set-up costs a tenth of the decoding."""
    from pydicom.encaps import generate_fragments, get_frame

    from kneekit.dicom import codecs, fallback

    grid, encoding = frame.grid, frame.encoding
    with fallback.opened(frame.path) as file:
        file.seek(frame.pixel_offset)
        if frame.frames_in_file == 1:
            _offset_table, *fragments = generate_fragments(file)
        else:
            fragments = [get_frame(file, frame.frame_index, number_of_frames=frame.frames_in_file)]
        dtype = np.dtype(f"u{encoding.bits_allocated // 8}")
        pixels = codecs.decode_jpeg(b"".join(fragments), encoding.syntax, (grid.rows, grid.columns), dtype)
    return pixels.view(f"i{dtype.itemsize}") if encoding.signed else pixels


def _decompress(frame: StoredFrame) -> Pixels:
    from kneekit.dicom import codecs, fallback

    encoding = frame.encoding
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
        "correct_unused_bits": False,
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
        pixels = pixel_array(dcmread(file, force=True), index=frame.frame_index, raw=True, correct_unused_bits=False)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
