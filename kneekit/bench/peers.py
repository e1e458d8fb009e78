"""Two yardsticks for caching a study. Both are told which stacks fill the slots, which kneekit has to work out."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray

from kneekit.models.yardstick import torch_resize
from kneekit.recipe import ImageSettings
from kneekit.stacks.stack import Stack
from kneekit.vocabulary import Plane, Side

_ORDER_TAGS = ["ImageOrientationPatient", "ImagePositionPatient"]


def plain_recipe(
    slots: Mapping[str, Stack], side: Side, settings: ImageSettings, out: Path
) -> dict[str, NDArray[np.uint8]]:
    """The usual way: pydicom for headers and pixels, numpy's percentile, torch's bilinear resize, ``np.savez``.

    It is right only for classic files in the usual layout with a field wider than the crop, and checks nothing.
    """
    volumes = {name: _plain_volume(stack, side, settings) for name, stack in slots.items()}
    with out.open("wb") as file:
        np.savez(file, **volumes)  # type: ignore[arg-type]
    return volumes


def _plain_volume(stack: Stack, side: Side, settings: ImageSettings) -> NDArray[np.uint8]:
    def position(path: str) -> float:
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_ORDER_TAGS))
        cosines = np.asarray(header.ImageOrientationPatient, float)
        normal = np.cross(cosines[:3], cosines[3:])
        return float(np.asarray(header.ImagePositionPatient, float) @ normal * np.sign(normal[np.abs(normal).argmax()]))

    sagittal = stack.plane is Plane.SAGITTAL
    paths = sorted((frame.path for frame in stack.frames), key=position, reverse=sagittal and side is not Side.RIGHT)
    kept = np.floor(np.linspace(*settings.band, settings.slices) * (len(paths) - 1) + 0.500001).astype(int)
    files = [pydicom.dcmread(paths[index]) for index in kept]
    volume = np.stack([file.pixel_array for file in files]).astype(np.float32)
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
