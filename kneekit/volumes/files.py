"""One file's voxels and affine. A header is checked against the limits before any voxel is read."""

import gzip
import io
import logging
import math
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import count_of
from kneekit.notices import Code
from kneekit.stacks.errors import FileError
from kneekit.stacks.records import Pixels

Affine: TypeAlias = NDArray[np.float64]
"""4 by 4, from a voxel's indices to LPS millimetres."""
Remark: TypeAlias = tuple[Code, str]
"""A notice that does not yet know its stack."""

MAX_VOLUME_BYTES = 2**30  # four times a knee of 512 by 512 by 512 voxels
MAX_SIDE_VOXELS = 8192
SAME_DIRECTION = 0.9  # a cosine: 25 degrees, far beyond what aligning two scans of one knee turns
SAME_ORIGIN_MM = 40.0  # less than this cannot carry a knee from one side of the midline's band to the other

_GZIP_MAGIC = b"\x1f\x8b"
_NIFTI_HEADER_BYTES = 540  # of NIfTI-2, the longer one
_MM_IN_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns; all else is millimetres
_PATIENT_SPACES = (1, 2)  # NIfTI's codes for "scanner" and "aligned"; the others are templates
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MENDING_LOG = logging.getLogger(__name__)  # nibabel's own log prints
_MENDING_LOG.disabled = True


@dataclass(frozen=True)
class VolumeFile:
    voxels: Pixels
    """Three axes, in native byte order, all finite. Without an affine they are slices, rows and columns."""
    affine: Affine | None = None
    in_template_space: bool = False
    """Whether the affine's origin is an atlas's, and so says nothing of the side."""
    sizes_mm: tuple[float, ...] | None = None
    """Of a voxel along each axis, from a file that has no affine."""
    slope: float = 1.0
    intercept: float = 0.0
    remarks: list[Remark] = field(default_factory=list)


def read_volume_file(path: str) -> VolumeFile:
    """Raises ``FileError`` for a file that is missing or damaged, and ``OSError`` for one that the system withholds."""
    if not Path(path).is_file():
        raise FileError("is missing")
    try:
        with Path(path).open("rb") as file:
            start = file.peek(len(_GZIP_MAGIC))
            if not start:
                raise FileError("is empty")
            if path.lower().endswith(".npy"):
                return _read_npy(file)
            return _read_nifti(gzip.GzipFile(fileobj=file) if start.startswith(_GZIP_MAGIC) else file)
    except EOFError as error:
        raise FileError("is cut short") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise FileError("has damaged compressed data", str(error)) from error
    except MemoryError as error:
        raise FileError("does not fit in memory") from error


def _read_npy(file: io.BufferedIOBase) -> VolumeFile:
    """Only the header is left to numpy, so nothing is ever unpickled."""
    try:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
    except ValueError as error:
        raise FileError("has no valid .npy header", str(error)) from error
    voxels = _read_array(file, shape, dtype, is_fortran)
    if voxels.ndim > 3:
        voxels = voxels.squeeze()
    if voxels.ndim != 3:
        raise FileError(f"has the shape {shape}, and not (slices, rows, columns)")
    voxels, remarks = _plain_voxels(voxels, rising=True)
    return VolumeFile(voxels, remarks=remarks)


def _read_nifti(file: io.BufferedIOBase) -> VolumeFile:
    """nibabel parses the header. The voxels are read here, to the file's end, where gzip checks its checksum."""
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header
    from nibabel.spatialimages import HeaderDataError

    start = file.read(_NIFTI_HEADER_BYTES)
    kinds: tuple[Any, ...] = (Nifti1Header, Nifti2Header)
    kind = next((kind for kind in kinds if kind.may_contain_header(start)), None)
    if kind is None:
        raise FileError("has no NIfTI header")
    try:
        header = kind(start[: kind.sizeof_hdr], check=False)
        header.check_fix(_MENDING_LOG)
        shape, dtype, offset = header.get_data_shape(), header.get_data_dtype(), header.get_data_offset()
        slope, intercept = header.get_slope_inter()
        forms = _affines(header)
    except (HeaderDataError, ValueError, KeyError, OverflowError) as error:
        raise FileError("has a damaged NIfTI header", str(error)) from error
    if offset > MAX_VOLUME_BYTES:
        raise FileError("has a damaged NIfTI header")
    if len(shape) < 3:
        raise FileError(f"has the shape {shape}, which is not that of a volume")
    file.seek(max(offset, kind.single_vox_offset))
    volumes = _read_array(file, shape, dtype, is_fortran=True).reshape((*shape[:3], -1), order="F")
    voxels, remarks = _plain_voxels(volumes[..., 0], rising=(slope or 1) > 0)
    if volumes.shape[3] > 1:
        detail = f"is the first of {volumes.shape[3]} volumes in its file; to use another, save that one alone"
        remarks.append((Code.FIRST_VOLUME, detail))
    if len(forms) == 2 and not _agree(*forms):
        remarks.append((Code.GEOMETRY_CONFLICT, "has an sform and a qform that disagree; the sform is used"))
    if forms:
        affine, is_template = forms[0]
        return VolumeFile(voxels, affine, is_template, None, slope or 1.0, intercept or 0.0, remarks)
    sizes_mm = tuple(float(size) * _mm_in_unit(header) for size in header["pixdim"][3:0:-1])
    return VolumeFile(voxels.T, None, False, sizes_mm, slope or 1.0, intercept or 0.0, remarks)


