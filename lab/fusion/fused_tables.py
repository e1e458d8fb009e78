"""Fused probabilities as a table: a label table if the sources were such, and otherwise a long one."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.findings import POSITIVE_ABOVE, SILENT_CONFIDENCE
from kneekit.notices import Notice, Status
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar, inherited_marks
from lab.fusion.long_table import FINDING, LABEL
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import tied
from lab.inputs.provenance import MADE_BY_FUSE

Probabilities: TypeAlias = dict[str, NDArray[np.float64]]
"""By finding, ``(items, classes)``; NaN where no source spoke."""


def fused_sidecar(read: SourceVotes, method: str, notices: Sequence[Notice]) -> Sidecar:
    """The sources' marks carry on."""
    marks = inherited_marks(table.sidecar for table in read.tables.values())
    return read.sidecar(MADE_BY_FUSE, notices, method=method).model_copy(update={"values": "probabilities", **marks})


def long_cells(read: SourceVotes, probabilities: Probabilities) -> tuple[list[str], Iterable[Sequence[object]]]:
    """The header, and a row for each item and finding. A tie has a blank label."""
    named, classes = bool(read.findings), next(iter(read.votes.values())).classes
    header = [read.id_column, *[FINDING] * named, LABEL, *(f"p_{name}" for name in classes)]
    rows = (
        [item, *[finding] * named, None if is_tied or np.isnan(row[0]) else classes[row.argmax()], *row]
        for finding, each in probabilities.items()
        for item, row, is_tied in zip(read.votes[finding].items, each, tied(each), strict=True)
    )
    return header, rows


def label_table(read: SourceVotes, probabilities: Probabilities, sidecar: Sidecar) -> LabelTable:
    """A tie is no opinion, so it gets the confidence of silence, as does the mean of sources that are all silent."""
    uids, findings = next(iter(read.votes.values())).items, read.findings
    blank = np.full((len(uids), 2), np.nan)
    by_finding = [probabilities.get(name, blank) for name in findings]
    ties = np.column_stack([tied(each) for each in by_finding])
    positive = np.column_stack([each[:, 1] for each in by_finding])
    spoken = findings_frame(uids, np.where(ties, POSITIVE_ABOVE, positive), findings)
    scores = spoken.fillna(weighted_mean([table.scores for table in read.tables.values()]))
    silent = ties | (spoken.isna() & scores.notna()).to_numpy()
    confidence = findings_frame(uids, np.where(silent, SILENT_CONFIDENCE, 1.0), findings) if silent.any() else None

    failed = {uid for table in read.tables.values() for uid in table.failed}
    unscored = [uid for uid in scores.index[scores.isna().all(axis=1)] if uid in failed]
    marks = {"unscored": unscored, "status": dict.fromkeys(unscored, Status.FAILED)}
    return LabelTable(scores, confidence, sidecar=sidecar.model_copy(update=marks), id_column=read.id_column)
