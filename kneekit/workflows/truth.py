"""What ``evaluate`` and ``calibrate`` share: reading the truth, with its column of patients."""

from dataclasses import replace

from kneekit.errors import TableError
from kneekit.linking.keys import NO_VALUE, key_named
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import GroundTruth, ground_truth
from kneekit.tables.cells import Table, column_key
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.reader import TableReader


def read_truth(
    truth: LabelsLike, reader: TableReader, scored: list[LabelTable], patient_column: str | None
) -> GroundTruth:
    """Without ``patient_column``, a column with a usual name for patients' IDs is used, if there is one."""
    table = reader.coding_applies_to(1).labels(truth)
    reader.check_named_findings([table.scores, *(each.scores for each in scored)])
    patient_ids: dict[str, str] = {}
    if patient_column is not None or not isinstance(truth, LabelTable):
        cells, key = truth_cells(truth, reader)
        column = patient_column or next(filter(_holds_patients, cells.header), None)
        try:
            patient_ids = {} if column is None else _patient_ids(cells, key, column)
        except TableError as error:
            if patient_column is not None:
                raise
            detail = (
                "the truth's column of patients cannot be read, so it is not used to tell which studies are of one "
                "patient"
            )
            table = replace(table, notices=(*table.notices, Notice(Code.GROUP_IGNORED, detail, private=str(error))))
    return ground_truth(table, name_of(truth, "the truth"), patient_ids, scored)


def _patient_ids(cells: Table, key: str, column: str) -> dict[str, str]:
    pairs = zip(cells.keys(key), cells.identifiers(column), strict=True)
    return {uid: patient for uid, patient in pairs if column_key(patient) not in NO_VALUE}


def truth_cells(truth: LabelsLike, reader: TableReader) -> tuple[Table, str]:
    if isinstance(truth, LabelTable):
        raise TableError("A LabelTable has no columns but its findings. Give the truth as a file or a DataFrame.")
    return reader.table(truth)


def _holds_patients(header: str) -> bool:
    key = key_named(header)
    return key is not None and "PatientID" in key.keywords
