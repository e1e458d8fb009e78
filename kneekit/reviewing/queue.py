"""The cells to review, in their order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from kneekit.errors import TableError, count_of, some_ids, some_of
from kneekit.findings import State
from kneekit.notices import Code, Notice
from kneekit.reviewing.answers import ANSWER, FINDING, REVIEWER
from kneekit.reviewing.doubt import Flags, Scores, chance_wrong
from kneekit.scoring.ranks import holds_ranks
from kneekit.tables.labels import LabelTable, why_no_study_is_shared

CHANCE, SCORE, STATE, EVIDENCE = "chance_wrong", "current_score", "current_state", "evidence"
AGAINST = "against:"  # before the name of each other table
DECIMALS = 4


@dataclass(frozen=True)
class ReviewQueue:
    """What ``review`` wrote."""

    cells: pd.DataFrame
    """A row for each cell, in the order of review: the study's id, ``finding``, the evidence, and the answer."""
    total: int
    """How many cells there were before ``limit`` was applied."""
    notices: list[Notice] = field(default_factory=list)

    @property
    def id_column(self) -> str:
        return str(self.cells.columns[0])

    @property
    def uids(self) -> list[str]:
        return list(self.cells[self.id_column].unique())

    def first(self, limit: int | None) -> "ReviewQueue":
        return replace(self, cells=self.cells.iloc[:limit])

    def noting(self, *notices: Notice) -> "ReviewQueue":
        return replace(self, notices=[*self.notices, *notices])


def doubtful_cells(labels: LabelTable, name: str, others: Mapping[str, LabelTable]) -> ReviewQueue:
    """The labelled cells on which any of ``others`` has a score, the most likely wrong first.

    ``name`` and the keys of ``others`` are what the tables are called.
    """
    if holds_ranks(labels):
        raise TableError(f"{name}: holds ranks, which say neither yes nor no. Give the label table that you train on.")
    own = _scores(labels, labels.uids)
    labelled = ~np.isnan(own.values)
    if not labelled.any():
        raise TableError(f"{name}: has no label. To annotate its studies, use --blind without --against.")
    opinions = {other: _opinion(other, table, labels) for other, table in others.items()}
    chances = chance_wrong(own, list(opinions.values()))
    judged = ~np.isnan(chances)
    if not judged.any():
        raise _nothing_to_judge_by(name, labels, others)
    decided = np.any([_answered(table, labels.uids) for table in (labels, *others.values())], axis=0)
    rows, columns = np.nonzero(judged & ~decided)
    if not len(rows):
        raise TableError(f"{name}: a person has answered every cell that can be judged, so nothing is left to review.")
    uids = np.array(labels.uids, dtype=object)
    order = np.lexsort((columns, uids[rows], -chances[rows, columns]))
    cells = rows[order], columns[order]
    evidence = {
        FINDING: np.array(labels.findings, dtype=object)[cells[1]],
        CHANCE: chances[cells].round(DECIMALS),
        SCORE: own.values[cells],
        STATE: "" if labels.states is None else labels.states.to_numpy()[cells],
        **{AGAINST + other: _as_shown(opinion)[cells] for other, opinion in opinions.items()},
    }
    notices = [notice for table in (labels, *others.values()) for notice in table.notices]
    for number, (other, table) in enumerate(others.items(), 1):
        notices += _left_out_of(f"table {number}", other, table, opinions[other], labels.uids)
    notices += _not_queued(labels, labelled, judged, decided)
    return ReviewQueue(cell_frame(labels.id_column, list(uids[cells[0]]), evidence), len(rows), notices)


def cell_frame(id_column: str, uids: list[str], columns: Mapping[str, object]) -> pd.DataFrame:
    """The ids, these columns, and blank ones for the answer and its author unless they are among them."""
    columns = {**columns, ANSWER: columns.get(ANSWER, ""), REVIEWER: columns.get(REVIEWER, "")}
    if id_column.casefold() in (*columns, EVIDENCE):
        raise TableError(
            f"The id column is called '{id_column}', and so is a column of the queue that this command writes. Rename "
            "yours."
        )
    return pd.DataFrame({id_column: uids, **columns})


def _scores(table: LabelTable, uids: list[str]) -> Scores:
    values = table.without_fillers().reindex(uids).to_numpy(float, copy=True)
    return Scores(values, table.silent().reindex(uids, fill_value=False).to_numpy(bool))


def _opinion(name: str, table: LabelTable, labels: LabelTable) -> Scores:
    """A model repeats the labels that it was trained on, wrong ones too, so those predictions are left out."""
    uids = labels.uids
    if set(uids).isdisjoint(table.uids):
        advice = why_no_study_is_shared(("the labels", labels), (name, table))
        raise TableError(f"{name}: has none of the studies of the labels, such as {some_ids(uids[:1])}. {advice}")
    scores = _scores(table, uids)
    scores.values[pd.Index(uids).isin(table.in_sample)] = np.nan
    return scores


def _answered(table: LabelTable, uids: list[str]) -> Flags:
    return table.answered().reindex(uids, fill_value=False).to_numpy(bool)


def _as_shown(opinion: Scores) -> np.ndarray:
    """A silent report's prior would pass for something that it said."""
    shown = opinion.values.astype(object)
    shown[opinion.silent & ~np.isnan(opinion.values)] = State.SILENT.value
    return shown


def _nothing_to_judge_by(name: str, labels: LabelTable, others: Mapping[str, LabelTable]) -> TableError:
    trained = [other for other, table in others.items() if not set(table.in_sample).isdisjoint(labels.uids)]
    if trained:
        return TableError(
            f"{some_of(trained)}: its predictions for the studies of {name} are in-sample: its model was trained on "
            "them, and repeats their labels. Give a package that was trained with --fold all, for its out-of-fold ones."
        )
    return TableError(f"{some_of(others)}: has no score for any cell that {name} labels. Check the findings.")


def _left_out_of(where: str, name: str, table: LabelTable, opinion: Scores, uids: list[str]) -> Iterator[Notice]:
    reviewed = set(uids)
    in_sample = [uid for uid in table.in_sample if uid in reviewed]
    for uid in in_sample:
        yield Notice(Code.IN_SAMPLE, f"the model of {where} was trained on it, so that score is left out", uid, name)
    lacking = int(np.isnan(opinion.values).all(axis=1).sum()) - len(in_sample)
    if lacking:
        yield Notice(Code.PARTIAL_INPUT, f"has no scores for {lacking} of the {len(uids)} studies", where, name)


def _not_queued(labels: LabelTable, labelled: Flags, judged: Flags, decided: Flags) -> Iterator[Notice]:
    decided_here = _answered(labels, labels.uids)
    reasons = {
        "a person has answered already": decided_here,
        "a person has answered in another table; apply those corrections to these labels too": decided & ~decided_here,
        "the label is blank": ~decided & ~labelled & labelled.any(axis=0),
        "no other table has a score": ~decided & labelled & ~judged,
    }
    parts = [f"{count_of(int(cells.sum()), 'cell')} where {why}" for why, cells in reasons.items() if cells.any()]
    if parts:
        yield Notice(Code.NOT_QUEUED, ", and ".join(parts))
