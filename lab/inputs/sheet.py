"""One table that holds several sources, as a column or as a row for each, cut into a label table for each source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kneekit.errors import TableError, quoted
from kneekit.notices import Code, Notice
from kneekit.tables.cells import Table
from kneekit.tables.label_columns import labels_in, unused_label_columns
from kneekit.tables.labels import LabelTable
from kneekit.tables.reader import TableReader
from lab.errors import LabError
from lab.inputs.columns import unread_parts
from lab.inputs.given import GivenTable, given_tables

MAX_SOURCES = 50  # more are a crowd, which a long table suits, or else the wrong column was named


@dataclass(frozen=True)
class SheetLayout:
    """Where a table has its sources. The user says so, since a column of a reader looks just like one of a finding."""

    sources: Sequence[str] = ()
    """The sources' columns, as in ``Case,Anna,Ben``. They all label one finding."""
    source_column: str | None = None
    """The column that names each row's source, as in ``Case,Reader,ACL``."""

    @property
    def is_given(self) -> bool:
        return bool(self.sources) or self.source_column is not None

    def split(self, given: Sequence[GivenTable], reader: TableReader) -> tuple[list[GivenTable], list[Notice]]:
        """Each source's label table, with blanks and grades already read, and notices of what was not read."""
        if self.sources and self.source_column is not None:
            raise LabError("--source is for a column for each source, and --source-column for a row. Give only one.")
        sheet = given[0]
        if len(given) > 1 or isinstance(sheet.content, LabelTable):
            raise LabError("--source and --source-column are for one file or DataFrame that holds all the sources.")
        table, key = reader.table(sheet.content)
        if self.source_column is None:
            parts = _by_column(table, key, self.sources, reader)
            notices = list(unread_parts(table, (key, *self.sources)))
        else:
            parts = _by_row(table, key, self.source_column)
            notices = [*table.notices, *unused_label_columns(table, key, reader.findings)]
        if len(parts) < 2:
            raise LabError(f"{sheet}: fewer than two sources are named. Give the labels of two or more.")
        tables, coding = {}, sheet.reader(reader).coding
        for name, part in parts.items():
            try:
                labels = labels_in(part, key, reader.findings, coding)
            except TableError as error:
                raise TableError(f"In the labels of {quoted(name)}: {error}") from error
            tables[name] = replace(labels, notices=tuple(n for n in labels.notices if n.code != Code.UNUSED_COLUMN))
        return given_tables(tables), notices


def _by_column(table: Table, key: str, sources: Sequence[str], reader: TableReader) -> dict[str, Table]:
    if not reader.findings_were_named or len(reader.findings) > 1:
        raise LabError("The --source columns all label one finding. Say what it is called, with one --finding.")
    columns = [table.text(name, if_missing="Give --source the header of a source's column.") for name in sources]
    if len({table.place_of(name) for name in (key, *sources)}) <= len(sources):
        raise LabError("--source names a column twice, or names the id column. Name each source's column once.")
    uids, header = table.keys(key), [key, *reader.findings]
    return {
        name: Table(table.path, header, [list(row) for row in zip(uids, cells, strict=True)], table.lines)
        for name, cells in zip(sources, columns, strict=True)
    }


def _by_row(table: Table, key: str, column: str) -> dict[str, Table]:
    rows_of: dict[str, list[int]] = {}
    spellings: dict[str, str] = {}
    for row, cell in enumerate(table.keys(column, unique=False)):
        name = " ".join(cell.split())
        first = spellings.setdefault(name.casefold(), name)
        if first != name:
            raise table.error(row, f"{quoted(name)} is also spelt {quoted(first)}. Spell them alike, or rename one.")
        rows_of.setdefault(name, []).append(row)
    if len(rows_of) > MAX_SOURCES or table.place_of(column) == table.place_of(key):
        raise LabError(
            f"--source-column {column}: must name up to {MAX_SOURCES} sources, and cannot be the id column. "
            "Give a larger crowd as a long table, with the columns item, source, label and finding."
        )
    return {
        name: replace(table, rows=[table.rows[at] for at in rows], lines=[table.lines[at] for at in rows], notices=())
        for name, rows in rows_of.items()
    }
