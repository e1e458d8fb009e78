"""What a training run learns from: the label sources joined to the cache, and the folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from kneekit.cache.relatives import missing_reports, patient_links, study_values
from kneekit.cache.store import Cache
from kneekit.errors import TrainingError, some_ids, some_of
from kneekit.notices import Code, Notice
from kneekit.recipe import TrainSettings
from kneekit.scoring.folds import Folds, assign_folds
from kneekit.scoring.groups import group_studies
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.folds_file import FoldsFile
from kneekit.tables.labels import LabelTable, why_no_study_is_shared
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.sidecar import inherited_marks
from kneekit.tables.studies import StudyTable
from kneekit.training.given_folds import check_given_folds, trainable_part
from kneekit.training.label_origins import label_origins
from kneekit.training.screening import screen
from kneekit.training.tables import TrainingTables
from kneekit.training.targets import Targets, make_targets
from kneekit.vocabulary import LabelOrigin


@dataclass(frozen=True)
class TrainingSet:
    uids: list[str]
    """The cached studies that have any label."""
    targets: Targets
    reference: pd.DataFrame
    """The mean score of the sources, which the holdout is scored against."""
    annotations: pd.DataFrame
    fold: dict[str, int]
    content_keys: dict[str, tuple[str, ...]]
    """Digests of each study's pixels."""
    taught: bool
    """Whether a model's predictions are part of the labels."""
    notices: list[Notice]
    patient_groups: dict[str, str]
    """For each study whose patient or scan another has too: the least id among those."""
    test_set: frozenset[str]
    """The studies that are locked away, none of which is among ``uids``."""
    label_origins: frozenset[LabelOrigin]

    @property
    def findings(self) -> tuple[str, ...]:
        return tuple(self.reference.columns)


def training_set(
    cache: Cache, given: TrainingTables, settings: TrainSettings, own_folds: FoldsFile | None = None
) -> TrainingSet:
    """Join the tables to the cache, leave out what is known to be wrong, and make the folds unless they are given."""
    of_folds = [] if own_folds is None else [(own_folds.name, own_folds.parts)]
    refuse_lost_zeros(("the cache", cache), *given.named_ids, *of_folds)
    cached, about_folds = set(cache), []
    if own_folds is not None:
        about_folds = check_given_folds(cache, own_folds, given, settings.group_by)
        cache = trainable_part(cache, own_folds)
    table, sources = given.studies, [replace(source, scores=source.without_fillers()) for source in given.sources]
    notices = [notice for source in given.sources for notice in source.notices]
    notices += [Notice(Code.FILLED_ROW, "got no scores, so it is not learned", u) for s in sources for u in s.failed]
    if not given.blanks_are_explained:
        _refuse_lack_of_negatives(list(cache), sources, table.annotations)
    screened = screen({uid: cache.facts(uid) for uid in cache}, sources, table.annotations, table.reports)
    notices += [*table.notices, *screened.notices]

    labelled = {uid: source.line_of(uid) for source in sources for uid in source.uids}
    everything = make_targets(list(cache), screened.sources, screened.annotations, settings)
    has_label = everything.has_weight.any(1)
    uids = [uid for uid, has_any in zip(cache, has_label.tolist(), strict=True) if has_any]
    if not uids:
        advice = why_no_study_is_shared(*(("the labels", source) for source in sources), beside_a_cache=True)
        raise TrainingError(
            f"None of the {len(cache)} cached studies (such as {some_of(cache, 1)}) has a label that can be used; the "
            f"tables have {len(labelled)} (such as {some_ids(sorted(labelled), 1) or 'none'}). "
            + (f"{screened.notices[0]}." if screened.notices else advice)
        )
    notices += [Notice(Code.UNLABELLED_STUDY, "has no label, and is left out", u) for u in sorted(cache.keys() - uids)]
    notices += [
        Notice(Code.UNCACHED_STUDY, f"has labels{labelled[u]} but is not in the cache", u)
        for u in sorted(labelled.keys() - cached)
    ]
    content_keys = {uid: cache.content_keys(uid) for uid in uids}
    if own_folds is None:
        folds = _folds(cache, content_keys, sources, table, settings)
    else:
        folds = Folds({uid: own_folds.fold[uid] for uid in uids}, about_folds)
    return TrainingSet(
        uids,
        everything.take(has_label.nonzero().flatten().tolist()),
        weighted_mean([source.scores for source in screened.sources]).reindex(uids),
        screened.annotations,
        folds.fold,
        content_keys,
        any(map(_is_taught, sources)),
        notices + folds.notices,
        group_studies(uids, [patient_links(cache, uids)]).leaders,
        own_folds.test if own_folds else frozenset(),
        label_origins(list(cache), screened.sources, everything),
    )


def _folds(
    cache: Cache,
    content_keys: dict[str, tuple[str, ...]],
    sources: Sequence[LabelTable],
    table: StudyTable,
    settings: TrainSettings,
) -> Folds:
    uids, marks = list(content_keys), inherited_marks(source.sidecar for source in sources)
    copies = _shared(content_keys)
    # Only a study file of format 1 has a patient_hash. Its fold must stay, or its checkpoints would not resume.
    groupings = {"report": table.reports, "patient": {uid: cache.facts(uid).patient_hash for uid in uids}}
    if settings.group_by:
        groupings = {settings.group_by: study_values(settings.group_by, cache, table, uids)} | groupings
    links: dict[str, dict[str, tuple[str, ...]]] = {
        "patient": {uid: cache.patient_keys(uid) for uid in uids},
        "report": {uid: (leader,) for uid, leader in marks["report_groups"].items()},
        "scan": copies,
    }
    folds = assign_folds(uids, groupings, settings.folds, links, settings.group_by)
    folds.notices.extend(
        Notice(Code.SAME_SCAN, "has the pixels of another study, and shares its fold", u) for u in copies
    )
    folds.notices.extend(missing_reports(sources, table))
    return folds


def _shared(content_keys: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Only the studies that share a scan with another, with the digests that they share."""
    holders = Counter(key for keys in content_keys.values() for key in set(keys))
    shared = {uid: tuple(key for key in keys if holders[key] > 1) for uid, keys in content_keys.items()}
    return {uid: keys for uid, keys in shared.items() if keys}


def _is_taught(source: LabelTable) -> bool:
    """Whether it holds predictions of a model that may have learned from these very studies."""
    sidecar = source.sidecar
    if sidecar is None or not sidecar.holds_predictions:
        return False
    return sidecar.made_by != "predict" or bool(source.in_sample)


def _refuse_lack_of_negatives(uids: list[str], sources: Sequence[LabelTable], annotations: pd.DataFrame) -> None:
    """Ones and blanks may mean that the blanks are negatives, or that nobody looked. Only the user can say."""
    annotations = annotations[annotations.index.isin(uids)]
    everything = pd.concat([*(source.scores.reindex(uids) for source in sources), annotations])
    only_ones = (everything.min() == 1) | ((annotations.min() == 1) & annotations.isna().any())
    if only_ones.any():
        raise TrainingError(
            f"{some_of(only_ones.index[only_ones])}: has positives but no negatives. If its blanks mean absent, pass "
            "--blank 0. If they mean that nobody looked, pass --blank unknown."
        )
