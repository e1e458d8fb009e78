"""``kneekit split``: folds and a locked test set."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd
from pydantic import BaseModel

from kneekit.arguments import as_list
from kneekit.cache.relatives import missing_reports, refuse_straddling, related_studies, study_values
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import RecipeError, TableError, count_of, some_columns, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import classes
from kneekit.scoring.groups import text_keys
from kneekit.scoring.ranks import weighted_mean
from kneekit.scoring.splitting import assign_parts
from kneekit.tables.folds_file import FOLD_COLUMN, MAX_FOLDS, TEST, FoldsFile, read_folds
from kneekit.tables.labels import LabelsLike, LabelTable, as_tables
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions, TableReader
from kneekit.tables.sidecar import Sidecar, read_sidecar
from kneekit.tables.studies import StudyTable

MADE_BY_SPLIT = "split"
DEFAULT_TEST_SHARE = 0.2
STUDIES = "Studies"
FEW_POSITIVES = 5  # in a test set; with fewer, an interval spans most of its range
UNEVEN_SHARE = 0.5  # of what a part should hold; a part that is off by more is worth a notice


class SplitSettings(BaseModel):
    """What decides a split, as its sidecar records it. None is not given."""

    test: float | None = None
    folds: int | None = None
    hold_out: list[str] = []
    group_by: str | None = None


@dataclass(frozen=True)
class SplitResult:
    fold: dict[str, str]
    """Each study's fold, as the file has it: a number from 0, or ``test``."""
    counts: pd.DataFrame
    """A column for each fold and for the test set, with its ``Studies`` and then each finding's positives."""
    kept: int
    """The number of studies that an earlier split had placed, and that stay where they were."""
    notices: list[Notice]

    @property
    def test(self) -> list[str]:
        return [uid for uid, part in self.fold.items() if part == TEST]


def split(
    cache: PathLike | Sequence[PathLike] | Cache,
    out: PathLike | None = None,
    *,
    labels: LabelsLike | Sequence[LabelsLike] | None = None,
    studies: TableLike | None = None,
    test: float | None = None,
    folds: int | None = None,
    hold_out: str | Sequence[str] = (),
    group_by: str | None = None,
    keep: TableLike | None = None,
    seed: int = 0,
    **options: Unpack[TableOptions],
) -> SplitResult:
    """Divide a cache's studies into folds for training, and a test set that is never trained on.

    A fold is a part of the studies that one model is scored on and the others are trained on. Each part gets its share
    of every finding, and studies with the same patient, report or pixels stay together. If ``out`` exists, its studies
    stay where they are, and only new ones are placed.

    Args:
        cache: One cache, or several.
        out: The table of each study's fold to write, if any.
        labels: The table, or tables, whose findings are balanced.
        studies: A table of reports, annotations and other columns, such as ``train.csv``.
        test: The share of the studies that goes into the test set, from 0 to under 1. The default is 0.2.
        folds: The number of folds. The default is ``train.folds`` of the cache's recipe.
        hold_out: In place of a share, the site or the scanner that is the test set, as in ``"Site=North"`` or
            ``"scanner=NAME"``.
        group_by: Also keep together the studies of one ``"scanner"``, or those that share a value in this column of
            ``studies``. The default is the recipe's ``train.group_by``.
        keep: Another table of folds. The studies in it keep the folds that it gives them.
        seed: Another seed gives another split.
        **options: ``findings``, ``id_column``, ``report_column``, ``encoding``, ``blank``, ``grades`` and
            ``empty_rows`` say how to read the tables, as the command's options of those names do.

    Returns:
        Each study's ``fold``, the ``test`` studies, the ``counts`` of studies and positives, and the ``notices``.

    Example:
        >>> kneekit.split("cache", "folds.csv", labels="labels.csv", test=0.2).counts
    """
    held_out = sorted(as_list(hold_out))
    _check_choices(test, folds, held_out)
    opened, sources = open_cache(cache), as_tables(labels)
    if out is not None:
        check_output(out, [*opened.folders, *sources, studies, keep])
    reader = TableReader.for_tables([*sources, *as_tables(studies)], **options)
    tables, study_table = _read_tables(reader, sources, studies)
    earlier, recorded = _earlier_split(out, keep, options)
    settings = _settings(SplitSettings(test=test, folds=folds, hold_out=held_out, group_by=group_by), recorded, earlier)
    settings.folds = settings.folds or opened.recipe.train.folds
    settings.group_by = opened.recipe.train.group_by if settings.group_by is None else settings.group_by
    shares = _shares(settings, earlier)

    uids = sorted({*opened, *earlier.parts})
    related = related_studies(opened, uids, tables, study_table, settings.group_by)
    refuse_straddling(related, earlier, "That split cannot be kept. Make a new one under another name, and train anew.")
    positive = _positives(tables, study_table).reindex(uids)
    if positive.isna().all(axis=None) and (sources or not study_table.reports.keys() & opened.keys()):
        raise TableError(
            f"None of the {len(opened)} cached studies (such as {some_of(opened, 1)}) has a label. Pass this cache's "
            "labels as --labels."
        )
    balanced = pd.concat([positive, classes(study_table.annotations).reindex(uids)], axis=1)
    for_test = _held_out(settings.hold_out, opened, study_table)
    fold = assign_parts(related.groups, balanced, shares, earlier.parts, for_test, seed)
    counts = _counts(fold, positive, [*shares, *([TEST] if for_test or earlier.test else [])])
    if not counts.iloc[0].all():
        raise TableError(
            f"The {len(uids)} studies make {count_of(len(related.groups), 'group')} of related studies, which cannot "
            f"fill {count_of(len(shares.keys() - {TEST}), 'fold')}{' and a test set' * (TEST in counts)}. Lower "
            "--folds, or change --test, --hold-out or --group-by."
        )

    notices = [*(notice for table in tables for notice in table.notices), *study_table.notices, *earlier.notices]
    notices += [*related.notices, *missing_reports(tables, study_table), *_balance_notices(counts, shares, positive)]
    notices = list(dict.fromkeys([*notices, *_study_notices(opened, tables, fold, earlier, positive)]))
    if out is not None:
        sidecar = Sidecar(made_by=MADE_BY_SPLIT, settings=settings.model_dump(), notices=notices)
        sidecar.settings["seed"] = seed
        header = [STUDY_UID, FOLD_COLUMN]
        notices += write_table_output(out, header, fold.items(), sidecar, sources=[*sources, studies])
    return SplitResult(fold, counts, len(earlier.parts), notices)


