"""What a user says that the blanks and grades in their label columns mean."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kneekit.arguments import as_list
from kneekit.errors import TableError, did_you_mean
from kneekit.files.cells import Table, column_key
from kneekit.findings import FINDINGS


@dataclass(frozen=True)
class Coding:
    blank: float | None = None
    """The score of a blank cell in a finding's column; None leaves it as no opinion."""
    grades: dict[str, dict[str, float]] = field(default_factory=dict)
    """The score of each grade, by finding."""

    @classmethod
    def parse(cls, blank: float | None = None, grades: Iterable[str] = ()) -> "Coding":
        """Each of ``grades`` is like ``0=0,1=0,2=1,3=1``, for all findings, or ``ACL:intact=0,torn=1``, for one."""
        if blank is not None and not 0 <= blank <= 1:
            raise TableError(f"--blank is {blank}. Give a score from 0 to 1.")
        general: dict[str, dict[str, float]] = {}
        specific: dict[str, dict[str, float]] = {}
        for text in as_list(grades):
            name, _, pairs = text.rpartition(":")
            findings = [finding for finding in FINDINGS if not name or column_key(finding) == column_key(name)]
            if not findings:
                raise TableError(f"--grades {text}: '{name}' is no finding.{did_you_mean(name, FINDINGS)}")
            (specific if name else general).update(dict.fromkeys(findings, _scale(text, pairs)))
        return cls(blank, general | specific)

    def scores(self, table: Table, finding: str) -> NDArray[np.float64]:
        """A finding's column with its grades turned into scores, and its blanks still blank."""
        if grades := self.grades.get(finding):
            return table.fractions(finding, grades, remedy="Add it to --grades.")
        example = f'--grades "{finding}:0=0,1=0,2=1,3=1"'  # with the finding, or it would rescale the other columns too
        return table.fractions(finding, remedy=f"Give a number from 0 to 1, or say what grades mean: {example}.")


def _scale(text: str, pairs: str) -> dict[str, float]:
    try:
        scale = {grade.strip().lower(): float(score) for grade, score in (pair.split("=") for pair in pairs.split(","))}
    except ValueError:
        scale = {}
    if not scale or not all(0 <= score <= 1 for score in scale.values()):
        raise TableError(
            f"--grades {text}: cannot be read. Give each grade a score from 0 to 1, as in 0=0,1=0,2=1,3=1."
        )
    return scale
