"""The tables that a training run is given, read: its label sources, and the study table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from kneekit.errors import TrainingError
from kneekit.findings import FINDINGS
from kneekit.scoring.ranks import holds_ranks
from kneekit.tables.cells import matching_name
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.leading_zeros import NamedIds
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableReader
from kneekit.tables.studies import StudyTable

ReportReader: TypeAlias = Callable[[dict[str, str]], LabelTable]


@dataclass(frozen=True)
class TrainingTables:
    sources: Sequence[LabelTable]
    """All with the same findings as the study table's annotations."""
    studies: StudyTable
    blanks_are_explained: bool = False
    """Whether the user has said what blank labels mean."""
    labels_are_from_studies: bool = False
    """Whether the one source was made from the study table, as no label table was given."""
    source_names: Sequence[str] = ()
    """What messages call the sources, if they have names."""

    @property
    def named_ids(self) -> list[NamedIds]:
        """The studies of each table, under the name that messages give it."""
        names = self.source_names or ["a label table"] * len(self.sources)
        of_sources = [(name, source.uids) for name, source in zip(names, self.sources, strict=True)]
        return [("the table of --studies", self.studies.reports), *of_sources]

    @property
    def findings(self) -> tuple[str, ...]:
        return self.sources[0].findings


def read_training_tables(
    reader: TableReader,
    labels: Sequence[LabelsLike],
    studies: TableLike | None,
    read_reports: ReportReader | None = None,
) -> TrainingTables:
    """Without ``labels``, the study table is the source: its reports, through ``read_reports``, or its annotations."""
    sources, table = reader.labels_and_studies(labels, studies)
    for source, given in zip(sources, labels, strict=True):
        if holds_ranks(source):
            raise TrainingError(
                f"{name_of(given, 'A label table')}: holds ranks, which would teach that half of all knees have every "
                "finding. Make the table again with --combine probability."
            )
    sources = sources or [_from_study_table(table, read_reports)]
    reader.check_named_findings([table.annotations, *(source.scores for source in sources)])
    names = [name_of(given, "a label table") for given in labels]
    explained = bool(reader.coding.blanks)
    return TrainingTables(sources, table, explained, labels_are_from_studies=not labels, source_names=names)


def _from_study_table(table: StudyTable, read_reports: ReportReader | None) -> LabelTable:
    """The report rules know only the twelve findings, so any other is scored on the holdout by its annotations."""
    annotations = table.annotations
    rules_know_any = any(matching_name(finding, FINDINGS) for finding in annotations.columns)
    if not (read_reports and rules_know_any and any(report.strip() for report in table.reports.values())):
        if annotations.empty:
            raise TrainingError(
                "There is nothing to learn from. Pass --labels, or --studies with a column for each finding. "
                "Reports alone give labels only for the twelve findings that the report rules know."
            )
        return LabelTable(annotations)
    read = read_reports(table.reports).with_findings(list(annotations.columns))
    unknown = read.scores.columns[read.scores.isna().all()]
    scores = read.scores.fillna(annotations[unknown])
    return replace(read, scores=scores, notices=tuple(read.sidecar.notices if read.sidecar else ()))
