"""Label tables: a score for each study and finding, with an optional confidence and state.

Submissions, out-of-fold predictions and the annotated columns of ``train.csv`` are label tables too.
"""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, SILENT_CONFIDENCE, STUDY_UID, State
from kneekit.notices import Notice
from kneekit.tables.cells import matching_name
from kneekit.tables.sidecar import Answer, Decision, Sidecar


def findings_frame(uids: Sequence[str], values: ArrayLike, findings: Sequence[str] = FINDINGS) -> pd.DataFrame:
    """``(studies, findings)`` values as a frame indexed by study UID, with the findings as columns."""
    cells = np.asarray(values).reshape(len(uids), len(findings))
    return pd.DataFrame(cells, index=pd.Index(list(uids), name=STUDY_UID, dtype=object), columns=list(findings))


@dataclass(frozen=True)
class LabelTable:
    """Frames made by :func:`findings_frame`, all with the same studies and findings."""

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
    edited: pd.DataFrame | None = field(default=None, repr=False)
    """True where the score is a person's: a correction, or a change since kneekit wrote the table."""
    id_column: str = STUDY_UID
    """What the file called its studies' column."""

    def __post_init__(self) -> None:
        for frame in (self.confidence, self.states):
            if frame is not None and not (
                frame.columns.equals(self.scores.columns) and frame.index.equals(self.scores.index)
            ):
                raise TableError(
                    "A LabelTable's frames need the same findings and studies, in the same order. "
                    "Make one from any DataFrame with read_labels(frame)."
                )

    @property
    def findings(self) -> tuple[str, ...]:
        """The table's findings are its columns."""
        return tuple(self.scores.columns)

    def with_findings(self, findings: Sequence[str]) -> "LabelTable":
        """The same table with these columns. One that it lacks is blank."""
        if tuple(findings) == self.findings:
            return self
        own = [matching_name(finding, self.findings) for finding in findings]

        def chosen(frame: pd.DataFrame, blank: float | str) -> pd.DataFrame:
            return frame.reindex(columns=own, fill_value=blank).set_axis(list(findings), axis=1)

        return replace(
            self,
            scores=chosen(self.scores, np.nan),
            confidence=None if self.confidence is None else chosen(self.confidence, 1.0),
            states=None if self.states is None else chosen(self.states, ""),
            edited=None if self.edited is None else chosen(self.edited, False),
        )

    @property
    def uids(self) -> list[str]:
        return list(self.scores.index)

    @property
    def failed(self) -> list[str]:
        """The studies that, by the sidecar, got no scores. Any numbers in their rows are only filled in."""
        unscored = set(self.sidecar.unscored if self.sidecar else ())
        return [uid for uid in self.uids if uid in unscored]

    @property
    def in_sample(self) -> list[str]:
        """The studies that, by the sidecar, a model behind the table was trained on."""
        seen = set(self.sidecar.in_sample if self.sidecar else ())
        return [uid for uid in self.uids if uid in seen]

    def decisions(self) -> Iterator[tuple[str, str, Decision]]:
        """The study, the finding and the decision, for each of its cells that ``labels --corrections`` answered."""
        for uid, own in (self.sidecar.decisions if self.sidecar else {}).items():
            for name, decision in own.items():
                finding = matching_name(name, self.findings)
                if finding is not None and uid in self.scores.index:
                    yield uid, finding, decision

    def answered(self) -> pd.DataFrame:
        """True for the cells that a person has edited or answered, if only with unsure."""
        answered = pd.DataFrame(False, self.scores.index, self.scores.columns)
        for uid, finding, _ in self.decisions():
            answered.at[uid, finding] = True
        return answered if self.edited is None else answered | self.edited

    def decided_by(self) -> pd.DataFrame:
        """Who or what gave each score, and an empty string where there is none.

        That is ``reviewer``, with any names after a colon; ``edit`` for a score that was changed in the file; or else
        what made the table, such as ``lexicon``, ``llm`` or ``blend``.
        """
        maker = str(self.sidecar.settings.get("reader", self.sidecar.made_by)) if self.sidecar else "unknown"
        sources = pd.DataFrame(maker, self.scores.index, self.scores.columns, dtype=object)
        if self.edited is not None:
            sources = sources.mask(self.edited, "edit")
        for uid, finding, decision in self.decisions():
            if decision.answer is not Answer.UNSURE and self.scores.at[uid, finding] == (decision.answer is Answer.YES):
                sources.at[uid, finding] = f"reviewer: {'; '.join(decision.reviewers)}".removesuffix(": ")
        return sources.mask(self.scores.isna(), "")

    def line_of(self, uid: str) -> str:
        """`` (line 7)``, for a message, or nothing if the table was not read from a file."""
        return f" (line {self.lines[uid]})" if uid in self.lines else ""

    def without_fillers(self) -> pd.DataFrame:
        """The scores, blank wherever a submission is only filled in: for failed studies and unlearned findings."""
        scores = self.scores.copy()
        scores.loc[self.failed] = np.nan
        unlearned = self.sidecar.unscored_findings if self.sidecar else []
        scores.loc[:, [matching_name(finding, unlearned) is not None for finding in self.findings]] = np.nan
        if self.edited is None or (self.sidecar and self.sidecar.holds_predictions):
            return scores
        return scores.mask(self.edited, self.scores)  # the user's own labels

    def silent(self) -> pd.DataFrame:
        """True where the state or the confidence says that a report does not address the finding."""
        silent = pd.DataFrame(False, self.scores.index, self.scores.columns)
        if self.states is not None:
            silent |= self.states == State.SILENT.value
        if self.confidence is not None:
            silent |= self.confidence <= SILENT_CONFIDENCE
        return silent

    def opinions(self) -> pd.DataFrame:
        """Like :meth:`without_fillers`, and blank too wherever the table is silent."""
        return self.without_fillers().mask(self.silent())


LabelsLike: TypeAlias = LabelTable | pd.DataFrame | PathLike
GivenTable = TypeVar("GivenTable", bound=LabelsLike)


def name_of(labels: LabelsLike, otherwise: str) -> str:
    """What a message calls a table: its path, if it has one."""
    return otherwise if isinstance(labels, LabelTable | pd.DataFrame) else str(labels)


def why_no_study_is_shared(*tables: tuple[str, LabelTable], beside_a_cache: bool = False) -> str:
    """What to do when tables, each given with its name, have no study in common with each other or with a cache."""
    if beside_a_cache or len({table.id_column for _, table in tables}) > 1:
        for name, table in tables:
            if table.id_column != STUDY_UID:
                return (
                    f"In {name}, studies are known by '{table.id_column}'. If those are accession numbers or patients' "
                    "IDs, match them to the images first, and give the table that this writes: `kneekit link DATA "
                    f"TABLE --id-column {shlex.quote(table.id_column)} --out linked.csv`."
                )
    return "Pass this cache's labels." if beside_a_cache else "Check that both are of the same split."


def as_tables(given: GivenTable | Sequence[GivenTable] | None) -> list[GivenTable]:
    """None, one table or several, as a list."""
    if isinstance(given, LabelTable | pd.DataFrame | str | os.PathLike):
        return [cast(GivenTable, given)]
    return list(given or ())
