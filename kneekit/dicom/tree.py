"""Finding the studies in a folder tree of any shape, by the UID in every file's header."""

import marshal
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from kneekit.dicom.headers import read_stamped_frames, study_uid_of
from kneekit.dicom.identity import MIN_LONE_FILES
from kneekit.dicom.indexed import IndexedFiles, ReadFile, packed
from kneekit.dicom.reader import DicomReader
from kneekit.files.overlap import overlap_waits
from kneekit.files.spool import Spool, Spooled
from kneekit.files.walk import walk_files
from kneekit.notices import Code, Notice
from kneekit.parallel import ordered_map
from kneekit.progress import Progress
from kneekit.stacks.reader import Corpus

FILES_PER_TASK = 1000
WORTH_WORKERS_S = 10.0  # of CPU time; each worker takes most of a second to start, and saves little on less work

Owners: TypeAlias = Callable[[list[str]], list[str]]
"""Gives the study of each file that is known from an earlier run, and the empty string for any other."""


class _Part(NamedTuple):
    """What one task has found of one study."""

    uid: str
    files: int
    frames: int
    folders: set[str]
    packed: bytes


_Found = tuple[list[_Part], list[Notice]]
"""A task's studies, and its files that name none."""


def index_tree(
    root: Path, workers: int | None, progress: Progress, owners: Owners | None = None
) -> Corpus[DicomReader]:
    """The studies under ``root``, by UID. Memory grows with the studies and folders, and not with the files.

    A file whose study ``owners`` knows is not opened until that study is read.
    """
    spool = Spool()
    tasks, total, notices = _list_in_tasks(root, spool, owners)
    batches: dict[str, list[Spooled]] = defaultdict(list)
    files: Counter[str] = Counter()
    frames: Counter[str] = Counter()
    studies_in: dict[str, set[str]] = {}
    refused = []
    for done, (parts, unowned) in enumerate(_run(tasks, workers), 1):
        refused += unowned
        for part in parts:
            batches[part.uid].append(spool.put(part.packed))
            files[part.uid] += part.files
            frames[part.uid] += part.frames
            for folder in part.folders:
                studies_in.setdefault(folder, set()).add(part.uid)
        progress("Indexing files", min(done * FILES_PER_TASK, total), total)
    if any(notice.code == Code.BAD_FILE for notice in refused):
        for folder, studies in list(studies_in.items()):
            for parent in Path(folder).parents:
                studies_in.setdefault(str(parent), set()).update(studies)

    # If several studies have one slice each, an anonymiser has given each file its own UID.
    lone = {uid for uid in batches if files[uid] == frames[uid] == 1}
    lone = lone if len(lone) >= MIN_LONE_FILES else set()
    damaged, unplaced = _place_refused(sorted(refused, key=lambda notice: notice.where), studies_in, root)
    for uid, paths in damaged.items():
        batches[uid].append(spool.put(packed(ReadFile(path, None) for path in paths)))
    readers = [
        DicomReader(uid, root, IndexedFiles(tuple(batches[uid])), lone_file=uid in lone) for uid in sorted(batches)
    ]
    return Corpus(readers, False, notices + unplaced)


def _list_in_tasks(root: Path, spool: Spool, owners: Owners | None) -> tuple[list[Spooled], int, list[Notice]]:
    """The paths and their known studies, a task's worth at a time; their number; and what could not be listed."""
    tasks, total = [], 0
    notices: list[Notice] = []
    walk = walk_files(root, notices.append)
    while paths := list(islice(walk, FILES_PER_TASK)):
        tasks.append(spool.put(marshal.dumps((paths, owners(paths) if owners else [""] * len(paths)))))
        total += len(paths)
    return tasks, total, notices


def _run(tasks: list[Spooled], workers: int | None) -> Iterator[_Found]:
    """The first task is done here, and its CPU time tells whether the others are worth workers."""
    started = time.process_time()
    first = [_index_files(task) for task in tasks[:1]]
    left_s = (time.process_time() - started) * (len(tasks) - 1)
    yield from first
    yield from ordered_map(_index_files, tasks[1:], workers if left_s > WORTH_WORKERS_S else 1)


def _index_files(task: Spooled | bytes) -> _Found:
    studies: dict[str, list[ReadFile]] = defaultdict(list)
    to_read, refused = [], []
    paths, known_uids = marshal.loads(bytes(task))
    for path, uid in zip(paths, known_uids, strict=True):
        if uid:
            studies[uid].append(ReadFile(path, None))
        else:
            to_read.append(path)
    for result in overlap_waits(_read_file, to_read):
        if isinstance(result, Notice):
            refused.append(result)
        else:
            uid, file = result
            studies[uid].append(file)
    return [_part(uid, files) for uid, files in studies.items()], refused


def _read_file(path: str) -> tuple[str, ReadFile] | Notice:
    """The file with its study's UID, or the notice that says why it has none."""
    stamp, frames = read_stamped_frames(path)
    if not isinstance(frames, Notice):
        return frames[0].acquisition.study_uid, ReadFile(path, stamp, frames)
    uid = study_uid_of(path) if frames.code == Code.BAD_FILE else ""
    return (uid, ReadFile(path, None)) if uid else frames


def _part(uid: str, files: list[ReadFile]) -> _Part:
    folders = {file.path.rpartition(os.sep)[0] or os.sep for file in files}
    return _Part(uid, len(files), sum(len(file.frames) for file in files), folders, packed(files))


def _place_refused(
    refused: list[Notice], studies_in: dict[str, set[str]], root: Path
) -> tuple[dict[str, list[str]], list[Notice]]:
    """The damaged files by the one study that shares their folder, and the notices that no study takes."""
    damaged: dict[str, list[str]] = defaultdict(list)
    unplaced, lost_folders = [], set()
    for notice in refused:
        if notice.code == Code.BAD_FILE:
            lost, folder = None, Path(notice.where).parent
            while str(folder) not in studies_in and folder != root:
                lost, folder = folder, folder.parent
            owners = studies_in.get(str(folder), set())
            if len(owners) == 1 and not (lost and folder == root and _is_study_folder_beside(lost, studies_in)):
                damaged[next(iter(owners))].append(notice.where)
                continue
            if lost:
                lost_folders.add(str(lost))
        unplaced.append(notice)
    unplaced += [Notice(Code.STUDY_FAILED, "holds only damaged files", folder) for folder in sorted(lost_folders)]
    return damaged, unplaced


def _is_study_folder_beside(lost: Path, studies_in: dict[str, set[str]]) -> bool:
    """Whether the only readable study sits in one sibling of ``lost``, which is then a study rather than a series."""
    return sum(Path(folder).parent == lost.parent for folder in studies_in) == 1
