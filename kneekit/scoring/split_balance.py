"""How the studies and the positives are spread over the parts of a split, which are its folds and its test set."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from kneekit.errors import count_of
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import classes
from kneekit.scoring.ranks import weighted_mean
from kneekit.tables.folds_file import TEST
from kneekit.tables.labels import LabelTable
from kneekit.tables.studies import StudyTable

STUDIES = "Studies"
FEW_POSITIVES = 5  # in a test set; with fewer, an interval spans most of its range
UNEVEN_SHARE = 0.5  # of what a part should hold; a part that is off by more is worth a notice


def positives_of(tables: Sequence[LabelTable], study_table: StudyTable) -> pd.DataFrame:
    """1, 0 or NaN: by the annotation where there is one, and else by the mean of the labels."""
    annotations = study_table.annotations
    if not tables:
        return classes(annotations)
    labels = weighted_mean([table.without_fillers() for table in tables])
    return classes(annotations.combine_first(labels)[labels.columns])


def part_counts(fold: Mapping[str, str], positive: pd.DataFrame, parts: Sequence[str]) -> pd.DataFrame:
    """A column for each of ``parts``, with its number of studies and then each finding's positives."""
    by_part = positive.loc[list(fold)].groupby(pd.Series(fold))
    counts = pd.concat([by_part.size().rename(STUDIES), by_part.sum()], axis=1)
    return counts.reindex(list(dict.fromkeys(parts)), fill_value=0).astype(int).T


def balance_notices(counts: pd.DataFrame, shares: Mapping[str, float], positive: pd.DataFrame) -> Iterator[Notice]:
    """About parts that are far from their share, and findings that the test set has few of."""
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
