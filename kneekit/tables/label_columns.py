"""The columns of a label table: ``<finding>``, and beside it ``<finding>__conf`` and ``<finding>__state``."""

import math
from collections.abc import Callable, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.errors import TableError, some_columns, some_of
from kneekit.findings import STUDY_UID, State
from kneekit.notices import Code, Notice
from kneekit.tables.cells import NONE, Table, column_key, plain_value
from kneekit.tables.coding import Coding
from kneekit.tables.labels import LabelTable, findings_frame

CONFIDENCE_SUFFIX = "__conf"
STATE_SUFFIX = "__state"
HIGHEST_GRADE = 4  # of the scales that radiologists use; a column of larger numbers is an age or a count
NAMED_COLUMNS = 40
SHORT_NAME = 6  # letters, up to which one other letter makes another name
MISSPELT_LIKENESS = 0.87  # of Effusion to Efusion it is 0.93, and of Lateral OA to Patellar OA 0.74


def check_finding_names(findings: Sequence[str], id_column: str) -> None:
    """Refuse names that could not be told from each other, or from another column, in a table that is written."""
    taken = {name.casefold() for name in (STUDY_UID, id_column)}
    for name in findings:
        if not name.strip() or name != name.strip() or not name.isprintable():
            raise TableError(
                f"--finding {name!r}: is not a usable name. Give a column's header, without spaces around it."
            )
        if name.casefold() in taken:
            raise TableError(f"--finding {name}: is given twice, or is the id column. Name each label column once.")
        if name.endswith((CONFIDENCE_SUFFIX, STATE_SUFFIX)):
            raise TableError(
                f"--finding {name}: such a column belongs to a finding, as its confidence or its state. Name the "
                "finding, without that ending."
            )
        taken.add(name.casefold())


def labels_in(table: Table, key: str, findings: Sequence[str], coding: Coding) -> LabelTable:
    """The scores of ``findings``, with their confidences and states if the table has any."""
    if not any(finding in table for finding in findings):
        if "label" in table and any(name in table for name in ("finding", "source", "p_1")):
            raise TableError(
                f"{table.path}: is a long table, with a row for each label. A label table has a row for each study "
                "and a column for each finding. To make one, give the long table of your sources' labels to "
                "`kneekit lab fuse --label-table`."
            )
        others = _label_like_columns(table, key, findings)
        advice = f'name your own, as in --finding "{others[0]}"' if others else "name your own with --finding"
        raise TableError(
            f"{table.path}: has no column for any finding. Its columns are {some_columns(table.header, 6)}. "
            f"Rename them as in {some_of(findings, 12)}, or {advice}.{table.undecoded_header_advice()}"
        )
    _refuse_near_misses(table, key, findings)
    uids = table.keys(key)
    confidence = states = None
    if any(_has(table, finding, CONFIDENCE_SUFFIX, findings) for finding in findings):
        confidence = _columns(table, uids, findings, CONFIDENCE_SUFFIX, Table.fractions).fillna(1.0)
    if any(_has(table, finding, STATE_SUFFIX, findings) for finding in findings):
        states = _columns(table, uids, findings, STATE_SUFFIX, _states).fillna("")
    scores, notices = scores_in(table, uids, findings, coding)
    notices += unused_label_columns(table, key, findings)
    lines = dict(zip(uids, table.lines, strict=True))
    return LabelTable(scores, confidence, states, notices=notices, lines=lines, id_column=key)


def scores_in(
    table: Table, uids: Sequence[str], findings: Sequence[str], coding: Coding
) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """The scores of ``findings``, the table's own notices, and one if whole rows were made up from ``--blank``."""
    scores = _columns(table, uids, findings, "", coding.scores)
    blank = coding.blank_score(table.path)
    if blank is None or math.isnan(blank):
        return scores, table.notices
    empty = scores.isna().all(axis=1).to_numpy()
    filled = scores.fillna({finding: blank for finding in findings if _has(table, finding, "", findings)})
    if not empty.any():
        return filled, table.notices
    found = f"{empty.sum()} of its {len(uids)} rows have no label at all"
    if coding.empty_rows is None:
        raise TableError(
            f"{table.path}: {found} (lines {some_of(table.lines[row] for row in np.flatnonzero(empty))}). If those "
            f"studies were read and are {blank:g} for every finding, add --empty-rows fill. If nobody labelled them, "
            "add --empty-rows skip."
        )
    if coding.empty_rows == "skip":
        filled.loc[empty] = np.nan
        return filled, table.notices
    notice = Notice(Code.BLANK_ROWS, f"{found}, and are {blank:g} for every finding", private=table.path.name)
    return filled, (*table.notices, notice)


