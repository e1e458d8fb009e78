"""``kneekit split``: folds and a locked test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from kneekit.arguments import as_list
from kneekit.cache.relatives import missing_reports, refuse_straddling, related_studies, study_values
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import TableError, count_of, some_columns, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import classes
from kneekit.scoring.groups import text_keys
from kneekit.scoring.split_balance import balance_notices, part_counts, positives_of
from kneekit.scoring.splitting import assign_parts
from kneekit.tables.folds_file import FOLD_COLUMN, TEST, FoldsFile
from kneekit.tables.labels import LabelsLike, LabelTable, as_tables, name_of
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions, TableReader
from kneekit.tables.sidecar import Sidecar
from kneekit.tables.split_settings import (
    MADE_BY_SPLIT,
    SplitSettings,
    check_split_choices,
    earlier_split,
    part_shares,
    settled_settings,
)
from kneekit.tables.studies import StudyTable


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
    check_split_choices(test, folds, held_out)
    opened, sources = open_cache(cache), as_tables(labels)
    if out is not None:
        check_output(out, [*opened.folders, *sources, studies, keep])
    reader = TableReader.for_tables([*sources, *as_tables(studies)], **options)
    tables, study_table = _read_tables(reader, sources, studies)
    earlier, recorded = earlier_split(out, keep, options)
    refuse_lost_zeros(
        ("the cache", opened),
        *((name_of(source, "a label table"), table.uids) for source, table in zip(sources, tables, strict=True)),
        ("the table of --studies", study_table.reports),
        (earlier.name, earlier.parts),
    )
    asked = SplitSettings(test=test, folds=folds, hold_out=held_out, group_by=group_by)
    settings = settled_settings(asked, recorded, earlier)
    settings.folds = settings.folds or opened.recipe.train.folds
    settings.group_by = opened.recipe.train.group_by if settings.group_by is None else settings.group_by
    shares = part_shares(settings, earlier)

    uids = sorted({*opened, *earlier.parts})
    related = related_studies(opened, uids, tables, study_table, settings.group_by)
    refuse_straddling(related, earlier, "That split cannot be kept. Make a new one under another name, and train anew.")
    positive = positives_of(tables, study_table).reindex(uids)
    if positive.isna().all(axis=None) and (sources or not study_table.reports.keys() & opened.keys()):
        raise TableError(
            f"None of the {len(opened)} cached studies (such as {some_of(opened, 1)}) has a label. Pass this cache's "
            "labels as --labels."
        )
    balanced = pd.concat([positive, classes(study_table.annotations).reindex(uids)], axis=1)
    for_test = _held_out(settings.hold_out, opened, study_table)
    fold = assign_parts(related.groups, balanced, shares, earlier.parts, for_test, seed)
    counts = part_counts(fold, positive, [*shares, *([TEST] if for_test or earlier.test else [])])
    if not counts.iloc[0].all():
        raise TableError(
            f"The {len(uids)} studies make {count_of(len(related.groups), 'group')} of related studies, which cannot "
            f"fill {count_of(len(shares.keys() - {TEST}), 'fold')}{' and a test set' * (TEST in counts)}. Lower "
            "--folds, or change --test, --hold-out or --group-by."
        )

    notices = [*(notice for table in tables for notice in table.notices), *study_table.notices, *earlier.notices]
    notices += [*related.notices, *missing_reports(tables, study_table), *balance_notices(counts, shares, positive)]
    notices = list(dict.fromkeys([*notices, *_study_notices(opened, tables, fold, earlier, positive)]))
    if out is not None:
        sidecar = Sidecar(made_by=MADE_BY_SPLIT, settings=settings.model_dump(), notices=notices)
        sidecar.settings["seed"] = seed
        header = [STUDY_UID, FOLD_COLUMN]
        notices += write_table_output(out, header, fold.items(), sidecar, sources=[*sources, studies])
    return SplitResult(fold, counts, len(earlier.parts), notices)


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
