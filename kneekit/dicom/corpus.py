"""Finding the studies in DATA: a competition root is read study by study, and any other tree is indexed first."""

import os
from collections import Counter
from pathlib import Path

from kneekit.dicom.reader import DicomReader
from kneekit.dicom.tree import Owners, index_tree
from kneekit.errors import DataError, count_of, some_ids
from kneekit.files.atomic import PathLike
from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.stacks.reader import Corpus
from kneekit.tables.competition import CompetitionLayout, Split
from kneekit.vocabulary import VOLUME_SUFFIXES


def find_dicom_studies(
    data: PathLike,
    split: Split = "train",
    *,
    workers: int | None = None,
    progress: Progress = no_progress,
    owners: Owners | None = None,
) -> Corpus[DicomReader]:
    """The studies of one split of a competition root, in its table's order, or of any other tree, by UID.

    With ``owners``, the data has been read before, and may have been emptied since.
    """
    root = Path(data).absolute()
    if not root.is_dir():
        raise DataError(
            f"{data}: is not a folder. Give a folder in the competition's layout, or any folder of DICOM files."
        )
    if CompetitionLayout.is_root(root):
        corpus = _competition(CompetitionLayout(root, split))
    else:
        corpus = index_tree(root, workers, progress, owners)
    if not corpus.studies and owners is None:
        volumes = sum(notice.where.lower().endswith(VOLUME_SUFFIXES) for notice in corpus.notices)
        if volumes:
            raise DataError(
                f"{data}: holds no DICOM study, but {count_of(volumes, 'NIfTI or .npy file')}. Such files need a "
                f"volume list: a table with a row for each file, and the columns {STUDY_UID} (any text that names its "
                "study) and path. Give that table in place of the folder."
            )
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
        raise DataError(
            f"{layout.study_table}: {some_ids(unsafe)} cannot be the name of a study's folder. Correct that row."
        )
    hints = layout.series_hints()
    detail = f"has a folder but no row in {layout.study_table.name}, and is left out"
    notices = [Notice(Code.UNLISTED_STUDY, detail, str(layout.images / name)) for name in sorted({*folders} - {*uids})]
    return Corpus([DicomReader(uid, layout.images / uid, None, hints.get(uid, {})) for uid in uids], True, notices)
