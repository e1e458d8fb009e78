"""Reading label tables from files and DataFrames, and writing them."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.cells import Table, column_key
from kneekit.files.csv_writer import format_table, write_table
from kneekit.files.sheets import cell_text
from kneekit.files.sidecar import read_sidecar, sidecar_path, write_sidecar
from kneekit.files.tables import MissingKeyError, read_table
from kneekit.findings import FINDINGS, STUDY_UID, State
from kneekit.notices import Code, Notice
from kneekit.scoring.coding import Coding
from kneekit.scoring.labels import LabelsLike, LabelTable, findings_frame

CONFIDENCE_SUFFIX = "__conf"
STATE_SUFFIX = "__state"


def read_labels(
    source: PathLike | pd.DataFrame,
    *,
    id_column: str = STUDY_UID,
    encoding: str | None = None,
    blank: float | None = None,
    grades: Iterable[str] = (),
) -> LabelTable:
    """Read a label table and its sidecar. A finding without a column is blank, and a blank confidence is 1.

    A DataFrame is held to the same rules as a file; its UIDs are a column or its index. ``blank`` and ``grades`` say
    what the table's blanks and grades mean.
    """
    return as_labels(source, encoding, Coding.parse(blank, grades), id_column)


def as_labels(
    source: LabelsLike, encoding: str | None = None, coding: Coding | None = None, id_column: str = STUDY_UID
) -> LabelTable:
    """``coding`` is None where the caller has no option for blanks and grades, so that no message offers one."""
    if isinstance(source, LabelTable):
        if coding is None or coding == Coding():
            return source
        coded = as_labels(source.scores.dropna(axis=1, how="all").rename_axis(STUDY_UID), coding=coding)
        return replace(source, scores=coded.scores, notices=source.notices + coded.notices)
    if isinstance(source, pd.DataFrame):
        return _labels_in(_frame_table(source.rename(columns={id_column: STUDY_UID})), STUDY_UID, coding)
    labels = _labels_in(*read_by_study(source, id_column, encoding), coding)
    if not sidecar_path(source).is_file():
        return labels
    if (sidecar := read_sidecar(source, _digest(labels.scores))) is None:
        detail = "has changed since its sidecar was written, so nothing says which rows are in-sample, failed or ranks"
        return replace(labels, notices=(*labels.notices, Notice(Code.STALE_SIDECAR, detail, Path(source).name)))
    return replace(labels, sidecar=sidecar)


def read_by_study(path: PathLike, id_column: str, encoding: str | None) -> tuple[Table, str]:
    """A table and its key: ``id_column`` or, as one option serves all of a command's tables, the usual one."""
    try:
        return read_table(path, id_column, encoding), id_column
    except MissingKeyError:
        with suppress(MissingKeyError):
            return read_table(path, STUDY_UID, encoding), STUDY_UID
        raise


def _frame_table(frame: pd.DataFrame) -> Table:
    if column_key(STUDY_UID) not in map(column_key, map(str, frame.columns)):
        if pd.api.types.is_numeric_dtype(frame.index):
            raise TableError(f"The DataFrame has no column '{STUDY_UID}', and its index holds no UIDs. Add them.")
        frame = frame.rename_axis(STUDY_UID).reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    rows = [[cell_text(cell) for cell in row] for row in cells.itertuples(index=False, name=None)]
    return Table(Path("The DataFrame"), list(map(str, frame.columns)), rows, list(range(1, len(rows) + 1)), True)


def _labels_in(table: Table, key: str, coding: Coding | None) -> LabelTable:
    if not any(finding in table for finding in FINDINGS):
        raise TableError(
            f"{table.path}: has no column for any finding. Its columns are {some_of(table.header, 6)}; "
            f"name them as in {', '.join(FINDINGS)}."
        )
    _refuse_near_misses(table)
    uids = table.keys(key)
    confidence = states = None
    if any(finding + CONFIDENCE_SUFFIX in table for finding in FINDINGS):
        confidence = _columns(table, uids, CONFIDENCE_SUFFIX, Table.fractions).fillna(1.0)
    if any(finding + STATE_SUFFIX in table for finding in FINDINGS):
        names = [finding + STATE_SUFFIX for finding in FINDINGS]
        words = [table.choices(name, State) if name in table else [""] * len(uids) for name in names]
        states = findings_frame(uids, np.array(words, dtype=object).T)
    scores, notices = scores_in(table, uids, coding)
    return LabelTable(scores, confidence, states, notices=notices, lines=dict(zip(uids, table.lines, strict=True)))


def _digest(scores: pd.DataFrame) -> str:
    """The same for every way of saving these scores, in any order of rows and columns."""
    rows = scores.astype(float).sort_index().itertuples(name=None)
    return hashlib.sha256(format_table([], rows).encode()).hexdigest()


def _refuse_near_misses(table: Table) -> None:
    """A table may lack findings, so one whose column is called ``Bakers cyst`` would be dropped without a word."""
    for finding in (finding for finding in FINDINGS if finding not in table):
        key = column_key(finding)
        for name in table.header:
            other = column_key(name).removesuffix("conf").removesuffix("state")
            if other != key and (other.startswith(key) or other.endswith(key)):
                raise TableError(f"{table.path}: has '{name}' but no '{finding}'. Rename that column, or remove it.")


def scores_in(table: Table, uids: Sequence[str], coding: Coding | None) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """The twelve findings, and a notice if whole rows were made up from ``coding.blank``."""
    scores = _columns(table, uids, "", coding.scores if coding else Table.fractions)
    if coding is None or coding.blank is None:
        return scores, ()
    empty = np.flatnonzero(scores.isna().all(axis=1))
    detail = (
        f"{len(empty)} of its {len(uids)} rows have no label at all, and --blank gives them {coding.blank:g} for every "
        f"finding; if nobody labelled them, leave it out (lines {some_of(table.lines[row] for row in empty)})"
    )
    filled = scores.fillna({finding: coding.blank for finding in FINDINGS if finding in table})
    return filled, (Notice(Code.BLANK_ROWS, detail, table.path.name),) if len(empty) else ()


def _columns(table: Table, uids: Sequence[str], suffix: str, read: Callable[[Table, str], ArrayLike]) -> pd.DataFrame:
    """The twelve columns named ``<finding><suffix>``, NaN where a cell or a whole column is missing."""
    names = [finding + suffix for finding in FINDINGS]
    columns = [read(table, name) if name in table else np.full(len(uids), np.nan) for name in names]
    return findings_frame(uids, np.column_stack(columns))


def write_labels(path: PathLike, labels: LabelTable | pd.DataFrame, *, id_column: str = STUDY_UID) -> None:
    """Write the scores, then any confidences and states, and the sidecar if the table has one."""
    labels = as_labels(labels)
    parts = {"": labels.scores, CONFIDENCE_SUFFIX: labels.confidence, STATE_SUFFIX: labels.states}
    frame = pd.concat([part.add_suffix(suffix) for suffix, part in parts.items() if part is not None], axis=1)
    write_table(path, [id_column, *frame.columns], frame.itertuples(name=None))
    if labels.sidecar is not None:
        write_sidecar(path, labels.sidecar.model_copy(update={"scores_sha256": _digest(labels.scores)}))
