"""Reading several label tables at once: their names, their opinions, and the studies that they share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from kneekit.errors import count_of, some_of
from kneekit.files.atomic import PathLike, valid_text
from kneekit.files.checksums import sha256_of
from kneekit.findings import FINDINGS, SILENT_CONFIDENCE, STUDY_UID, State
from kneekit.models.manifest import OUT_OF_FOLD
from kneekit.notices import Code, Notice
from kneekit.scoring.coding import Coding
from kneekit.scoring.label_files import as_labels
from kneekit.scoring.labels import LabelTable
from kneekit.scoring.ranks import holds_ranks
from lab.errors import Caution, LabError

Paths: TypeAlias = PathLike | Sequence[PathLike]

MADE_BY_FUSE = "lab fuse"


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


def read_tables(
    paths: Sequence[PathLike], encoding: str | None = None, coding: Coding | None = None, id_column: str = STUDY_UID
) -> dict[str, LabelTable]:
    """The tables by name: the file's own, or the path where two files share one. A package stands for its ``oof.csv``.

    A file that is given twice is read twice, and the second is numbered.
    """
    names = [Path(os.path.normpath(Path(path).absolute())).name for path in paths]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    tables = {}
    for place, (name, path) in enumerate(zip(map(valid_text, names), paths, strict=True), 1):
        table = as_labels(_table_of(Path(path)), encoding, coding, id_column)
        if table.scores.isna().all(axis=None):
            lack = "its finding columns are blank" if table.uids else "it has no rows"
            raise LabError(f"{path}: holds no score, as {lack}. Give a table that has some.")
        tables[f"{name} ({place})" if name in tables else name] = table
    return tables


def read_sources(
    paths: Sequence[PathLike], encoding: str | None, coding: Coding, id_column: str = STUDY_UID
) -> tuple[dict[str, LabelTable], list[Notice]]:
    """Tables that are to vote, and the notices of where each abstains wholesale."""
    tables = read_tables(paths, encoding, coding, id_column)
    notices = file_notices(tables)
    for name, table in tables.items():
        if holds_ranks(table):
            raise LabError(
                f"{name}: holds ranks, which call half of all studies positive. Make it with --combine probability."
            )
        tables[name] = replace(table, scores=table.without_fillers(), notices=())  # or training would repeat them
        if failed := table.failed:
            detail = f"abstains on {count_of(len(failed), 'failed study', 'failed studies')} ({some_of(failed, 1)})"
            notices.append(Notice(Code.FILLED_ROW, detail, name))
    return tables, [*notices, *mismatches(tables, "it abstains on them"), *_unspoken_findings(tables)]


def file_notices(tables: Mapping[str, LabelTable]) -> list[Notice]:
    return [replace(notice, where=name) for name, table in tables.items() for notice in table.notices]


def _unspoken_findings(tables: Mapping[str, LabelTable]) -> Iterator[Notice]:
    spoke = np.array([opinions(table).notna().any() for table in tables.values()])
    for name, own in zip(tables, spoke, strict=True):
        if lacking := np.array(FINDINGS)[spoke.any(0) & ~own].tolist():
            yield Notice(Code.PARTIAL_INPUT, f"has no opinion on {some_of(lacking, 12)}", name)


def checksums(paths: Sequence[PathLike]) -> list[str | None]:
    """They tell a table whatever it is called. A pipe has none, as it cannot be read again."""
    return [sha256_of(file) if (file := _table_of(Path(path))).is_file() else None for path in paths]


def _table_of(path: Path) -> Path:
    if path.is_dir() and not (path / OUT_OF_FOLD).is_file():
        raise LabError(f"{path}: is a folder with no {OUT_OF_FOLD}. Give a table, or a package trained with a holdout.")
    return path / OUT_OF_FOLD if path.is_dir() else path


def opinions(table: LabelTable) -> pd.DataFrame:
    """A table's scores, blank wherever it is silent. Training draws the same line."""
    scores = table.scores
    if table.states is not None:
        scores = scores.mask(table.states == State.SILENT.value)
    return scores if table.confidence is None else scores.mask(table.confidence <= SILENT_CONFIDENCE)


def mismatches(tables: Mapping[str, LabelTable], consequence: str) -> list[Notice]:
    """A notice for each table that lacks some of the others' studies. One that shares none is refused."""
    studies = {name: set(table.uids) for name, table in tables.items()}
    notices = []
    for name, own in studies.items():
        others = set[str]().union(*(uids for other, uids in studies.items() if other != name))
        if others and not own & others:
            raise LabError(
                f"{name}: shares no study with the other tables. It has {some_of(sorted(own), 1)}; they have "
                f"{some_of(sorted(others), 1)}. Give tables of the same studies."
            )
        if missing := sorted(others - own):
            detail = f"lacks {len(missing)} studies that another table has ({some_of(missing, 1)}); {consequence}"
            notices.append(Notice(Caution.MISMATCHED_STUDIES, detail, name))
    return notices
