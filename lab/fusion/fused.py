"""Several sources' votes made into one probability for each item, with what is doubtful about it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import count_of, some_of
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import write_table_output
from lab.errors import LabError
from lab.fusion.annotations import Annotations
from lab.fusion.choice import MethodChoice, choose_method
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.fused_tables import check_fits_a_label_table, fused_sidecar, label_table, long_cells, with_silent_scores
from lab.fusion.independence import identification_notices
from lab.fusion.methods import Fit, Fits, Method, Probabilities
from lab.fusion.source_votes import SourceVotes
from lab.fusion.stacking import Gain, fit_stack, gain_of, why_no_stack
from lab.fusion.votes import BINARY, Votes, tied

WORTHWHILE_GAIN = 0.005  # of cross-validated AUC; `auto` keeps the simpler method for less


@dataclass(frozen=True)
class FittedRates:
    """A source's false-positive and false-negative rate. One that has no data behind it is None."""

    fpr: float | None
    fnr: float | None


@dataclass(frozen=True)
class Fused:
    method: Method
    """The one that was used, so never ``auto``."""
    reason: str | None
    """Why ``auto`` chose it; None if the user did."""
    votes: dict[str, Votes]
    """By finding. A long table with no findings has the one key ``""``."""
    probabilities: Probabilities
    """By finding, ``(items, classes)``; NaN where no source spoke, unless a stack has scored their silence."""
    models: dict[str, DawidSkene]
    """By finding; empty for the other methods."""
    weights: dict[str, float]
    """By source, for ``bwa``; the mean source has 1."""
    gain: Gain | None
    """The stack's cross-validated gain over the mean, if a stack was fitted, whether or not it was then chosen."""
    fitted_on: list[str]
    """The studies whose annotations went into the result."""
    labels: LabelTable | None
    """The fused label table; None if the result is a long table."""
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
        """The fitted confusion matrices, by source and by each finding that it spoke on. NaN is unknown."""
        found: dict[str, dict[str, NDArray[np.float64]]] = {}
        for finding, model in self.models.items():
            for source in np.unique(self.votes[finding].source):
                found.setdefault(self.sources[source], {})[finding] = model.confusion_[source]
        return found

    @property
    def rates(self) -> dict[str, dict[str, FittedRates]]:
        """Like ``matrices``, where the labels are 0 and 1. Of two named classes, neither is known to be positive."""
        return {
            source: {
                finding: FittedRates(_known(matrix[1, 0]), _known(matrix[0, 1])) for finding, matrix in own.items()
            }
            for source, own in (self.matrices if tuple(self.classes) == BINARY else {}).items()
        }

    def as_json(self) -> dict[str, object]:
        return {
            "method": self.method,
            "reason": self.reason,
            "items": self.items,
            "sources": list(self.sources),
            "classes": list(self.classes),
            "gain": self.gain.as_json() if self.gain else None,
            "weights": self.weights,
            "priors": {finding: model.priors_.tolist() for finding, model in self.models.items()},
            "confusion": {
                source: {finding: [list(map(_known, row)) for row in matrix] for finding, matrix in own.items()}
                for source, own in self.matrices.items()
            },
        }


def _known(rate: float) -> float | None:
    return None if math.isnan(rate) else float(rate)


def fuse_votes(
    read: SourceVotes, method: Method, annotations: Annotations | None = None, *, as_label_table: bool = False
) -> Fused:
    """``stack`` needs the annotations, ``auto`` uses them if they are there, and the other methods do not."""
    if as_label_table:
        check_fits_a_label_table(read)
    as_label_table = as_label_table or bool(read.tables)
    fits, notices, gain = Fits.of(read), list(read.notices), None
    if method == "mean":
        choice = MethodChoice(fits.mean, "")
    elif method == "majority":
        choice = MethodChoice(fits.majority, "")
    elif method == "bwa":
        choice = MethodChoice(fits.bwa, "")
    elif method == "dawid-skene":
        choice = MethodChoice(fits.dawid_skene, "")
    else:
        choice = choose_method(fits)
    if annotations is not None:
        notices += annotations.notices
        if method in ("auto", "stack"):
            choice, gain = _with_annotations(read, annotations, fits, choice, must_stack=method == "stack")
        if gain is None:
            why = "no stack could be fitted" if method == "auto" else f"--method {method} does not learn from them"
            notices.append(Notice(Code.UNUSED_TRUTH, f"the annotations are not used, as {why}"))

    fit = choice.fit
    if gain is None:  # a stack has measured what the sources are worth, whatever errors they share
        notices += fits.pairs.notices(read.sources)
    notices += [*_doubts(read, fit), *_gaps(read, fit.probabilities, as_label_table)]
    fitted_on = annotations.items(read) if annotations is not None and fit.method == "stack" else []
    sidecar = fused_sidecar(read, fit.method, notices, fitted_on)
    weights = [] if fit.weights is None else zip(read.sources, fit.weights.tolist(), strict=True)
    return Fused(
        method=fit.method,
        reason=f"{choice.reason}." if method == "auto" else None,
        votes=read.votes,
        probabilities=fit.probabilities,
        models=fit.models,
        weights={source: weight for source, weight in weights if not math.isnan(weight)},
        gain=gain,
        fitted_on=fitted_on,
        labels=label_table(read, fit.probabilities, sidecar) if as_label_table else None,
        notices=notices,
    )


