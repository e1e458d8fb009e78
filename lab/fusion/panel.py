"""Reading the sources' votes, from label tables or from one long ``item,source,label`` table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kneekit.errors import TableError, quoted, some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.notices import Notice
from kneekit.tables.cells import Table
from kneekit.tables.coding import Coding
from kneekit.tables.label_files import read_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.parsing import read_table
from lab.errors import LabError
from lab.fusion.long_table import ITEM, long_votes
from lab.fusion.votes import Votes
from lab.tables import checksums, named, read_sources


@dataclass(frozen=True)
class Panel:
    votes: dict[str, Votes]
    """By finding, all with the same sources and classes. A long table with no findings has the one key ``""``."""
    tables: dict[str, LabelTable]
    """The label tables by name; empty for a long table."""
    checksums: list[str | None]
    """Of each label table, or of the long table."""
    notices: list[Notice]

    @property
    def sources(self) -> Sequence[str]:
        return next(iter(self.votes.values())).sources


def read_panel(paths: Sequence[PathLike], encoding: str | None, coding: Coding) -> Panel:
    """Several paths are label tables, a source each. One path is a long table."""
    if len(paths) > 1:
        tables, notices = read_sources(paths, encoding, coding)
        uids = list(dict.fromkeys(uid for table in tables.values() for uid in table.uids))
        panel = Panel(table_votes(tables, uids), tables, checksums([named(paths)[name] for name in tables]), notices)
    else:
        votes, notices = long_votes(_long_table(paths[0], encoding))
        panel = Panel(votes, {}, checksums(paths), notices)
        if coding != Coding():
            raise LabError(f"{paths[0]}: is a long table, and --blank and --grades are for label tables. Drop them.")
    if not panel.votes:
        raise LabError(f"{some_of(paths)}: every label is blank or silent. Give sources that have opinions.")
    if len(panel.tables) == 1:
        raise LabError(f"{paths[0]}: is given more than once, and is still one source. Give two or more tables.")
    if len(panel.sources) < 2:
        raise LabError(f"{paths[0]}: has only the source {quoted(panel.sources[0])}. Give the labels of two or more.")
    return panel


def table_votes(tables: Mapping[str, LabelTable], uids: list[str]) -> dict[str, Votes]:
    """The tables' votes on these studies, for each finding that has any."""
    frames = [table.opinions().reindex(uids) for table in tables.values()]
    return {
        finding: Votes.from_scores(
            np.column_stack([frame[finding] for frame in frames]), items=uids, sources=list(tables)
        )
        for finding in FINDINGS
        if any(frame[finding].notna().any() for frame in frames)
    }


def _long_table(path: PathLike, encoding: str | None) -> Table:
    try:
        return read_table(path, ITEM, encoding)
    except TableError as error:
        try:
            read_labels(path, encoding=encoding)
        except TableError:
            raise error from None
        raise LabError(
            f"{path}: is one source. Give two or more label tables, or one item,source,label table."
        ) from None
