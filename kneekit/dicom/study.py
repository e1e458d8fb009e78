"""One study's headers, read into stacks and knees."""

from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from kneekit.dicom.body_part import body_part_notices
from kneekit.dicom.corpus import StudySource
from kneekit.dicom.failures import StudyError
from kneekit.dicom.headers import read_frames
from kneekit.dicom.records import Frame
from kneekit.dicom.side import Knee, knees_of
from kneekit.dicom.stacks import Stack, stacks_of
from kneekit.errors import DataError, KneekitError
from kneekit.files.overlap import overlap_waits
from kneekit.notices import Code, Notice

Result = TypeVar("Result")


@dataclass(frozen=True)
class Study:
    uid: str
    stacks: tuple[Stack, ...]
    knees: tuple[Knee, ...]
    notices: tuple[Notice, ...]
    """About its files and the study as a whole. Stacks and knees carry their own."""

    @property
    def images(self) -> int:
        return sum(len(stack.frames) for stack in self.stacks)


def failure(
    uid: str, reason: str = "its worker process died, in a decoder or for lack of memory", private: str = ""
) -> Notice:
    """The notice of a study that is lost; by default, of one that kills the process that reads it."""
    return Notice(Code.STUDY_FAILED, reason, uid, private)


def failures_as_notices(uid: str, work: Callable[[], Result]) -> Result | Notice:
    """Run one study's work so that a bad study costs only itself. A full disk or a bad setting stops the run."""
    try:
        return work()
    except StudyError as error:
        return failure(uid, error.detail, error.private)
    except DataError as error:
        return failure(uid, "it cannot be used", str(error))
    except KneekitError:
        raise
    except Exception as error:  # no list of the ways in which a library fails on a strange file is ever complete
        return failure(uid, f"reading it raised {type(error).__name__}", str(error))


def read_study(source: StudySource, listing: tuple[list[str], list[Notice]] | None = None) -> Study:
    """Read every header of a study. A bad file is left out with a notice; a study with no image is an error."""
    paths, unlisted = listing or source.list_files()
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
    own_uid = source.uid if source.uid in uids else uids.most_common(1)[0][0]
    series: dict[str, list[Frame]] = {}
    for frame in frames:
        if frame.acquisition.study_uid == own_uid:
            series.setdefault(frame.acquisition.series_uid, []).append(frame)
        elif frame.frame_index == 0:
            notices.append(Notice(Code.FOREIGN_FILE, "belongs to another study and is left out", frame.path))

    stacks: list[Stack] = []
    for uid, members in sorted(series.items()):
        stacks += stacks_of(members, source.hints.get(uid) or source.hints.get(Path(members[0].path).parent.name))
    notices += _absent_series(source, paths, series.keys())
    notices += body_part_notices(stacks, source.uid)
    return Study(source.uid, tuple(stacks), knees_of(stacks, source.uid), tuple(notices))


def _absent_series(source: StudySource, paths: list[str], found: Set[str]) -> list[Notice]:
    """The series table's series that have no file. A table that matches no series at all proves nothing."""
    absent = source.hints.keys() - found
    if absent:
        absent -= {name for path in paths for name in Path(path).parent.parts}
    if not absent or absent == source.hints.keys():
        return []
    detail = f"has no files for {len(absent)} of the {len(source.hints)} series that the series table lists"
    return [Notice(Code.STACK_LOST, detail, source.uid)]