def _with_annotations(
    read: SourceVotes, annotations: Annotations, fits: Fits, unaided: MethodChoice, *, must_stack: bool
) -> tuple[MethodChoice, Gain | None]:
    """The stack if it beats the ``unaided`` choice and the mean on the annotations, and its gain over the mean."""
    baseline, mean = (with_silent_scores(read, fit.probabilities) for fit in (unaided.fit, fits.mean))
    obstacle = why_no_stack(read, annotations, baseline)
    if obstacle and must_stack:
        raise LabError(f"No stack can be fitted: {obstacle}. Mend that, or leave --method out.")
    if obstacle:
        return MethodChoice(unaided.fit, f"No stack could be fitted: {obstacle}. {unaided.reason}"), None
    stack = fit_stack(read, annotations, baseline)
    gain = gain_of(stack.probabilities, mean, read, annotations)
    measured = f"On {gain.studies} annotated studies, a cross-validated stack gains {gain.shown()} of AUC over the mean"
    lead = gain if unaided.fit is fits.mean else gain_of(stack.probabilities, baseline, read, annotations)
    if must_stack or min(gain.value, lead.value) >= WORTHWHILE_GAIN:
        return MethodChoice(stack, measured), gain
    if unaided.fit is fits.mean:
        return MethodChoice(fits.mean, f"{measured}, which is too little to prefer it"), gain
    if gain.value - lead.value < -WORTHWHILE_GAIN:  # the unaided choice's own gain over the mean
        return MethodChoice(fits.mean, f"{measured}, and {unaided.fit.method} does worse than the mean"), gain
    return MethodChoice(unaided.fit, f"{measured}, and {unaided.fit.method} does about as well. {unaided.reason}"), gain


def write_fused(out: PathLike, fused: Fused, read: SourceVotes, inputs: Sequence[object]) -> list[Notice]:
    """The label table if there is one, and otherwise a row for each item and finding. Returns any notices."""
    if fused.labels is not None:
        return save_labels(out, fused.labels, id_column=read.id_column, sources=inputs)
    sidecar = fused_sidecar(read, fused.method, fused.notices, fused.fitted_on)
    return write_table_output(out, *long_cells(read, fused.probabilities), sidecar, sources=inputs)


def _doubts(read: SourceVotes, fit: Fit) -> Iterator[Notice]:
    if fit.models:
        yield from identification_notices(read.votes, "Prefer --method mean")
    if fit.unsettled:
        detail = "the fit was still moving at its last iteration, so the votes say little about whom to trust"
        yield Notice(Code.NOT_CONVERGED, detail, some_of(filter(None, fit.unsettled)))


def _gaps(read: SourceVotes, probabilities: Probabilities, as_label_table: bool) -> Iterator[Notice]:
    unspoken = sum(len(votes.items) - len(np.unique(votes.item)) for votes in read.votes.values())
    if unspoken:
        cells = count_of(unspoken, "cell")
        yield Notice(Code.NO_OPINION, f"no source has an opinion on {cells}, so the result is blank or silent there")
    ties = sum(int(tied(each).sum()) for each in probabilities.values())
    if ties:
        outcome = "0.5, at the confidence of silence" if as_label_table else "a blank label"
        yield Notice(Code.TIE, f"the vote is tied on {count_of(ties, 'cell')}, which gives {outcome}")
    constant = [finding for finding, votes in read.votes.items() if len(np.unique(votes.label)) == 1]
    if constant:
        yield Notice(Code.ONE_CLASS, "every vote is for the same class", some_of(filter(None, constant)))
