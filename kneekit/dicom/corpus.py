"""Finding the studies in DATA: a competition root is read study by study, and any other tree is indexed first."""

import os
from collections import Counter
from pathlib import Path

from kneekit.dicom.headers import read_frames, study_uid_of
from kneekit.dicom.identity import MIN_LONE_FILES
from kneekit.dicom.reader import DicomReader
from kneekit.errors import DataError, some_ids
from kneekit.files.atomic import PathLike
from kneekit.files.overlap import overlap_waits
from kneekit.files.walk import list_files
from kneekit.notices import Code, Notice
from kneekit.parallel import ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.stacks.reader import Corpus
from kneekit.tables.competition import CompetitionLayout, Split

FILES_PER_TASK = 2000  # about a fifth of a second of work, so that small trees need no worker at all


def find_dicom_studies(
    data: PathLike, split: Split = "train", *, workers: int | None = None, progress: Progress = no_progress
) -> Corpus[DicomReader]:
    """The studies of one split of a competition root, in its table's order, or of any other tree, by UID."""
    root = Path(data).absolute()
    if not root.is_dir():
        raise DataError(f"{data}: is not a folder. Give a competition root, or any folder of DICOM files.")
    if CompetitionLayout.is_root(root):
        corpus = _competition(CompetitionLayout(root, split))
    else:
        corpus = _index(root, workers, progress)
    if not corpus.studies:
        found = Counter(notice.code for notice in corpus.notices if notice.code != Code.STUDY_FAILED)
        seen = ", ".join(f"{count} {code}" for code, count in found.items())
        example = f" ({seen}; such as {corpus.notices[0]})" if found else ""
        raise DataError(f"{data}: holds no readable MR study{example}. Check the path, and unpack any archives.")
    return corpus


def _competition(layout: CompetitionLayout) -> Corpus[DicomReader]:
    if not layout.images.is_dir():
        other = "test" if layout.split == "train" else "train"
        raise DataError(f"{layout.root}: has no folder {layout.images.name}. Pass --split {other}.")
    with os.scandir(layout.images) as entries:
        # Unlike the entry's own is_dir, a Path's does not raise for a link that leads to itself.
        folders = sorted(entry.name for entry in entries if Path(entry).is_dir() and not entry.name.startswith("."))
    listed = layout.listed_studies()
    uids = folders if listed is None else listed
    if unsafe := [uid for uid in uids if Path(uid).name != uid or uid == ".."]:
        raise DataError(f"{layout.study_table}: {some_ids(unsafe)} cannot be a study's folder. Mend the row.")
    hints = layout.series_hints()
    detail = f"has a folder but no row in {layout.study_table.name}, and is left out"
    notices = [Notice(Code.UNLISTED_STUDY, detail, str(layout.images / name)) for name in sorted({*folders} - {*uids})]
    return Corpus([DicomReader(uid, layout.images / uid, None, hints.get(uid, {})) for uid in uids], True, notices)


def _index(root: Path, workers: int | None, progress: Progress) -> Corpus[DicomReader]:
    paths, notices = list_files(root)
    tasks = [paths[start : start + FILES_PER_TASK] for start in range(0, len(paths), FILES_PER_TASK)]
    files: dict[str, list[str]] = {}
    studies_in: dict[str, set[str]] = {}
    refused = []
    results = ordered_map(_study_uids, tasks, workers if len(tasks) > 2 else 1)
    for done, (task, uids) in enumerate(zip(tasks, results, strict=True), 1):
        for path, uid in zip(task, uids, strict=True):
            if isinstance(uid, Notice):
                refused.append(uid)
            else:
                files.setdefault(uid, []).append(path)
                studies_in.setdefault(os.path.dirname(path), set()).add(uid)  # noqa: PTH120
        progress("Indexing files", min(done * FILES_PER_TASK, len(paths)), len(paths))
    for folder, owners in list(studies_in.items()):
        for parent in Path(folder).parents:
            studies_in.setdefault(str(parent), set()).update(owners)
    lone = _lone_slices(files)
    notices += _place_refused(refused, files, studies_in, root)
    readers = [DicomReader(uid, root, tuple(sorted(files[uid])), lone_file=uid in lone) for uid in sorted(files)]
    return Corpus(readers, False, notices)


def _lone_slices(files: dict[str, list[str]]) -> set[str]:
    """The studies of one slice each, if there are several: an anonymiser has then given each file its own UID."""
    single = {uid: read_frames(paths[0]) for uid, paths in files.items() if len(paths) == 1}
    lone = {uid for uid, frames in single.items() if not isinstance(frames, Notice) and len(frames) == 1}
    return lone if len(lone) >= MIN_LONE_FILES else set()


def _study_uids(paths: list[str]) -> list[str | Notice]:
    return list(overlap_waits(_study_uid, paths))


def _study_uid(path: str) -> str | Notice:
    result = read_frames(path)
    if not isinstance(result, Notice):
        return result[0].acquisition.study_uid
    return (result.code == Code.BAD_FILE and study_uid_of(path)) or result


def _place_refused(
    refused: list[Notice], files: dict[str, list[str]], studies_in: dict[str, set[str]], root: Path
) -> list[Notice]:
    """Give each damaged file to the one study that shares its folder, and return the notices that no study takes."""
    unplaced, lost_folders = [], set()
    for notice in refused:
        if notice.code == Code.BAD_FILE:
            lost, folder = None, Path(notice.where).parent
            while str(folder) not in studies_in and folder != root:
                lost, folder = folder, folder.parent
            owners = studies_in.get(str(folder), set())
            if len(owners) == 1 and not (lost and folder == root and _is_study_folder_beside(lost, studies_in)):
                files[next(iter(owners))].append(notice.where)
                continue
            if lost:
                lost_folders.add(str(lost))
        unplaced.append(notice)
    return unplaced + [Notice(Code.STUDY_FAILED, "holds only damaged files", folder) for folder in sorted(lost_folders)]


def _is_study_folder_beside(lost: Path, studies_in: dict[str, set[str]]) -> bool:
    """Whether the only readable study sits in one sibling of ``lost``, which is then a study rather than a series."""
    return sum(Path(folder).parent == lost.parent for folder in studies_in) == 1
