"""Several sources' votes made into one probability for each item, with what is doubtful about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import count_of, some_of
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import write_table_output
from lab.confusion import Rates
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.fused_tables import Probabilities, fused_sidecar, label_table, long_cells
from lab.fusion.independence import dependence_notices, identification_notices
from lab.fusion.majority import MajorityVote
from lab.fusion.mean import MeanVote
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import BINARY, Votes, tied

Method: TypeAlias = Literal["mean", "majority", "dawid-skene"]


@dataclass(frozen=True)
class Fused:
    method: Method
    votes: dict[str, Votes]
    """By finding. A long table with no findings has the one key ``""``."""
    probabilities: Probabilities
    """By finding, ``(items, classes)``; NaN where no source spoke."""
    models: dict[str, DawidSkene]
    """By finding; empty for the other methods."""
    labels: LabelTable | None
    """The fused label table; None for a long table."""
    notices: list[Notice]

    @property
    def sources(self) -> Sequence[str]:
        return next(iter(self.votes.values())).sources

    @property
    def classes(self) -> Sequence[str]:
        return next(iter(self.votes.values())).classes

    @property
    def items(self) -> int:
        return len({item for votes in self.votes.values() for item in votes.items})

    @property
    def matrices(self) -> dict[str, dict[str, NDArray[np.float64]]]:
        """The fitted confusion matrices, by source and by each finding that it spoke on."""
        found: dict[str, dict[str, NDArray[np.float64]]] = {}
        for finding, model in self.models.items():
            for source in np.unique(self.votes[finding].source):
                found.setdefault(self.sources[source], {})[finding] = model.confusion_[source]
        return found

    @property
    def rates(self) -> dict[str, dict[str, Rates]]:
        """Like ``matrices``, where the labels are 0 and 1. Of two named classes, neither is known to be positive."""
        return {
            source: {finding: Rates(float(matrix[1, 0]), float(matrix[0, 1])) for finding, matrix in own.items()}
            for source, own in (self.matrices if tuple(self.classes) == BINARY else {}).items()
        }

    def as_json(self) -> dict[str, object]:
        return {
            "method": self.method,
            "items": self.items,
            "sources": list(self.sources),
            "classes": list(self.classes),
            "priors": {finding: model.priors_.tolist() for finding, model in self.models.items()},
            "confusion": {
                source: {finding: matrix.tolist() for finding, matrix in own.items()}
                for source, own in self.matrices.items()
            },
        }


def fuse_votes(read: SourceVotes, method: Method) -> Fused:
    models = {finding: DawidSkene().fit(votes) for finding, votes in read.votes.items()}
    advice = "Keep one source of each kind, or train through them with `kneekit lab train`"
    notices = read.notices + dependence_notices(read.votes, models, advice)
    if method == "dawid-skene":
        probabilities = {finding: model.probabilities_ for finding, model in models.items()}
        notices += identification_notices(read.votes, "Prefer --method mean")
        unsettled = [finding for finding, model in models.items() if not model.converged_]
        if unsettled:
            detail = "the fit was still moving at its last iteration, so the votes say little about the error rates"
            notices.append(Notice(Code.NOT_CONVERGED, detail, some_of(filter(None, unsettled))))
    else:
        voter = MeanVote if method == "mean" else MajorityVote
        probabilities, models = {name: voter().fit(votes).probabilities_ for name, votes in read.votes.items()}, {}
    notices += _gaps(read, probabilities)
    labels = label_table(read, probabilities, fused_sidecar(read, method, notices)) if read.tables else None
    return Fused(method, read.votes, probabilities, models, labels, notices)


def write_fused(out: PathLike, fused: Fused, read: SourceVotes, inputs: Sequence[object]) -> list[Notice]:
    """Label tables give a label table, and a long table a row for each item and finding. Returns any notices."""
    if fused.labels is not None:
        return save_labels(out, fused.labels, id_column=read.id_column, sources=inputs)
    sidecar = fused_sidecar(read, fused.method, fused.notices)
    return write_table_output(out, *long_cells(read, fused.probabilities), sidecar, sources=inputs)


def _gaps(read: SourceVotes, probabilities: Probabilities) -> Iterator[Notice]:
    unspoken = sum(int(np.isnan(each[:, 0]).sum()) for each in probabilities.values())
    if unspoken:
        yield Notice(Code.NO_OPINION, f"no source has an opinion on {unspoken} cells, so they stay blank or silent")
    ties = sum(int(tied(each).sum()) for each in probabilities.values())
    if ties:
        outcome = "0.5, at the confidence of silence" if read.tables else "a blank label"
        yield Notice(Code.TIE, f"the vote is tied on {count_of(ties, 'cell')}, which gives {outcome}")
    constant = [finding for finding, votes in read.votes.items() if len(np.unique(votes.label)) == 1]
    if constant:
        yield Notice(Code.ONE_CLASS, "every vote is for the same class", some_of(filter(None, constant)))
