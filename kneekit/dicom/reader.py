"""Reading one study's DICOM files into stacks."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

from kneekit.dicom.headers import read_frames
from kneekit.files.overlap import overlap_waits
from kneekit.files.walk import list_files
from kneekit.notices import Code, Notice
from kneekit.stacks.errors import StudyError
from kneekit.stacks.reader import FileListing
from kneekit.stacks.records import Frame
from kneekit.stacks.stack import Stack, stacks_of
from kneekit.tables.competition import SeriesHint


@dataclass(frozen=True)
class DicomReader:
    """The ``StudyReader`` of one study's DICOM files."""

    uid: str
    folder: Path
    files: tuple[str, ...] | None = None
    """None means all the files under ``folder``, which are listed only when the study is read."""
    hints: Mapping[str, SeriesHint] = field(default_factory=dict)
    """Its rows of the series table, by series UID."""

    def list_files(self) -> FileListing:
        if self.files is not None:
            return list(self.files), []
        if not self.folder.is_dir():
            raise StudyError("its folder is missing", str(self.folder))
        return list_files(self.folder)

    def read_stacks(self, listing: FileListing) -> tuple[list[Stack], list[Notice]]:
        paths, unlisted = listing
        notices = list(unlisted)
        frames: list[Frame] = []
        for result in overlap_waits(read_frames, paths):
            if isinstance(result, Notice):
                notices.append(result)
            else:
                frames += result
        if not frames and notices:
            raise StudyError(f"none of its {len(paths)} files is a readable MR image", str(notices[0]))
        if not frames:
            raise StudyError("it has no files")

        # The folder's name may differ from the headers' UID, as after anonymising, so the majority decides then.
        uids = Counter(frame.acquisition.study_uid for frame in frames)
        own_uid = self.uid if self.uid in uids else uids.most_common(1)[0][0]
        series: dict[str, list[Frame]] = {}
        for frame in frames:
            if frame.acquisition.study_uid == own_uid:
                series.setdefault(frame.acquisition.series_uid, []).append(frame)
            elif frame.frame_index == 0:
                notices.append(Notice(Code.FOREIGN_FILE, "belongs to another study and is left out", frame.path))

        stacks: list[Stack] = []
        for uid, members in sorted(series.items()):
            stacks += stacks_of(members, self.hints.get(uid) or self.hints.get(Path(members[0].path).parent.name))
        return stacks, notices + _absent_series(self, paths, series.keys())

    def table_rows(self) -> list[tuple[object, ...]]:
        hints = sorted(self.hints.items())
        return [(uid, str(hint.plane), hint.fluid_sensitive, hint.fat_suppressed) for uid, hint in hints]

    def instructions(self) -> list[str]:
        return []

    def is_present(self) -> bool:
        return self.folder.exists()

    def first_image(self) -> str | None:
        return next((path for path in self.list_files()[0] if not isinstance(read_frames(path), Notice)), None)


def _absent_series(source: DicomReader, paths: list[str], found: Set[str]) -> list[Notice]:
    """The series table's series that have no file. A table that matches no series at all proves nothing."""
    absent = source.hints.keys() - found
    if absent:
        absent -= {name for path in paths for name in Path(path).parent.parts}
    if not absent or absent == source.hints.keys():
        return []
    detail = f"has no files for {len(absent)} of the {len(source.hints)} series that the series table lists"
    return [Notice(Code.STACK_LOST, detail, source.uid)]
