"""What a user says that the blanks and grades in their label columns mean."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from kneekit.arguments import as_list
from kneekit.errors import TableError, check_choice, did_you_mean
from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.tables.cells import Table, matching_name, plain_value
from kneekit.tables.grade_advice import LEAVE_BLANK, advice_on_values

Blank: TypeAlias = float | str | Sequence[str] | None
"""A score or ``"unknown"``, for every table; or texts like ``"c.csv:0"``, each for one table."""
EmptyRows: TypeAlias = Literal["fill", "skip"]
"""Whether ``--blank`` also labels a row that has no label at all."""

UNKNOWN = "unknown"


@dataclass(frozen=True)
class _BlankRule:
    table: Path | None
    """None stands for every table."""
    score: float
    """NaN leaves a blank as no opinion."""


@dataclass(frozen=True)
class _GradeRule:
    table: Path | None
    finding: str | None
    """None stands for every finding."""
    scores: dict[str, float]


@dataclass(frozen=True)
class Coding:
    """The values of ``--blank``, ``--grades`` and ``--empty-rows``. Where several apply, the most specific wins."""

    blanks: tuple[_BlankRule, ...] = ()
    grades: tuple[_GradeRule, ...] = ()
    empty_rows: EmptyRows | None = None
    is_shared: bool = False
    """Whether what names no table applies to several."""

    @classmethod
    def parse(
        cls,
        blank: Blank = None,
        grades: Iterable[str] = (),
        empty_rows: EmptyRows | None = None,
        tables: Iterable[object] = (),
        findings: Sequence[str] = FINDINGS,
    ) -> "Coding":
        """Read the options. ``tables`` are those that they may name; any that are no paths cannot be named.

        Each of ``grades`` is like ``0=0,1=0,2=1,3=1``. In front of it may stand ``ACL:`` for one finding, ``c.csv:``
        for one table, or ``c.csv:ACL:``.
        """
        check_choice("empty_rows", empty_rows, get_args(EmptyRows), optional=True)
        given = list(tables)
        paths = [Path(table) for table in given if isinstance(table, str | os.PathLike)]
        texts = [] if blank is None else as_list(blank) if isinstance(blank, str | Sequence) else [str(blank)]
        rules = [_grade_rule(text, paths, findings) for text in as_list(grades)]
        return cls(tuple(_blank_rule(text, paths) for text in texts), tuple(rules), empty_rows, len(given) > 1)

    def only_where_named(self) -> "Coding":
        """For a table that the options apply to only if they name it."""
        blanks = tuple(rule for rule in self.blanks if rule.table)
        return replace(self, blanks=blanks, grades=tuple(rule for rule in self.grades if rule.table), is_shared=True)

    def blank_score(self, table: Path) -> float | None:
        """The score of a blank in this table: NaN if it is said to be no opinion, and None if nothing is said."""
        rules = [rule for rule in reversed(self.blanks) if rule.table in (None, table.absolute())]
        return max(rules, key=lambda rule: rule.table is not None).score if rules else None

    def scores(self, table: Table, finding: str) -> NDArray[np.float64]:
        """A finding's column with its grades turned into scores, and its blanks still blank."""
        rules = [
            rule
            for rule in reversed(self.grades)
            if rule.table in (None, table.path.absolute()) and rule.finding in (None, finding)
        ]
        scope = f"{table.path.name}:{finding}" if self.is_shared else finding
        if not rules:
            return table.fractions(finding, remedy=advice_on_values(table.text(finding), scope))
        rule = max(rules, key=lambda rule: (rule.finding is not None, rule.table is not None))
        scores = table.fractions(finding, rule.scores, remedy=f"Add it to --grades. {LEAVE_BLANK}")
        if rule.finding is None or (rule.table is None and self.is_shared):
            _refuse_erasing(table, finding, scores, scope)
        return scores


def _refuse_erasing(table: Table, finding: str, scores: NDArray[np.float64], scope: str) -> None:
    """Grades that were meant for another column or table would turn every 1 and "yes" of this one into 0."""
    plain = np.array([plain_value(cell) for cell in table.text(finding)])
    is_graded = (plain > 1).any()
    positive = plain > POSITIVE_ABOVE
    if not is_graded and positive.any() and not (scores[positive] > POSITIVE_ABOVE).any():
        raise TableError(
            f"{table.path}: '{finding}' has no grade above 1, so --grades would erase all {positive.sum()} of its "
            f'positives. Say which table and finding the grades are for, as in --grades "TABLE.csv:0=0,1=0,2=1,3=1" '
            f'or --grades "FINDING:0=0,1=0,2=1,3=1". If its ones do mean absent, say so: '
            f'--grades "{scope}:0=0,1=0".'
        )


def _blank_rule(text: str, tables: list[Path]) -> _BlankRule:
    name, _, value = text.rpartition(":")
    table = _named_table(name, tables)
    if name and table is None:
        raise TableError(f"--blank {text}: '{name}' is none of this command's tables. Give its path as you did there.")
    try:
        return _BlankRule(table, math.nan if value.strip().lower() == UNKNOWN else _fraction(value))
    except ValueError:
        raise TableError(f"--blank is {text}. Give a score from 0 to 1, or {UNKNOWN}.") from None


def _grade_rule(text: str, tables: list[Path], findings: Sequence[str]) -> _GradeRule:
    scope, _, pairs = text.rpartition(":")
    try:
        scores = {grade.strip().lower(): _fraction(score) for grade, score in (p.split("=") for p in pairs.split(","))}
    except ValueError:
        raise TableError(
            f"--grades {text}: cannot be read. Give each grade a score from 0 to 1, as in 0=0,1=0,2=1,3=1."
        ) from None
    if not scope or _named_table(scope, tables):
        return _GradeRule(_named_table(scope, tables), None, scores)
    table_name, _, name = scope.rpartition(":")
    table = _named_table(table_name, tables)
    if table_name and table is None:
        raise TableError(f"--grades {text}: '{table_name}' is none of this command's tables. Check its path.")
    finding = matching_name(name, findings)
    if finding is None:
        hint = did_you_mean(name, [*findings, *(path.name for path in tables)])
        raise TableError(f"--grades {text}: '{name}' is not a finding, and is none of this command's tables.{hint}")
    return _GradeRule(table, finding, scores)


def _named_table(name: str, tables: list[Path]) -> Path | None:
    """The table with this path or, failing that, with this file name."""
    by_path = {table.absolute() for table in tables if name and table.resolve() == Path(name).resolve()}
    found = by_path or {table.absolute() for table in tables if table.name == name}
    if len(found) > 1:
        raise TableError(f"{len(found)} tables are called {name}. Give the whole path of the one that you mean.")
    return next(iter(found), None)


def _fraction(text: str) -> float:
    value = float(text)
    if not 0 <= value <= 1:
        raise ValueError(text)
    return value
