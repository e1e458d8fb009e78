"""``labels --corrections``: a person's answers take the place of a reader's labels, and the sidecar says whose."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from kneekit.errors import TableError, count_of, did_you_mean, quoted, some_ids
from kneekit.findings import FINDINGS, State
from kneekit.notices import Code, Notice
from kneekit.reviewing.answers import ANSWER, FINDING, AnsweredCell, answered_cells
from kneekit.tables.cells import matching_name
from kneekit.tables.label_columns import unused_label_columns
from kneekit.tables.labels import LabelTable
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableReader
from kneekit.tables.sidecar import Answer, Decision

_A_NAME = re.compile(r"(?=.{1,40}$)[\w.,'’@-]+( [\w.,'’@-]+){0,3}")  # as in JS, reader_2 or Dr. Ana O'Neil


@dataclass(frozen=True)
class ReviewAnswers:
    """The answers in the tables given as ``--corrections``. They are read first, since reading reports may be slow."""

    cells: list[AnsweredCell]
    notices: list[Notice]

    @classmethod
    def read(
        cls, sources: Sequence[TableLike], reader: TableReader, uids: Collection[str], findings: Sequence[str]
    ) -> "ReviewAnswers":
        """Refuses a table with no usable answer, and answers that contradict each other.

        ``uids`` are the studies that have reports, and ``findings`` those that the user named, if any.
        """
        findings = list(dict.fromkeys([*findings, *FINDINGS]))
        cells, notices = [], []
        for source in sources:
            table, key = reader.table(source)
            answered = list(answered_cells(table, key, findings))
            if not answered:
                raise TableError(f"{table.path}: has no answer. Fill in its '{ANSWER}' column with yes, no or unsure.")
            unknown = [cell for cell in answered if cell.uid not in uids]
            refuse_lost_zeros(("the reports", uids), *((cell.place, [cell.uid]) for cell in unknown))
            if len(unknown) == len(answered):
                raise TableError(
                    f"{table.path}: shares no study with the reports, which have {some_ids(uids)}. Check the file."
                )
            cells += [cell for cell in answered if cell.uid in uids]
            notices += [*table.notices, *(_unused(cell, "study") for cell in unknown)]
            if FINDING not in table:
                notices += unused_label_columns(table, key, findings)
        _by_cell(cells, list(dict.fromkeys(cell.finding for cell in cells)))  # only to refuse contradictions now
        return cls(cells, notices)

    def applied_to(self, labels: LabelTable) -> LabelTable:
        """Yes and no become 1 and 0 at full confidence. Unsure is recorded, and leaves the reader's label as it is."""
        if not self.cells:
            return labels
        assert labels.sidecar is not None and labels.confidence is not None and labels.states is not None
        scores, confidence, states = labels.scores.copy(), labels.confidence.copy(), labels.states.copy()
        edited = pd.DataFrame(False, scores.index, scores.columns)
        used, unused = _of_findings(self.cells, labels.findings)
        decisions: defaultdict[str, dict[str, Decision]] = defaultdict(dict)
        for (uid, finding), cells in _by_cell(used, labels.findings).items():
            answer = cells[0].answer
            names = {cell.reviewer for cell in cells if _A_NAME.fullmatch(cell.reviewer)}
            decisions[uid][finding] = Decision(answer=answer, reviewers=sorted(names))
            if answer is not Answer.UNSURE:
                scores.at[uid, finding], confidence.at[uid, finding] = float(answer is Answer.YES), 1.0
                states.at[uid, finding] = (State.PRESENT if answer is Answer.YES else State.ABSENT).value
                edited.at[uid, finding] = True
        decided = int(edited.to_numpy().sum())
        unsure = sum(map(len, decisions.values())) - decided
        detail = f"a person decided {count_of(decided, 'cell')}"
        detail += f", and was unsure of {unsure}, where the reader's label stays" if unsure else ""
        notices = [*labels.sidecar.notices, Notice(Code.CORRECTED, detail), *self.notices, *unused, *_unnamed(used)]
        sidecar = labels.sidecar.model_copy(update={"decisions": dict(decisions), "notices": notices})
        return replace(labels, scores=scores, confidence=confidence, states=states, edited=edited, sidecar=sidecar)


def _of_findings(cells: list[AnsweredCell], findings: Sequence[str]) -> tuple[list[AnsweredCell], list[Notice]]:
    """The answers on ``findings``. One of the twelve that was not asked for is named, and any other name is a slip."""
    used, notices = [], []
    for cell in cells:
        if matching_name(cell.finding, findings):
            used.append(cell)
        elif matching_name(cell.finding, FINDINGS):
            notices.append(_unused(cell, "finding"))
        else:
            raise TableError(
                f"{cell.place}: {quoted(cell.finding)} is none of the findings.{did_you_mean(cell.finding, findings)} "
                "Correct it, or remove the row."
            )
    return used, notices


def _by_cell(cells: list[AnsweredCell], findings: Sequence[str]) -> dict[tuple[str, str], list[AnsweredCell]]:
    """The rows that settle each cell, all with one answer. Yes or no outweighs unsure, and they refuse each other."""
    grouped: defaultdict[tuple[str, str], list[AnsweredCell]] = defaultdict(list)
    for cell in cells:
        grouped[cell.uid, matching_name(cell.finding, findings) or cell.finding].append(cell)
    settled = {}
    for (uid, finding), own in grouped.items():
        settled[uid, finding] = [cell for cell in own if cell.answer is not Answer.UNSURE] or own
        first, *others = settled[uid, finding]
        for other in others:
            if other.answer is not first.answer:
                raise TableError(
                    f"{other.place}: says {other.answer} to {quoted(finding)} in {some_ids([uid])}, but {first.place} "
                    f"says {first.answer}. Settle it, and keep one of the rows."
                )
    return settled


def _unused(cell: AnsweredCell, lacking: str) -> Notice:
    detail = f"an answer is not applied, as the labels do not have its {lacking}"
    return Notice(Code.UNUSED_CORRECTION, detail, private=f"{cell.place}: {some_ids([cell.uid])}")


def _unnamed(cells: list[AnsweredCell]) -> list[Notice]:
    """Free text may be about a patient, so it is never stored."""
    wordy = [cell for cell in cells if cell.reviewer and not _A_NAME.fullmatch(cell.reviewer)]
    detail = (
        f"the reviewer of {count_of(len(wordy), 'answer')} is not recorded, as it is not a name of up to four words"
    )
    return [Notice(Code.UNUSED_COLUMN, detail, private=wordy[0].place)] if wordy else []
