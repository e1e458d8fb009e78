"""Label tables: a score for each study and finding, with an optional confidence and state.

Submissions, out-of-fold predictions and the annotated columns of ``train.csv`` are label tables too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.sidecar import Sidecar, read_sidecar, write_sidecar
from kneekit.files.tables import Table, column_key, read_table, write_table
from kneekit.findings import FINDINGS, STUDY_UID, State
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

    @property
    def uids(self) -> list[str]:
        return list(self.scores.index)


LabelsLike: TypeAlias = LabelTable | PathLike


def as_labels(labels: LabelsLike, encoding: str | None = None, coding: Coding | None = None) -> LabelTable:
    return labels if isinstance(labels, LabelTable) else read_labels(labels, encoding, coding)


def read_labels(path: PathLike, encoding: str | None = None, coding: Coding | None = None) -> LabelTable:
    """Read a label table and its sidecar. A finding without a column is blank, and a blank confidence is 1."""
    table = read_table(path, STUDY_UID, encoding)
    if not any(finding in table for finding in FINDINGS):
        raise TableError(
            f"{path}: has no column for any finding. Its columns are {some_of(table.header, 6)}; "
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
    return LabelTable(fraction_columns(table, uids, coding=coding), confidence, states, read_sidecar(path))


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
    columns = [
        (coding or Coding()).scores(table, name) if name in table else np.full(len(uids), np.nan) for name in names
    ]
    return findings_frame(uids, np.column_stack(columns))


def write_labels(path: PathLike, labels: LabelTable, id_column: str = STUDY_UID) -> None:
    """Write the scores, then any confidences and states, and the sidecar if the table has one."""
    parts = {"": labels.scores, CONFIDENCE_SUFFIX: labels.confidence, STATE_SUFFIX: labels.states}
    frame = pd.concat([part.add_suffix(suffix) for suffix, part in parts.items() if part is not None], axis=1)
    write_table(path, [id_column, *frame.columns], frame.itertuples(name=None))
    if labels.sidecar is not None:
        write_sidecar(path, labels.sidecar)
