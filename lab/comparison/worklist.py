"""The list of cells to annotate: written by ``plan``, filled in by a reader of the images, read by ``compare``.

It shows no table's score, so that the reader is not swayed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import hypergeom

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.tables.cells import Table
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import read_table
from kneekit.tables.sidecar import Sidecar
from lab.comparison.contest import Contest
from lab.comparison.planning import FEWEST_CELLS, Planner
from lab.comparison.pools import Pool
from lab.label_words import yes_no_scores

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
    unreached: NDArray[np.bool_]
    """The cells that are not annotated, and that the plan could not draw."""
    findings: list[str]
    """Those of the contest that the plan drew from."""
    notices: list[Notice]


def write_worklist(path: PathLike, contest: Contest, planner: Planner, inputs: Sequence[PathLike]) -> list[Notice]:
    """A study's cells stand together, and the studies are shuffled, so a list filled from the top is still a sample.

    Each row names the plan, by its size and its studies, since the filled list often comes back without its sidecar.
    """
    plan = f"n{planner.budget}-{contest.pool.digest}"
    rows = (
        [contest.uids[row], contest.findings[column], None, planner.chance_[row, column], plan]
        for row in np.random.default_rng([planner.seed, 1]).permutation(len(contest.uids))
        for column in np.flatnonzero(planner.chosen_[row])
    )
    sidecar = Sidecar(made_by="lab plan", settings={"plan": plan, "seed": planner.seed})
    return write_table_output(path, COLUMNS, rows, sidecar, sources=inputs)


def read_worklist(path: PathLike, contest: Contest, encoding: str | None = None) -> Answers:
    table = read_table(path, STUDY_UID, encoding)
    planned, pool = _plan_of(table, contest)
    row_of = {uid: row for row, uid in enumerate(pool.uids)}
    column_of = {finding: column for column, finding in enumerate(pool.findings)}
    labels, chances = np.full((2, *pool.drawable.shape), np.nan)
    seen: dict[tuple[str, str], int] = {}
    columns = table.keys(STUDY_UID, unique=False), table.choices(FINDING, FINDINGS)
    given, drawn = yes_no_scores(table, LABEL, _HOW_TO_LABEL), table.fractions(CHANCE, remedy=_RESTORE)
    for row, (uid, finding, label, chance) in enumerate(zip(*columns, given, drawn, strict=True)):
        if seen.setdefault((uid, finding), row) != row:
            raise table.error(row, f"this cell is also on line {table.lines[seen[uid, finding]]}. Keep one.")
        cell = row_of.get(uid, -1), column_of.get(finding, -1)
        if -1 in cell or not pool.drawable[cell]:
            raise table.error(row, "this is not a cell of this plan. Restore the row as it was written.")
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
        notices.append(Notice(Code.UNFILLED_CELLS, detail, str(path)))
    chances = np.where(np.isnan(labels), np.nan, chances * filled / planned)
    findings = [finding for finding in contest.findings if finding in pool.findings]
    drawable = _aligned(pool.drawable.astype(float), pool, contest) == 1
    unreached = ~drawable & np.isnan(contest.truth) & np.isin(contest.findings, findings)
    notices += _out_of_reach(contest, findings, int(unreached.sum()))
    return Answers(_aligned(labels, pool, contest), _aligned(chances, pool, contest), unreached, findings, notices)


def _aligned(values: NDArray[np.float64], pool: Pool, contest: Contest) -> NDArray[np.float64]:
    """A value for each of the pool's cells, as one for each of the contest's. It is NaN outside the pool."""
    frame = pd.DataFrame(values, index=pool.uids, columns=pool.findings)
    return frame.reindex(index=contest.uids, columns=contest.findings).to_numpy(float)


def _out_of_reach(contest: Contest, findings: list[str], unreached: int) -> Iterator[Notice]:
    """A stored plan may have passed over the cells on which a table is blank."""
    if lacking := [finding for finding in contest.findings if finding not in findings]:
        yield Notice(Code.UNSCORED_FINDING, "left out, as the worklist was not planned for it", some_of(lacking, 12))
    if unreached:
        detail = (
            f"the plan could not draw {unreached} cells on which a table is blank, so the interval is wider; "
            "a new plan would draw from them too"
        )
        yield Notice(Code.UNFILLED_CELLS, detail)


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


def _plan_of(table: Table, contest: Contest) -> tuple[int, Pool]:
    """How many cells were drawn, and from what."""
    plans = set(table.keys(PLAN, unique=False))
    match = _PLAN.fullmatch(plans.pop().lower()) if len(plans) == 1 else None
    if match is None:
        raise TableError(f"{table.path}: is not one list from `kneekit lab plan`. Give one, with its '{PLAN}' column.")
    for pool in (contest.pool, *contest.earlier_pools):
        if pool.digest == match[2]:
            return int(match[1]), pool
    raise TableError(
        f"{table.path}: was planned for other cells than these tables and annotations give, so its chances do "
        "not hold. Give the tables and the truth that `kneekit lab plan` was given."
    )
