"""A person's answers, read from a table as the page exports it or as a spreadsheet saves a queue."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kneekit.errors import TableError, quoted, some_columns
from kneekit.tables.cells import INVISIBLE, Table, matching_name, plain_value
from kneekit.tables.sidecar import Answer

FINDING, ANSWER, REVIEWER, LABEL = "finding", "answer", "reviewer", "label"
ANSWER_COLUMNS = (ANSWER, LABEL, "correction", "decision", "verdict", "value")

_SPELLINGS = {
    **dict.fromkeys(("y", "present", "positive"), Answer.YES),
    **dict.fromkeys(("n", "absent", "negative"), Answer.NO),
    **dict.fromkeys(("u", "?", "unsure", "not sure", "uncertain", "unknown"), Answer.UNSURE),
}
_HOW_TO_ANSWER = "Write yes if the finding is present, no if it is absent, or unsure. A blank is no answer."


@dataclass(frozen=True)
class AnsweredCell:
    uid: str
    finding: str
    """As it is spelt in the table."""
    answer: Answer
    reviewer: str
    """As it was typed, and empty if the table names nobody."""
    place: str
    """The file and the line, for a message."""


def answered_cells(table: Table, key: str, findings: Sequence[str]) -> Iterator[AnsweredCell]:
    """The answers in a table with a row for each cell or, if it has no ``finding`` column, a row for each study."""
    if FINDING in table:
        if not any(column in table for column in ANSWER_COLUMNS):
            raise TableError(
                f"{table.path}: has no column '{ANSWER}'. Its columns are {some_columns(table.header, 8)}. "
                f"Add it. {_HOW_TO_ANSWER}"
            )
        columns = [(listed_findings(table), answers_by_row(table))]
    else:
        named = [name for name in table.header if matching_name(name, findings)]
        if not named:
            raise TableError(
                f"{table.path}: has neither the columns '{FINDING}' and '{ANSWER}' nor a column for any finding. "
                "Give the table that the review page exports, or a queue with its answers filled in."
            )
        columns = [([name] * len(table), _answers_in(table, name)) for name in named]
    uids, reviewers = table.identifiers(key), reviewers_by_row(table)
    for names, answers in columns:
        for row, answer in enumerate(answers):
            if answer is None:
                continue
            if not uids[row] or not names[row]:
                raise table.error(row, f"has an answer, but no '{FINDING if uids[row] else key}'. Fill it in.")
            yield AnsweredCell(uids[row], names[row], answer, reviewers[row], f"{table.path}, line {table.lines[row]}")


def listed_findings(table: Table) -> list[str]:
    return [cell.strip(INVISIBLE) for cell in table.text(FINDING)]


def reviewers_by_row(table: Table) -> list[str]:
    return [" ".join(cell.split()) for cell in table.text(REVIEWER)] if REVIEWER in table else [""] * len(table)


def answers_by_row(table: Table) -> list[Answer | None]:
    """Each row's answer, from whichever of the usual columns holds one."""
    columns = {name: _answers_in(table, name) for name in ANSWER_COLUMNS if name in table}
    answers = []
    for row in range(len(table)):
        given = {name: column[row] for name, column in columns.items() if column[row] is not None}
        if len(set(given.values())) > 1:
            raise table.error(row, f"the columns {' and '.join(map(repr, given))} give different answers. Keep one.")
        answers.append(next(iter(given.values()), None))
    return answers


def _answers_in(table: Table, column: str) -> list[Answer | None]:
    answers = []
    for row, cell in enumerate(table.text(column)):
        word = " ".join(cell.strip(INVISIBLE).casefold().split())
        value = plain_value(word)
        answer = _SPELLINGS.get(word) or {1.0: Answer.YES, 0.0: Answer.NO}.get(value)
        if answer is None and not math.isnan(value):
            raise table.error(row, f"'{column}' is {quoted(cell)}. {_HOW_TO_ANSWER}")
        answers.append(answer)
    return answers
