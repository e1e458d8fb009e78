"""``kneekit lab fuse``: one table from several sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike, check_output
from kneekit.files.sidecar import Sidecar, write_sidecar
from kneekit.files.tables import write_table
from kneekit.findings import FINDINGS, SILENT_CONFIDENCE
from kneekit.notices import Notice
from kneekit.scoring.labels import LabelTable, findings_frame, write_labels
from kneekit.scoring.ranks import weighted_mean
from lab.confusion import Rates
from lab.errors import Caution, check_choice
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import dependence_notices, identification_notices
from lab.fusion.majority import MajorityVote
from lab.fusion.mean import MeanVote
from lab.fusion.panel import FINDING, ITEM, LABEL, Panel, read_panel

Method: TypeAlias = Literal["mean", "majority", "dawid-skene"]
METHODS = ("mean", "majority", "dawid-skene")
Probabilities: TypeAlias = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Fused:
    method: Method
    panel: Panel
    probabilities: Probabilities
    """By finding, ``(items, classes)``; NaN where no source spoke."""
    models: dict[str, DawidSkene]
    """By finding; empty for the other methods."""
    notices: list[Notice]

    @property
    def classes(self) -> Sequence[str]:
        return next(iter(self.panel.votes.values())).classes

    @property
    def items(self) -> int:
        return len({item for votes in self.panel.votes.values() for item in votes.items})

    @property
    def matrices(self) -> dict[str, dict[str, NDArray[np.float64]]]:
        """The fitted confusion matrices, by source and by each finding that it spoke on."""
        found: dict[str, dict[str, NDArray[np.float64]]] = {}
        for finding, model in self.models.items():
            for source in np.unique(self.panel.votes[finding].source):
                found.setdefault(self.panel.sources[source], {})[finding] = model.confusion_[source]
        return found

    @property
    def rates(self) -> dict[str, dict[str, Rates]]:
        """Like ``matrices``, where there are two classes."""
        return {
            source: {finding: Rates(float(matrix[1, 0]), float(matrix[0, 1])) for finding, matrix in own.items()}
            for source, own in (self.matrices if len(self.classes) == 2 else {}).items()
        }

    def as_json(self) -> dict[str, object]:
        return {
            "method": self.method,
            "items": self.items,
            "sources": list(self.panel.sources),
            "classes": list(self.classes),
            "priors": {finding: model.priors_.tolist() for finding, model in self.models.items()},
            "confusion": {
                source: {finding: matrix.tolist() for finding, matrix in own.items()}
                for source, own in self.matrices.items()
            },
        }


def fuse(
    tables: Sequence[PathLike], out: PathLike | None = None, *, method: Method = "mean", encoding: str | None = None
) -> Fused:
    """Fuse two or more label tables into a label table, or one long table into a row for each item and finding."""
    check_choice("method", method, METHODS)
    if out is not None:
        check_output(out, tables)
    panel = read_panel(tables, encoding)
    models = {finding: DawidSkene().fit(votes) for finding, votes in panel.votes.items()}
    advice = "Keep one source of each kind, or train through them with `kneekit lab train`"
    notices = panel.notices + dependence_notices(panel.votes, models, advice)
    if method == "dawid-skene":
        probabilities = {finding: model.probabilities_ for finding, model in models.items()}
        notices += identification_notices(panel.votes, "Prefer --method mean")
        if unsettled := [finding for finding, model in models.items() if not model.converged_]:
            detail = "the fit was still moving at its last iteration, so the votes say little about the error rates"
            notices.append(Notice(Caution.NOT_CONVERGED, detail, some_of(filter(None, unsettled))))
    else:
        voter = MeanVote if method == "mean" else MajorityVote
        probabilities, models = {name: voter().fit(votes).probabilities_ for name, votes in panel.votes.items()}, {}
    fused = Fused(method, panel, probabilities, models, notices + list(_gaps(panel, probabilities, method)))
    if out is not None:
        _write(out, fused)
    return fused


def _tied(probabilities: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((probabilities == probabilities.max(1, keepdims=True)).sum(1) > 1)


def _gaps(panel: Panel, probabilities: Probabilities, method: Method) -> Iterator[Notice]:
    if unspoken := sum(int(np.isnan(each[:, 0]).sum()) for each in probabilities.values()):
        yield Notice(Caution.NO_OPINION, f"no source has an opinion on {unspoken} cells, so they stay blank or silent")
    ties = sum(int(_tied(each).sum()) for each in probabilities.values())
    if ties and (method == "majority" or not panel.tables):
        yield Notice(Caution.TIE, f"{ties} votes are tied, and get {'0.5' if panel.tables else 'a blank label'}")
    if constant := [finding for finding, votes in panel.votes.items() if len(np.unique(votes.label)) == 1]:
        yield Notice(Caution.ONE_CLASS, "every vote is for the same class", some_of(filter(None, constant)))


def _write(out: PathLike, fused: Fused) -> None:
    panel = fused.panel
    sidecars = [table.sidecar for table in panel.tables.values() if table.sidecar]
    sidecar = Sidecar(
        made_by="lab fuse",
        values="probabilities",
        settings={"method": fused.method, "sources": list(panel.sources)},
        in_sample=sorted({uid for each in sidecars for uid in each.in_sample}),
        notices=fused.notices,
    )
    if panel.tables:
        write_labels(out, _label_table(fused))
    else:
        named = "" not in panel.votes
        header = [ITEM, *[FINDING] * named, LABEL, *(f"p_{name}" for name in fused.classes)]
        rows = (
            [item, *[finding] * named, None if tied or np.isnan(row[0]) else fused.classes[row.argmax()], *row]
            for finding, each in fused.probabilities.items()
            for item, row, tied in zip(panel.votes[finding].items, each, _tied(each), strict=True)
        )
        write_table(out, header, rows)
    write_sidecar(out, sidecar)


def _label_table(fused: Fused) -> LabelTable:
    """Where every source is silent, so is the result: it keeps their mean score, at the confidence of silence."""
    uids = next(iter(fused.panel.votes.values())).items
    blank = np.full((len(uids), 2), np.nan)
    spoken = findings_frame(uids, np.column_stack([fused.probabilities.get(name, blank)[:, 1] for name in FINDINGS]))
    scores = spoken.fillna(weighted_mean([table.scores for table in fused.panel.tables.values()]))
    silent = (spoken.isna() & scores.notna()).to_numpy()
    return LabelTable(scores, findings_frame(uids, np.where(silent, SILENT_CONFIDENCE, 1.0)) if silent.any() else None)
