"""Reading the sources' votes, from label tables or from one long ``item,source,label`` table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kneekit.errors import quoted, some_of
from kneekit.findings import STUDY_UID
from kneekit.notices import Notice
from kneekit.scoring.groups import group_studies, text_keys
from kneekit.tables.coding import Coding
from kneekit.tables.labels import LabelTable
from kneekit.tables.reader import TableReader
from kneekit.tables.sidecar import Sidecar, inherited_marks
from lab.errors import LabError
from lab.fusion.long_table import ITEM, LABEL, SOURCE, class_name, long_votes
from lab.fusion.votes import BINARY, MAX_CLASSES, Votes
from lab.inputs.given import GivenTable, id_column_of
from lab.inputs.label_words import is_number, spelling
from lab.inputs.provenance import TableDigest, input_settings, without_names
from lab.inputs.sheet import SheetLayout
from lab.inputs.sources import read_sources

_OTHER_LAYOUTS = (
    "If it has a column for each source, name those and their finding, as in --source Anna --source Ben --finding ACL. "
    "If it has a row for each source, name the column that says whose the row is, as in --source-column Reader."
)
_GIVE_SEVERAL = f"is one source. Give two or more label tables, or one item,source,label table. {_OTHER_LAYOUTS}"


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
    order_was_given: bool = False

    @property
    def sources(self) -> Sequence[str]:
        return next(iter(self.votes.values())).sources

    @property
    def classes(self) -> Sequence[str]:
        return next(iter(self.votes.values())).classes

    @property
    def items(self) -> list[str]:
        return list(dict.fromkeys(item for votes in self.votes.values() for item in votes.items))

    @property
    def are_ordered(self) -> bool:
        """Whether the classes are grades, from the lowest to the highest."""
        return self.order_was_given or all(map(is_number, self.classes))

    def in_order(self, order: Sequence[str]) -> Self:
        """With these classes, in this order. They may include grades that no source gave."""
        if self.tables or tuple(self.classes) == BINARY:
            raise LabError("--order is for the named classes of a long table, and these labels are 0 and 1. Drop it.")
        names = [class_name(spelling(name)) for name in order]
        if len(set(names) - {""}) < len(names) or not set(names) >= set(self.classes):
            raise LabError(
                f"--order must name each class once, from the lowest up: {some_of(self.classes, MAX_CLASSES)}."
            )
        places = np.array([names.index(name) for name in self.classes])
        votes = {name: replace(own, classes=names, label=places[own.label]) for name, own in self.votes.items()}
        return replace(self, votes=votes, order_was_given=True)

    def marks(self, other: Sidecar | None = None) -> dict[str, Any]:
        """What the sources' sidecars, and any other, record about the studies."""
        return inherited_marks([other, *(table.sidecar for table in self.tables.values())])

    def patients(self, other: Sidecar | None = None, known: Mapping[str, str] | None = None) -> pd.Series:
        """For each item, and each relative of one: the least id among the studies of its patient or with its report.

        ``known`` gives that id for the studies whose patients are known from elsewhere than the sidecars.
        """
        marks = self.marks(other)
        groups = [marks["patient_groups"], marks["report_groups"], known or {}]
        related = sorted({uid for own in groups for uid in own})
        leaders = group_studies(related, [{"group": text_keys(own)} for own in groups], required="group").leaders
        everyone = list(dict.fromkeys([*self.items, *related]))
        return pd.Series([leaders.get(item, item) for item in everyone], everyone, dtype=object)

    def sidecar(self, made_by: str, notices: Sequence[Notice], **settings: str) -> Sidecar:
        """For a table made from these votes."""
        return Sidecar(
            made_by=made_by,
            findings=self.findings,
            id_column=self.id_column,
            settings={**settings, "sources": len(self.sources), **input_settings(self.digests)},
            notices=without_names(notices, self.sources),
        )


def read_votes(given: Sequence[GivenTable], reader: TableReader, layout: SheetLayout) -> SourceVotes:
    """Several tables are label tables, a source each. One is a long table, unless ``layout`` says otherwise."""
    if layout.is_given:
        parts, notices = layout.split(given, reader)
        read = _from_label_tables(parts, replace(reader, coding=Coding()))
        read = replace(read, notices=[*notices, *read.notices])
    elif len(given) > 1:
        read = _from_label_tables(given, reader)
    else:
        read = _from_long_table(given[0], reader)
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
    for column in (SOURCE, LABEL):
        table.text(column, if_missing=_OTHER_LAYOUTS)  # refuses a table that lacks it
    votes, notices = long_votes(table, key, reader.findings if reader.findings_were_named else ())
    return SourceVotes(votes, {}, [name for name in votes if name], key, [TableDigest(given.checksum)], notices)
