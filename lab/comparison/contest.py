"""Tables and annotations lined up on the cells where a comparison is fair, with everything left out counted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.notices import Code, Notice
from kneekit.scoring.coding import Coding
from kneekit.scoring.label_files import as_labels
from kneekit.scoring.labels import LabelTable
from lab.comparison.copying import copied_annotations
from lab.comparison.delong import FEWEST_OF_A_CLASS, has_both_classes
from lab.errors import Caution, LabError, check_range, check_share
from lab.tables import (
    MADE_BY_FUSE,
    Paths,
    as_paths,
    checksums,
    file_notices,
    mismatches,
    opinions,
    read_tables,
)

MAX_TABLES = 20
NO_JUDGES = ("labels", "train", "predict", "blend")  # commands whose tables can favour the worse of two
SOUND_CLASS = 5  # with two positives, DeLong's test finds a gap between equal tables about twice as often as it should


@dataclass(frozen=True)
class Contest:
    names: list[str]
    uids: list[str]
    """The studies that all the tables have, sorted."""
    findings: list[str]
    """Those that can be scored."""
    scores: NDArray[np.float64]
    """``(tables, studies, findings)``; NaN in all tables wherever one is blank."""
    truth: NDArray[np.float64]
    """``(studies, findings)``: 0, 1, or NaN where there is no annotation or no score."""
    dropped: list[str]
    """The other findings."""
    unfair: dict[str, str]
    """By table: why the annotations cannot judge it."""
    notices: list[Notice]


def line_up(
    paths: Paths, truth_path: PathLike, blank_score: float | None, encoding: str | None, coding: Coding
) -> Contest:
    """Without ``blank_score``, a cell that is blank in any table is left out for all. ``coding`` is the truth's."""
    paths = as_paths(paths)
    check_range("The number of tables", len(paths), 2, MAX_TABLES)
    tables, truth = read_tables(paths, encoding), as_labels(as_paths(truth_path)[0], encoding, coding)
    notices = [*file_notices(tables), *truth.notices, *mismatches(tables, "they are left out for all tables")]
    annotations = opinions(truth).dropna(how="all")
    uids, left_out = _studies(tables, annotations, truth_path)
    scores = np.array([table.scores.loc[uids].to_numpy(float) for table in tables.values()])
    present = ~np.isnan(scores).all(1)  # (tables, findings)
    given = annotations.reindex(uids).to_numpy(float)
    labels = np.where(np.isnan(given), np.nan, given > POSITIVE_ABOVE)
    notices += left_out

    unfair = {}
    for name, own in zip(tables, scores, strict=True):
        if sign := copied_annotations(own, labels):
            notices.append(Notice(Caution.COPIED_ANNOTATIONS, sign.detail, name))
            if sign.certain:
                unfair[name] = f"{name} has the annotations copied into it, so they cannot judge it"
    if reason := _partial_judge(truth, dict(zip(tables, checksums(paths), strict=True))):
        unfair |= dict.fromkeys(tables, reason)
    notices += _doubts(tables, truth, given, [uid for uid in uids if uid in annotations.index])

    if blank_score is None:
        notices += _blanks(list(tables), np.isnan(scores) & present[:, None] & ~np.isnan(labels))
    else:
        check_share("The score of a blank", blank_score)
        scores[np.isnan(scores) & present[:, None]] = blank_score
    unscored, enough = np.isnan(scores).any(0), has_both_classes(labels) & present.all(0)
    scores[:, unscored] = labels[unscored] = np.nan
    usable, names = has_both_classes(labels), np.array(FINDINGS)
    if not present.all(0).any():
        raise LabError(f"{some_of(tables)}: no finding is scored by them all. Give tables that share a finding.")
    if enough.any() and not usable.any():
        raise LabError(
            f"{some_of(tables)}: too few of the annotated cells are scored by them all, as some are blank. "
            "Pass --blank-score 0.5 to score the blanks."
        )
    if not usable.any():
        raise LabError(
            f"{truth_path}: no finding has {FEWEST_OF_A_CLASS} positives and {FEWEST_OF_A_CLASS} negatives among the "
            "cells that all the tables score, and one class gives no AUC. Annotate more studies or, if its blanks "
            "mean absent, pass --blank 0."
        )
    if lacking := names[~present.all(0) & ~np.isnan(given).all(0)].tolist():
        notices.append(Notice(Code.UNSCORED_FINDING, "left out, as not every table scores it", some_of(lacking, 12)))
    if rare := names[present.all(0) & ~usable].tolist():
        detail = f"left out, with under {FEWEST_OF_A_CLASS} annotated positives or negatives"
        notices.append(Notice(Caution.ONE_CLASS, detail, some_of(rare, 12)))
    if thin := names[usable & ~has_both_classes(labels, SOUND_CLASS)].tolist():
        detail = f"under {SOUND_CLASS} annotated positives or negatives, so the paired intervals are too narrow"
        notices.append(Notice(Caution.RARE_CLASS, detail, some_of(thin, 12)))
    kept, dropped = names[usable].tolist(), names[~usable].tolist()
    return Contest(list(tables), uids, kept, scores[..., usable], labels[:, usable], dropped, unfair, notices)


