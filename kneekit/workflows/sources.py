"""What ``scan``, ``cache`` and ``predict`` share: choosing the studies, and accounting for each of them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from os import PathLike as OsPathLike
from typing import TypeAlias

from kneekit.dicom.corpus import Corpus, find_studies
from kneekit.errors import DataError, TableError
from kneekit.files.atomic import PathLike
from kneekit.files.layout import Split
from kneekit.files.tables import read_keys
from kneekit.findings import STUDY_UID
from kneekit.imaging.corrections import Corrections, read_corrections
from kneekit.notices import Code, Notice, Status
from kneekit.progress import Progress
from kneekit.recipe import ImageSettings

StudyList: TypeAlias = PathLike | Collection[str]
"""Study UIDs, or a file of them: a table with a ``StudyInstanceUID`` column, or one UID a line."""


@dataclass
class Tally:
    """What became of every study of a run, and every notice."""

    status: dict[str, Status] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    _study_of: dict[str, str] = field(default_factory=dict, repr=False)
    """The study behind each place that a notice names."""

    def add(self, uid: str, notices: Iterable[Notice]) -> None:
        own = list(notices)
        self.status[uid] = Status.of(own)
        self.notices += own
        self._study_of |= {notice.where: uid for notice in own}

    def shareable_notices(self) -> list[Notice]:
        """The notices for a sidecar, in which a file is known only by its study."""
        return [notice.shareable(self._study_of.get(notice.where, "")) for notice in self.notices]

    def count(self, status: Status) -> int:
        return sum(value is status for value in self.status.values())

    @property
    def failed(self) -> int:
        """Failed studies, those whose UID could not even be read included."""
        return sum(notice.code == Code.STUDY_FAILED for notice in self.notices)

    def require_any(self, data: object) -> None:
        """A run in which every study failed has no result."""
        if self.count(Status.FAILED) == len(self.status):
            first = next((notice for notice in self.notices if notice.code == Code.STUDY_FAILED), "there is none")
            raise DataError(
                f"{data}: all {len(self.status)} studies failed, such as {first}. "
                "`kneekit scan` shows what the files hold."
            )


def study_list(only: StudyList) -> list[str]:
    uids = read_keys(only, STUDY_UID) if isinstance(only, str | OsPathLike) else list(only)
    if not uids:
        raise DataError("The list of studies is empty. Name at least one, or leave the list out.")
    return uids


def select_studies(
    data: PathLike,
    split: Split,
    only: StudyList | None,
    corrections: PathLike | None,
    settings: Iterable[ImageSettings],
    workers: int | None,
    progress: Progress,
) -> tuple[Corpus, dict[str, Corrections]]:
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
