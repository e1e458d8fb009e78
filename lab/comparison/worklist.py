"""The list of cells to annotate: written by ``plan``, filled in by a reader of the images, read by ``compare``.

It shows no table's score, so that the reader is not swayed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import hypergeom

from kneekit.errors import TableError, count_of, quoted, some_columns, some_ids, some_of
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.tables.cells import INVISIBLE, Table, matching_name
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import write_table_output
from kneekit.tables.reader import TableReader
from kneekit.tables.sidecar import Sidecar
from lab.comparison.aligned import AlignedTables
from lab.comparison.planning import FEWEST_CELLS, Planner
from lab.comparison.powered import PlannedCells
from lab.comparison.sampling_frame import SamplingFrame, whole_frame
from lab.errors import NAMED_FINDINGS, LabError
from lab.inputs.columns import unread_parts
from lab.inputs.given import GivenTable
from lab.inputs.label_words import yes_no_scores

FINDING, LABEL, CHANCE, PLAN = "finding", "label", "draw_chance", "plan"
COLUMNS = [FINDING, LABEL, CHANCE, PLAN]  # after the id column
ROUNDED_PLACES = 3  # a small chance that is cut to these can be out by half
UNEVEN_LEVEL = 1e-6  # the chance of refusing a list that was filled from the top

_HOW_TO_LABEL = "Give 1 for present, 0 for absent, or leave it blank."
_RESTORE = "Restore it as it was written, with all its digits."
_NOT_PLANNED = "this is not a cell of this plan."
_PLAN = re.compile(r"n(\d{1,9})-([0-9a-f]{8})")


@dataclass(frozen=True)
class FilledWorklist:
    findings: list[str]
    """Those of the compared findings that the plan drew from."""
    cells: PlannedCells
    """Of the compared studies, and those findings."""
    notices: list[Notice]


def write_worklist(path: PathLike, aligned: AlignedTables, planner: Planner, inputs: Sequence[object]) -> list[Notice]:
    """A study's cells stand together, and the studies are shuffled, so a list filled from the top is still a sample.

    Each row names the plan, by its size and its studies, since the filled list often comes back without its sidecar.
    """
    if matching_name(aligned.id_column, COLUMNS):
        raise LabError(f"The id column is '{aligned.id_column}', as is a column of the worklist. Rename yours.")
    plan = f"n{planner.budget}-{whole_frame(aligned.uids, aligned.findings).digest}"
    rows = (
        [aligned.uids[row], aligned.findings[column], None, planner.chance_[row, column], plan]
        for row in np.random.default_rng([planner.seed, 1]).permutation(len(aligned.uids))
        for column in np.flatnonzero(planner.chosen_[row])
    )
    sidecar = Sidecar(
        made_by="lab plan",
        findings=aligned.all_findings,
        id_column=aligned.id_column,
        settings={"plan": plan, "seed": planner.seed},
    )
    return write_table_output(path, [aligned.id_column, *COLUMNS], rows, sidecar, sources=inputs)


def read_worklist(given: GivenTable, aligned: AlignedTables, reader: TableReader) -> FilledWorklist:
    if isinstance(given.content, LabelTable):
        raise LabError("The worklist is given as a LabelTable, which has no chances. Give its file, or a DataFrame.")
    table, key = replace(reader, id_column=aligned.id_column).table(given.content)
    typed = [cell.strip(INVISIBLE) for cell in table.text(FINDING)]
    spelt = {name: matching_name(name, aligned.all_findings) or name for name in set(typed)}
    row_findings = [spelt[name] for name in typed]
    planned, frame = _plan_of(table, aligned, set(row_findings))
    answers, drawn = yes_no_scores(table, LABEL, _HOW_TO_LABEL), table.fractions(CHANCE, remedy=_RESTORE)
    labels, chances = _in_cells(
        table, frame, list(zip(table.keys(key, unique=False), row_findings, strict=True)), answers, drawn
    )
    if len(table) > planned:
        raise TableError(
            f"{table.path}: has {len(table)} rows, but its plan drew {planned}. Remove the rows that were added."
        )
    filled, notices = int((~np.isnan(labels)).sum()), list(unread_parts(table, [key, *COLUMNS]))
    if filled < FEWEST_CELLS:
        raise TableError(
            f"{table.path}: {filled} of {planned} cells are filled in, and an interval needs {FEWEST_CELLS}. "
            f"Put 1 (present) or 0 (absent) in the '{LABEL}' column."
        )
    _check_sample(table, np.array(row_findings), answers, drawn)
    if filled < planned:
        detail = (
            f"{planned - filled} of {planned} cells are not filled in. The interval holds if they were skipped "
            "for want of time, and not because they were hard"
        )
        notices.append(Notice(Code.UNFILLED_CELLS, detail, str(given)))
    findings = [finding for finding in aligned.findings if finding in frame.findings]

    def compared(values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A value for each of the frame's cells, as one for each compared cell. It is NaN outside the frame."""
        cells = pd.DataFrame(values, index=frame.uids, columns=frame.findings)
        return cells.reindex(index=aligned.uids, columns=findings).to_numpy(float)

    chances = compared(np.where(np.isnan(labels), np.nan, chances * filled / planned))
    unreached = (compared(frame.drawable.astype(float)) != 1) & np.isnan(aligned.with_findings(findings).truth)
    notices += _left_out(aligned, findings, int(unreached.sum()), filled - int((~np.isnan(chances)).sum()))
    return FilledWorklist(findings, PlannedCells(compared(labels), chances, unreached), notices)


