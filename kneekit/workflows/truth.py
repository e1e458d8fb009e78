"""What ``evaluate``, ``calibrate`` and the lab share: reading the truth, its patients and its subgroups."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from kneekit.errors import TableError
from kneekit.linking.keys import NO_VALUE, key_named
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import GroundTruth, ground_truth
from kneekit.tables.cells import Table, column_key
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.reader import TableReader

MAX_SUBGROUPS = 50
NO_SUBGROUP = "(blank)"


def read_truth(
    truth: LabelsLike, reader: TableReader, scored: list[LabelTable], patient_column: str | None
) -> GroundTruth:
    """Without ``patient_column``, a column with a usual name for patients' IDs is used, if there is one."""
    table = reader.coding_applies_to(1).labels(truth)
    reader.check_named_findings([table.scores, *(each.scores for each in scored)])
    patient_ids, notices = read_patient_ids(truth, reader, patient_column)
    table = replace(table, notices=(*table.notices, *notices))
    return ground_truth(table, name_of(truth, "the truth"), patient_ids, scored)


def read_patient_ids(
    truth: LabelsLike, reader: TableReader, patient_column: str | None
) -> tuple[dict[str, str], list[Notice]]:
    """By study, its patient's ID. It is empty if the truth has no such column."""
    if patient_column is None and isinstance(truth, LabelTable):
        return {}, []
    if isinstance(truth, str | PathLike) and Path(truth).is_fifo():
        problem = "the truth comes through a pipe, which cannot be read again for a column of patients"
        if patient_column is not None:
            raise TableError(f"--patient-column cannot be used, as {problem}. Save the truth as a file.")
        return {}, [Notice(Code.GROUP_IGNORED, f"{problem}; if it has one, save it as a file")]
    cells, key = _truth_cells(truth, reader)
    column = patient_column_in(cells, patient_column)
    try:
        return ({} if column is None else _patient_ids(cells, key, column)), []
    except TableError as error:
        if patient_column is not None:
            raise
        detail = "the truth's column of patients cannot be read, so it is not used to tell whose each study is"
        return {}, [Notice(Code.GROUP_IGNORED, detail, private=str(error))]


def patient_column_in(truth: Table, named: str | None) -> str | None:
    """The column that the user named, or else the first with a usual name for patients' IDs."""
    return named or next(filter(_holds_patients, truth.header), None)


def read_subgroups(truth: LabelsLike, reader: TableReader, column: str, uids: list[str]) -> dict[str, list[str]]:
    """Values that differ only in case or spacing are one, under the spelling that comes first."""
    cells, key = _truth_cells(truth, reader)
    values, wanted = cells.text(column, if_missing="Give --by a column of the truth."), set(uids)
    spellings: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    for uid, value in zip(cells.keys(key), values, strict=True):
        if uid in wanted:
            text = " ".join(value.split()) or NO_SUBGROUP
            groups.setdefault(spellings.setdefault(text.casefold(), text), []).append(uid)
    if len(groups) > MAX_SUBGROUPS:
        raise TableError(
            f"{cells.path}: '{column}' has {len(groups)} values, which is over the limit of {MAX_SUBGROUPS} subgroups. "
            "Add a column of ranges or kinds, and name that."
        )
    return dict(sorted(groups.items(), key=lambda group: (group[0] == NO_SUBGROUP, group[0].casefold())))


def _patient_ids(cells: Table, key: str, column: str) -> dict[str, str]:
    """A long table of the lab's has several rows for a study."""
    ids: dict[str, str] = {}
    for row, (uid, patient) in enumerate(zip(cells.keys(key, unique=False), cells.identifiers(column), strict=True)):
        if column_key(patient) not in NO_VALUE and ids.setdefault(uid, patient).casefold() != patient.casefold():
            raise cells.error(row, f"an earlier row gives this study another '{column}'. Mend one of them.")
    return ids


def _truth_cells(truth: LabelsLike, reader: TableReader) -> tuple[Table, str]:
    if isinstance(truth, LabelTable):
        raise TableError("A LabelTable has no columns but its findings. Give the truth as a file or a DataFrame.")
    return reader.table(truth)


def _holds_patients(header: str) -> bool:
    key = key_named(header)
    return key is not None and "PatientID" in key.keywords