def _check_choices(test: float | None, folds: int | None, hold_out: list[str]) -> None:
    if test is not None and not 0 <= test < 1:
        raise RecipeError(f"--test is {test:g}. Give a share from 0 to under 1, such as 0.2.")
    if folds is not None and not 2 <= folds <= MAX_FOLDS:
        raise RecipeError(f"--folds is {folds}. Give 2 to {MAX_FOLDS}.")
    if test and hold_out:
        raise RecipeError("--test and --hold-out both choose the test set. Give one of them.")
    if not all("=" in text for text in hold_out):
        raise RecipeError("Give --hold-out a column and a value, as in Site=North, or a scanner, as in scanner=NAME.")


def _read_tables(
    reader: TableReader, labels: Sequence[LabelsLike], studies: TableLike | None
) -> tuple[list[LabelTable], StudyTable]:
    """Without a study table, the first label table serves as one, with any reports and other columns that it has."""
    tables, table = reader.labels_and_studies(labels, studies)
    reader.check_named_findings([table.annotations, *(source.scores for source in tables)])
    if studies is None and labels and not isinstance(labels[0], LabelTable):
        cells, key = reader.table(labels[0])
        reports = reader.reports_in(cells, key) if reader.expects_reports(cells) else dict.fromkeys(cells.keys(key), "")
        table = StudyTable(reports, table.annotations, cells=cells)
    return tables, table


def _earlier_split(
    out: PathLike | None, keep: TableLike | None, options: TableOptions
) -> tuple[FoldsFile, SplitSettings | None]:
    """The split that is being extended, which may be empty, and the settings that made it if they are known."""
    sidecar = read_sidecar(out) if out is not None and Path(out).is_file() else None
    if out is not None and sidecar is not None and sidecar.made_by == MADE_BY_SPLIT:
        earlier = read_folds(out, options)
        if keep is not None and not read_folds(keep, options).parts.items() <= earlier.parts.items():
            raise TableError(
                f"{out}: holds another split than --keep does, and a split is locked once it is made. Choose another "
                "--out."
            )
        return earlier, SplitSettings.model_validate(sidecar.settings)
    if keep is None:
        return FoldsFile("", {}, frozenset()), None
    sidecar = read_sidecar(keep) if isinstance(keep, str | os.PathLike) else None
    is_ours = sidecar is not None and sidecar.made_by == MADE_BY_SPLIT
    return read_folds(keep, options), SplitSettings.model_validate(sidecar.settings) if sidecar and is_ours else None


