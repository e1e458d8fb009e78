"""``kneekit link``: join a hospital's table to its studies by accession number, or by patient and date."""

from collections.abc import Sequence
from dataclasses import dataclass

from kneekit.arguments import as_list
from kneekit.dicom.corpus import find_dicom_studies
from kneekit.errors import DataError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import STUDY_UID
from kneekit.linking.identities import read_identities
from kneekit.linking.matching import match_rows, nothing_matched
from kneekit.linking.rows import ACCESSION, read_hospital_table
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.tables.competition import Split
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import TableLike
from kneekit.tables.sidecar import Sidecar


@dataclass(frozen=True)
class LinkResult:
    header: list[str]
    rows: list[list[str]]
    """The study's UID, then the table's own cells."""
    notices: list[Notice]
    """Every row and study that is left out, and why; and every study whose files are damaged."""


def link(
    data: PathLike,
    table: TableLike,
    out: PathLike | None = None,
    *,
    id_column: str = ACCESSION,
    report_column: str | Sequence[str] | None = None,
    ignore_leading_zeros: bool = False,
    split: Split = "train",
    encoding: str | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> LinkResult:
    """Match the rows of a hospital's table to their DICOM studies, and give each row its ``StudyInstanceUID``.

    A row is kept only if it and exactly one study share an accession number, and any patient ID, name, birth date,
    study date or study UID in it agrees with that study's headers.

    Args:
        data: A folder of DICOM files.
        table: The hospital's table, as a file or a DataFrame.
        out: Where to write the linked table, if anywhere.
        id_column: The column of accession numbers. Or name a column of patient IDs, to match by patient and study date.
        report_column: The column to rename to ``Report``, ready for ``labels`` and ``train``. Several are joined.
        ignore_leading_zeros: Let 123 match 000123, for a spreadsheet that has lost the zeros.
        split: Which studies to read from a folder in the competition's layout: ``"train"`` or ``"test"``.
        encoding: The text encoding of a file that is not UTF-8, such as ``"cp1253"``.
        workers: The number of worker processes. The default is one for each core, and 1 works in this process.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The linked table's ``header`` and ``rows``, and ``notices`` for the rows and studies that are left out.

    Example:
        >>> kneekit.link("dicom", "reports.xlsx", "studies.csv", id_column="Accession", report_column="Text").notices
    """
    if out is not None:
        check_output(out, [data, table])
    read = read_hospital_table(table, id_column, as_list(report_column or ()), encoding)
    studies = find_dicom_studies(data, split, workers=workers, progress=progress).studies
    identities = read_identities(studies, read.keywords, workers, progress)
    if not read.by_visit and not any(len(study.accession_numbers) == 1 for study in identities):
        raise DataError(
            f"{data}: no study has one accession number. If they were removed when it was anonymised, join on patient "
            "and date with --id-column PatientID."
        )
    matches = match_rows(read, identities, ignore_leading_zeros=ignore_leading_zeros)
    if not matches.uids:
        raise nothing_matched(read, matches, data)
    header = [STUDY_UID, *(name for name, _ in read.columns)]
    rows = [[uid, *(cells[row] for _, cells in read.columns)] for row, uid in matches.uids.items()]
    notices = [*read.source.notices, *matches.notices]
    if out is not None:
        sidecar = Sidecar(made_by="link", settings={"id_column": id_column}, notices=notices)
        notices += write_table_output(out, header, rows, sidecar, sources=[table])
    return LinkResult(header, rows, notices)
