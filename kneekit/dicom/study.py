"""One study's headers, read into stacks and knees."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from kneekit.dicom.corpus import StudySource
from kneekit.dicom.headers import read_frames
from kneekit.dicom.records import Frame
from kneekit.dicom.side import Knee, knees_of
from kneekit.dicom.stacks import Stack, stacks_of
from kneekit.dicom.words import KNEE_WORD, any_word, plain_words
from kneekit.errors import DataError, KneekitError
from kneekit.files.overlap import overlap_waits
from kneekit.notices import Code, Notice

Result = TypeVar("Result")

KNEE_MAX_FIELD_MM = 340.0  # knee protocols stop at 320 mm

_OTHER_PART = any_word(
    r"""
    brain head neck [ctl]?spine lumbar cervical shoulder elbow wrist hand hip pelvis abdomen liver breast prostate ankle
    foot cerebr\w* craneo columna hombro codo muneca cadera tobillo beyin omuz dirsek kalca ayak mozga? rame\w* kuka?
    glezanj εγκεφαλ\w* ωμο\w* ισχι\w* kopf schadel [hbl]ws schulter hufte sprunggelenk мозък рамо глезен hersenen
    schouder heup enkel rachis epaule coude poignet hanche cheville
    """
)


@dataclass(frozen=True)
class Study:
    uid: str
    stacks: tuple[Stack, ...]
    knees: tuple[Knee, ...]
    notices: tuple[Notice, ...]
    """About its files and the study as a whole. Stacks and knees carry their own."""


def failure(uid: str, reason: str = "its worker process died, in a decoder or for lack of memory") -> Notice:
    """The notice of a study that is lost; by default, of one that kills the process that reads it."""
    return Notice(Code.STUDY_FAILED, reason, uid)


def failures_as_notices(uid: str, work: Callable[[], Result]) -> Result | Notice:
    """Run one study's work so that a bad study costs only itself. A full disk or a bad setting stops the run."""
    try:
        return work()
    except DataError as error:
        return failure(uid, str(error))
    except KneekitError:
        raise
    except Exception as error:  # no list of the ways in which a library fails on a strange file is ever complete
        return failure(uid, f"reading it raised {type(error).__name__}: {error}")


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
    if not frames:
        reason = (
            f"none of its {len(paths)} files is a readable MR image ({notices[0]})" if notices else "it has no files"
        )
        raise DataError(reason)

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
    notices += [Notice(Code.NOT_A_KNEE, f"may not be a knee: {why}", source.uid) for why in _doubts(stacks)][:1]
    return Study(source.uid, tuple(stacks), knees_of(stacks, source.uid), tuple(notices))


def _doubts(stacks: Sequence[Stack]) -> Iterator[str]:
    """Signs of another body part. BodyPartExamined is often wrong, so any mention of a knee outweighs it."""
    acquisitions = [stack.acquisition for stack in stacks]
    described = plain_words(" ".join(f"{a.study_description} {a.description} {a.protocol}" for a in acquisitions))
    coded = plain_words(" ".join(f"{a.body_part} {a.coil}" for a in acquisitions))
    if KNEE_WORD.search(described):
        return
    if part := _OTHER_PART.search(described) or (not KNEE_WORD.search(coded) and _OTHER_PART.search(coded)):
        yield f"its headers say '{part.group()}'"
    fields = [min(stack.grid.field_mm) for stack in stacks if stack.usable and stack.grid.field_mm]
    if fields and min(fields) > KNEE_MAX_FIELD_MM:
        yield f"its smallest field of view is {min(fields):.0f} mm"
