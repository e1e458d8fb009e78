"""What ``scan``, ``cache`` and ``predict`` share: choosing the studies."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from os import PathLike as OsPathLike
from typing import TypeAlias

from kneekit.dicom.corpus import find_dicom_studies
from kneekit.errors import DataError, TableError
from kneekit.files.atomic import PathLike
from kneekit.findings import STUDY_UID
from kneekit.imaging.corrections import Corrections, read_corrections
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.recipe import ImageSettings
from kneekit.stacks.reader import Corpus, StudyReader
from kneekit.tables.competition import Split
from kneekit.tables.parsing import read_keys

StudyList: TypeAlias = PathLike | Collection[str]
"""Study UIDs, or a file of them: a table with a ``StudyInstanceUID`` column, or one UID a line."""


def study_list(only: StudyList) -> list[str]:
    uids = read_keys(only, STUDY_UID) if isinstance(only, str | OsPathLike) else list(only)
    if not uids:
        raise DataError("The list of studies is empty. Name at least one, or leave the list out.")
    return uids


def find_studies(
    data: PathLike, split: Split = "train", *, workers: int | None = None, progress: Progress = no_progress
) -> Corpus[StudyReader]:
    """Every study in ``data``, each with the reader that its files need."""
    return find_dicom_studies(data, split, workers=workers, progress=progress)


def select_studies(
    data: PathLike,
    split: Split,
    only: StudyList | None,
    corrections: PathLike | None,
    settings: Iterable[ImageSettings],
    workers: int | None,
    progress: Progress,
) -> tuple[Corpus[StudyReader], dict[str, Corrections]]:
    """The studies to work on, and the user's corrections to them. Tables are checked before the slow indexing."""
    edits = read_corrections(corrections, *settings) if corrections is not None else {}
    wanted = None if only is None else study_list(only)
    corpus = find_studies(data, split, workers=workers, progress=progress)
    strangers = edits.keys() - {study.uid for study in corpus.studies}
    if edits and strangers == edits.keys():
        raise TableError(f"{corrections}: names none of the studies in {data}. Check the table, and --split.")
    if wanted is not None:
        corpus = corpus.only(wanted)
    unused = [
        Notice(Code.UNUSED_CORRECTION, "is in the corrections but not in the data", uid) for uid in sorted(strangers)
    ]
    return replace(corpus, notices=corpus.notices + unused), edits
