"""Where reports and the sides scanned come in: tables, and single text files."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from kneekit.errors import TableError, did_you_mean, some_ids
from kneekit.files.atomic import PathLike
from kneekit.notices import Notice
from kneekit.reports.cut_reports import Cut, find_cuts
from kneekit.reports.errors import ReportError
from kneekit.reports.reader import MAX_REPORT_CHARACTERS
from kneekit.reports.text.encodings import MAX_ENCODED_CHARACTERS
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableReader
from kneekit.vocabulary import Side

SIDE_COLUMN = "side"
MAX_REPORT_BYTES = MAX_ENCODED_CHARACTERS  # what RTF may take; plain text has a far lower limit
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

_SIDE_SPELLINGS = {**{side.value: side for side in Side}, **{side.name: side for side in (Side.LEFT, Side.RIGHT)}}


def table_reader(options: Mapping[str, Any], others: Collection[str]) -> TableReader:
    """The reader that a command's keywords ask for. ``others`` are its keywords that are not about tables."""
    return TableReader.for_tables(**{name: value for name, value in options.items() if name not in others})


class ReportTable(NamedTuple):
    reports: dict[str, str]
    """The text, by study."""
    cuts: dict[str, Cut]
    """The reports that the export has cut."""
    notices: tuple[Notice, ...]
    """About rows and sheets of the file that are no report of their own."""


def read_report_table(reader: TableReader, source: TableLike) -> ReportTable:
    table, key = reader.report_table(source)
    reports = reader.reports_in(table, key)
    if not reports:
        raise TableError(f"{table.path}: has a header but no reports. Check that it is the right file.")
    # Each column may have had its own limit.
    columns = [replace(reader, report_columns=(name,)).reports_in(table, key) for name in reader.report_columns]
    return ReportTable(reports, find_cuts(*columns), table.notices)


def read_sides(reader: TableReader, source: TableLike, studies: Collection[str]) -> dict[str, Side]:
    """The side scanned in each study. It is unknown where a study's rows disagree."""
    table, key = reader.table(source)
    uids = table.keys(key, unique=False)
    refuse_lost_zeros(("the reports", studies), (str(table.path), uids))
    if set(studies).isdisjoint(uids):
        raise TableError(
            f"{table.path}: shares no study with the reports, which have {some_ids(studies)}. Check the file."
        )
    found: dict[str, set[Side]] = {}
    for uid, word in zip(uids, table.choices(SIDE_COLUMN, _SIDE_SPELLINGS), strict=True):
        found.setdefault(uid, set()).update({_SIDE_SPELLINGS.get(word, Side.UNKNOWN)} - {Side.UNKNOWN})
    return {uid: sides.pop() if len(sides) == 1 else Side.UNKNOWN for uid, sides in found.items()}


def chosen_study(reports: Collection[str], study: str | None, source: str, id_column: str) -> str:
    """The study that was asked for or, if none was, a table's only one."""
    if study is None and len(reports) > 1:
        raise TableError(f"{source}: holds {len(reports):,} reports. Choose one with --study: {some_ids(reports)}.")
    study = next(iter(reports)) if study is None else study
    if study not in reports:
        raise TableError(f"{source}: has no {id_column} '{study}'.{did_you_mean(study, reports)} Check --study.")
    return study


def read_report_file(path: PathLike, encoding: str | None = None) -> str:
    """The whole of a text file."""
    try:
        with Path(path).open("rb") as file:
            return decode_report(file.read(MAX_REPORT_BYTES + 1), str(path), encoding)
    except OSError as error:
        raise ReportError(
            f"{path}: cannot be read ({error.strerror}). Check the path, or give the report itself as --text."
        ) from error


def decode_report(content: bytes, source: str, encoding: str | None = None) -> str:
    """Text from bytes, by their byte-order mark, or else in ``encoding`` or UTF-8. A code page is never guessed."""
    if len(content) > MAX_REPORT_BYTES:
        raise ReportError(f"{source}: is over the limit of {MAX_REPORT_CHARACTERS:,} characters. Give one report.")
    name = encoding or "UTF-8"
    try:
        return str(webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)), errors="strict")[0])
    except (UnicodeError, LookupError) as error:
        raise ReportError(
            f"{source}: cannot be read as {name}. Name its code page, as in --encoding cp1253."
        ) from error