def _in_cells(
    table: Table,
    frame: SamplingFrame,
    cells: list[tuple[str, str]],
    answers: NDArray[np.float64],
    drawn: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's label and chance, put in its (study, finding) cell of the frame. The other cells are NaN."""
    row_of = {uid: row for row, uid in enumerate(frame.uids)}
    column_of = {finding: column for column, finding in enumerate(frame.findings)}
    labels, chances = np.full((2, *frame.drawable.shape), np.nan)
    seen: dict[tuple[str, str], int] = {}
    for row, ((uid, finding), label, chance) in enumerate(zip(cells, answers, drawn, strict=True)):
        if seen.setdefault((uid, finding), row) != row:
            raise table.error(row, f"this cell is also on line {table.lines[seen[uid, finding]]}. Keep one.")
        if finding not in column_of:
            raise table.error(row, f"'{FINDING}' is {quoted(finding)}, so {_NOT_PLANNED} Restore the row.")
        if uid not in row_of:
            problem = f"the plan has no study {some_ids([uid])}, so {_NOT_PLANNED}"
            raise table.error(row, f"{problem} Restore its id, with any zeros that a spreadsheet has dropped.")
        cell = row_of[uid], column_of[finding]
        if not frame.drawable[cell]:
            raise table.error(row, f"a table is blank here, so {_NOT_PLANNED} Restore the row.")
        if not chance > 0:
            raise table.error(row, f"'{CHANCE}' is blank or 0. {_RESTORE}")
        if 0 < label < 1:
            raise table.error(row, f"'{LABEL}' is {label:g}. {_HOW_TO_LABEL}")
        labels[cell], chances[cell] = label, chance
    return labels, chances


def _left_out(aligned: AlignedTables, findings: list[str], unreached: int, unused: int) -> Iterator[Notice]:
    """A plan may be of fewer findings, and a stored one of other cells than are compared now."""
    lacking = [finding for finding in aligned.findings if finding not in findings]
    if lacking:
        detail = "left out, as the worklist was not planned for it"
        yield Notice(Code.UNSCORED_FINDING, detail, some_of(lacking, NAMED_FINDINGS))
    if unreached:
        detail = (
            f"the plan could not draw {unreached} cells on which a table is blank, so the interval is wider; "
            "a new plan would draw from them too"
        )
        yield Notice(Code.UNFILLED_CELLS, detail)
    if unused:
        detail = f"the studies or findings of {count_of(unused, 'filled cell')} are not compared, so they are left out"
        yield Notice(Code.UNSCORED_STUDY, detail)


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
    worst = so_few.argmin()
    if so_few[worst] < UNEVEN_LEVEL / len(names):
        raise TableError(
            f"{table.path}: has {done[worst]:g} of the {listed[worst]} cells of {names[worst]} filled in, far fewer "
            "than of the other findings, which would bias the result. Fill them in."
        )


def _plan_of(table: Table, aligned: AlignedTables, listed: set[str]) -> tuple[int, SamplingFrame]:
    """How many cells were drawn, and from what. ``listed`` are the findings that have a row."""
    plans = set(table.keys(PLAN, unique=False))
    match = _PLAN.fullmatch(plans.pop().lower()) if len(plans) == 1 else None
    if match is None:
        raise TableError(f"{table.path}: is not one list from `kneekit lab plan`. Give one, with its '{PLAN}' column.")
    choices = aligned.findings, [finding for finding in aligned.findings if finding in listed]
    for frame in (*(whole_frame(aligned.uids, findings) for findings in choices), *aligned.earlier_frames):
        if frame.digest == match[2]:
            return int(match[1]), frame
    unread = sorted(listed - set(aligned.all_findings))
    if unread:
        raise TableError(
            f"{table.path}: has cells of {some_columns(unread, NAMED_FINDINGS)}, which this comparison does not read. "
            "Give --finding as `kneekit lab plan` was given it."
        )
    raise TableError(
        f"{table.path}: was planned for other cells than these tables and annotations give, so its chances do "
        "not hold. Give the tables, the truth and the findings that `kneekit lab plan` was given."
    )
