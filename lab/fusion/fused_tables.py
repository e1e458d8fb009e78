"""Fused probabilities as a table: a label table, or a long one."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from kneekit.errors import some_of
from kneekit.findings import POSITIVE_ABOVE, SILENT_CONFIDENCE
from kneekit.notices import Notice, Status
from kneekit.packages.manifest import uid_hash
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.label_columns import check_finding_names
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar
from lab.errors import LabError
from lab.fusion.long_table import FINDING, LABEL
from lab.fusion.methods import Probabilities
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import BINARY, tied
from lab.inputs.provenance import MADE_BY_FUSE


def fused_sidecar(read: SourceVotes, method: str, notices: Sequence[Notice], fitted_on: Sequence[str] = ()) -> Sidecar:
    """The sources' marks carry on. ``fitted_on`` are the studies whose annotations a stack has learned from.

    Those are not in-sample, since their rows are out of fold. But they have set the table's scale, and have shaped
    its other rows, so no model that is to be tested on them may learn from it.
    """
    marks = read.marks()
    marks["calibrated_on"] = sorted({*marks["calibrated_on"], *fitted_on})
    marks["trained_on"] = sorted({*marks["trained_on"], *map(uid_hash, fitted_on)})
    return read.sidecar(MADE_BY_FUSE, notices, method=method).model_copy(update={"values": "probabilities", **marks})


def with_silent_scores(read: SourceVotes, probabilities: Probabilities) -> Probabilities:
    """Where no label table votes but some are silent, the mean of the scores that they give to silence."""
    if not read.tables:
        return probabilities
    silence = _mean_scores(read)
    scores = {name: silence[name].to_numpy(float) for name in probabilities}
    return {
        name: np.where(np.isnan(own), np.column_stack([1 - scores[name], scores[name]]), own)
        for name, own in probabilities.items()
    }


def _mean_scores(read: SourceVotes) -> pd.DataFrame:
    return weighted_mean([table.scores for table in read.tables.values()]).reindex(read.items)


def long_cells(read: SourceVotes, probabilities: Probabilities) -> tuple[list[str], Iterable[Sequence[object]]]:
    """The header, and a row for each item and finding. A tie has a blank label."""
    named, classes = bool(read.findings), read.classes
    header = [read.id_column, *[FINDING] * named, LABEL, *(f"p_{name}" for name in classes)]

    def rows() -> Iterator[Sequence[object]]:
        for finding, each in probabilities.items():
            labels = np.where(tied(each) | np.isnan(each[:, 0]), -1, each.argmax(1)).tolist()
            for item, label, row in zip(read.votes[finding].items, labels, each.tolist(), strict=True):
                yield [item, *[finding] * named, None if label < 0 else classes[label], *row]

    return header, rows()


def check_fits_a_label_table(read: SourceVotes) -> None:
    """Refuse a long table whose votes give no score for each of some named findings."""
    if tuple(read.classes) != BINARY:
        raise LabError(
            f"--label-table needs labels that say yes or no, and these are the classes {some_of(read.classes, 6)}. "
            "Write 1 for each class that counts as positive, and 0 for the others."
        )
    if not read.findings:
        raise LabError(
            f"--label-table needs the finding's name. Add a column '{FINDING}' to the long table, with that name on "
            "every row."
        )
    check_finding_names(read.findings, read.id_column)


def label_table(read: SourceVotes, probabilities: Probabilities, sidecar: Sidecar) -> LabelTable:
    """A tie is no opinion, so it gets the confidence of silence, as does any score of a cell that has no vote."""
    uids, findings = read.items, read.findings
    positive = np.full((len(uids), len(findings)), np.nan)
    ties, voted = np.zeros((2, *positive.shape), bool)
    for name, votes in read.votes.items():  # in a long table, each finding has items of its own
        rows, column = pd.Index(uids).get_indexer(pd.Index(votes.items)), findings.index(name)
        positive[rows, column], ties[rows, column] = probabilities[name][:, 1], tied(probabilities[name])
        voted[rows[votes.item], column] = True
    scores = findings_frame(uids, np.where(ties, POSITIVE_ABOVE, positive), findings)
    if read.tables:
        scores = scores.fillna(_mean_scores(read))
    silent = ties | (~voted & scores.notna().to_numpy())
    confidence = findings_frame(uids, np.where(silent, SILENT_CONFIDENCE, 1.0), findings) if silent.any() else None

    failed = {uid for table in read.tables.values() for uid in table.failed}
    unscored = [uid for uid in scores.index[scores.isna().all(axis=1)] if uid in failed]
    marks = {"unscored": unscored, "status": dict.fromkeys(unscored, Status.FAILED)}
    return LabelTable(scores, confidence, sidecar=sidecar.model_copy(update=marks), id_column=read.id_column)
