"""Label tables: a score for each study and finding, with an optional confidence and state.

Submissions, out-of-fold predictions and the annotated columns of ``train.csv`` are label tables too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError
from kneekit.files.atomic import PathLike
from kneekit.files.sidecar import Sidecar
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Notice, Status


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
    lines: Mapping[str, int] = field(default_factory=dict, repr=False)
    """Each study's line in that file."""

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

    def line_of(self, uid: str) -> str:
        """`` (line 7)``, for a message, or nothing if the table was not read from a file."""
        return f" (line {self.lines[uid]})" if uid in self.lines else ""

    def without_fillers(self) -> pd.DataFrame:
        """The scores, with the rows of failed studies blank."""
        scores = self.scores.copy()
        scores.loc[self.failed] = np.nan
        return scores


LabelsLike: TypeAlias = LabelTable | pd.DataFrame | PathLike


def name_of(labels: LabelsLike, otherwise: str) -> str:
    """What a message calls a table: its path, if it has one."""
    return otherwise if isinstance(labels, LabelTable | pd.DataFrame) else str(labels)
