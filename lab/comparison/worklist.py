"""The list of cells to annotate: written by ``plan``, filled in by a reader of the images, read by ``compare``.

It shows no table's score, so that the reader is not swayed.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import TableError
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import short_hash
from kneekit.files.tables import Table, read_table, write_table
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Notice
from lab.comparison.contest import Contest
from lab.comparison.planning import Planner
from lab.errors import Caution

FINDING, LABEL, CHANCE, PLAN = "finding", "label", "draw_chance", "plan"
FEWEST_FILLED = 10  # under it, a sample variance means nothing

_PLAN = re.compile(r"n(\d{1,9})-([0-9a-f]{8})")


@dataclass(frozen=True)
class Answers:
    """``(studies, findings)`` arrays that line up with a contest's, NaN outside the filled cells."""

    labels: NDArray[np.float64]
    chance: NDArray[np.float64]
    notices: list[Notice]


def write_worklist(path: PathLike, contest: Contest, planner: Planner) -> None:
    """A study's cells stand together, and the studies are shuffled, so a list filled from the top is still a sample.

    Each row names the plan, by its size and its studies, since a file beside the list would not survive the editing.
    """
    plan = f"n{planner.budget}-{_digest(contest)}"
    rows = (
        [contest.uids[row], contest.findings[column], None, planner.chance_[row, column], plan]
        for row in np.random.default_rng([planner.seed, 1]).permutation(len(contest.uids))
        for column in np.flatnonzero(planner.chosen_[row])
    )
    write_table(path, [STUDY_UID, FINDING, LABEL, CHANCE, PLAN], rows)


def has_answers(path: PathLike) -> bool:
    """Whether the file is a worklist that somebody has begun to fill in."""
    try:
        table = read_table(path, CHANCE)
        return any(cell.strip() for cell in table.text(LABEL))
    except TableError:
        return False


def read_worklist(path: PathLike, contest: Contest, encoding: str | None = None) -> Answers:
    table = read_table(path, STUDY_UID, encoding)
    planned = _planned_cells(table, contest)
    row_of = {uid: row for row, uid in enumerate(contest.uids)}
    labels, chances = np.full((2, *contest.truth.shape), np.nan)
    seen: dict[tuple[str, str], int] = {}
    columns = table.keys(STUDY_UID, unique=False), table.choices(FINDING, FINDINGS)
    for row, (uid, finding, label, chance) in enumerate(
        zip(*columns, table.fractions(LABEL), table.fractions(CHANCE), strict=True)
    ):
        if seen.setdefault((uid, finding), row) != row:
            raise table.error(row, f"{finding} of {uid} is also on line {table.lines[seen[uid, finding]]}. Keep one.")
        if uid not in row_of or finding not in contest.findings:
            raise table.error(
                row, f"'{finding}' of {uid} is not a cell of this plan. Restore the row as it was written."
            )
        if not chance > 0:
            raise table.error(row, f"'{CHANCE}' is blank or 0. Restore it as it was written, with all its digits.")
        if 0 < label < 1:
            raise table.error(row, f"'{LABEL}' is {label:g}. Give 1 for present, 0 for absent, or leave it blank.")
        cell = row_of[uid], contest.findings.index(finding)
        if np.isnan(contest.scores[0][cell]):
            raise table.error(row, f"a table is blank for {finding} of {uid}. Pass the --blank that `plan` was given.")
        labels[cell], chances[cell] = label, chance
    if len(table) > planned:
        raise TableError(
            f"{path}: has {len(table)} rows, but its plan drew {planned}. Remove the rows that were added."
        )
    filled, notices = int((~np.isnan(labels)).sum()), []
    if filled < FEWEST_FILLED:
        raise TableError(
            f"{path}: {filled} of {planned} cells are filled in, and an interval needs {FEWEST_FILLED}. "
            f"Put 1 (present) or 0 (absent) in the '{LABEL}' column."
        )
    if filled < planned:
        detail = (
            f"{planned - filled} of {planned} cells are not filled in. The interval holds if they were skipped "
            "for want of time, and not because they were hard"
        )
        notices.append(Notice(Caution.UNFILLED_CELLS, detail, str(path)))
    return Answers(labels, np.where(np.isnan(labels), np.nan, chances * filled / planned), notices)


def _planned_cells(table: Table, contest: Contest) -> int:
    plans = set(table.keys(PLAN, unique=False))
    match = _PLAN.fullmatch(plans.pop().lower()) if len(plans) == 1 else None
    if match is None:
        raise TableError(f"{table.path}: is not one list from `kneekit lab plan`. Give one, with its '{PLAN}' column.")
    if match[2] != _digest(contest):
        raise TableError(
            f"{table.path}: was planned for other studies or findings than these tables and annotations give, so its "
            "chances do not hold. Give the tables and the truth that `kneekit lab plan` was given."
        )
    return int(match[1])


def _digest(contest: Contest) -> str:
    """Of what was drawn from. The scores are not in it: the sample stays valid for any tables of these cells."""
    return short_hash("\n".join([*contest.findings, *contest.uids]))[:8]