def unused_label_columns(table: Table, key: str, findings: Sequence[str]) -> tuple[Notice, ...]:
    """A notice that names the columns which look like labels and are not among ``findings``."""
    names = _label_like_columns(table, key, findings)
    if not names:
        return ()
    detail = (
        f"these columns look like labels, and are not used unless --finding names them: {some_of(names, NAMED_COLUMNS)}"
    )
    missing = [finding for finding in findings if finding not in table]
    if 0 < len(missing) < len(findings):
        detail = f"the table has no {some_of(missing, 12)}, unless under other names; {detail}"
    return (Notice(Code.UNUSED_COLUMN, detail, private=table.path.name),)


def _label_like_columns(table: Table, key: str, findings: Sequence[str]) -> list[str]:
    used = {table.place_of(name) for name in (key, *findings)}
    return [
        name
        for place, name in enumerate(table.header)
        if place not in used
        and column_key(name) not in ("", "fold", "index", "unnamed0")
        and not name.lower().endswith((CONFIDENCE_SUFFIX, STATE_SUFFIX))
        and _looks_like_labels({row[place] for row in table.rows})
    ]


def _looks_like_labels(cells: set[str]) -> bool:
    """Scores, yes and no, or grades, with at least one cell that is not blank."""
    words = {cell.strip().lower() for cell in cells}
    values = [0.0 if word in (NONE, *State) else plain_value(word) for word in words]
    known = [value for value in values if not math.isnan(value)]
    return bool(known) and all(0 <= value <= 1 or value in range(HIGHEST_GRADE + 1) for value in known)


def _refuse_near_misses(table: Table, id_column: str, findings: Sequence[str]) -> None:
    """A table may lack findings, so one whose column is called ``Bakers cyst`` would pass for one that lacks it."""
    missing = [finding for finding in findings if finding not in table]
    if not missing:
        return
    keys = {column_key(name) for name in (id_column, *findings)}
    others = {name: column_key(name).removesuffix("conf").removesuffix("state") for name in table.header}
    unused = set(_label_like_columns(table, id_column, findings))
    for finding in missing:
        key = column_key(finding)
        if not finding.isascii() and table.undecoded_header_advice():
            raise TableError(f"{table.path}: has no column '{finding}'.{table.undecoded_header_advice()}")
        for name, other in others.items():
            is_longer = other.startswith(key) or other.endswith(key)
            if key and other not in keys and (is_longer or (name in unused and _is_misspelling(other, key))):
                raise TableError(
                    f"{table.path}: has {some_columns([name], 1)!r} but no '{finding}'. Rename that column, or name "
                    "the columns to use with --finding."
                )


def _is_misspelling(name: str, finding: str) -> bool:
    """Letters or words in another order, or a slip in a long name. ``PCL`` is no misspelling of ``ACL``."""
    if sorted(name) == sorted(finding):
        return True
    return len(finding) > SHORT_NAME and bool(get_close_matches(name, [finding], cutoff=MISSPELT_LIKENESS))


def _has(table: Table, finding: str, suffix: str, findings: Sequence[str]) -> bool:
    """Headers match loosely, but another finding's own column is not this one's: ``T2*`` is not ``T2``."""
    place = table.place_of(finding + suffix)
    if place is None:
        return False
    header = table.header[place]
    return header == finding + suffix or (header not in findings and header.removesuffix(suffix) not in findings)


def _states(table: Table, column: str) -> ArrayLike:
    return np.array(table.choices(column, State), dtype=object)


def _columns(
    table: Table, uids: Sequence[str], findings: Sequence[str], suffix: str, read: Callable[[Table, str], ArrayLike]
) -> pd.DataFrame:
    """The columns named ``<finding><suffix>``, NaN where a cell or a whole column is missing."""
    columns = [
        read(table, finding + suffix) if _has(table, finding, suffix, findings) else np.full(len(uids), np.nan)
        for finding in findings
    ]
    return findings_frame(uids, np.column_stack(columns), findings)
