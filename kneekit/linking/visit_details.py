"""What a colleague knows a study by: its accession number, its date and its side. None of it is stored in a sidecar."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from kneekit.cache.store import is_cache
from kneekit.dicom.corpus import find_dicom_studies
from kneekit.dicom.reader import DicomReader
from kneekit.errors import DataError
from kneekit.linking.identities import read_identities
from kneekit.linking.keys import STUDY_DATE, key_named
from kneekit.linking.rows import ACCESSION
from kneekit.progress import Progress
from kneekit.stacks.study import read_study
from kneekit.tables.competition import CompetitionLayout, Split
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableReader
from kneekit.vocabulary import Side


@dataclass(frozen=True)
class VisitDetails:
    accession: str = ""
    day: date | str = ""
    """As it was written, if that is not the year, the month and the day in this order."""
    side: Side = Side.UNKNOWN
    file: str | None = None
    """One of the study's files, whose permissions a page that shows them must not exceed."""


def read_visit_details(
    data: TableLike, uids: Collection[str], sideless: Collection[str], reader: TableReader, progress: Progress
) -> dict[str, VisitDetails]:
    """For those of ``uids`` that a folder of DICOM files, or a table, has. Sides are read only for the ``sideless``."""
    if not isinstance(data, str | os.PathLike) or not Path(data).is_dir():
        listed = _from_table(data, reader)
        refuse_lost_zeros(("the predictions", sorted(uids)), ("the table of --data", listed))
        return {uid: details for uid, details in listed.items() if uid in uids}
    if is_cache(data):
        raise DataError(f"{data}: is a cache, which holds no accession number or date. Give the DICOM files.")
    studies = _dicom_studies(Path(data), uids, progress)
    details = {}
    for study, identity in zip(studies, read_identities(studies, STUDY_DATE.keywords, None, progress), strict=True):
        days = next((identity.values[keyword] for keyword in STUDY_DATE.keywords if identity.values[keyword]), ())
        details[study.uid] = VisitDetails(
            ", ".join(identity.accession_numbers),
            _as_date(", ".join(sorted(days))),
            _side(study) if study.uid in sideless else Side.UNKNOWN,
            identity.file,
        )
    return details


def _dicom_studies(folder: Path, uids: Collection[str], progress: Progress) -> list[DicomReader]:
    splits: Sequence[Split] = ("test",)
    if CompetitionLayout.is_root(folder):
        both: Sequence[Split] = ("test", "train")
        splits = [split for split in both if CompetitionLayout(folder, split).images.is_dir()]
    corpora = (find_dicom_studies(folder, split, progress=progress) for split in splits)
    return [study for corpus in corpora for study in corpus.studies if study.uid in uids]


def _side(study: DicomReader) -> Side:
    """Unknown for a study of both knees, since nothing here says which of them was scored."""
    try:
        knees = read_study(study).knees
    except DataError:
        return Side.UNKNOWN
    return knees[0].side if len(knees) == 1 else Side.UNKNOWN


def _from_table(source: TableLike, reader: TableReader) -> dict[str, VisitDetails]:
    """From a volume list or a linked table. Either column may be missing."""
    table, key = reader.table(source)
    accession = next((name for name in (ACCESSION, "Accession") if name in table), None)
    day = next((name for name in table.header if key_named(name) is STUDY_DATE), None)
    numbers, days = (table.text(name) if name else [""] * len(table) for name in (accession, day))
    rows = zip(table.keys(key, unique=False), numbers, days, strict=True)
    return {uid: VisitDetails(number.strip(), _as_date(text.strip())) for uid, number, text in rows}


def _as_date(text: str) -> date | str:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        return text
