"""The tables that a command is given, the names by which its results know them, and the one way to read them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, Unpack

import pandas as pd

from kneekit.errors import TableError
from kneekit.files.atomic import valid_text
from kneekit.files.checksums import sha256_of
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.packages.runs import table_or_out_of_fold
from kneekit.tables.coding import Coding
from kneekit.tables.labels import LabelsLike, LabelTable
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.parsing import DATAFRAME
from kneekit.tables.reader import TableOptions, TableReader
from lab.errors import LabError

Tables: TypeAlias = LabelsLike | Sequence[LabelsLike] | Mapping[str, LabelsLike]
"""One table, several, or several by name. Each is a file, a package, a DataFrame or a ``LabelTable``."""


@dataclass(frozen=True, eq=False)
class GivenTable:
    """A table that has not been read yet."""

    name: str
    """What results and messages call it."""
    header: str
    """The name without any folder, for a column of a table that is written."""
    given: LabelsLike
    content: LabelsLike
    """The same as ``given``, except that a package is replaced by its out-of-fold table."""
    aliases: tuple[Path, ...]
    """What ``blank`` and ``grades`` may call it."""

    def __str__(self) -> str:
        """Its path as it was typed or, if it has none, its name."""
        return self.name if self.file is None else str(self.given)

    @property
    def file(self) -> Path | None:
        return Path(self.content) if isinstance(self.content, str | os.PathLike) else None

    @property
    def checksum(self) -> str | None:
        """Of its file. A pipe has none, as it cannot be read again."""
        return sha256_of(self.file) if self.file and self.file.is_file() else None

    def is_same(self, other: "GivenTable") -> bool:
        """Whether both are one file, or one object."""
        return self.file.samefile(other.file) if self.file and other.file else self.content is other.content

    def reader(self, reader: TableReader) -> TableReader:
        """The reader, with the blanks and grades that were given for any of this table's aliases aimed at it."""
        aliases, own = {alias.absolute() for alias in self.aliases}, (self.file or Path(DATAFRAME)).absolute()
        blanks = tuple(replace(rule, table=own) if rule.table in aliases else rule for rule in reader.coding.blanks)
        grades = tuple(replace(rule, table=own) if rule.table in aliases else rule for rule in reader.coding.grades)
        return replace(reader, coding=replace(reader.coding, blanks=blanks, grades=grades))

    def labels(self, reader: TableReader) -> LabelTable:
        """Read it as a label table. Its notices, and any error, say which table they are about."""
        try:
            table = self.reader(reader).labels(self.content)
        except TableError as error:
            raise TableError(str(error).replace(DATAFRAME, self.name)) from error
        known = (self.name, DATAFRAME)
        notices = (replace(n, where=self.name, private="" if n.private in known else n.private) for n in table.notices)
        return replace(table, notices=tuple(notices))


def given_tables(tables: Tables) -> list[GivenTable]:
    """Name each table: by its key in a mapping, by its file's name, or else as ``table 1`` and so on.

    Files that share a name are known by their paths, and a path that is given again is numbered.
    """
    if not isinstance(tables, Mapping):
        listed = list(tables) if isinstance(tables, Sequence) and not isinstance(tables, str) else [tables]
        found = _named_by_file(listed)
    elif all(isinstance(name, str) and name.strip() for name in tables):
        found = [_given(table, name, name, alias=name) for name, table in tables.items()]
    else:
        raise LabError("A table's name is blank, or is no text. Give each a name, as in {'rules': frame}.")
    if not found:
        raise LabError("The list of tables is empty. Give their paths, or DataFrames.")
    return found


def given_table(table: LabelsLike, role: str) -> GivenTable:
    """A table of which there is only one. If it is no file, it is called by its ``role``, such as ``the truth``."""
    if isinstance(table, str | os.PathLike):
        return _given(table, _file_name(table), role)
    return _given(table, role, role, alias=role)


def _named_by_file(tables: list[LabelsLike]) -> list[GivenTable]:
    short = [
        _file_name(table) if isinstance(table, str | os.PathLike) else f"table {place}"
        for place, table in enumerate(tables, 1)
    ]
    are_distinct = len(set(short)) == len(short)
    found: list[GivenTable] = []
    for place, (table, name) in enumerate(zip(tables, short, strict=True), 1):
        is_file = isinstance(table, str | os.PathLike)
        own = str(table) if is_file and not are_distinct else name
        if valid_text(own) in (each.name for each in found):
            own = f"{own} ({place})"
        header = name if Path(own).name == own and are_distinct else f"{name} ({place})"
        found.append(_given(table, own, header, alias=None if is_file else own))
    return found


def _file_name(path: str | os.PathLike[str]) -> str:
    return Path(os.path.normpath(Path(path).absolute())).name


def _given(table: LabelsLike, name: str, header: str, alias: str | None = None) -> GivenTable:
    if not isinstance(table, str | os.PathLike | pd.DataFrame | LabelTable):
        raise LabError(f"{name}: is given as a {type(table).__name__}. Give one path, DataFrame or LabelTable.")
    aliases = tuple(Path(each) for each in (table, alias) if isinstance(each, str | os.PathLike))
    return GivenTable(valid_text(name), valid_text(header), table, table_or_out_of_fold(table), aliases)


def reader_for(
    tables: Sequence[GivenTable], default_findings: Sequence[str] = FINDINGS, /, **options: Unpack[TableOptions]
) -> TableReader:
    """The reader of all a command's tables. ``blank`` and ``grades`` may call a table by its name or its path."""
    meanings = options.pop("blank", None), options.pop("grades", ()), options.pop("empty_rows", None)
    reader = TableReader.for_tables([table.content for table in tables], default_findings, **options)
    aliases = [alias for table in tables for alias in table.aliases]
    return replace(reader, coding=Coding.parse(*meanings, aliases, reader.findings)).coding_applies_to(len(tables))


def read_tables(tables: Sequence[GivenTable], reader: TableReader) -> dict[str, LabelTable]:
    """The label tables by name. One with no score at all is refused, and so are ids that lost their zeros."""
    read = {}
    for given in tables:
        table = given.labels(reader)
        if table.without_fillers().isna().all(axis=None):
            lack = "its finding columns are blank" if table.uids else "it has no rows"
            raise LabError(f"{given}: holds no score, as {lack}. Give a table that has some.")
        read[given.name] = table
    refuse_lost_zeros(*((name, table.uids) for name, table in read.items()))
    return read


def input_files(tables: Iterable[GivenTable]) -> list[LabelsLike]:
    """What an output must keep away from: the paths, and the tables that the packages among them stand for."""
    return [path for table in tables if table.file for path in (table.given, table.content)]


def id_column_of(tables: Iterable[LabelTable]) -> str:
    """The header of an output's studies: the user's own, if any of the tables has it."""
    return next((table.id_column for table in tables if table.id_column != STUDY_UID), STUDY_UID)
