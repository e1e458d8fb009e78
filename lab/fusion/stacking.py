"""Fitting the stack so that the annotations can still judge it, and measuring what it gains."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.files.checksums import short_hash
from kneekit.findings import BLANK_SCORE
from kneekit.scoring.paired import AucGap, compare_aucs
from kneekit.scoring.performance import ScoredStudies
from lab.fusion.annotations import Annotations
from lab.fusion.methods import Fit, Probabilities
from lab.fusion.source_votes import SourceVotes
from lab.fusion.stack import NO_FOLD, LogisticStack
from lab.fusion.votes import ABSTAINED

FOLDS = 5
FEWEST_PATIENTS = 15


@dataclass(frozen=True)
class Gain:
    """The stack's macro AUC against another method's, on the annotated studies, each scored without its own fold."""

    studies: int
    findings: int
    """How many the AUCs are the mean of: those with five patients of each class or, if none has, all with both."""
    aucs: AucGap

    @property
    def value(self) -> float:
        return self.aucs.difference.value

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval. None where no finding has enough positives and negatives for one that holds."""
        return None if self.aucs.p is None else (self.aucs.difference.low, self.aucs.difference.high)

    def shown(self) -> str:
        ends = self.interval
        doubt = f"95% interval {ends[0]:+.3f} to {ends[1]:+.3f}" if ends else "too few annotations for an interval"
        return f"{self.value:+.3f} ({doubt})"

    def as_json(self) -> dict[str, object]:
        low, high = self.interval or (None, None)
        aucs = {"stack_auc": self.aucs.first, "mean_auc": self.aucs.second}
        counts = {"studies": self.studies, "findings": self.findings, "folds": FOLDS}
        return {"difference": self.value, "low": low, "high": high, **aucs, **counts}


def deal_folds(read: SourceVotes, annotations: Annotations) -> dict[str, NDArray[np.intp]]:
    """By finding, each item's fold. Neither labels nor row order decide it, and a patient's studies all share it."""
    patients = sorted(set(annotations.patient.loc[annotations.items(read)]), key=short_hash)
    fold = annotations.patient.map({patient: place % FOLDS for place, patient in enumerate(patients)}).fillna(NO_FOLD)
    return {name: fold.loc[list(votes.items)].to_numpy(np.intp) for name, votes in read.votes.items()}


def why_no_stack(read: SourceVotes, annotations: Annotations, baseline: Probabilities) -> str | None:
    """What keeps a stack from being fitted and tested on these annotations, if anything does."""
    if annotations.are_copied:
        return "a source has the annotations copied into it, and would be taken for flawless"
    patients = annotations.patient.loc[annotations.items(read)].nunique()
    if patients < FEWEST_PATIENTS:
        return f"it needs annotations of {FEWEST_PATIENTS} patients or items, and only {patients} can be used"
    folds = deal_folds(read, annotations)
    for name, truth in annotations.truth.items():
        usable = (truth != ABSTAINED) & ~np.isnan(baseline[name][:, 0])
        if (pd.Series(folds[name][usable]).groupby(truth[usable]).nunique() > 1).sum() > 1:
            return None  # whichever fold is held out, this finding still has two classes
    return "no finding has enough annotated positives and negatives"


def fit_stack(read: SourceVotes, annotations: Annotations, baseline: Probabilities) -> Fit:
    model = LogisticStack().fit(read.votes, baseline, annotations.truth, deal_folds(read, annotations))
    return Fit("stack", model.probabilities_)


def gain_of(stacked: Probabilities, other: Probabilities, read: SourceVotes, annotations: Annotations) -> Gain:
    """A blank counts as 0.5, as in ``lab compare``. With more than two classes, each is set against the rest."""
    items, classes = annotations.items(read), len(read.classes)

    def frame(by_finding: Mapping[str, NDArray[np.float64]]) -> pd.DataFrame:
        parts = [pd.DataFrame(own, list(read.votes[name].items)).reindex(items) for name, own in by_finding.items()]
        return pd.concat([part[[1]] if classes == 2 else part for part in parts], axis=1, ignore_index=True)

    one_hot = np.vstack([np.eye(classes), np.full(classes, np.nan)])  # the last row is where -1 points
    positive = frame({name: one_hot[truth] for name, truth in annotations.truth.items()})
    first, second = (frame(each).fillna(BLANK_SCORE) for each in (stacked, other))
    studies = ScoredStudies(first, first, first, positive, annotations.patient.loc[items])
    # The AUC of a finding with two or three positives is mostly luck, and would drown what the others show.
    sound = [name for name, gap in compare_aucs(studies, second).findings.items() if gap.p is not None]
    compared = compare_aucs(studies, second[sound] if sound else second)
    assert compared.macro is not None  # why_no_stack has found a finding with two classes
    return Gain(len(items), len(compared.findings), compared.macro)
