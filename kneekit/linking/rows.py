"""A hospital's table as ``link`` needs it: each row's keys, and the cells that go on into the linked table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kneekit.errors import TableError
from kneekit.findings import REPORT, STUDY_UID
from kneekit.linking.keys import PATIENT_ID, STUDY_DATE, Key, key_named
from kneekit.linking.visits import VISIT_KEYWORDS, row_visits
from kneekit.tables.addenda import with_addenda_joined
from kneekit.tables.cells import Table, as_typed, column_key, is_blank
from kneekit.tables.decoding import UNDECODED
from kneekit.tables.parsing import MissingKeyError, TableLike, read_table

ACCESSION = "AccessionNumber"
_PLAIN_DATE = ("date", "datum", "fecha", "tarih")


@dataclass(frozen=True)
class KeyColumn:
    header: str
    key: Key
    cells: list[str]


@dataclass(frozen=True)
class HospitalTable:
    source: Table
    id_column: str
    numbers: list[str]
    """Each row's accession number or, with ``by_visit``, its patient and date as one text."""
    by_visit: bool
    other_keys: list[KeyColumn]
    columns: list[tuple[str, list[str]]]
    """The header and the cells of each column that the linked table gets."""

    @property
    def keywords(self) -> set[str]:
        """The DICOM attributes that its other keys are compared with."""
        others = {keyword for column in self.other_keys for keyword in column.key.keywords}
        return others | set(VISIT_KEYWORDS if self.by_visit else ())

    @property
    def key_name(self) -> str:
        """What messages call the key on which rows are joined."""
        return "patient and date" if self.by_visit else "accession number"


def read_hospital_table(
    source: TableLike, id_column: str, report_columns: Sequence[str], encoding: str | None
) -> HospitalTable:
    """Every column is kept but ``StudyInstanceUID``, which is checked. ``report_columns`` become one, ``Report``."""
    table, id_column = _keyed_table(source, id_column, encoding)
    if table.undecoded_header_advice():
        place = next(place for place, name in enumerate(table.header) if UNDECODED in name)
        raise TableError(
            f"{table.path}: the name of column {place + 1} cannot be read.{table.undecoded_header_advice()}"
        )
    if not table:
        raise TableError(f"{table.path}: has a header but no rows. Check that it is the right file.")
    by_visit = key_named(id_column) is PATIENT_ID
    numbers = row_visits(table, id_column, _date_column(table, id_column)) if by_visit else table.identifiers(id_column)
    keys = [place for place, name in enumerate(table.header) if key_named(name) not in (None, STUDY_DATE)]
    texts = report_columns or ([REPORT] if REPORT in table else [])
    table, numbers = with_addenda_joined(table, "patient and date" if by_visit else "number", numbers, texts, keys)
    reports = _joined_reports(table, id_column, report_columns)
    report_places = set(map(table.place_of, report_columns))
    id_place = table.place_of(id_column)
    other_keys, columns = [], []
    for place, name in enumerate(table.header):
        cells = table.copy_of(place)
        key = key_named(name)
        if key is not None and place != id_place and place not in report_places:
            other_keys.append(KeyColumn(name, key, cells))
        if place in report_places:
            if place == table.place_of(report_columns[0]):
                columns.append((REPORT, reports))
        elif column_key(name) != column_key(STUDY_UID) and (name or not all(map(is_blank, cells))):
            columns.append((as_typed(name) or f"Column {place + 1}", cells))
    return HospitalTable(table, id_column, numbers, by_visit, other_keys, columns)


def _keyed_table(source: TableLike, id_column: str, encoding: str | None) -> tuple[Table, str]:
    """The table and its id column. One that has no accession numbers under the usual name may have patients' IDs."""
    try:
        return read_table(source, id_column, encoding, keep_unnamed=True), id_column
    except MissingKeyError as error:
        if id_column == ACCESSION:
            with suppress(MissingKeyError):
                return read_table(source, "PatientID", encoding, keep_unnamed=True), "PatientID"
        raise error.offering_id_column() from None


def _date_column(table: Table, id_column: str) -> str:
    names = [name for name in table.header if key_named(name) is STUDY_DATE]
    names = names or [name for name in table.header if column_key(name) in _PLAIN_DATE]
    if len(names) != 1:
        raise TableError(
            f"{table.path}: a patient can have several studies, so a join on '{id_column}' needs one column with the "
            f"study's date, and there are {len(names)}. Name it StudyDate, or name the accession numbers with "
            "--id-column."
        )
    return names[0]


def _joined_reports(table: Table, id_column: str, report_columns: Sequence[str]) -> list[str]:
    reports = table.joined_text(report_columns)
    places = list(map(table.place_of, report_columns))
    if len({*places, table.place_of(id_column)}) <= len(places):
        raise TableError(f"{table.path}: --id-column and --report-column name one column twice. Name each once.")
    if places and REPORT in table and table.place_of(REPORT) not in places:
        raise TableError(
            f"{table.path}: has a column '{REPORT}' besides '{report_columns[0]}'. Rename that one, or name it too."
        )
    return reports
