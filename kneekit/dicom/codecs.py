"""imagecodecs as a pydicom decoder plugin. It is faster than pydicom's usual plugins, and none of it is GPL."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner, get_decoder

from kneekit.dicom.tags import CODECS, Codec, lacks_end_marker

PLUGIN = "kneekit-imagecodecs"

_DECODERS: dict[Codec, Callable[..., Any]] = {
    Codec.JPEG: imagecodecs.jpeg_decode,
    Codec.JPEG_LS: imagecodecs.jpegls_decode,
    Codec.JPEG_2000: imagecodecs.jpeg2k_decode,
    Codec.JPEG_XL: imagecodecs.jpegxl_decode,
}
DECODER_DEPENDENCIES = dict.fromkeys(CODECS, ("imagecodecs",))  # part of pydicom's plugin protocol
_REGISTERING = Lock()


def decoder_for(syntax: str) -> Decoder:
    """pydicom's decoder for a compressed transfer syntax, with this plugin added."""
    with _REGISTERING:
        return _registered(str(syntax))  # the cache would tell pydicom's UID from the same text


@cache
def _registered(syntax: str) -> Decoder:
    decoder = get_decoder(syntax)
    decoder.add_plugin(PLUGIN, (__name__, "decode_frame"))
    return decoder


def is_available(syntax: str) -> bool:
    """Part of pydicom's plugin protocol."""
    return syntax in DECODER_DEPENDENCIES


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    """One greyscale frame as little-endian bytes of the allocated width."""
    if runner.samples_per_pixel != 1:
        raise ValueError("only greyscale frames are decoded here")
    shape, dtype = (runner.rows, runner.columns), np.dtype(f"<u{runner.bits_allocated // 8}")
    if runner.transfer_syntax == uid.RLELossless:
        return bytes(imagecodecs.dicomrle_decode(source, dtype, out=_room(shape, dtype)))
    return decode_jpeg(source, runner.transfer_syntax, shape, dtype).tobytes()


def decode_jpeg(source: bytes, syntax: str, shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A greyscale stream of the JPEG family, which must be whole and of the shape that the DICOM header states."""
    codec = CODECS[syntax]
    if codec is not Codec.JPEG_XL:
        source = source.rstrip(b"\0")
        if lacks_end_marker(source):  # decoders fill the missing part of a short stream with grey or zeros
            raise ValueError("the compressed stream is cut short")
    pixels: NDArray[Any] = _DECODERS[codec](source, out=_room(shape, dtype))
    if pixels.shape != shape:
        raise ValueError(f"the stream holds {pixels.shape} pixels, not {shape[0]} by {shape[1]}")
    return pixels.astype(dtype, copy=False)


def _room(shape: tuple[int, int], dtype: np.dtype[Any]) -> bytearray:
    """A buffer of the size that the DICOM header states keeps a damaged stream from claiming its own."""
    return bytearray(shape[0] * shape[1] * dtype.itemsize)
