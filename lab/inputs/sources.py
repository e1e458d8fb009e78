"""Label tables that are to vote: where each abstains, and whether they cover the same studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kneekit.errors import count_of, some_ids, some_of
from kneekit.notices import Code, Notice
from kneekit.scoring.ranks import holds_ranks
from kneekit.tables.labels import LabelTable
from kneekit.tables.reader import TableReader
from lab.errors import NAMED_FINDINGS, LabError
from lab.inputs.given import GivenTable, read_tables
from lab.inputs.provenance import TableDigest, in_sample_remedy

SURELY_A_COPY = 30  # different scores: two sources may share their zeros and ones, but not so many graded scores


@dataclass(frozen=True)
class SourceTables:
    tables: dict[str, LabelTable]
    """By name, all with the same findings, and blank where they abstain. One that was given twice is here once."""
    digests: list[TableDigest]
    notices: list[Notice]


def read_sources(given: Sequence[GivenTable], reader: TableReader) -> SourceTables:
    read = read_tables(given, reader)
    tables: dict[str, LabelTable] = {}
    digests, notices = [], []
    for source in given:
        name, table = source.name, read[source.name]
        original = next(other for other in given if other.is_same(source) or _is_copy(read[other.name], table))
        if original is not source:
            detail = "is given twice, and votes only once"
            notices.append(Notice(Code.DEPENDENT_SOURCES, detail, original.name, private=f"again as {name}"))
            continue
        if holds_ranks(table):
            raise LabError(
                f"{name}: holds ranks, which call half of all studies positive. Make it with --combine probability."
            )
        tables[name] = replace(table, scores=_votes_of(name, table), notices=())  # or training would repeat them
        digests.append(TableDigest.of(source, table))
        notices += [*table.notices, *_abstentions(name, table)]
    check_overlap(tables)
    return SourceTables(tables, digests, [*notices, *_mismatches(tables), *_unspoken_findings(tables)])


def _is_copy(first: LabelTable, second: LabelTable) -> bool:
    """Whether both have the very same graded scores."""
    return len(np.unique(first.scores)) > SURELY_A_COPY and first.scores.sort_index().equals(second.scores.sort_index())


def _votes_of(name: str, table: LabelTable) -> pd.DataFrame:
    """A model's score for a study that it trained on only repeats the labels that it was taught, so it is no vote."""
    scores = table.without_fillers()
    scores.loc[table.in_sample] = np.nan
    if scores.isna().all(axis=None):
        raise LabError(
            f"{name}: every study that it scores is in-sample, so it would only repeat its model's training labels. "
            f"{in_sample_remedy(table)}"
        )
    return scores


def _abstentions(name: str, table: LabelTable) -> Iterator[Notice]:
    if table.failed:
        studies = count_of(len(table.failed), "failed study", "failed studies")
        yield Notice(Code.FILLED_ROW, f"abstains on {studies} ({some_ids(table.failed, 1)})", name)
    if table.in_sample:
        studies = count_of(len(table.in_sample), "study", "studies")
        yield Notice(Code.IN_SAMPLE, f"abstains on {studies} that its model trained on", name)


def _unspoken_findings(tables: Mapping[str, LabelTable]) -> Iterator[Notice]:
    spoke = pd.DataFrame({name: table.opinions().notna().any() for name, table in tables.items()})
    for name in tables:
        lacking = list(spoke.index[spoke.any(axis=1) & ~spoke[name]])
        if lacking:
            yield Notice(Code.PARTIAL_INPUT, f"has no opinion on {some_of(lacking, NAMED_FINDINGS)}", name)


def _studies_of_the_others(tables: Mapping[str, LabelTable], name: str) -> set[str]:
    return {uid for other, table in tables.items() if other != name for uid in table.uids}


def check_overlap(tables: Mapping[str, LabelTable]) -> None:
    """Refuse a table that shares no study with the others."""
    for name, table in tables.items():
        others = _studies_of_the_others(tables, name)
        if others and others.isdisjoint(table.uids):
            raise LabError(
                f"{name}: shares no study with the other tables. It has {some_ids(sorted(table.uids), 1)}; they have "
                f"{some_ids(sorted(others), 1)}. Give tables of the same studies."
            )


def _mismatches(tables: Mapping[str, LabelTable]) -> Iterator[Notice]:
    for name, table in tables.items():
        missing = sorted(_studies_of_the_others(tables, name) - set(table.uids))
        if missing:
            detail = (
                f"lacks {len(missing)} studies that another table has ({some_ids(missing, 1)}); it abstains on them"
            )
            yield Notice(Code.MISMATCHED_STUDIES, detail, name)
