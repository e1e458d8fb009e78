"""Two yardsticks for caching a study. Both are told which stacks fill the slots, which kneekit has to work out."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray

from kneekit.dicom import codecs
from kneekit.dicom.tags import CODECS
from kneekit.models.yardstick import torch_resize
from kneekit.recipe import ImageSettings
from kneekit.stacks.stack import Stack
from kneekit.vocabulary import Plane, Side

_ORDER_TAGS = ["ImageOrientationPatient", "ImagePositionPatient"]


def plain_recipe(
    slots: Mapping[str, Stack], side: Side, settings: ImageSettings, out: Path, others: Iterable[Stack] = ()
) -> dict[str, NDArray[np.uint8]]:
    """The usual way: pydicom for headers and pixels, numpy's percentile, torch's bilinear resize, ``np.savez``.

    It is right only for classic files in the usual layout with a field wider than the crop, and checks nothing. It
    has kneekit's codecs. ``others`` are the study's stacks: where one shares a series with a slot, as echoes do, its
    headers have to be read too.
    """
    series = {stack.acquisition.series_uid for stack in slots.values()}
    stacks = [*slots.values(), *(stack for stack in others if stack.acquisition.series_uid in series)]
    paths = {frame.path for stack in stacks for frame in stack.frames}
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_ORDER_TAGS)) for path in paths}
    volumes = {name: _plain_volume(stack, headers, side, settings) for name, stack in slots.items()}
    with out.open("wb") as file:
        np.savez(file, **volumes)  # type: ignore[arg-type]
    return volumes


def _pixels(file: pydicom.Dataset) -> NDArray[np.generic]:
    if (syntax := file.file_meta.TransferSyntaxUID) in CODECS:
        codecs.decoder_for(syntax)
        file.pixel_array_options(decoding_plugin=codecs.PLUGIN)
    return file.pixel_array


def _plain_volume(
    stack: Stack, headers: Mapping[str, pydicom.Dataset], side: Side, settings: ImageSettings
) -> NDArray[np.uint8]:
    def position(path: str) -> float:
        header = headers[path]
        cosines = np.asarray(header.ImageOrientationPatient, float)
        normal = np.cross(cosines[:3], cosines[3:])
        return float(np.asarray(header.ImagePositionPatient, float) @ normal * np.sign(normal[np.abs(normal).argmax()]))

    sagittal = stack.plane is Plane.SAGITTAL
    paths = sorted((frame.path for frame in stack.frames), key=position, reverse=sagittal and side is not Side.RIGHT)
    kept = np.floor(np.linspace(*settings.band, settings.slices) * (len(paths) - 1) + 0.500001).astype(int)
    files = [pydicom.dcmread(paths[index]) for index in kept]
    volume = np.stack([_pixels(file) for file in files]).astype(np.float32)
    rows, columns = (round(settings.crop_mm / float(spacing)) for spacing in files[0].PixelSpacing)
    top, left = max(0, (volume.shape[1] - rows) // 2), max(0, (volume.shape[2] - columns) // 2)
    volume = volume[:, top : top + rows, left : left + columns]
    low, high = np.percentile(volume, settings.percentiles)
    resized = torch_resize(np.clip((volume - low) / (high - low), 0, 1).astype(np.float32), settings.size)
    if side is Side.RIGHT and not sagittal:
        resized = resized[..., ::-1]
    return (resized * 255).round().astype(np.uint8)


def read_and_write_floor(slots: Mapping[str, Stack], settings: ImageSettings, out: Path) -> None:
    """Read a block of every header and the whole of the kept files, and write as many bytes as the result has."""
    for stack in slots.values():
        kept = set(np.linspace(0, len(stack.frames) - 1, settings.slices).astype(int))
        for index, frame in enumerate(stack.frames):
            with Path(frame.path).open("rb", buffering=0) as file:
                file.read(-1 if index in kept and frame.frames_in_file == 1 else 4096)
    out.write_bytes(bytes(len(slots) * settings.slices * settings.size**2))
