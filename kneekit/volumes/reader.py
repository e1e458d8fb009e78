"""Reading one study's listed volumes into stacks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.stacks.contrast import Contrast
from kneekit.stacks.errors import FileError, StudyError, bad_file
from kneekit.stacks.reader import Corpus, FileListing
from kneekit.stacks.records import Acquisition, Frame, Pixels
from kneekit.stacks.stack import Stack, stacks_of
from kneekit.tables.parsing import TableLike
from kneekit.vocabulary import Weighting
from kneekit.volumes.files import Remark, read_volume_file
from kneekit.volumes.placement import Placement, place
from kneekit.volumes.table import ListedVolume, Stated, read_volume_list

_FLUID_IS_BRIGHT = {Weighting.T1: False, Weighting.T2: True, Weighting.PD: True}
# These would speak of headers. The remarks that take their place name the list's columns.
_SAID_OTHERWISE = (Code.NO_GEOMETRY, Code.NO_SPACING, Code.NO_PLANE)


@dataclass(frozen=True)
class VolumeReader:
    """The ``StudyReader`` of one study's rows in a volume list. Files are read whole, which shows any damage."""

    uid: str
    volumes: tuple[ListedVolume, ...]

    def list_files(self) -> FileListing:
        return [volume.path for volume in self.volumes], []

    def read_stacks(self, listing: FileListing) -> tuple[list[Stack], list[Notice]]:
        sides = {volume.stated.side for volume in self.volumes if volume.stated.side}
        if len(sides) > 1:
            raise StudyError(f"its rows list both sides; give each knee its own {STUDY_UID}")
        side, patient_hash = next(iter(sides), None), max(volume.patient_hash for volume in self.volumes)
        stacks, notices, seen = [], [], Counter[str]()
        for volume in self.volumes:
            try:
                stack = _stack_of(self.uid, ListedVolume(volume.path, replace(volume.stated, side=side), patient_hash))
            except (FileError, OSError) as error:
                notices.append(bad_file(volume.path, error))
            else:
                seen[stack.acquisition.series_uid] += 1
                stacks.append(_named(stack, f"{stack.acquisition.series_uid}#{seen[stack.acquisition.series_uid]}"))
        if not stacks:
            which = "its file" if len(notices) == 1 else f"none of its {len(notices)} files can be read; the first"
            raise StudyError(f"{which} {notices[0].detail}", f"{notices[0].where} {notices[0].private}".strip())
        return stacks, notices

    def table_rows(self) -> list[tuple[object, ...]]:
        return [(*map(str, astuple(volume.stated)), volume.patient_hash) for volume in self.volumes]

    def instructions(self) -> list[str]:
        return [" ".join(map(str, astuple(volume.stated))) for volume in self.volumes]

    def is_present(self) -> bool:
        return self.first_image() is not None

    def first_image(self) -> str | None:
        return next((volume.path for volume in self.volumes if Path(volume.path).is_file()), None)


def find_listed_studies(volume_list: TableLike) -> Corpus[VolumeReader]:
    """The studies of a volume list, in its order. No volume is opened."""
    studies = [
        VolumeReader(uid, tuple(sorted(volumes, key=lambda volume: (volume.path, volume.stated.plane or ""))))
        for uid, volumes in read_volume_list(volume_list).items()
    ]
    return Corpus(studies, is_competition=False, notices=[])


@dataclass(frozen=True, eq=False)
class _Slice:
    """The ``PixelHandle`` of a slice that is in memory."""

    pixels: Pixels

    def read(self, rows: slice = slice(None), /) -> Pixels:
        return self.pixels[rows].copy()


def _stack_of(uid: str, volume: ListedVolume) -> Stack:
    file, stated = read_volume_file(volume.path), volume.stated
    placed = place(file, stated)
    acquisition = Acquisition(
        study_uid=uid,
        series_uid=_series_uid(placed.slices),
        patient_hash=volume.patient_hash,
        laterality=frozenset([stated.side] if stated.side else []),
        file_name=Path(volume.path).name,
    )
    frames = [
        Frame(
            volume.path,
            acquisition,
            placed.grid,
            _Slice(pixels),
            placed.corners_lps_mm[index] if placed.corners_lps_mm else None,
            slope=file.slope,
            intercept=file.intercept,
            frame_index=index,
            frames_in_file=len(placed.slices),
        )
        for index, pixels in enumerate(placed.slices)
    ]
    stack = stacks_of(frames)[0]
    remarks = [*_left_open(placed), *placed.remarks, *file.remarks]
    notices = [Notice(code, detail, stack.id) for code, detail in remarks]
    notices += [notice for notice in stack.notices if notice.code not in _SAID_OTHERWISE]
    return replace(stack, contrast=_contrast(stated), notices=tuple(notices))


def _series_uid(slices: Pixels) -> str:
    """A name that corrections can refer to. It comes from the voxels, since a file's name may be a patient's."""
    sample = np.ascontiguousarray(slices[:, ::4, ::4])
    return xxhash.xxh3_64_hexdigest(sample.tobytes())


def _named(stack: Stack, stack_id: str) -> Stack:
    notices = (replace(notice, where=stack_id) if notice.where == stack.id else notice for notice in stack.notices)
    return replace(stack, id=stack_id, notices=tuple(notices))


def _contrast(stated: Stated) -> Contrast:
    weighting = stated.weighting or Weighting.UNKNOWN
    return Contrast(weighting, stated.fat_suppressed, _FLUID_IS_BRIGHT.get(weighting), listed=True)


def _left_open(placed: Placement) -> Iterator[Remark]:
    if placed.grid.axes_lps is None:
        yield Code.NO_PLANE, "has no orientation and no listed plane; add the column plane"
        return
    if placed.grid.spacing_mm is None:
        yield Code.NO_SPACING, "has no pixel spacing, so its scale is assumed; add the column spacing_mm"
    if placed.corners_lps_mm is None:
        yield Code.NO_SPACING, "has no step between its slices, so a usual one is assumed; add the column step_mm"
