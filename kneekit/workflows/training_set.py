"""What a training run learns from: the label sources joined to the cache, and the folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike as OsPathLike
from pathlib import Path

import pandas as pd

from kneekit.cache.store import Cache
from kneekit.errors import TrainingError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.sidecar import read_sidecar
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.recipe import TrainSettings
from kneekit.reports import described_sides
from kneekit.scoring.coding import Coding
from kneekit.scoring.folds import assign_folds
from kneekit.scoring.label_files import as_labels
from kneekit.scoring.labels import LabelsLike, LabelTable, findings_frame, name_of
from kneekit.scoring.ranks import holds_ranks, weighted_mean
from kneekit.scoring.studies import StudyTable, read_study_table
from kneekit.training.targets import Targets, make_targets
from kneekit.vocabulary import Side
from kneekit.workflows.labels import label_table


@dataclass(frozen=True)
class TrainingSet:
    uids: list[str]
    """The cached studies that have any label."""
    targets: Targets
    reference: pd.DataFrame
    """The mean score of the sources, which the holdout is scored against."""
    annotations: pd.DataFrame
    fold: dict[str, int]
    taught: bool
    """Whether a model's predictions are part of the labels."""
    notices: list[Notice]


def training_set(
    cache: Cache,
    labels: LabelsLike | Sequence[LabelsLike] | None,
    studies: PathLike | None,
    settings: TrainSettings,
    encoding: str | None = None,
    coding: Coding | None = None,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
) -> TrainingSet:
    """``coding`` applies to the label tables, or to the study table if kneekit made all of those."""
    given = [labels] if isinstance(labels, LabelTable | pd.DataFrame | str | OsPathLike) else list(labels or ())
    table = StudyTable({}, findings_frame([], []))
    codes_studies = studies is not None and all(map(_made_by_kneekit, given))
    if studies is not None:
        table = read_study_table(studies, encoding, coding if codes_studies else None, id_column, report_column)
    read = [as_labels(one, encoding, None if codes_studies else coding, id_column) for one in given]
    sources, notices = _checked(read, given) if given else _from_study_table(table, cache)
    notices += table.notices
    labelled = {uid: source.line_of(uid) for source in sources for uid in source.uids}
    everything = make_targets(list(cache), sources, table.annotations, settings)
    pulled = everything.has_pull
    rows = pulled.any(1).nonzero().flatten().tolist()
    uids = [uid for uid, has_any in zip(cache, pulled.any(1).tolist(), strict=True) if has_any]
    if not uids:
        raise TrainingError(
            f"None of the {len(cache)} cached studies (such as {some_of(cache, 1)}) has a label; the tables have "
            f"{len(labelled)} (such as {some_of(sorted(labelled), 1) or 'none'}). Pass this cache's labels."
        )
    notices += [Notice(Code.UNLABELLED_STUDY, "has no label, and is left out", u) for u in sorted(cache.keys() - uids)]
    notices += [
        Notice(Code.UNCACHED_STUDY, f"has labels{labelled[u]} but is not in the cache", u)
        for u in sorted(labelled.keys() - cache.keys())
    ]
    notices += [
        Notice(Code.UNLABELLED_FINDING, "has no label, so its predictions will mean nothing", finding)
        for finding, has_any in zip(FINDINGS, pulled.any(0).tolist(), strict=True)
        if not has_any
    ]
    reference = weighted_mean([source.scores for source in sources]).reindex(uids)
    notices += _one_sided(reference, table.annotations)
    notices += _report_sides(cache, uids, table)

    if not any(map(str.strip, table.reports.values())):
        notices.append(
            Notice(Code.NO_REPORTS, "without the reports (--studies), two of the same can fall in different folds")
        )
    groupings = {"report": table.reports, "patient": {uid: cache.facts(uid).patient_hash for uid in uids}}
    if settings.group_by:
        groupings = {settings.group_by: _grouping(settings.group_by, cache, table)} | groupings
    folds = assign_folds(uids, groupings, settings.folds)
    taught = any(source.sidecar is not None and source.sidecar.holds_predictions for source in sources)
    return TrainingSet(
        uids, everything.take(rows), reference, table.annotations, folds.fold, taught, notices + folds.notices
    )


def _made_by_kneekit(labels: LabelsLike) -> bool:
    if isinstance(labels, pd.DataFrame):
        return False
    sidecar = labels.sidecar if isinstance(labels, LabelTable) else Path(labels).is_file() and read_sidecar(labels)
    return bool(sidecar and sidecar.values)


def _from_study_table(table: StudyTable, cache: Cache) -> tuple[list[LabelTable], list[Notice]]:
    """Its reports, read on the spot; else its annotations."""
    if any(report.strip() for report in table.reports.values()):
        read = label_table(table.reports, {uid: cache.facts(uid).side for uid in cache})
        return [read], list(read.sidecar.notices) if read.sidecar else []
    if table.annotations.empty:
        raise TrainingError("There is nothing to learn from. Pass --labels, or --studies with reports or annotations.")
    return [LabelTable(table.annotations)], []


def _checked(sources: Sequence[LabelTable], given: Sequence[LabelsLike]) -> tuple[list[LabelTable], list[Notice]]:
    for source, name in zip(sources, given, strict=True):
        if holds_ranks(source):
            raise TrainingError(
                f"{name_of(name, 'A label table')}: holds ranks, which would teach that half of all knees "
                "have every finding. Make it with --combine probability."
            )
    notices = [notice for source in sources for notice in source.notices]
    notices += [Notice(Code.FILLED_ROW, "failed, so its row is not learned", u) for s in sources for u in s.failed]
    return [replace(source, scores=source.without_fillers()) for source in sources], notices


def _one_sided(reference: pd.DataFrame, annotations: pd.DataFrame) -> Iterator[Notice]:
    """Ones and blanks usually mean that the blanks are negatives; only zeros, that --grades went astray."""
    for finding in FINDINGS:
        own = annotations[finding]
        values = pd.concat([reference[finding], own]).dropna()
        if (len(values) and (values == 1).all()) or (own.isna().any() and set(own.dropna()) == {1}):
            detail = "has positives but no negatives; if its blanks mean absent, pass --blank 0"
            yield Notice(Code.NO_NEGATIVES, detail, finding)
        elif len(values) and (values == 0).all():
            yield Notice(Code.NO_POSITIVES, "has no positives, so it cannot be learned; check any --grades", finding)


def _report_sides(cache: Cache, uids: list[str], table: StudyTable) -> Iterator[Notice]:
    for uid in uids:
        side, described = cache.facts(uid).side, described_sides(table.reports.get(uid, ""))
        if len(described) > 1:
            yield Notice(Code.REPORT_SIDE, f"its report describes both knees, and its images show {side}", uid)
        elif described and side is not Side.UNKNOWN and side not in described:
            yield Notice(
                Code.REPORT_SIDE, f"its report describes the other knee than its images, which show {side}", uid
            )


def _grouping(name: str, cache: Cache, table: StudyTable) -> dict[str, str]:
    if name == "scanner":
        return {uid: cache.facts(uid).scanner for uid in cache}
    if table.column is None:
        raise TrainingError(f"train.group_by names the column '{name}'. Pass the table that has it as --studies.")
    return table.column(name)
