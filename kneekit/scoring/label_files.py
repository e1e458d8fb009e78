"""Reading label tables from files and DataFrames, and writing them."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError, some_columns, some_of
from kneekit.files.atomic import PathLike, write_together
from kneekit.files.cells import Table, column_key
from kneekit.files.csv_writer import format_table
from kneekit.files.outputs import write_table_output
from kneekit.files.sheets import cell_text
from kneekit.files.sidecar import Sidecar, read_sidecar, sidecar_bytes, sidecar_path
from kneekit.files.tables import MissingKeyError, read_table
from kneekit.findings import FINDINGS, STUDY_UID, State
from kneekit.notices import Code, Notice
from kneekit.scoring.coding import Blank, Coding, EmptyRows
from kneekit.scoring.edits import original_of, record, with_edits_as_labels
from kneekit.scoring.labels import LabelsLike, LabelTable, findings_frame

CONFIDENCE_SUFFIX = "__conf"
STATE_SUFFIX = "__state"


def read_labels(
    source: PathLike | pd.DataFrame,
    *,
    id_column: str = STUDY_UID,
    encoding: str | None = None,
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
) -> LabelTable:
    """Read a label table and its sidecar. A finding without a column is blank, and a blank confidence is 1.

    A DataFrame is held to the same rules as a file; its UIDs are a column or its index. ``blank`` and ``grades`` say
    what the table's blanks and grades mean.
    """
    return as_labels(source, encoding, Coding.parse(blank, grades, empty_rows, [source]), id_column)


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
        table = _frame_table(source.rename(columns={id_column: STUDY_UID}))
        return with_edits_as_labels(_labels_in(table, STUDY_UID, coding))
    labels = _labels_in(*read_by_study(source, id_column, encoding), coding)
    return with_edits_as_labels(_with_sidecar(Path(source), labels))


def _with_sidecar(path: Path, labels: LabelTable) -> LabelTable:
    """The table with its own sidecar or, if it is a copy that has none, with that of its original."""
    sidecar = read_sidecar(path)
    if sidecar is not None:
        return replace(labels, sidecar=sidecar)
    original = original_of(path, labels)
    if original is None:
        return labels
    detail = "has the scores of another table in its folder, and so takes that table's marks"
    notice = Notice(Code.COPIED_TABLE, detail, private=f"{path.name} from {original[0].name}")
    return replace(labels, sidecar=original[1], notices=(*labels.notices, notice))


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
            f"{table.path}: has no column for any finding. Its columns are {some_columns(table.header, 6)}; "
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


def _refuse_near_misses(table: Table) -> None:
    """A table may lack findings, so one whose column is called ``Bakers cyst`` would be dropped without a word."""
    for finding in (finding for finding in FINDINGS if finding not in table):
        key = column_key(finding)
        for name in table.header:
            other = column_key(name).removesuffix("conf").removesuffix("state")
            if other != key and (other.startswith(key) or other.endswith(key)):
                raise TableError(f"{table.path}: has '{name}' but no '{finding}'. Rename that column, or remove it.")


def scores_in(table: Table, uids: Sequence[str], coding: Coding | None) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """The twelve findings, and a notice if whole rows were made up from ``--blank``."""
    scores = _columns(table, uids, "", coding.scores if coding else Table.fractions)
    blank = coding.blank_score(table.path) if coding else None
    if coding is None or blank is None or math.isnan(blank):
        return scores, ()
    empty = scores.isna().all(axis=1).to_numpy()
    filled = scores.fillna({finding: blank for finding in FINDINGS if finding in table})
    if not empty.any():
        return filled, ()
    found = f"{empty.sum()} of its {len(uids)} rows have no label at all"
    if coding.empty_rows is None:
        raise TableError(
            f"{table.path}: {found} (lines {some_of(table.lines[row] for row in np.flatnonzero(empty))}). If those "
            f"studies were read and are {blank:g} for every finding, add --empty-rows fill. If nobody labelled them, "
            "add --empty-rows skip."
        )
    if coding.empty_rows == "skip":
        filled.loc[empty] = np.nan
        return filled, ()
    return filled, (Notice(Code.BLANK_ROWS, f"{found}, and are {blank:g} for every finding", private=table.path.name),)


def _columns(table: Table, uids: Sequence[str], suffix: str, read: Callable[[Table, str], ArrayLike]) -> pd.DataFrame:
    """The twelve columns named ``<finding><suffix>``, NaN where a cell or a whole column is missing."""
    names = [finding + suffix for finding in FINDINGS]
    columns = [read(table, name) if name in table else np.full(len(uids), np.nan) for name in names]
    return findings_frame(uids, np.column_stack(columns))


def write_labels(path: PathLike, labels: LabelTable | pd.DataFrame, *, id_column: str = STUDY_UID) -> None:
    """Save a table of your own, as ``DataFrame.to_csv`` would: the scores, then any confidences and states.

    Its sidecar, if it has one, is saved beside it. The file counts as yours, so no command will replace it.
    """
    labels, table = as_labels(labels), Path(path)
    earlier = read_sidecar(table)
    sidecar = labels.sidecar or earlier  # scores that were taken out of a table, changed and put back keep its marks
    files = {} if sidecar is None else {sidecar_path(table): sidecar_bytes(sidecar, None)}
    write_together(files | {table: format_table(*_cells(labels, id_column)).encode()})


def save_labels(
    path: PathLike, labels: LabelTable, *, id_column: str = STUDY_UID, sources: Iterable[object] = ()
) -> list[Notice]:
    """Write a command's label table with its sidecar, by the rule for outputs. Returns that rule's notices."""
    sidecar = (labels.sidecar or Sidecar(made_by="kneekit")).model_copy(update={"written": record(labels)})
    return write_table_output(path, *_cells(labels, id_column), sidecar, sources=sources)


def _cells(labels: LabelTable, id_column: str) -> tuple[list[str], Iterable[Sequence[object]]]:
    parts = {"": labels.scores, CONFIDENCE_SUFFIX: labels.confidence, STATE_SUFFIX: labels.states}
    frame = pd.concat([part.add_suffix(suffix) for suffix, part in parts.items() if part is not None], axis=1)
    return [id_column, *frame.columns], frame.itertuples(name=None)
