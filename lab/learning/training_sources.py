"""The tables of a run that trains through its sources' errors, read and checked against the cached studies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.notices import Notice
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.reader import TableReader
from kneekit.tables.studies import StudyTable
from kneekit.training.tables import TrainingTables
from lab.errors import LabError, check_range
from lab.inputs.given import GivenTable
from lab.inputs.sources import read_sources

MAX_SOURCES = 100


@dataclass(frozen=True)
class TrainingSources:
    by_name: dict[str, LabelTable]
    tables: TrainingTables
    """The same sources with the study table, as kneekit's training takes them."""
    uids: list[str]
    """The cached studies."""
    opinions: NDArray[np.float64]
    """``(studies, sources, findings)``: the scores of those studies, with NaN where a source is blank or silent."""
    notices: list[Notice]

    @property
    def spoke(self) -> NDArray[np.bool_]:
        """``(sources, findings)``: whether the source has an opinion on any study."""
        return np.asarray(~np.isnan(self.opinions).all(0))


def read_training_sources(
    given: Sequence[GivenTable], studies: GivenTable | None, reader: TableReader, uids: list[str]
) -> TrainingSources:
    """The reader's blanks and grades are the sources', and apply to ``studies`` only if they name it."""
    check_range("The number of sources", len(given), 1, MAX_SOURCES)
    sources = read_sources(given, reader.coding_applies_to(len(given)))
    read = list(sources.tables.values())
    anchors = StudyTable({}, findings_frame([], [], reader.findings))
    if studies is not None:
        anchors = _study_table(studies, reader.coding_only_named())
    reader.check_named_findings([anchors.annotations, *(table.scores for table in read)])
    opinions = np.stack([table.opinions().reindex(uids).to_numpy(float) for table in read], axis=1)
    for name, is_mute in zip(sources.tables, np.isnan(opinions).all((0, 2)), strict=True):
        if is_mute:
            raise LabError(
                f"{name}: has no opinion on any of the {len(uids)} cached studies (such as {some_of(uids, 1)}). "
                "Give the labels of this cache's studies."
            )
    tables = TrainingTables(read, anchors, blanks_are_explained=bool(reader.coding.blanks))
    return TrainingSources(sources.tables, tables, uids, opinions, sources.notices)


def _study_table(studies: GivenTable, reader: TableReader) -> StudyTable:
    if not isinstance(studies.content, LabelTable):
        return studies.reader(reader).studies(studies.content)
    table = studies.labels(reader)
    if table.sidecar and table.sidecar.values:
        raise LabError(
            f"{studies}: was made by `kneekit {table.sidecar.made_by}`, and holds scores, not annotations. "
            "Give it as a source."
        )
    return StudyTable(dict.fromkeys(table.uids, ""), table.opinions().dropna(how="all"), table.notices)
