"""Reading several label tables at once: their names, their opinions, and the studies that they share."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import SILENT_CONFIDENCE, State
from kneekit.notices import Notice
from kneekit.scoring.labels import LabelTable, read_labels
from kneekit.scoring.ranks import holds_ranks
from lab.errors import Caution, LabError

OUT_OF_FOLD = "oof.csv"


def read_tables(paths: Sequence[PathLike], encoding: str | None = None) -> dict[str, LabelTable]:
    """The tables by name: the file's own, or the path where two files share one. A package stands for its ``oof.csv``.

    A file that is given twice is read twice, and the second is numbered.
    """
    names = [Path(os.path.normpath(Path(path).absolute())).name for path in paths]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    names = [f"{name} ({place + 1})" if name in names[:place] else name for place, name in enumerate(names)]
    return {name: read_labels(_table_of(Path(path)), encoding) for name, path in zip(names, paths, strict=True)}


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


def refuse_ranks(tables: Mapping[str, LabelTable]) -> None:
    for name, table in tables.items():
        if holds_ranks(table):
            raise LabError(
                f"{name}: holds ranks, which call half of all studies positive. Make it with --combine probability."
            )


def mismatches(tables: Mapping[str, LabelTable], consequence: str) -> list[Notice]:
    """A notice for each table that lacks some of the others' studies. One that shares none is refused."""
    studies = {name: set(table.uids) for name, table in tables.items()}
    notices = []
    for name, own in studies.items():
        others = set[str]().union(*(uids for other, uids in studies.items() if other != name))
        if not own:
            raise LabError(f"{name}: has no rows. Give a table with at least one study.")
        if others and not own & others:
            raise LabError(
                f"{name}: shares no study with the other tables. It has {some_of(sorted(own), 1)}; they have "
                f"{some_of(sorted(others), 1)}. Give tables of the same studies."
            )
        if missing := sorted(others - own):
            detail = f"lacks {len(missing)} studies that another table has ({some_of(missing, 1)}); {consequence}"
            notices.append(Notice(Caution.MISMATCHED_STUDIES, detail, name))
    return notices
