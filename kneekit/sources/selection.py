"""What ``scan``, ``cache`` and ``predict`` share: choosing the studies."""

from collections.abc import Collection, Iterable, Set
from dataclasses import replace
from os import PathLike as OsPathLike
from pathlib import Path
from typing import TypeAlias, cast

from kneekit.dicom.corpus import find_dicom_studies
from kneekit.dicom.tree import Owners
from kneekit.errors import DataError, TableError
from kneekit.findings import STUDY_UID
from kneekit.imaging.corrections import Corrections, read_corrections
from kneekit.imaging.unchecked_rows import check_against_headers
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.recipe import ImageSettings
from kneekit.stacks.reader import Corpus, StudyReader
from kneekit.tables.competition import Split
from kneekit.tables.parsing import DATAFRAME, TableLike, read_keys
from kneekit.vocabulary import VOLUME_SUFFIXES
from kneekit.volumes.reader import find_listed_studies

StudyList: TypeAlias = TableLike | Collection[str]
"""Study UIDs, a table or DataFrame with a ``StudyInstanceUID`` column, or a file with one UID a line."""


def study_list(only: StudyList) -> list[str]:
    is_table = isinstance(only, str | OsPathLike) or hasattr(only, "columns")
    uids = read_keys(cast(TableLike, only), STUDY_UID) if is_table else list(cast(Collection[str], only))
    if not uids:
        raise DataError("The list of studies is empty. Name at least one, or leave the list out.")
    return uids


def data_name(data: object) -> str:
    """DATA as a message calls it. A DataFrame's own text would show its cells."""
    return DATAFRAME if hasattr(data, "columns") else str(data)


def find_studies(
    data: TableLike,
    split: Split = "train",
    *,
    workers: int | None = None,
    progress: Progress = no_progress,
    owners: Owners | None = None,
) -> Corpus[StudyReader]:
    """Every study in ``data``, each with its reader. A folder holds DICOM, and a table is a volume list."""
    if isinstance(data, str | OsPathLike):
        path = Path(data)
        if path.is_dir():
            return find_dicom_studies(data, split, workers=workers, progress=progress, owners=owners)
        if not path.exists():
            raise DataError(
                f"{data}: does not exist. Give a folder of DICOM files, such as the competition's, or a volume list: "
                "a table that names NIfTI or .npy files."
            )
        if path.name.lower().endswith(VOLUME_SUFFIXES):
            raise DataError(f"{data}: is one volume. Name it in a table of {STUDY_UID} and path, and give that table.")
        if path.suffix.lower() in (".dcm", ".zip"):
            raise DataError(f"{data}: is not a folder. Give the folder of the DICOM files, and unpack any archives.")
    return find_listed_studies(data)


def select_studies(
    data: TableLike,
    split: Split,
    only: StudyList | None,
    corrections: TableLike | None,
    settings: Iterable[ImageSettings],
    workers: int | None,
    progress: Progress,
    *,
    known: Set[str] = frozenset(),
    owners: Owners | None = None,
) -> tuple[Corpus[StudyReader], dict[str, Corrections]]:
    """The studies to work on, and the user's corrections to them. Tables are checked before the slow indexing.

    ``known`` are the studies of earlier runs, which a table may name though they have left the data, and ``owners``
    knows their files.
    """
    table = None if corrections is None else read_corrections(corrections, *settings)
    edits = {} if table is None else table.by_study
    wanted = None if only is None else study_list(only)
    corpus = find_studies(data, split, workers=workers, progress=progress, owners=owners)
    present = {study.uid for study in corpus.studies}
    strangers = edits.keys() - present - known
    if edits and strangers == edits.keys():
        raise TableError(
            f"{data_name(corrections)}: names none of the studies in {data_name(data)}. Check the table, and --split."
        )
    if wanted is not None:
        corpus = corpus.only([uid for uid in wanted if uid in present or uid not in known])
    unused = [
        Notice(Code.UNUSED_CORRECTION, "is in the corrections but not in the data", uid) for uid in sorted(strangers)
    ]
    if table is not None:
        unused += check_against_headers(table, corpus.studies, workers, progress)
    return replace(corpus, notices=corpus.notices + unused), edits
