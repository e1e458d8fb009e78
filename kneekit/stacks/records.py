"""Frozen records of what headers say. Frames with the same values share one record, which is parsed once."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[Any]

Vector: TypeAlias = tuple[float, float, float]
"""In DICOM's patient coordinates: +x to the patient's left, +y posterior, +z superior (LPS)."""


@dataclass(frozen=True, slots=True)
class Grid:
    """The pixel grid of a frame. None is a missing or impossible value."""

    rows: int
    columns: int
    spacing_mm: tuple[float, float] | None = None
    """Between rows, then between columns: the order of the array's axes."""
    axes_lps: tuple[Vector, Vector] | None = None
    """The directions in which the row index and the column index grow."""
    has_origin: bool = True
    """False if positions are only relative to each other, so that they cannot say which knee it is."""
    thickness_mm: float | None = None
    stated_step_mm: float | None = None
    """What the header says of the distance between slices. Their positions decide it."""

    @property
    def field_mm(self) -> tuple[float, float] | None:
        return self.spacing_mm and (self.rows * self.spacing_mm[0], self.columns * self.spacing_mm[1])


@dataclass(frozen=True, slots=True)
class Acquisition:
    """What a frame belongs to and how it was acquired. Text is empty, and a number None, where the header is silent."""

    study_uid: str = ""
    series_uid: str = ""
    patient_hash: str = ""
    accession: str = ""
    scanner: str = ""
    description: str = ""
    protocol: str = ""
    study_description: str = ""
    body_part: str = ""
    coil: str = ""
    laterality: frozenset[str] = frozenset()
    image_type: frozenset[str] = frozenset()
    scanning_sequence: frozenset[str] = frozenset()
    sequence_name: str = ""
    scan_options: frozenset[str] = frozenset()
    """With the enhanced tags' equivalents: FS, WE, STIR, and NO_FS for an explicit NONE."""
    tr_ms: float | None = None
    te_ms: float | None = None
    ti_ms: float | None = None
    echo_number: float | None = None
    time_point: float | None = None
    file_name: str = ""
    """Of a series that is one file. ``scan`` shows it, and no rule reads it."""
    stated_contrast: str = ""
    """An enhanced file's AcquisitionContrast, such as T1 or PROTON_DENSITY."""
    series_number: float | None = None
    stated_images: int = 0
    """How many images the header says that the series has; 0 if it does not say."""
    person: tuple[str, str, str] = ("", "", "")
    """Digests of the patient's ID, name and birth date, to tell two people apart within a study. Never stored."""
    study_date: str = ""


class PixelHandle(Protocol):
    """Where a frame's pixels lie and how they are stored, which only its reader knows."""

    def read(self, rows: slice = ..., /) -> Pixels:
        """``(rows, columns)`` stored values, in native byte order and not yet rescaled. Raises ``FileError``."""


class Frame(NamedTuple):
    """One two-dimensional image. Its pixels are read only when ``handle`` is asked for them."""

    path: str
    acquisition: Acquisition
    grid: Grid
    handle: PixelHandle
    corner_lps_mm: Vector | None = None
    """The centre of the first pixel."""
    sop_uid: str = ""
    instance_number: float | None = None
    acquisition_number: float | None = None
    slice_location: float | None = None
    slope: float = 1.0
    intercept: float = 0.0
    frame_index: int = 0
    frames_in_file: int = 1
    inverted: bool = False
    """Whether the lowest value is white."""
    padding: tuple[int, int] | None = None
    """The lowest and highest stored value that the header says mark a pixel as outside the image."""
    real_world_scale: tuple[float, float] | None = None
    """A second slope and intercept, which some scanners give in place of the first."""
    corner_assumed: bool = False
    """Whether the position follows from a convention, which could run the wrong way."""
