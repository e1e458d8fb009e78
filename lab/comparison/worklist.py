"""The list of cells to annotate: written by ``plan``, filled in by a reader of the images, read by ``compare``.

It shows no table's score, so that the reader is not swayed.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from kneekit.errors import OutputError, TableError
from kneekit.files.atomic import PathLike
from kneekit.files.cells import Table
from kneekit.files.checksums import short_hash
from kneekit.files.csv_writer import write_table
from kneekit.files.tables import read_table
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Notice
from lab.comparison.contest import Contest
from lab.comparison.planning import FEWEST_CELLS, Planner
from lab.errors import Caution

FINDING, LABEL, CHANCE, PLAN = "finding", "label", "draw_chance", "plan"
COLUMNS = [STUDY_UID, FINDING, LABEL, CHANCE, PLAN]
ROUNDED_PLACES = 3  # a small chance that is cut to these can be out by half
UNEVEN_LEVEL = 1e-6  # the chance of refusing a list that was filled from the top

_HOW_TO_LABEL = "Give 1 for present, 0 for absent, or leave it blank."
_RESTORE = "Restore it as it was written, with all its digits."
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
    write_table(path, COLUMNS, rows)


def check_replaceable(path: PathLike) -> None:
    """A list is hours of a reader's work, however it was saved, so only one that is plainly untouched is replaced."""
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return
    with suppress(TableError):
        table = read_table(path, CHANCE)
        if table.header == COLUMNS and not any(cell.strip() for cell in table.text(LABEL)):
            return
    raise OutputError(f"{path}: is not an empty worklist, and its content would be lost. Choose another path.")


def read_worklist(path: PathLike, contest: Contest, encoding: str | None = None) -> Answers:
    table = read_table(path, STUDY_UID, encoding)
    planned = _planned_cells(table, contest)
    row_of = {uid: row for row, uid in enumerate(contest.uids)}
    column_of = {finding: column for column, finding in enumerate(contest.findings)}
    labels, chances = np.full((2, *contest.truth.shape), np.nan)
    seen: dict[tuple[str, str], int] = {}
    columns = table.keys(STUDY_UID, unique=False), table.choices(FINDING, FINDINGS)
    given, drawn = table.fractions(LABEL, remedy=_HOW_TO_LABEL), table.fractions(CHANCE, remedy=_RESTORE)
    for row, (uid, finding, label, chance) in enumerate(zip(*columns, given, drawn, strict=True)):
        if seen.setdefault((uid, finding), row) != row:
            raise table.error(row, f"{finding} of {uid} is also on line {table.lines[seen[uid, finding]]}. Keep one.")
        cell = row_of.get(uid, -1), column_of.get(finding, -1)
        if -1 in cell or np.isnan(contest.scores[0][cell]):
            raise table.error(
                row, f"'{finding}' of {uid} is not a cell of this plan. Restore the row as it was written."
            )
        if not chance > 0:
            raise table.error(row, f"'{CHANCE}' is blank or 0. {_RESTORE}")
        if 0 < label < 1:
            raise table.error(row, f"'{LABEL}' is {label:g}. {_HOW_TO_LABEL}")
        labels[cell], chances[cell] = label, chance
    if len(table) > planned:
        raise TableError(
            f"{path}: has {len(table)} rows, but its plan drew {planned}. Remove the rows that were added."
        )
    filled, notices = int((~np.isnan(labels)).sum()), []
    if filled < FEWEST_CELLS:
        raise TableError(
            f"{path}: {filled} of {planned} cells are filled in, and an interval needs {FEWEST_CELLS}. "
            f"Put 1 (present) or 0 (absent) in the '{LABEL}' column."
        )
    _check_sample(table, np.array(columns[1]), given, drawn)
    if filled < planned:
        detail = (
            f"{planned - filled} of {planned} cells are not filled in. The interval holds if they were skipped "
            "for want of time, and not because they were hard"
        )
        notices.append(Notice(Caution.UNFILLED_CELLS, detail, str(path)))
    return Answers(labels, np.where(np.isnan(labels), np.nan, chances * filled / planned), notices)


def _check_sample(
    table: Table, findings: NDArray[np.str_], labels: NDArray[np.float64], chances: NDArray[np.float64]
) -> None:
    """Refuse the ways of filling in a list that leave it readable, but no longer a sample with these chances."""
    filled, unsure = ~np.isnan(labels), np.unique(chances[chances < 1])
    # One round chance can be right: once every disputed cell is certain, the others share the rest evenly.
    if len(unsure) > 1 and np.allclose(unsure, unsure.round(ROUNDED_PLACES), rtol=0, atol=1e-12):
        raise TableError(f"{table.path}: '{CHANCE}' has been rounded, which would bias the result. {_RESTORE}")
    if not filled.all() and (labels[filled] == 1).all():
        raise TableError(f"{table.path}: has only 1s and blanks, and a blank means not read. Put 0 for absent.")
    names, finding = np.unique(findings, return_inverse=True)
    listed, done = np.bincount(finding), np.bincount(finding, filled)
    so_few = hypergeom.cdf(done, len(filled), filled.sum(), listed)
    if so_few[worst := so_few.argmin()] < UNEVEN_LEVEL / len(names):
        raise TableError(
            f"{table.path}: has {done[worst]:g} of the {listed[worst]} cells of {names[worst]} filled in, far fewer "
            "than of the other findings, which would bias the result. Fill them in."
        )


def _planned_cells(table: Table, contest: Contest) -> int:
    plans = set(table.keys(PLAN, unique=False))
    match = _PLAN.fullmatch(plans.pop().lower()) if len(plans) == 1 else None
    if match is None:
        raise TableError(f"{table.path}: is not one list from `kneekit lab plan`. Give one, with its '{PLAN}' column.")
    if match[2] != _digest(contest):
        raise TableError(
            f"{table.path}: was planned for other cells than these tables and annotations give, so its chances do "
            "not hold. Give the tables, the truth and the --blank-score that `kneekit lab plan` was given."
        )
    return int(match[1])


def _digest(contest: Contest) -> str:
    """Of what was drawn from. The scores are not in it: the sample stays valid for any tables of these cells."""
    unscored = np.packbits(np.isnan(contest.scores[0])).tobytes().hex()
    return short_hash("\n".join([*contest.findings, *contest.uids, unscored]))[:8]
