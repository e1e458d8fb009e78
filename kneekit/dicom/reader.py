"""Reading one study's DICOM files into stacks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kneekit.dicom.headers import read_frames
from kneekit.dicom.identity import OWN_STUDY_UIDS, frames_of_study, series_of
from kneekit.dicom.indexed import IndexedFiles
from kneekit.files.overlap import overlap_waits
from kneekit.files.walk import list_files
from kneekit.notices import Code, Notice
from kneekit.stacks.completeness import with_completeness
from kneekit.stacks.errors import Contradiction, ContradictionError, StudyError
from kneekit.stacks.reader import FileListing
from kneekit.stacks.records import Frame
from kneekit.stacks.stack import Stack, stacks_of
from kneekit.tables.competition import SeriesHint


@dataclass(frozen=True)
class DicomReader:
    """The ``StudyReader`` of one study's DICOM files."""

    uid: str
    folder: Path
    files: IndexedFiles | None = None
    """None means all the files under ``folder``, which are listed only when the study is read."""
    hints: Mapping[str, SeriesHint] = field(default_factory=dict)
    """Its rows of the series table, by series UID."""
    lone_file: bool = False
    """Whether it is one of several single slices in a tree that each claim to be a study."""

    def list_files(self) -> FileListing:
        if self.files is not None:
            return self.files.paths(), []
        if not self.folder.is_dir():
            raise StudyError("its folder is missing", str(self.folder))
        return list_files(self.folder)

    def read_stacks(self, listing: FileListing) -> tuple[list[Stack], list[Notice]]:
        paths, unlisted = listing
        notices = list(unlisted)
        frames: list[Frame] = []
        for result in self.files.read(paths) if self.files else overlap_waits(read_frames, paths):
            if isinstance(result, Notice):
                notices.append(result)
            else:
                frames += result
        if not frames:
            raise _no_images(len(paths), notices)
        if self.lone_file:
            raise ContradictionError(f"it is one of many files that each have {OWN_STUDY_UIDS}")

        own, identity_notices = frames_of_study(frames, self.uid)
        series, joins = series_of(own)
        stacks = with_completeness(
            [(series[uid], stacks_of(series[uid], self._hint(series[uid]))) for uid in sorted(series)]
        )
        return stacks, [*notices, *identity_notices, *joins, *_absent_series(self, own, notices)]

    def _hint(self, series: list[Frame]) -> SeriesHint | None:
        return self.hints.get(series[0].acquisition.series_uid) or self.hints.get(Path(series[0].path).parent.name)

    def table_rows(self) -> list[tuple[object, ...]]:
        hints = sorted(self.hints.items())
        return [(uid, str(hint.plane), hint.fluid_sensitive, hint.fat_suppressed) for uid, hint in hints]

    def instructions(self) -> list[str]:
        return []

    def is_present(self) -> bool:
        return self.folder.exists()

    def first_image(self) -> str | None:
        return next((path for path in self.list_files()[0] if not isinstance(read_frames(path), Notice)), None)


def _no_images(files: int, notices: list[Notice]) -> StudyError:
    """Names the commonest reason, damage before anything else."""
    if not notices:
        return StudyError("it has no files")
    causes = [notice for notice in notices if notice.code == Code.BAD_FILE] or notices
    commonest = Counter(notice.detail for notice in causes).most_common(1)[0][0]
    example = next(notice for notice in causes if notice.detail == commonest)
    kind = ContradictionError if all(isinstance(notice, Contradiction) for notice in causes) else StudyError
    private = f"{example.where}: {example.private}" if example.private else example.where
    return kind(f"none of its {files} files is a readable MR image: one {commonest}", private)


def _absent_series(source: DicomReader, frames: list[Frame], refused: list[Notice]) -> list[Notice]:
    """The series table's series that have no image. A table that matches no series at all proves nothing."""
    absent = source.hints.keys() - {frame.acquisition.series_uid for frame in frames}
    if absent:  # a series may also be known by its folder, and a refused file has a notice of its own
        paths = [frame.path for frame in frames] + [n.where for n in refused if n.code != Code.NOT_DICOM]
        absent -= {name for path in paths for name in Path(path).parent.parts}
    if not absent or absent == source.hints.keys():
        return []
    detail = f"has no files for {len(absent)} of the {len(source.hints)} series that the series table lists"
    return [Notice(Code.STACK_LOST, detail, source.uid)]
