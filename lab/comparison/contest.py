"""Tables and annotations lined up on the cells where a comparison is fair, with everything left out counted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import count_of, some_ids, some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.notices import Code, Notice
from kneekit.tables.coding import Coding
from kneekit.tables.label_files import as_labels
from kneekit.tables.labels import LabelTable
from lab.comparison.copying import copied_annotations
from lab.comparison.delong import FEWEST_OF_A_CLASS, has_both_classes
from lab.comparison.pools import Pool, pools_of_first_release
from lab.comparison.studies import choose_studies
from lab.errors import LabError, check_range, check_share
from lab.tables import MADE_BY_FUSE, Paths, as_paths, check_overlap, checksums, file_notices, read_tables

MAX_TABLES = 20
NO_JUDGES = ("labels", "train", "predict", "blend")  # commands whose tables can favour the worse of two
SOUND_CLASS = 5  # with two positives, DeLong's test finds a gap between equal tables about twice as often as it should


@dataclass(frozen=True)
class Contest:
    names: list[str]
    uids: list[str]
    """The studies that are compared, sorted."""
    findings: list[str]
    """Those that can be scored."""
    scores: NDArray[np.float64]
    """``(tables, studies, findings)``, with the blanks filled in."""
    truth: NDArray[np.float64]
    """``(studies, findings)``: 0, 1, or NaN where there is no annotation."""
    dropped: list[str]
    """The other findings."""
    circular: dict[str, str]
    """By each table that shares its content with the truth, how it does. Its AUC would mean nothing."""
    derived: str | None
    """Why the truth can judge no table, if kneekit made it. The figures then measure agreement with it."""
    self_chosen: list[str]
    """The tables that cover only a part of the annotated studies, which may be the easy part."""
    earlier_pools: list[Pool]
    """What a stored worklist may have been drawn from, besides ``pool``."""
    notices: list[Notice]

    @property
    def pool(self) -> Pool:
        return Pool(self.uids, self.findings, np.ones(self.truth.shape, bool))


def line_up(paths: Paths, truth_path: PathLike, blank_score: float, encoding: str | None, coding: Coding) -> Contest:
    """A table's blank gets ``blank_score``. ``coding`` is the truth's, except where it names a table."""
    paths = as_paths(paths)
    check_range("The number of tables", len(paths), 2, MAX_TABLES)
    check_share("The score of a blank", blank_score)
    tables = read_tables(paths, encoding, coding.only_where_named())
    truth = as_labels(as_paths(truth_path)[0], encoding, replace(coding, is_shared=False))
    check_overlap(tables)
    annotations = truth.opinions().dropna(how="all")
    known = (annotations > POSITIVE_ABOVE).astype(float).where(annotations.notna())
    studies = choose_studies(tables, set(annotations.index), truth_path)
    notices = [*file_notices(tables), *truth.notices, *studies.notices]
    scores = np.array([table.without_fillers().reindex(studies.uids).to_numpy(float) for table in tables.values()])
    labels = known.reindex(studies.uids).to_numpy(float)

    circular = _sources_of_the_truth(truth, dict(zip(tables, checksums(paths), strict=True)))
    given = annotations.reindex(studies.uids).to_numpy(float)
    for name, own in zip(tables, scores, strict=True):
        sign = copied_annotations(np.where(own == given, labels, own), labels)  # graded annotations can be copied too
        if sign:
            notices.append(Notice(Code.COPIED_ANNOTATIONS, sign.detail, name))
            if sign.certain:
                circular[name] = f"{name} has the annotations copied into it, so they cannot judge it"
    notices += _doubts(tables, truth, annotations.reindex(studies.uids).dropna(how="all"))

    in_all_tables = (~np.isnan(scores)).any(1).all(0)  # by finding
    usable, names = in_all_tables & has_both_classes(labels), np.array(FINDINGS)
    if not in_all_tables.any():
        raise LabError(f"{some_of(tables)}: no finding is scored by them all. Give tables that share a finding.")
    if not usable.any():
        raise LabError(
            f"{truth_path}: no finding has {FEWEST_OF_A_CLASS} positives and {FEWEST_OF_A_CLASS} negatives among the "
            "cells that all the tables score, and one class gives no AUC. Annotate more studies or, if its blanks "
            "mean absent, pass --blank 0."
        )
    for name, blank in zip(tables, np.isnan(scores) & ~np.isnan(labels) & usable, strict=True):
        if blank.sum() == (~np.isnan(labels) & usable).sum():
            raise LabError(f"{name}: is blank on every annotated cell. Give a table that scores the annotated studies.")
        if blank.any():
            detail = f"is blank on {count_of(blank.sum(), 'annotated cell')}, and a blank counts as {blank_score:g}"
            notices.append(Notice(Code.BLANK_SCORE, detail, name))
    if lacking := names[~in_all_tables & ~np.isnan(labels).all(0)].tolist():
        notices.append(Notice(Code.UNSCORED_FINDING, "left out, as not every table scores it", some_of(lacking, 12)))
    if rare := names[in_all_tables & ~usable].tolist():
        detail = f"left out, with under {FEWEST_OF_A_CLASS} annotated positives or negatives"
        notices.append(Notice(Code.ONE_CLASS, detail, some_of(rare, 12)))
    if thin := names[usable & ~has_both_classes(labels, SOUND_CLASS)].tolist():
        detail = f"under {SOUND_CLASS} annotated positives or negatives, so the paired intervals are too narrow"
        notices.append(Notice(Code.RARE_CLASS, detail, some_of(thin, 12)))
    return Contest(
        names=list(tables),
        uids=studies.uids,
        findings=names[usable].tolist(),
        scores=np.nan_to_num(scores[..., usable], nan=blank_score),
        truth=labels[:, usable],
        dropped=names[~usable].tolist(),
        circular=circular,
        derived=_partial_judge(truth),
        self_chosen=studies.self_chosen,
        earlier_pools=list(pools_of_first_release(list(tables.values()), known)),
        notices=notices,
    )


def _partial_judge(truth: LabelTable) -> str | None:
    if truth.sidecar and (truth.sidecar.holds_predictions or truth.sidecar.made_by in NO_JUDGES):
        return f"the truth was made by `kneekit {truth.sidecar.made_by}`, and can favour the worse table"
    return None


def _sources_of_the_truth(truth: LabelTable, rivals: Mapping[str, str | None]) -> dict[str, str]:
    """A fusion of annotators can judge a table, unless that table's checksum is among them."""
    fused = truth.sidecar is not None and truth.sidecar.made_by == MADE_BY_FUSE
    inputs = truth.sidecar.settings.get("inputs_sha256") if truth.sidecar and fused else None
    return {
        name: f"the truth was fused from {name}, so it cannot judge it"
        for name, checksum in rivals.items()
        if checksum and isinstance(inputs, list) and checksum in inputs
    }


def _doubts(tables: Mapping[str, LabelTable], truth: LabelTable, annotations: pd.DataFrame) -> Iterator[Notice]:
    consequence = "so this measures agreement with that table, not accuracy"
    if truth.sidecar and truth.sidecar.values:
        yield Notice(Code.DERIVED_TRUTH, f"the truth was made by `kneekit {truth.sidecar.made_by}`, {consequence}")
    elif ((annotations > 0) & (annotations < 1)).any(axis=None):
        yield Notice(Code.DERIVED_TRUTH, f"the truth holds scores between 0 and 1, {consequence}")
    for name, table in tables.items():
        if failed := [uid for uid in table.failed if uid in annotations.index]:
            detail = f"failed on {len(failed)} of the annotated studies ({some_ids(failed, 1)}), which count as blank"
            yield Notice(Code.FILLED_ROW, detail, name)
