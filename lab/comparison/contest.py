"""Tables and annotations lined up on the cells where a comparison is fair, with everything left out counted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.notices import Code, Notice
from kneekit.scoring.labels import LabelTable
from lab.comparison.copying import copied_annotations
from lab.comparison.delong import FEWEST_OF_A_CLASS, has_both_classes
from lab.errors import Caution, LabError, check_range, check_share
from lab.tables import mismatches, opinions

MAX_TABLES = 20
MADE_BY_MODELS = ("train", "predict", "blend")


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


def line_up(tables: Mapping[str, LabelTable], truth: LabelTable, blank: float | None = None) -> Contest:
    """``blank`` is the score of a blank cell. With None, a cell that is blank in any table is left out for all."""
    check_range("The number of tables", len(tables), 2, MAX_TABLES)
    notices = mismatches(tables, "they are left out for all tables")
    annotations = opinions(truth).dropna(how="all")
    uids, left_out = _studies(tables, annotations)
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
    if truth.sidecar and truth.sidecar.made_by in MADE_BY_MODELS:
        unfair |= dict.fromkeys(tables, "the truth is a model's predictions, which can favour the worse table")
    if ((given > 0) & (given < 1)).any():
        detail = "the truth holds scores between 0 and 1, so this measures agreement with that table, not accuracy"
        notices.append(Notice(Caution.DERIVED_TRUTH, detail))

    if blank is None:
        notices += _blanks(list(tables), np.isnan(scores) & present[:, None] & ~np.isnan(labels))
    else:
        check_share("The score of a blank", blank)
        scores[np.isnan(scores) & present[:, None]] = blank
    unscored = np.isnan(scores).any(0)
    scores[:, unscored] = labels[unscored] = np.nan
    usable, names = has_both_classes(labels), np.array(FINDINGS)
    if not usable.any():
        raise LabError(
            f"No finding has {FEWEST_OF_A_CLASS} positives and {FEWEST_OF_A_CLASS} negatives among the annotated cells "
            "that all the tables score, and one class gives no AUC. Annotate more studies."
        )
    if lacking := names[~present.all(0) & ~np.isnan(given).all(0)].tolist():
        notices.append(Notice(Code.UNSCORED_FINDING, "left out, as not every table scores it", some_of(lacking, 12)))
    if rare := names[present.all(0) & ~usable].tolist():
        detail = f"left out, with under {FEWEST_OF_A_CLASS} annotated positives or negatives"
        notices.append(Notice(Caution.ONE_CLASS, detail, some_of(rare, 12)))
    kept, dropped = names[usable].tolist(), names[~usable].tolist()
    return Contest(list(tables), uids, kept, scores[..., usable], labels[:, usable], dropped, unfair, notices)


def _studies(tables: Mapping[str, LabelTable], annotations: pd.DataFrame) -> tuple[list[str], list[Notice]]:
    annotated, notices = set(annotations.index), []
    if not annotated:
        raise LabError("The truth has no annotation: its finding columns are blank. Give a table that has some.")
    shared = set.intersection(*(set(table.uids) for table in tables.values()))
    if not shared & annotated:
        raise LabError(
            f"None of the {len(annotated)} annotated studies ({some_of(sorted(annotated), 1)}) is in every table; they "
            f"share {some_of(sorted(shared), 1) or 'no study'}. Give tables of the studies that the truth annotates."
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
            detail = f"is blank on {count} annotated cells, left out for all tables; --blank 0.5 would score them"
            yield Notice(Code.BLANK_SCORE, detail, name)
