"""Cells to annotate with no score in sight, in an order that betrays none."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from kneekit.errors import TableError
from kneekit.files.checksums import short_hash
from kneekit.reviewing.answers import (
    ANSWER,
    FINDING,
    LABEL,
    REVIEWER,
    answers_by_row,
    listed_findings,
    reviewers_by_row,
)
from kneekit.reviewing.queue import ReviewQueue, cell_frame
from kneekit.tables.cells import Table
from kneekit.tables.folds_file import FOLD_COLUMN, TEST
from kneekit.tables.label_columns import unused_label_columns
from kneekit.tables.sidecar import Answer

WORKLIST_COLUMNS = ("draw_chance", "plan")  # which `lab compare` needs back as they were written


def blinded(queue: ReviewQueue) -> ReviewQueue:
    """The same cells without their evidence. The studies are shuffled, and each one's cells stand together."""
    cells = queue.cells[[queue.id_column, FINDING, ANSWER, REVIEWER]]
    places = [(short_hash(uid), finding) for uid, finding in zip(cells[queue.id_column], cells[FINDING], strict=True)]
    return replace(queue, cells=cells.iloc[sorted(range(len(cells)), key=places.__getitem__)].reset_index(drop=True))


def is_worklist(columns: Collection[str] | Table) -> bool:
    return all(column in columns for column in WORKLIST_COLUMNS)


def listed_cells(table: Table, key: str, findings: Sequence[str]) -> ReviewQueue:
    """The cells of a worklist or of a queue, with any answers so far; or else every finding of a table's studies."""
    if not len(table):
        raise TableError(f"{table.path}: has a header but no studies. Check that it is the right file.")
    if FINDING not in table:
        pairs = [(uid, finding) for uid in sorted(_studies(table, key), key=short_hash) for finding in findings]
        cells = cell_frame(key, [uid for uid, _ in pairs], {FINDING: [finding for _, finding in pairs]})
        return ReviewQueue(cells, len(cells), [*table.notices, *unused_label_columns(table, key, findings)])
    answers = answers_by_row(table)
    columns: dict[str, object] = {FINDING: listed_findings(table)}
    if is_worklist(table):
        columns[LABEL] = [{Answer.YES: "1", Answer.NO: "0"}.get(answer or Answer.UNSURE, "") for answer in answers]
        columns |= {column: table.text(column) for column in WORKLIST_COLUMNS}
    columns |= {ANSWER: [str(answer or "") for answer in answers], REVIEWER: reviewers_by_row(table)}
    cells = cell_frame(key, table.keys(key, unique=False), columns)
    _check_cells(table, cells, key)
    queue = ReviewQueue(cells, len(cells), list(table.notices))
    return queue if is_worklist(table) else blinded(queue)  # a worklist is a sample only if it is filled from the top


def _studies(table: Table, key: str) -> list[str]:
    """Of a folds file that has a test set, only that."""
    uids = table.keys(key, unique=False)
    folds = table.text(FOLD_COLUMN) if FOLD_COLUMN in table else [""] * len(table)
    held_out = [uid for uid, fold in zip(uids, folds, strict=True) if fold.strip().casefold() == TEST]
    return list(dict.fromkeys(held_out or uids))


def _check_cells(table: Table, cells: pd.DataFrame, key: str) -> None:
    faults = {
        f"'{FINDING}' is blank. Fill it in or remove the row.": cells[FINDING] == "",
        "this cell is listed twice. Keep one of the rows.": cells.duplicated([key, FINDING]),
    }
    for problem, rows in faults.items():
        if rows.any():
            raise table.error(int(rows.argmax()), problem)