def _affines(header: Any) -> list[tuple[Affine, bool]]:
    """The sform and then the qform, as far as they are set and sound, each with whether it is to a template."""
    to_lps_mm = _RAS_TO_LPS @ np.diag([*[_mm_in_unit(header)] * 3, 1.0])
    forms = []
    for code, get_form in ((header["sform_code"], header.get_sform), (header["qform_code"], header.get_qform)):
        try:
            form = get_form() if code else None
        except ValueError:  # a quaternion that is no rotation
            continue
        if form is not None and np.isfinite(form).all() and np.linalg.matrix_rank(form[:3, :3]) == 3:
            forms.append((to_lps_mm @ form, code not in _PATIENT_SPACES))
    return forms


def _mm_in_unit(header: Any) -> float:
    return _MM_IN_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)


def _agree(sform: tuple[Affine, bool], qform: tuple[Affine, bool]) -> bool:
    """A template's sform is meant to differ from the scanner's qform."""
    (first, is_template), (second, _) = sform, qform
    one, other = (form[:3, :3] / np.linalg.norm(form[:3, :3], axis=0) for form in (first, second))
    same_origin = np.linalg.norm(first[:3, 3] - second[:3, 3]) < SAME_ORIGIN_MM
    return is_template or bool(same_origin and (one * other).sum(axis=0).min() > SAME_DIRECTION)


def _read_array(file: io.BufferedIOBase, shape: tuple[int, ...], dtype: np.dtype[Any], is_fortran: bool) -> Pixels:
    if dtype.kind not in "buif":
        kind = {"O": "pickled objects", "c": "complex numbers"}.get(dtype.kind, "colours, text or records")
        raise FileError(f"holds {kind}, and not grey values")
    needed = math.prod(shape) * dtype.itemsize
    if not all(0 < length <= MAX_SIDE_VOXELS for length in shape) or needed > MAX_VOLUME_BYTES:
        limits = f"{MAX_SIDE_VOXELS} voxels a side and {MAX_VOLUME_BYTES // 2**20} MB"
        raise FileError(f"claims the shape {shape}; the limits are {limits}")
    content = file.read(needed)
    if len(content) < needed:
        raise FileError(f"is cut short: it holds {len(content)} of its {needed} bytes of voxels")
    # A little padding is harmless. A row's worth means that the shape or the type is wrong, and would give stripes.
    slack = max(shape) * dtype.itemsize
    if len(file.read(slack + 1)) > slack:
        raise FileError(f"holds more than the {needed} bytes of voxels that its header describes")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")


def _plain_voxels(stored: Pixels, rising: bool) -> tuple[Pixels, list[Remark]]:
    """Small integers as they are, and all else as float32, with the darkest value in place of NaN and infinity."""
    if stored.dtype.kind in "ui" and stored.itemsize <= 2:
        return stored.astype(stored.dtype.newbyteorder("="), copy=False), []
    with np.errstate(over="ignore"):
        voxels = stored.astype(np.float32)
    missing = ~np.isfinite(voxels)
    if not missing.any():
        return voxels, []
    if missing.all():
        raise FileError("holds nothing but NaN or infinity")
    known = voxels[~missing]
    voxels[missing] = known.min() if rising else known.max()
    detail = f"has NaN or infinity in {count_of(int(missing.sum()), 'voxel')}, which are shown as black"
    return voxels, [(Code.MISSING_VOXELS, detail)]
