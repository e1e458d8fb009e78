"""What a run has come to. A run is the members that differ only in their fold, whichever commands trained them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kneekit.notices import Code, Notice
from kneekit.packages.manifest import Member
from kneekit.packages.runs import intact_run_file
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.folds_file import NEVER_HELD_OUT
from kneekit.tables.label_files import read_labels
from kneekit.tables.labels import LabelTable
from kneekit.training.checkpoint import EpochRecord
from kneekit.training.tables import TrainingTables
from kneekit.training.training_set import TrainingSet


@dataclass(frozen=True)
class OutOfFoldScore:
    """One score for all of a run's folds, in which each study is predicted by the member that held it out."""

    card: Scorecard
    """Against the labels that the run learned from, with a label above 0.5 as positive."""
    annotated: Scorecard | None
    """Against the annotations, if any of these studies has some. It has decided nothing."""
    folds: tuple[int, ...]
    """Those that have been trained so far."""
    folds_in_all: int
    mean_of_folds: float | None
    """Of the members' own holdout AUCs. It is above the pooled score where members put their scores on other scales."""
    predictions: pd.DataFrame
    labels: pd.DataFrame

    @property
    def macro_auc(self) -> float | None:
        return self.card.macro_auc

    @property
    def scope(self) -> str:
        """Such as ``all 5 folds``, or ``2 of 5 folds``."""
        if self.folds_in_all == 1:
            return "the one fold"
        some = "all" if len(self.folds) == self.folds_in_all else f"{len(self.folds)} of"
        return f"{some} {self.folds_in_all} folds"

    def as_json(self) -> dict[str, object]:
        annotated = self.annotated.as_json() if self.annotated else None
        return self.card.as_json() | {
            "folds": self.folds,
            "folds_in_all": self.folds_in_all,
            "mean_of_folds": self.mean_of_folds,
            "annotated": annotated,
        }


@dataclass(frozen=True)
class RunStudies:
    """Which studies a run was given, and what became of them."""

    cached: int
    fold: dict[str, int]
    """Of each study that was used."""
    folds_are_given: bool
    left_out: dict[str, list[str]]
    """The other cached studies, by the reason."""
    uncached: int
    """How many have labels and no pixels."""
    annotated: int
    """Of those used."""
    label_sources: list[tuple[str, str, int]]
    """Each label table by its place, as a file's name can be a person's; what made it; and its studies in the run."""
    taught: bool
    """Whether the labels hold predictions of a model that saw every fold."""


@dataclass(frozen=True)
class RunSummary:
    name: str
    members: list[Member]
    """By fold."""
    epochs: dict[str, list[EpochRecord]]
    """By member; empty for one whose log is gone or changed."""
    out_of_fold: OutOfFoldScore | None
    """None if nothing was held out, or if nothing that was can be scored fairly."""
    studies: RunStudies
    started_from: list[str]
    """The members of the package that was fine-tuned, if one was."""
    device: str
    processes: int


def read_epochs(folder: Path, member: Member) -> list[EpochRecord]:
    log = intact_run_file(folder, member, member.metrics_file)
    return [EpochRecord.model_validate_json(line) for line in log.read_bytes().splitlines()] if log else []


def score_folds(
    folder: Path, members: Sequence[Member], data: TrainingSet
) -> tuple[OutOfFoldScore | None, list[Notice]]:
    """Pool the members' out-of-fold tables. A member whose table is gone or changed is left out, with a notice."""
    tables, auc_by_fold, notices = [], {}, []
    for member in members:
        if member.fold is None or member.oof_file not in member.attachments or data.taught:
            continue
        if path := intact_run_file(folder, member, member.oof_file):
            tables.append(read_labels(path).with_findings(data.findings).scores)
            auc_by_fold[member.fold] = member.holdout_auc
        else:
            detail = "its out-of-fold table is gone or changed, so the out-of-fold score is made without it"
            notices.append(Notice(Code.PARTIAL_INPUT, detail, member.name))
    if not tables:
        return None, notices
    predictions = weighted_mean(tables)
    card, annotated = (
        scorecard(predictions, truth, data.patient_groups) for truth in (data.reference, data.annotations)
    )
    in_all = len(set(data.fold.values()) - {NEVER_HELD_OUT})
    scored = annotated if annotated.studies else None
    aucs = [auc for auc in auc_by_fold.values() if auc is not None]
    mean = float(np.mean(aucs)) if aucs else None
    return OutOfFoldScore(card, scored, tuple(auc_by_fold), in_all, mean, predictions, data.reference), notices


def count_studies(
    cached: Collection[str], data: TrainingSet, tables: TrainingTables, folds_are_given: bool
) -> RunStudies:
    """The reason that a study is left out is all that the notices say of it."""
    said: defaultdict[str, list[str]] = defaultdict(list)
    for notice in data.notices:
        said[notice.where].append(notice.detail)
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for uid in sorted(set(cached) - set(data.uids)):
        left_out["; ".join(dict.fromkeys(said[uid]))].append(uid)

    def labelled(scores: pd.DataFrame) -> int:
        return int(scores.reindex(data.uids).notna().any(axis=1).sum())

    name = "the study table" if tables.labels_are_from_studies else "label table {}"
    return RunStudies(
        cached=len(cached),
        fold={uid: data.fold[uid] for uid in data.uids},
        folds_are_given=folds_are_given,
        left_out=dict(left_out),
        uncached=sum(notice.code == Code.UNCACHED_STUDY for notice in data.notices),
        annotated=labelled(data.annotations),
        label_sources=[
            (name.format(place), _maker(source), labelled(source.without_fillers()))
            for place, source in enumerate(tables.sources, start=1)
        ],
        taught=data.taught,
    )


def _maker(source: LabelTable) -> str:
    sidecar = source.sidecar
    if sidecar is None:
        return "you or another tool"
    reader = f", with the reader {sidecar.settings['reader']}" if "reader" in sidecar.settings else ""
    edited = 0 if source.edited is None else int(source.edited.to_numpy().sum())
    return f"kneekit {sidecar.made_by}{reader}" + (f"; a person set {edited} of its cells" if edited else "")
