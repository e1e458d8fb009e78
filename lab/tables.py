"""Reading several label tables at once: their names, their opinions, and the studies that they share."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from kneekit.errors import count_of, some_ids, some_of
from kneekit.files.atomic import PathLike, valid_text
from kneekit.files.checksums import sha256_of
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.packages.runs import table_or_out_of_fold
from kneekit.scoring.ranks import holds_ranks
from kneekit.tables.coding import Coding
from kneekit.tables.label_files import as_labels
from kneekit.tables.labels import LabelTable
from lab.errors import LabError

Paths: TypeAlias = PathLike | Sequence[PathLike]

MADE_BY_FUSE = "lab fuse"
SURELY_A_COPY = 30  # different scores: two sources may share their zeros and ones, but not so many graded scores


def as_paths(given: Paths) -> list[PathLike]:
    """One path is a list of one, and not a list of its letters."""
    paths = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not paths:
        raise LabError("The list of tables is empty. Give their paths.")
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise LabError(
                f"A table is given as a {type(path).__name__}. Save it with kneekit.write_labels, and give its path."
            )
    return paths


def named(paths: Sequence[PathLike]) -> dict[str, PathLike]:
    """The paths by name: the file's own, or the path where two files share one. A path given again is numbered."""
    names = [Path(os.path.normpath(Path(path).absolute())).name for path in paths]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    found: dict[str, PathLike] = {}
    for place, (name, path) in enumerate(zip(map(valid_text, names), paths, strict=True), 1):
        found[f"{name} ({place})" if name in found else name] = path
    return found


def read_tables(
    paths: Sequence[PathLike], encoding: str | None = None, coding: Coding | None = None, id_column: str = STUDY_UID
) -> dict[str, LabelTable]:
    """The tables under the names that :func:`named` gives. A package stands for its out-of-fold table."""
    tables = {}
    for name, path in named(paths).items():
        table = as_labels(table_or_out_of_fold(path), encoding, coding, id_column)
        if table.without_fillers().isna().all(axis=None):
            lack = "its finding columns are blank" if table.uids else "it has no rows"
            raise LabError(f"{path}: holds no score, as {lack}. Give a table that has some.")
        tables[name] = table
    return tables


def read_sources(
    paths: Sequence[PathLike], encoding: str | None, coding: Coding, id_column: str = STUDY_UID
) -> tuple[dict[str, LabelTable], list[Notice]]:
    """Tables that are to vote, and the notices of where each abstains wholesale."""
    read = read_tables(paths, encoding, coding, id_column)
    originals = _originals(read, paths)
    tables: dict[str, LabelTable] = {}
    notices = []
    for name, table in read.items():
        if originals[name] != name:
            detail = "is given twice, and votes only once"
            notices.append(Notice(Code.DEPENDENT_SOURCES, detail, originals[name], private=f"again as {name}"))
            continue
        if holds_ranks(table):
            raise LabError(
                f"{name}: holds ranks, which call half of all studies positive. Make it with --combine probability."
            )
        tables[name] = replace(table, scores=_votes_of(name, table), notices=())  # or training would repeat them
        notices += [*file_notices({name: table}), *_abstentions(name, table)]
    check_overlap(tables)
    return tables, [*notices, *_mismatches(tables), *_unspoken_findings(tables)]


def _originals(tables: Mapping[str, LabelTable], paths: Sequence[PathLike]) -> dict[str, str]:
    """For each table, the first one that is the same file, or that has the very same graded scores."""
    files = {name: Path(table_or_out_of_fold(path)) for name, path in named(paths).items()}

    def are_one(first: str, second: str) -> bool:
        scores = tables[first].scores
        if files[first].samefile(files[second]):
            return True
        return len(np.unique(scores)) > SURELY_A_COPY and scores.sort_index().equals(tables[second].scores.sort_index())

    return {name: next(other for other in tables if are_one(other, name)) for name in tables}


def _votes_of(name: str, table: LabelTable) -> pd.DataFrame:
    """A model's score for a study that it trained on only repeats the labels that it was taught, so it is no vote."""
    scores = table.without_fillers()
    scores.loc[table.in_sample] = np.nan
    if scores.isna().all(axis=None):
        raise LabError(
            f"{name}: every study that it scores is in-sample, so it would only repeat its model's training labels. "
            "Give the package, whose out-of-fold predictions then vote."
        )
    return scores


def _abstentions(name: str, table: LabelTable) -> Iterator[Notice]:
    if table.failed:
        studies = count_of(len(table.failed), "failed study", "failed studies")
        yield Notice(Code.FILLED_ROW, f"abstains on {studies} ({some_ids(table.failed, 1)})", name)
    if table.in_sample:
        studies = count_of(len(table.in_sample), "study", "studies")
        yield Notice(Code.IN_SAMPLE, f"abstains on {studies} that its model trained on", name)


def without_names(notices: Iterable[Notice], sources: Sequence[str]) -> list[Notice]:
    """The notices as a sidecar keeps them, with each source known by its place. A file's name can name a person."""
    places = {name: f"source {place}" for place, name in enumerate(sources, 1)}
    return [Notice(notice.code, notice.detail, places.get(notice.where, notice.where)) for notice in notices]


def file_notices(tables: Mapping[str, LabelTable]) -> list[Notice]:
    return [replace(notice, where=name) for name, table in tables.items() for notice in table.notices]


def _unspoken_findings(tables: Mapping[str, LabelTable]) -> Iterator[Notice]:
    spoke = np.array([table.opinions().notna().any() for table in tables.values()])
    for name, own in zip(tables, spoke, strict=True):
        if lacking := np.array(FINDINGS)[spoke.any(0) & ~own].tolist():
            yield Notice(Code.PARTIAL_INPUT, f"has no opinion on {some_of(lacking, 12)}", name)


def checksums(paths: Sequence[PathLike]) -> list[str | None]:
    """They tell a table whatever it is called. A pipe has none, as it cannot be read again."""
    return [
        sha256_of(file) if file.is_file() else None for file in (Path(table_or_out_of_fold(path)) for path in paths)
    ]


def input_files(paths: Sequence[PathLike]) -> list[PathLike]:
    """What an output must keep away from: the paths, and the tables that the packages among them stand for."""
    return [*paths, *map(table_or_out_of_fold, paths)]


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
        if missing := sorted(_studies_of_the_others(tables, name) - set(table.uids)):
            detail = (
                f"lacks {len(missing)} studies that another table has ({some_ids(missing, 1)}); it abstains on them"
            )
            yield Notice(Code.MISMATCHED_STUDIES, detail, name)