def _partial_judge(truth: LabelTable, rivals: Mapping[str, str | None]) -> str | None:
    """Why the truth cannot judge. A fusion of annotators can, unless one of the rivals' checksums is among them."""
    if (sidecar := truth.sidecar) is None:
        return None
    if sidecar.holds_predictions or sidecar.made_by in NO_JUDGES:
        return f"the truth was made by `kneekit {sidecar.made_by}`, and can favour the worse table"
    inputs = sidecar.settings.get("inputs_sha256") if sidecar.made_by == MADE_BY_FUSE else None
    if isinstance(inputs, list) and (both := [name for name, own in rivals.items() if own and own in inputs]):
        return f"the truth was fused from {some_of(both)}, and can favour the worse table"
    return None


def _doubts(
    tables: Mapping[str, LabelTable], truth: LabelTable, given: NDArray[np.float64], annotated: list[str]
) -> Iterator[Notice]:
    consequence = "so this measures agreement with that table, not accuracy"
    if truth.sidecar and truth.sidecar.values:
        yield Notice(Code.DERIVED_TRUTH, f"the truth was made by `kneekit {truth.sidecar.made_by}`, {consequence}")
    elif ((given > 0) & (given < 1)).any():
        yield Notice(Code.DERIVED_TRUTH, f"the truth holds scores between 0 and 1, {consequence}")
    for name, table in tables.items():
        if failed := [uid for uid in table.failed if uid in annotated]:
            detail = (
                f"failed on {len(failed)} of the annotated studies ({some_of(failed, 1)}), so their rows are fillers"
            )
            yield Notice(Code.FILLED_ROW, detail, name)


def _studies(
    tables: Mapping[str, LabelTable], annotations: pd.DataFrame, truth_path: PathLike
) -> tuple[list[str], list[Notice]]:
    annotated, notices = set(annotations.index), []
    if not annotated:
        raise LabError(f"{truth_path}: has no annotation, as its finding columns are blank. Give a table with some.")
    shared = set.intersection(*(set(table.uids) for table in tables.values()))
    if not shared & annotated:
        raise LabError(
            f"{truth_path}: none of its {len(annotated)} annotated studies ({some_of(sorted(annotated), 1)}) is in "
            f"every table; they share {some_of(sorted(shared), 1) or 'no study'}. Give tables of those studies."
        )
    if missing := sorted(annotated - shared):
        detail = f"{len(missing)} annotated studies are not in every table, and are left out ({some_of(missing, 1)})"
        notices.append(Notice(Code.UNSCORED_STUDY, detail))
    for name, table in tables.items():
        if seen := shared & set(table.sidecar.in_sample if table.sidecar else ()):
            shared -= seen
            notices.append(
                Notice(Code.IN_SAMPLE, f"its model trained on {len(seen)} studies, which are left out", name)
            )
            if not shared & annotated:
                raise LabError(
                    f"{name}: every annotated study is in-sample, so its score would measure memory. "
                    "Give the package, whose out-of-fold predictions are then compared."
                )
    return sorted(shared), notices


def _blanks(names: list[str], blank: NDArray[np.bool_]) -> Iterator[Notice]:
    for name, count in zip(names, blank.sum((1, 2)), strict=True):
        if count:
            detail = f"is blank on {count} annotated cells, left out for all tables; --blank-score 0.5 would score them"
            yield Notice(Code.BLANK_SCORE, detail, name)
