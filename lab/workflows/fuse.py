"""``kneekit lab fuse``: one table from several sources."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import check_choice, count_of, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.csv_writer import write_table
from kneekit.files.outputs import check_output
from kneekit.files.sidecar import Sidecar, write_sidecar
from kneekit.findings import FINDINGS, SILENT_CONFIDENCE
from kneekit.notices import Notice
from kneekit.scoring.coding import Coding
from kneekit.scoring.label_files import write_labels
from kneekit.scoring.labels import LabelTable, findings_frame
from kneekit.scoring.ranks import weighted_mean
from lab.confusion import Rates
from lab.errors import Caution
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import dependence_notices, identification_notices
from lab.fusion.long_table import FINDING, ITEM, LABEL
from lab.fusion.majority import MajorityVote
from lab.fusion.mean import MeanVote
from lab.fusion.panel import Panel, read_panel
from lab.fusion.votes import BINARY, Votes
from lab.tables import MADE_BY_FUSE, Paths, as_paths, checksums

Method: TypeAlias = Literal["mean", "majority", "dawid-skene"]
Probabilities: TypeAlias = dict[str, NDArray[np.float64]]

TIED_WITHIN = 1e-9  # the mean of 0.1, 0.7 and 0.7 is not 0.5 to the last bit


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


def fuse(
    tables: Paths,
    out: PathLike | None = None,
    *,
    method: Method = "mean",
    encoding: str | None = None,
    blank: float | None = None,
    grades: Iterable[str] = (),
) -> Fused:
    """Fuse two or more label tables into a label table, or one long table into a row for each item and finding.

    ``blank`` and ``grades`` say what the label tables' blanks and grades mean.
    """
    check_choice("method", method, get_args(Method))
    paths = as_paths(tables)
    if out is not None:
        check_output(out, paths)
    panel = read_panel(paths, encoding, Coding.parse(blank, grades))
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
    notices += _gaps(panel, probabilities, method)
    sidecar = _sidecar(panel, paths, method, notices)
    labels = _label_table(panel, probabilities, sidecar) if panel.tables else None
    fused = Fused(method, panel.votes, probabilities, models, labels, notices)
    if out is not None and labels is not None:
        write_labels(out, labels)
    elif out is not None:
        _write_long(out, fused)
        write_sidecar(out, sidecar)
    return fused


def _tied(probabilities: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((probabilities >= probabilities.max(1, keepdims=True) - TIED_WITHIN).sum(1) > 1)


def _gaps(panel: Panel, probabilities: Probabilities, method: Method) -> Iterator[Notice]:
    if unspoken := sum(int(np.isnan(each[:, 0]).sum()) for each in probabilities.values()):
        yield Notice(Caution.NO_OPINION, f"no source has an opinion on {unspoken} cells, so they stay blank or silent")
    ties = sum(int(_tied(each).sum()) for each in probabilities.values())
    if ties and (method == "majority" or not panel.tables):
        outcome = "0.5" if panel.tables else "a blank label"
        yield Notice(Caution.TIE, f"the vote is tied on {count_of(ties, 'cell')}, which gives {outcome}")
    if constant := [finding for finding, votes in panel.votes.items() if len(np.unique(votes.label)) == 1]:
        yield Notice(Caution.ONE_CLASS, "every vote is for the same class", some_of(filter(None, constant)))


def _sidecar(panel: Panel, paths: Sequence[PathLike], method: Method, notices: list[Notice]) -> Sidecar:
    """What a model has seen stays known, so that scoring or training on the result still draws its warning."""
    sidecars = [table.sidecar for table in panel.tables.values() if table.sidecar]
    return Sidecar(
        made_by=MADE_BY_FUSE,
        values="probabilities",
        settings={"method": method, "sources": list(panel.sources), "inputs_sha256": list(checksums(paths))},
        holds_predictions=any(each.holds_predictions for each in sidecars),
        in_sample=sorted({uid for each in sidecars for uid in each.in_sample}),
        notices=notices,
    )


def _write_long(out: PathLike, fused: Fused) -> None:
    named = "" not in fused.votes
    header = [ITEM, *[FINDING] * named, LABEL, *(f"p_{name}" for name in fused.classes)]
    rows = (
        [item, *[finding] * named, None if tied or np.isnan(row[0]) else fused.classes[row.argmax()], *row]
        for finding, each in fused.probabilities.items()
        for item, row, tied in zip(fused.votes[finding].items, each, _tied(each), strict=True)
    )
    write_table(out, header, rows)


def _label_table(panel: Panel, probabilities: Probabilities, sidecar: Sidecar) -> LabelTable:
    """Where every source is silent, so is the result: it keeps their mean score, at the confidence of silence."""
    uids = next(iter(panel.votes.values())).items
    blank = np.full((len(uids), 2), np.nan)
    spoken = findings_frame(uids, np.column_stack([probabilities.get(name, blank)[:, 1] for name in FINDINGS]))
    scores = spoken.fillna(weighted_mean([table.scores for table in panel.tables.values()]))
    silent = (spoken.isna() & scores.notna()).to_numpy()
    confidence = findings_frame(uids, np.where(silent, SILENT_CONFIDENCE, 1.0)) if silent.any() else None
    return LabelTable(scores, confidence, sidecar=sidecar)
