"""What ``agree`` and ``fuse`` share: reading the sources, and any annotations that are to judge them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kneekit.notices import Code, Notice
from kneekit.tables.folds_file import read_folds
from kneekit.tables.labels import LabelsLike
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions
from lab.comparison.copying import copied_annotations
from lab.errors import LabError
from lab.fusion.annotations import Annotations, read_annotations
from lab.fusion.source_votes import SourceVotes, read_votes
from lab.fusion.votes import ABSTAINED
from lab.inputs.given import GivenTable, Tables, given_table, given_tables, input_files, reader_for
from lab.inputs.sheet import SheetLayout

BEYOND_LUCK = 400  # cells; a careful reader who writes only 0 and 1 can get fewer all right


@dataclass(frozen=True)
class VoteInputs:
    """The tables that a command was given, before they are read."""

    sources: Sequence[GivenTable]
    truth: GivenTable | None
    folds: TableLike | None
    patient_column: str | None
    layout: SheetLayout

    @classmethod
    def of(
        cls,
        tables: Tables,
        truth: LabelsLike | None,
        folds: TableLike | None,
        patient_column: str | None,
        layout: SheetLayout,
    ) -> Self:
        if truth is None and folds is not None:
            raise LabError("--folds says which annotations may be used, so it needs --truth. Add that, or drop it.")
        if truth is None and patient_column is not None:
            raise LabError("--patient-column names a column of the truth, so it needs --truth. Add that, or drop it.")
        annotations = None if truth is None else given_table(truth, "the truth")
        return cls(given_tables(tables), annotations, folds, patient_column, layout)

    @property
    def files(self) -> list[LabelsLike]:
        """What an output must keep away from."""
        folds = None if self.folds is None else given_table(self.folds, "the folds")
        return input_files([*self.sources, *filter(None, (self.truth, folds))])

    def read(self, options: LabelOptions, order: Sequence[str] = ()) -> tuple[SourceVotes, Annotations | None]:
        """With a truth, ``blank`` and ``grades`` are its own, unless they name a source."""
        reader = reader_for([*self.sources, *filter(None, [self.truth])], **options)
        votes = read_votes(self.sources, reader if self.truth is None else reader.coding_only_named(), self.layout)
        if order:
            votes = votes.in_order(order)
        if self.truth is None:
            return votes, None
        folds = None if self.folds is None else read_folds(self.folds, options)
        if any(source.is_same(self.truth) for source in self.sources):
            raise LabError(f"{self.truth}: is both a source and the truth, so it would judge itself. Give it once.")
        annotations = read_annotations(self.truth, votes, reader, folds, self.patient_column)
        return votes, _checked_for_copies(votes, annotations)


def _checked_for_copies(read: SourceVotes, annotations: Annotations) -> Annotations:
    findings, uids = list(read.votes), read.items
    for name, table in read.tables.items():
        classes = np.column_stack([annotations.truth[finding] for finding in findings])
        truth = np.where(classes == ABSTAINED, np.nan, classes)
        scores = table.opinions().reindex(index=uids, columns=findings).to_numpy(float)
        sign = copied_annotations(scores, truth, findings)
        if sign and sign.certain:
            is_graded = ((scores > 0) & (scores < 1)).any()
            is_sure = bool(is_graded or (~np.isnan(scores + truth)).sum() >= BEYOND_LUCK)
            detail = "equals the annotations, as if they were copied into it. If so, give the table as it was before"
            notices = [*annotations.notices, Notice(Code.COPIED_ANNOTATIONS, detail, name)]
            annotations = replace(annotations, notices=notices, are_copied=annotations.are_copied or is_sure)
    return annotations
