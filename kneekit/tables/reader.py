"""Where a command's tables come in. The options that say how to read them stop here, and only what was read goes on."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypedDict

import pandas as pd

from kneekit.arguments import as_list
from kneekit.errors import TableError, did_you_mean, some_columns
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.tables.addenda import with_addenda_joined
from kneekit.tables.cells import Table, column_key, matching_name
from kneekit.tables.coding import Blank, Coding, EmptyRows
from kneekit.tables.edits import original_of, with_corrections_marked, with_edits_as_labels
from kneekit.tables.label_columns import check_finding_names, labels_in, scores_in, unused_label_columns
from kneekit.tables.labels import LabelsLike, LabelTable, findings_frame
from kneekit.tables.parsing import MissingKeyError, TableLike, read_table
from kneekit.tables.sidecar import Sidecar, read_sidecar
from kneekit.tables.studies import StudyTable


class KeyOptions(TypedDict, total=False):
    """How to read any table of studies. Every function that takes a table takes these keywords."""

    id_column: str
    """The column that names each study. A table without it may use ``StudyInstanceUID``."""
    encoding: str | None
    """The code page of a file that is not UTF-8, such as ``cp1253``."""


class ReportOptions(KeyOptions, total=False):
    report_column: str | Sequence[str]
    """The column of report text. Several are joined in the order given."""


class FindingOptions(KeyOptions, total=False):
    findings: str | Iterable[str]
    """The label columns to use. The default is those in the tables' sidecars, or else the twelve."""


class LabelOptions(FindingOptions, total=False):
    blank: Blank
    """The score of a blank label, or ``"unknown"``. By default a blank is no opinion."""
    grades: Iterable[str]
    """The score of each grade, as in ``["ACL:0=0,1=0,2=1,3=1"]``."""
    empty_rows: EmptyRows | None
    """Whether ``blank`` also labels a row that has no label at all: ``"fill"`` or ``"skip"``."""


class TableOptions(LabelOptions, ReportOptions, total=False):
    """For a function that reads both labels and reports."""


