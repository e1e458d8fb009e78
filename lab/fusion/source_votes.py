"""Reading the sources' votes, from label tables or from one long ``item,source,label`` table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kneekit.errors import quoted, some_of
from kneekit.findings import STUDY_UID
from kneekit.notices import Notice
from kneekit.tables.labels import LabelTable
from kneekit.tables.reader import TableReader
from kneekit.tables.sidecar import Sidecar
from lab.errors import LabError
from lab.fusion.long_table import ITEM, LABEL, SOURCE, long_votes
from lab.fusion.votes import Votes
from lab.inputs.given import GivenTable, id_column_of
from lab.inputs.provenance import TableDigest, input_settings, without_names
from lab.inputs.sources import read_sources

_GIVE_SEVERAL = "is one source. Give two or more label tables, or one item,source,label table."


@dataclass(frozen=True)
class SourceVotes:
    votes: dict[str, Votes]
    """By finding, all with the same sources and classes. A long table with no findings has the one key ``""``."""
    tables: dict[str, LabelTable]
    """The label tables by name; empty for a long table."""
    findings: list[str]
    """Those that were read, with or without votes."""
    id_column: str
    digests: list[TableDigest]
    """Of each label table, or of the long table."""
    notices: list[Notice]

    @property
    def sources(self) -> Sequence[str]:
        return next(iter(self.votes.values())).sources

    @property
    def classes(self) -> Sequence[str]:
        return next(iter(self.votes.values())).classes

    def sidecar(self, made_by: str, notices: Sequence[Notice], **settings: str) -> Sidecar:
        """For a table made from these votes."""
        return Sidecar(
            made_by=made_by,
            findings=self.findings,
            id_column=self.id_column,
            settings={**settings, "sources": len(self.sources), **input_settings(self.digests)},
            notices=without_names(notices, self.sources),
        )


def read_votes(given: Sequence[GivenTable], reader: TableReader) -> SourceVotes:
    """Several tables are label tables, a source each. One is a long table."""
    read = _from_label_tables(given, reader) if len(given) > 1 else _from_long_table(given[0], reader)
    if not read.votes:
        raise LabError(f"{some_of(given)}: every label is blank, silent or 0.5. Give sources that have opinions.")
    if len(read.tables) == 1:
        raise LabError(f"{given[0]}: is given more than once, and is still one source. Give two or more tables.")
    if len(read.sources) < 2:
        raise LabError(f"{given[0]}: has only the source {quoted(read.sources[0])}. Give the labels of two or more.")
    return read


def table_votes(tables: Mapping[str, LabelTable], uids: list[str]) -> dict[str, Votes]:
    """The tables' votes on these studies, for each finding that has any."""
    frames = [table.opinions().reindex(uids) for table in tables.values()]
    return {
        finding: Votes.from_scores(
            np.column_stack([frame[finding] for frame in frames]), items=uids, sources=list(tables)
        )
        for finding in frames[0].columns
        if any(frame[finding].notna().any() for frame in frames)
    }


def _from_label_tables(given: Sequence[GivenTable], reader: TableReader) -> SourceVotes:
    sources = read_sources(given, reader)
    tables = sources.tables
    reader.check_named_findings(table.scores for table in tables.values())
    votes = table_votes(tables, list(dict.fromkeys(uid for table in tables.values() for uid in table.uids)))
    id_column = id_column_of(tables.values())
    return SourceVotes(votes, tables, list(reader.findings), id_column, sources.digests, sources.notices)


def _from_long_table(given: GivenTable, reader: TableReader) -> SourceVotes:
    """Its items are in the id column if one was named, and otherwise in ``item`` or ``StudyInstanceUID``."""
    if isinstance(given.content, LabelTable):
        raise LabError(f"{given}: {_GIVE_SEVERAL}")
    table, key = replace(reader, id_column=ITEM if reader.id_column == STUDY_UID else reader.id_column).table(
        given.content
    )
    if SOURCE not in table and LABEL not in table and key != ITEM:
        raise LabError(f"{given}: {_GIVE_SEVERAL}")
    if reader.coding.blanks or reader.coding.grades or reader.coding.empty_rows:
        raise LabError(
            f"{given}: is a long table, and --blank, --grades and --empty-rows are for label tables. Drop them."
        )
    if key in table and table.place_of(key) in (table.place_of(SOURCE), table.place_of(LABEL)):
        raise LabError(f"--id-column {key}: is a long table's own column. Name the column of its items.")
    votes, notices = long_votes(table, key, reader.findings if reader.findings_were_named else ())
    return SourceVotes(votes, {}, [name for name in votes if name], key, [TableDigest(given.checksum)], notices)
