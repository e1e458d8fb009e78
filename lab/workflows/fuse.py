"""``kneekit lab fuse``: one table from several sources."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import check_choice, count_of, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import FINDINGS, POSITIVE_ABOVE, SILENT_CONFIDENCE
from kneekit.notices import Code, Notice, Status
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.coding import Blank, Coding, EmptyRows
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import Sidecar, inherited_marks
from lab.confusion import Rates
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import dependence_notices, identification_notices
from lab.fusion.long_table import FINDING, ITEM, LABEL
from lab.fusion.majority import MajorityVote
from lab.fusion.mean import MeanVote
from lab.fusion.panel import Panel, read_panel
from lab.fusion.votes import BINARY, Votes, leaders
from lab.tables import MADE_BY_FUSE, Paths, as_paths, input_files, without_names

Method: TypeAlias = Literal["mean", "majority", "dawid-skene"]
Probabilities: TypeAlias = dict[str, NDArray[np.float64]]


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
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
) -> Fused:
    """Fuse two or more label tables into a label table, or one long table into a row for each item and finding.

    ``blank``, ``grades`` and ``empty_rows`` say what the label tables' blanks and grades mean, for all of them or, as
    in ``grades=["c.csv:0=0,1=0,2=1,3=1"]``, for one.
    """
    check_choice("method", method, get_args(Method))
    paths = as_paths(tables)
    if out is not None:
        check_output(out, input_files(paths))
    panel = read_panel(paths, encoding, Coding.parse(blank, grades, empty_rows, paths))
    models = {finding: DawidSkene().fit(votes) for finding, votes in panel.votes.items()}
    advice = "Keep one source of each kind, or train through them with `kneekit lab train`"
    notices = panel.notices + dependence_notices(panel.votes, models, advice)
    if method == "dawid-skene":
        probabilities = {finding: model.probabilities_ for finding, model in models.items()}
        notices += identification_notices(panel.votes, "Prefer --method mean")
        if unsettled := [finding for finding, model in models.items() if not model.converged_]:
            detail = "the fit was still moving at its last iteration, so the votes say little about the error rates"
            notices.append(Notice(Code.NOT_CONVERGED, detail, some_of(filter(None, unsettled))))
    else:
        voter = MeanVote if method == "mean" else MajorityVote
        probabilities, models = {name: voter().fit(votes).probabilities_ for name, votes in panel.votes.items()}, {}
    notices += _gaps(panel, probabilities)
    sidecar = _sidecar(panel, method, notices)
    labels = _label_table(panel, probabilities, sidecar) if panel.tables else None
    fused = Fused(method, panel.votes, probabilities, models, labels, notices)
    if out is not None and labels is not None:
        fused.notices.extend(save_labels(out, labels, sources=input_files(paths)))
    elif out is not None:
        fused.notices.extend(write_table_output(out, *_long_cells(fused), sidecar, sources=paths))
    return fused


def _tied(probabilities: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(leaders(probabilities).sum(1) > 1)


def _gaps(panel: Panel, probabilities: Probabilities) -> Iterator[Notice]:
    if unspoken := sum(int(np.isnan(each[:, 0]).sum()) for each in probabilities.values()):
        yield Notice(Code.NO_OPINION, f"no source has an opinion on {unspoken} cells, so they stay blank or silent")
    ties = sum(int(_tied(each).sum()) for each in probabilities.values())
    if ties:
        outcome = "0.5, at the confidence of silence" if panel.tables else "a blank label"
        yield Notice(Code.TIE, f"the vote is tied on {count_of(ties, 'cell')}, which gives {outcome}")
    if constant := [finding for finding, votes in panel.votes.items() if len(np.unique(votes.label)) == 1]:
        yield Notice(Code.ONE_CLASS, "every vote is for the same class", some_of(filter(None, constant)))


def _sidecar(panel: Panel, method: Method, notices: list[Notice]) -> Sidecar:
    """The sources' marks carry on. The sources themselves are known only by their order and their checksums."""
    return Sidecar(
        made_by=MADE_BY_FUSE,
        values="probabilities",
        settings={"method": method, "sources": len(panel.sources), "inputs_sha256": list(panel.checksums)},
        notices=without_names(notices, panel.sources),
        **inherited_marks(table.sidecar for table in panel.tables.values()),
    )


def _long_cells(fused: Fused) -> tuple[list[str], Iterable[Sequence[object]]]:
    named = "" not in fused.votes
    header = [ITEM, *[FINDING] * named, LABEL, *(f"p_{name}" for name in fused.classes)]
    rows = (
        [item, *[finding] * named, None if tied or np.isnan(row[0]) else fused.classes[row.argmax()], *row]
        for finding, each in fused.probabilities.items()
        for item, row, tied in zip(fused.votes[finding].items, each, _tied(each), strict=True)
    )
    return header, rows


def _label_table(panel: Panel, probabilities: Probabilities, sidecar: Sidecar) -> LabelTable:
    """A tie is no opinion, so it gets the confidence of silence, as does the mean of sources that are all silent."""
    uids = next(iter(panel.votes.values())).items
    blank = np.full((len(uids), 2), np.nan)
    by_finding = [probabilities.get(name, blank) for name in FINDINGS]
    tied = np.column_stack([_tied(each) for each in by_finding])
    spoken = findings_frame(uids, np.where(tied, POSITIVE_ABOVE, np.column_stack([each[:, 1] for each in by_finding])))
    scores = spoken.fillna(weighted_mean([table.scores for table in panel.tables.values()]))
    silent = tied | (spoken.isna() & scores.notna()).to_numpy()
    confidence = findings_frame(uids, np.where(silent, SILENT_CONFIDENCE, 1.0)) if silent.any() else None

    failed = {uid for table in panel.tables.values() for uid in table.failed}
    unscored = [uid for uid in scores.index[scores.isna().all(axis=1)] if uid in failed]
    marks = {"unscored": unscored, "status": dict.fromkeys(unscored, Status.FAILED)}
    return LabelTable(scores, confidence, sidecar=sidecar.model_copy(update=marks))