@dataclass(frozen=True)
class TableReader:
    """Reads files and DataFrames as one command's options say. Make one with :meth:`for_tables`."""

    findings: tuple[str, ...] = FINDINGS
    """The columns of every label table that it returns. A finding that a table lacks is blank."""
    findings_were_named: bool = False
    id_column: str = STUDY_UID
    report_columns: tuple[str, ...] = (REPORT,)
    encoding: str | None = None
    coding: Coding = Coding()  # noqa: RUF009 - it is frozen

    @classmethod
    def for_tables(
        cls,
        tables: Sequence[LabelsLike] = (),
        default_findings: Sequence[str] = FINDINGS,
        /,
        *,
        findings: str | Iterable[str] = (),
        id_column: str = STUDY_UID,
        report_column: str | Sequence[str] = REPORT,
        encoding: str | None = None,
        blank: Blank = None,
        grades: Iterable[str] = (),
        empty_rows: EmptyRows | None = None,
    ) -> Self:
        """``tables`` are all that will be read: their sidecars give the findings, and options may name them."""
        named = as_list(findings)
        check_finding_names(named, id_column)
        recorded: list[str] = []
        for table in tables:
            recorded += [name for name in _findings_of(table) if matching_name(name, recorded) is None]
        chosen = tuple(named or recorded or default_findings)
        coding = Coding.parse(blank, grades, empty_rows, tables, chosen)
        return cls(chosen, bool(named), id_column, tuple(as_list(report_column)) or (REPORT,), encoding, coding)

    def coding_only_named(self) -> Self:
        """For a table that ``--blank`` and ``--grades`` apply to only if they name it, as the scores beside a truth."""
        return replace(self, coding=self.coding.only_where_named())

    def coding_applies_to(self, tables: int) -> Self:
        """For the tables, this many, that ``--blank`` and ``--grades`` apply to where they name none."""
        return replace(self, coding=replace(self.coding, is_shared=tables > 1))

    def table(self, source: TableLike) -> tuple[Table, str]:
        """A table's cells, and its id column: the one that was named, the one in its sidecar, or the usual one."""
        sidecar = _sidecar_of(source)
        try:
            return read_table(source, self.id_column, self.encoding), self.id_column
        except MissingKeyError as error:
            fallbacks = dict.fromkeys([sidecar.id_column if sidecar else STUDY_UID, STUDY_UID])
            for key in (key for key in fallbacks if key != self.id_column):
                with suppress(MissingKeyError):
                    return read_table(source, key, self.encoding), key
            raise error.offering_id_column() from None

    def labels(self, source: LabelsLike) -> LabelTable:
        """A label table with its marks. A blank confidence is 1, and a score that the user edited is a label."""
        if isinstance(source, LabelTable):
            return self._recoded(source.with_findings(self.findings))
        labels = labels_in(*self.table(source), self.findings, self.coding)
        if not isinstance(source, pd.DataFrame):
            labels = _with_sidecar(Path(source), labels)
        return with_corrections_marked(with_edits_as_labels(labels))

    def _recoded(self, labels: LabelTable) -> LabelTable:
        if not self.coding.blanks and not self.coding.grades:
            return labels
        table = read_table(labels.scores.dropna(axis=1, how="all"), STUDY_UID)
        scores, notices = scores_in(table, labels.uids, self.findings, self.coding)
        return replace(labels, scores=scores, notices=labels.notices + notices)

    def report_table(self, source: TableLike) -> tuple[Table, str]:
        """Like :meth:`table`, with each addendum that has a row of its own added to its report."""
        table, key = self.table(source)
        columns = [name for name in self.report_columns if name in table]
        return with_addenda_joined(table, key, table.identifiers(key), columns)[0], key

    def reports_in(self, table: Table, key: str) -> dict[str, str]:
        """Report text by study, in the table's order. No other column is read."""
        if column_key(key) in map(column_key, self.report_columns):
            raise TableError(f"{table.path}: '{key}' is given as both the id and the report. Name two columns.")
        advice = "Name the one that holds the reports with --report-column."
        texts = table.joined_text(self.report_columns, if_missing=advice)
        return dict(zip(table.keys(key), texts, strict=True))

    def expects_reports(self, table: Table) -> bool:
        """Whether the user named columns of reports, or the table has the usual one."""
        return self.report_columns != (REPORT,) or REPORT in table

    def studies(self, source: TableLike) -> StudyTable:
        """A table that has reports, annotations or both, such as ``train.csv``."""
        sidecar = _sidecar_of(source)
        if sidecar is not None and sidecar.values:
            raise TableError(
                f"{source}: was written by `kneekit {sidecar.made_by}`, and holds scores, not annotations. "
                "Use --labels."
            )
        table, key = self.report_table(source)
        uids = table.keys(key)
        has_reports = self.expects_reports(table)
        if not has_reports and not any(finding in table for finding in self.findings):
            raise TableError(
                f"{table.path}: has neither a '{REPORT}' column nor any finding. Its columns are "
                f"{some_columns(table.header, 6)}. Name the reports with --report-column, or labels with --finding."
            )
        reports = self.reports_in(table, key) if has_reports else dict.fromkeys(uids, "")
        annotations, notices = scores_in(table, uids, self.findings, self.coding)
        notices += unused_label_columns(table, key, self.findings)
        return StudyTable(reports, annotations.dropna(how="all"), notices, table)

    def labels_and_studies(
        self, labels: Sequence[LabelsLike], studies: TableLike | None
    ) -> tuple[list[LabelTable], StudyTable]:
        """Blanks and grades are those of the label tables, or of the study table if kneekit made all of those."""
        if studies is not None and all(map(_was_made_by_kneekit, labels)):
            for_labels, for_studies = self.coding_only_named(), self.coding_applies_to(1)
        else:
            for_labels, for_studies = self.coding_applies_to(len(labels)), self.coding_only_named()
        no_table = StudyTable({}, findings_frame([], [], self.findings))
        table = no_table if studies is None else for_studies.studies(studies)
        return [for_labels.labels(source) for source in labels], table

    def check_named_findings(self, scores: Iterable[pd.DataFrame]) -> None:
        """Refuse a finding that the user named and that none of these frames has a label for, as after a slip."""
        labelled = {finding for frame in scores for finding in frame.dropna(axis=1, how="all").columns}
        for finding in self.findings if self.findings_were_named else ():
            if finding not in labelled:
                hint = did_you_mean(str(finding), {*map(str, labelled), *FINDINGS} - {finding})
                raise TableError(f"--finding {finding}: no table has labels in a column of that name.{hint}")


def _sidecar_of(source: object) -> Sidecar | None:
    return read_sidecar(source) if isinstance(source, str | os.PathLike) else None


def _was_made_by_kneekit(labels: LabelsLike) -> bool:
    sidecar = labels.sidecar if isinstance(labels, LabelTable) else _sidecar_of(labels)
    return bool(sidecar and sidecar.values)


def _findings_of(source: LabelsLike) -> Sequence[str]:
    """The findings that a table is known to have without reading it."""
    if isinstance(source, LabelTable):
        return source.findings
    sidecar = _sidecar_of(source)
    return sidecar.findings if sidecar else ()


def _with_sidecar(path: Path, labels: LabelTable) -> LabelTable:
    """The table with its own sidecar or, if it is a copy that has none, with that of its original."""
    sidecar = read_sidecar(path)
    if sidecar is not None:
        return replace(labels, sidecar=sidecar)
    original = original_of(path, labels)
    if original is None:
        return labels
    detail = (
        "has the scores of another table in its folder, so what kneekit recorded about that table applies to it too"
    )
    notice = Notice(Code.COPIED_TABLE, detail, private=f"{path.name} from {original[0].name}")
    return replace(labels, sidecar=original[1], notices=(*labels.notices, notice))
