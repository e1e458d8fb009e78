"""Tables and annotations aligned on the cells where a comparison is fair, with everything left out counted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import count_of, some_ids, some_of
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import classes, patients_of
from kneekit.scoring.intervals import Patients
from kneekit.scoring.paired import FEWEST_FOR_A_VERDICT, allows_a_verdict
from kneekit.tables.labels import LabelTable
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.reader import TableReader
from kneekit.workflows.truth import read_patient_ids
from lab.comparison.annotated import FEWEST_OF_A_CLASS, has_both_classes
from lab.comparison.copying import copied_annotations
from lab.comparison.grading import LikeForLike, like_for_like
from lab.comparison.sampling_frame import SamplingFrame, frames_of_first_release
from lab.comparison.studies import choose_studies
from lab.errors import NAMED_FINDINGS, LabError, check_range, check_share
from lab.inputs.given import GivenTable, id_column_of, read_tables
from lab.inputs.provenance import TableDigest
from lab.inputs.sources import check_overlap

MAX_TABLES = 20
BIASED_TRUTHS = ("labels", "train", "predict", "blend")  # commands whose tables can favour the worse of two


@dataclass(frozen=True)
class AlignedTables:
    names: list[str]
    uids: list[str]
    """The studies that are compared, sorted."""
    id_column: str
    all_findings: list[str]
    """Those that were read."""
    findings: list[str]
    """Those of them that can be scored."""
    scores: NDArray[np.float64]
    """``(tables, studies, findings)``, with the blanks filled in."""
    blank: NDArray[np.bool_]
    """Where those were."""
    patients: Patients
    truth: NDArray[np.float64]
    """``(studies, findings)``: 0, 1, or NaN where there is no annotation."""
    circular: dict[str, str]
    """By each table that shares its content with the truth, how it does. Its AUC would mean nothing."""
    biased_truth: str | None
    """Why the truth can judge no table, if kneekit made it. The figures then measure agreement with it."""
    partial_tables: list[str]
    """The tables that cover only a part of the annotated studies, which may be the easy part."""
    earlier_frames: list[SamplingFrame]
    """What a stored worklist may have been drawn from, if not from all the cells."""
    notices: list[Notice]

    @property
    def dropped(self) -> list[str]:
        return [finding for finding in self.all_findings if finding not in self.findings]

    def with_findings(self, findings: list[str]) -> Self:
        columns = [self.findings.index(finding) for finding in findings]
        scores, blank = self.scores[..., columns], self.blank[..., columns]
        return replace(self, findings=findings, scores=scores, blank=blank, truth=self.truth[:, columns])

    def like_for_like(self, pair: tuple[int, int]) -> LikeForLike | None:
        """The tables at these two places, cut to the same levels; None if they are graded alike."""
        return like_for_like(self.scores[list(pair)], self.blank[list(pair)], self.truth)


def align_tables(
    given: Sequence[GivenTable],
    given_truth: GivenTable,
    reader: TableReader,
    blank_score: float,
    patient_column: str | None,
) -> AlignedTables:
    """A table's blank gets ``blank_score``. ``blank`` and ``grades`` are the truth's, unless they name a table."""
    check_range("The number of tables", len(given), 2, MAX_TABLES)
    check_share("The score of a blank", blank_score)
    tables, truth = read_tables(given, reader.coding_only_named()), given_truth.labels(reader.coding_applies_to(1))
    reader.check_named_findings(table.scores for table in (*tables.values(), truth))
    refuse_lost_zeros((str(given_truth), truth.uids), *((name, table.uids) for name, table in tables.items()))
    check_overlap(tables)
    annotations = truth.opinions().dropna(how="all")
    known = classes(annotations)
    studies = choose_studies(tables, set(annotations.index), str(given_truth))
    notices = [*(notice for table in (*tables.values(), truth) for notice in table.notices), *studies.notices]
    scores = np.array([table.without_fillers().reindex(studies.uids).to_numpy(float) for table in tables.values()])
    labels = known.reindex(studies.uids).to_numpy(float)
    patient_ids, about_column = read_patient_ids(given_truth.content, reader, patient_column)
    patient_of, about_patients = patients_of(truth, patient_ids, list(tables.values()))
    patients = Patients.of(patient_of[studies.uids])
    notices += [*about_column, *about_patients]

    circular = {
        table.name: f"the truth was fused from {table.name}, so it cannot judge it"
        for table in given
        if truth.sidecar and TableDigest.of(table, tables[table.name]).was_fused_into(truth.sidecar)
    }
    graded = annotations.reindex(studies.uids).to_numpy(float)  # graded annotations can be copied too
    for name, own in zip(tables, scores, strict=True):
        sign = copied_annotations(np.where(own == graded, labels, own), labels, reader.findings)
        if sign:
            notices.append(Notice(Code.COPIED_ANNOTATIONS, sign.detail, name))
            if sign.certain:
                circular[name] = f"{name} has the annotations copied into it, so they cannot judge it"
    notices += _doubts(tables, truth, annotations.reindex(studies.uids).dropna(how="all"))

    in_all_tables = (~np.isnan(scores)).any(1).all(0)  # by finding
    usable = in_all_tables & has_both_classes(labels)
    if not in_all_tables.any():
        raise LabError(f"{some_of(tables)}: no finding is scored by them all. Give tables that share a finding.")
    if not usable.any():
        raise LabError(
            f"{given_truth}: no finding has {FEWEST_OF_A_CLASS} positives and {FEWEST_OF_A_CLASS} negatives among the "
            "cells that all the tables score, and one class gives no AUC. Annotate more studies or, if its blanks "
            "mean absent, pass --blank 0."
        )
    notices += _blank_cells(list(tables), scores[..., usable], labels[:, usable], blank_score)
    notices += _weak_findings(reader.findings, in_all_tables, labels, patients)
    return AlignedTables(
        names=list(tables),
        uids=studies.uids,
        id_column=id_column_of([*tables.values(), truth]),
        all_findings=list(reader.findings),
        findings=np.array(reader.findings)[usable].tolist(),
        scores=np.nan_to_num(scores[..., usable], nan=blank_score),
        blank=np.isnan(scores[..., usable]),
        patients=patients,
        truth=labels[:, usable],
        circular=circular,
        biased_truth=_bias_of(truth),
        partial_tables=studies.partial_tables,
        earlier_frames=list(frames_of_first_release(list(tables.values()), known)),
        notices=notices,
    )


def _blank_cells(
    names: list[str], scores: NDArray[np.float64], labels: NDArray[np.float64], blank_score: float
) -> Iterator[Notice]:
    annotated = ~np.isnan(labels)
    for name, blank in zip(names, np.isnan(scores) & annotated, strict=True):
        if blank.sum() == annotated.sum():
            raise LabError(f"{name}: is blank on every annotated cell. Give a table that scores the annotated studies.")
        if blank.any():
            detail = f"is blank on {count_of(blank.sum(), 'annotated cell')}, and a blank counts as {blank_score:g}"
            yield Notice(Code.BLANK_SCORE, detail, name)


def has_enough_patients(truth: NDArray[np.float64], patients: Patients) -> NDArray[np.bool_]:
    """``(findings,)``: whether there are enough annotated patients of each class for a verdict."""
    columns = zip(truth.T, ~np.isnan(truth.T), strict=True)
    return np.array([allows_a_verdict(labels[known] == 1, patients.among(known)) for labels, known in columns])


def _weak_findings(
    findings: Sequence[str], in_all_tables: NDArray[np.bool_], labels: NDArray[np.float64], patients: Patients
) -> Iterator[Notice]:
    """The findings that are left out, and those that have too few of a class for a useful interval."""
    two_classes = has_both_classes(labels)
    kinds = (
        (
            Code.UNSCORED_FINDING,
            "left out, as not every table has scores for it",
            ~in_all_tables & ~np.isnan(labels).all(0),
        ),
        (
            Code.ONE_CLASS,
            f"left out, as under {FEWEST_OF_A_CLASS} annotated studies are positive or negative",
            in_all_tables & ~two_classes,
        ),
        (
            Code.RARE_CLASS,
            f"under {FEWEST_FOR_A_VERDICT} annotated patients are positive or negative, so its intervals are wide",
            in_all_tables & two_classes & ~has_enough_patients(labels, patients),
        ),
    )
    for code, detail, concerned in kinds:
        if concerned.any():
            yield Notice(code, detail, some_of(np.array(findings)[concerned], NAMED_FINDINGS))


def _bias_of(truth: LabelTable) -> str | None:
    if truth.sidecar and (truth.sidecar.holds_predictions or truth.sidecar.made_by in BIASED_TRUTHS):
        return f"the truth was made by `kneekit {truth.sidecar.made_by}`, and can favour the worse table"
    return None


def _doubts(tables: Mapping[str, LabelTable], truth: LabelTable, annotations: pd.DataFrame) -> Iterator[Notice]:
    consequence = "so this measures agreement with that table, not accuracy"
    if truth.sidecar and truth.sidecar.values:
        yield Notice(Code.DERIVED_TRUTH, f"the truth was made by `kneekit {truth.sidecar.made_by}`, {consequence}")
    elif ((annotations > 0) & (annotations < 1)).any(axis=None):
        yield Notice(Code.DERIVED_TRUTH, f"the truth holds scores between 0 and 1, {consequence}")
    for name, table in tables.items():
        failed = [uid for uid in table.failed if uid in annotations.index]
        if failed:
            detail = f"failed on {len(failed)} of the annotated studies ({some_ids(failed, 1)}), which count as blank"
            yield Notice(Code.FILLED_ROW, detail, name)
