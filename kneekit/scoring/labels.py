"""Label tables: a score for each study and finding, with an optional confidence and state.

Submissions, out-of-fold predictions and the annotated columns of ``train.csv`` are label tables too.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.cells import Table, column_key
from kneekit.files.csv_writer import format_table, write_table
from kneekit.files.sheets import cell_text
from kneekit.files.sidecar import Sidecar, read_sidecar, sidecar_path, write_sidecar
from kneekit.files.tables import read_table
from kneekit.findings import FINDINGS, STUDY_UID, State
from kneekit.notices import Code, Notice, Status
from kneekit.scoring.coding import Coding

CONFIDENCE_SUFFIX = "__conf"
STATE_SUFFIX = "__state"


def findings_frame(uids: Sequence[str], values: ArrayLike) -> pd.DataFrame:
    """``(studies, 12)`` values as a frame indexed by study UID, with the findings as columns."""
    cells = np.asarray(values).reshape(len(uids), len(FINDINGS))
    return pd.DataFrame(cells, index=pd.Index(list(uids), name=STUDY_UID, dtype=object), columns=list(FINDINGS))


@dataclass(frozen=True)
class LabelTable:
    """Frames made by :func:`findings_frame`, all with the same studies."""

    scores: pd.DataFrame
    """From 0 to 1; NaN is no opinion."""
    confidence: pd.DataFrame | None = None
    """From 0 to 1; None means 1 throughout."""
    states: pd.DataFrame | None = None
    """The values of :class:`~kneekit.findings.State`, or the empty string."""
    sidecar: Sidecar | None = None
    notices: tuple[Notice, ...] = ()
    """About the file that it was read from."""

    def __post_init__(self) -> None:
        for frame in (self.scores, self.confidence, self.states):
            if frame is not None and (tuple(frame.columns) != FINDINGS or not frame.index.equals(self.scores.index)):
                raise TableError(
                    "A LabelTable's frames need the twelve findings as columns, in order, and the same studies. "
                    "Make one from any DataFrame with read_labels(frame)."
                )

    @property
    def uids(self) -> list[str]:
        return list(self.scores.index)

    @property
    def failed(self) -> list[str]:
        """The studies whose rows, by the sidecar, are fillers and not opinions."""
        status = self.sidecar.status if self.sidecar else {}
        return [uid for uid in self.uids if status.get(uid) is Status.FAILED]

    def without_fillers(self) -> pd.DataFrame:
        """The scores, with the rows of failed studies blank."""
        scores = self.scores.copy()
        scores.loc[self.failed] = np.nan
        return scores


LabelsLike: TypeAlias = LabelTable | pd.DataFrame | PathLike


def name_of(labels: LabelsLike, otherwise: str) -> str:
    """What a message calls a table: its path, if it has one."""
    return otherwise if isinstance(labels, LabelTable | pd.DataFrame) else str(labels)


def read_labels(
    source: PathLike | pd.DataFrame,
    *,
    encoding: str | None = None,
    blank: float | None = None,
    grades: Iterable[str] = (),
) -> LabelTable:
    """Read a label table and its sidecar. A finding without a column is blank, and a blank confidence is 1.

    A DataFrame is held to the same rules as a file; its UIDs are a column or its index. ``blank`` and ``grades`` say
    what the table's blanks and grades mean.
    """
    return as_labels(source, encoding, Coding.parse(blank, grades))


def as_labels(source: LabelsLike, encoding: str | None = None, coding: Coding | None = None) -> LabelTable:
    if isinstance(source, LabelTable):
        if coding is None or coding == Coding():
            return source
        return replace(source, scores=as_labels(source.scores.dropna(axis=1, how="all"), coding=coding).scores)
    if isinstance(source, pd.DataFrame):
        return _labels_in(_frame_table(source), coding)
    labels = _labels_in(read_table(source, STUDY_UID, encoding), coding)
    sidecar = read_sidecar(source, _digest(labels.scores))
    if sidecar is None and sidecar_path(source).is_file():
        detail = "has changed since its sidecar was written, so nothing says which rows are in-sample, failed or ranks"
        return replace(labels, notices=(Notice(Code.STALE_SIDECAR, detail, Path(source).name),))
    return replace(labels, sidecar=sidecar)


def _frame_table(frame: pd.DataFrame) -> Table:
    if column_key(STUDY_UID) not in map(column_key, map(str, frame.columns)):
        if pd.api.types.is_numeric_dtype(frame.index):
            raise TableError(f"The DataFrame has no column '{STUDY_UID}', and its index holds no UIDs. Add them.")
        frame = frame.rename_axis(STUDY_UID).reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    rows = [[cell_text(cell) for cell in row] for row in cells.itertuples(index=False, name=None)]
    return Table(Path("The DataFrame"), list(map(str, frame.columns)), rows, list(range(1, len(rows) + 1)), True)


def _labels_in(table: Table, coding: Coding | None) -> LabelTable:
    if not any(finding in table for finding in FINDINGS):
        raise TableError(
            f"{table.path}: has no column for any finding. Its columns are {some_of(table.header, 6)}; "
            f"name them as in {', '.join(FINDINGS)}."
        )
    _refuse_near_misses(table)
    uids = table.keys(STUDY_UID)
    confidence = states = None
    if any(finding + CONFIDENCE_SUFFIX in table for finding in FINDINGS):
        confidence = fraction_columns(table, uids, CONFIDENCE_SUFFIX).fillna(1.0)
    if any(finding + STATE_SUFFIX in table for finding in FINDINGS):
        names = [finding + STATE_SUFFIX for finding in FINDINGS]
        words = [table.choices(name, State) if name in table else [""] * len(uids) for name in names]
        states = findings_frame(uids, np.array(words, dtype=object).T)
    return LabelTable(fraction_columns(table, uids, coding=coding), confidence, states)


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


def fraction_columns(table: Table, uids: Sequence[str], suffix: str = "", coding: Coding | None = None) -> pd.DataFrame:
    """The twelve columns named ``<finding><suffix>``, NaN where a cell or a whole column is missing."""
    names = [finding + suffix for finding in FINDINGS]
    read = Table.fractions if suffix else (coding or Coding()).scores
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
