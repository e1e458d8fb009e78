"""Which frames are one study and one series. Anonymisers break UIDs, so they are checked against all else."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

from kneekit.notices import Code, Notice
from kneekit.stacks.errors import ContradictionError
from kneekit.stacks.geometry import normal_of, plane_of
from kneekit.stacks.grouping import runs_of, step_mm, steps_mm
from kneekit.stacks.records import Frame
from kneekit.stacks.stack import GAP_STEPS

MIN_LONE_FILES = 3  # one or two series of a single image are screenshots, and not a stack that was taken apart
OWN_STUDY_UIDS = "a StudyInstanceUID of its own; export the study again with an anonymiser that maps each UID once"

_PERSON_TAGS = ("PatientID", "PatientName", "PatientBirthDate")


def frames_of_study(frames: list[Frame], uid: str) -> tuple[list[Frame], list[Notice]]:
    """The frames that belong to the study ``uid``. One that holds two people is refused."""
    files = Counter(frame.acquisition.study_uid for frame in frames if frame.frame_index == 0)
    if len(files) >= MIN_LONE_FILES and len(files) == len(frames):
        raise ContradictionError(f"each of its {len(files)} files has {OWN_STUDY_UIDS}")
    own, notices = frames, []
    if len(files) > 1:
        # The folder's name may differ from the headers' UID, as after anonymising, so the majority decides then.
        own_uid = uid if uid in files else Counter(frame.acquisition.study_uid for frame in frames).most_common(1)[0][0]
        own = [frame for frame in frames if frame.acquisition.study_uid == own_uid]
        foreign = (frame for frame in frames if frame.acquisition.study_uid != own_uid and frame.frame_index == 0)
        notices = [Notice(Code.FOREIGN_FILE, "belongs to another study and is left out", f.path) for f in foreign]
        series = {frame.acquisition.series_uid for frame in own}
        if shared := sum(f.acquisition.study_uid != own_uid and f.acquisition.series_uid in series for f in frames):
            detail = f"lacks {shared} images of its own series, which carry another StudyInstanceUID"
            notices.append(Notice(Code.INCOMPLETE, detail, uid))

    people = {frame.acquisition.person for frame in own}
    for tag, values in zip(_PERSON_TAGS, zip(*people, strict=True), strict=True):
        if (count := len(set(values) - {""})) > 1:
            raise ContradictionError(
                f"its files hold {count} different values of {tag} under one StudyInstanceUID, so they may show "
                "different patients; export each study with a UID of its own"
            )
    if len({frame.acquisition.study_date for frame in own} - {""}) > 1:
        notices.append(Notice(Code.MIXED_STUDY, "has several values of StudyDate, so it may be two visits", uid))
    return own, notices


def series_of(frames: Iterable[Frame]) -> tuple[dict[str, list[Frame]], list[Notice]]:
    """Frames by series UID. A series whose files were given different UIDs is joined under the lowest of them."""
    series: dict[str, list[Frame]] = {}
    for frame in frames:
        series.setdefault(frame.acquisition.series_uid, []).append(frame)
    numbers = Counter(members[0].acquisition.series_number for members in series.values())
    namesakes: dict[Hashable, list[str]] = {}
    for uid, members in sorted(series.items()):
        namesakes.setdefault(_series_key(members[0], numbers), []).append(uid)

    notices = []
    for uids in namesakes.values():
        lone = [uid for uid in uids if len(series[uid]) == 1]
        if _are_one_stack([series[uid] for uid in uids]):
            joined = uids
        elif len(lone) >= MIN_LONE_FILES:
            joined = lone
        else:
            continue
        series[joined[0]] = _under_one_uid([frame for uid in joined for frame in series.pop(uid)], joined[0])
        detail = f"has one series under {len(joined)} SeriesInstanceUIDs, joined by series number and geometry"
        notices.append(Notice(Code.SERIES_JOINED, detail, joined[0]))
    return series, notices


def _series_key(frame: Frame, numbers: Counter[float | None]) -> Hashable:
    """What the parts of one series share. Where an anonymiser has left no number to share, geometry stands in."""
    acquisition, axes = frame.acquisition, frame.grid.axes_lps
    names = acquisition.description, acquisition.protocol
    if acquisition.series_number is not None and numbers[acquisition.series_number] > 1:
        return names, acquisition.series_number
    return names, axes and plane_of(normal_of(axes)), acquisition.tr_ms, acquisition.scan_options


def _are_one_stack(parts: list[list[Frame]]) -> bool:
    """Whether the parts have one grid and contrast, and fit together with no repeat and no gap."""
    numbers = {part[0].acquisition.series_number for part in parts}
    if len(parts) < 2 or len(numbers) > 1:
        return False
    run, *others = runs_of(frame for part in parts for frame in part)
    if others or run.duplicates or not run.positions_mm:
        return False
    steps = steps_mm(run.positions_mm)
    overlapping = (step_mm(run.positions_mm) or 0.0) * GAP_STEPS < (run.frames[0].grid.thickness_mm or 0.0)
    return max(steps) < GAP_STEPS * min(steps) and not overlapping


def _under_one_uid(frames: list[Frame], uid: str) -> list[Frame]:
    return [frame._replace(acquisition=replace(frame.acquisition, series_uid=uid)) for frame in frames]