def _settings(asked: SplitSettings, recorded: SplitSettings | None, earlier: FoldsFile) -> SplitSettings:
    """What is not asked for is as in the earlier split. A test set that could be drawn again would not be locked."""
    if recorded is None:
        share = len(earlier.test) / len(earlier.parts) if earlier.parts else DEFAULT_TEST_SHARE
        share = 0 if asked.hold_out else share if asked.test is None else asked.test
        recorded = asked.model_copy(update={"test": share, "folds": len(earlier.numbers) or asked.folds})
    for name, value in asked.model_dump(exclude_defaults=True).items():
        if value != getattr(recorded, name):
            raise TableError(
                f"{earlier.name}: was made with --{name.replace('_', '-')} {getattr(recorded, name) or 'left out'}, "
                "and is locked. Leave that option out to add new studies to it. For another split, choose another "
                "--out, and train anew."
            )
    return recorded


def _shares(settings: SplitSettings, earlier: FoldsFile) -> dict[str, float]:
    """Of each part that studies are dealt to. The folds of an earlier split keep their proportions."""
    sizes = Counter(part for part in earlier.parts.values() if part != TEST)
    sizes = sizes or Counter(map(str, range(settings.folds or 0)))
    test, in_order = settings.test or 0, sorted(sizes, key=lambda part: (len(part), part))
    return {part: (1 - test) * sizes[part] / sizes.total() for part in in_order} | ({TEST: test} if test else {})


def _positives(tables: Sequence[LabelTable], study_table: StudyTable) -> pd.DataFrame:
    """1, 0 or NaN: by the annotation where there is one, and else by the mean of the labels."""
    annotations = study_table.annotations
    if not tables:
        return classes(annotations)
    labels = weighted_mean([table.without_fillers() for table in tables])
    return classes(annotations.combine_first(labels)[labels.columns])


def _held_out(hold_out: Sequence[str], cache: Cache, table: StudyTable) -> set[str]:
    """The studies that have any of these ``COLUMN=VALUE``."""
    uids: set[str] = set()
    for name, _, value in (text.partition("=") for text in hold_out):
        values = study_values(name.strip(), cache, table, list(cache))
        keys, wanted = text_keys(values, any_case=True), text_keys({"": value}, any_case=True).get("")
        found = {uid for uid, key in keys.items() if key == wanted}
        if not found:
            known = some_columns(sorted(set(values.values())), 12)
            raise TableError(f"--hold-out: no cached study has the {name} '{value}'. They have {known}.")
        uids |= found
    return uids


def _counts(fold: Mapping[str, str], positive: pd.DataFrame, parts: Sequence[str]) -> pd.DataFrame:
    by_part = positive.loc[list(fold)].groupby(pd.Series(fold))
    counts = pd.concat([by_part.size().rename(STUDIES), by_part.sum()], axis=1)
    return counts.reindex(list(dict.fromkeys(parts)), fill_value=0).astype(int).T


def _balance_notices(counts: pd.DataFrame, shares: Mapping[str, float], positive: pd.DataFrame) -> Iterator[Notice]:
    sizes = counts.iloc[0][list(shares)]
    for part, share in shares.items():
        if abs(sizes[part] - share * sizes.sum()) > max(UNEVEN_SHARE * share * sizes.sum(), 1):
            detail = f"fold {part} has {sizes[part]} of {sizes.sum()} studies, since related studies stay together"
            yield Notice(Code.LARGE_GROUP, detail)
    if TEST in counts:
        for finding, count in counts[TEST].iloc[1:].items():
            if count < FEW_POSITIVES and positive[str(finding)].notna().any():
                detail = f"the test set has {count_of(count, 'positive')}, so its intervals will be very wide"
                yield Notice(Code.RARE_CLASS, detail, str(finding))


def _study_notices(
    cache: Cache, tables: Sequence[LabelTable], fold: Mapping[str, str], earlier: FoldsFile, positive: pd.DataFrame
) -> list[Notice]:
    labelled = {uid for table in tables for uid in table.uids}
    gone = "keeps its fold, but is not in the cache, so new studies of its patient cannot be recognised"
    unlabelled = set(positive.index[positive.isna().all(axis=1)])
    said = (
        (Code.RELATED_STUDY, "is related to a study in a fold that it cannot join, and gets none", cache.keys() - fold),
        (Code.UNCACHED_STUDY, gone, earlier.parts.keys() - cache.keys()),
        (Code.UNCACHED_STUDY, "has labels but is not in the cache", labelled - cache.keys() - fold.keys()),
        (Code.UNLABELLED_STUDY, "has no label, and is placed all the same", unlabelled & fold.keys() & cache.keys()),
    )
    return [Notice(code, detail, uid) for code, detail, uids in said for uid in sorted(uids)]
