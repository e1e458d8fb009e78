"""The competition's folder layout and its series tables."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from kneekit.findings import SERIES_UID, STUDY_UID
from kneekit.tables.parsing import read_table
from kneekit.vocabulary import Plane

Split: TypeAlias = Literal["train", "test"]


@dataclass(frozen=True, slots=True)
class SeriesHint:
    """A row of a series table: the fallback where a header is silent. None is a blank cell."""

    plane: Plane | None = None
    fluid_sensitive: bool | None = None
    fat_suppressed: bool | None = None


@dataclass(frozen=True)
class CompetitionLayout:
    """One half of a competition root: ``<split>.csv``, ``<split>_series.csv`` and ``<split>_series/<study>/``."""

    root: Path
    split: Split

    @staticmethod
    def is_root(folder: Path) -> bool:
        return any((folder / f"{split}_series").is_dir() for split in ("train", "test"))

    @property
    def images(self) -> Path:
        return self.root / f"{self.split}_series"

    @property
    def study_table(self) -> Path:
        return self.root / f"{self.split}.csv"

    def listed_studies(self) -> list[str] | None:
        """The UIDs of the study table, in its order; None if there is no such table."""
        return read_table(self.study_table, STUDY_UID).keys(STUDY_UID) if self.study_table.is_file() else None

    def series_hints(self) -> dict[str, dict[str, SeriesHint]]:
        """The series table by study UID and series UID; empty if there is no such table."""
        path = self.root / f"{self.split}_series.csv"
        if not path.is_file():
            return {}
        table = read_table(path, SERIES_UID)
        columns = zip(
            table.keys(STUDY_UID, unique=False),
            table.keys(SERIES_UID, unique=False),
            table.choices("Anatomical_Plane", [*Plane, "unknown"]),
            table.fractions("Fluid_Sensitive"),
            table.fractions("Fat_Suppression"),
            strict=True,
        )
        hints: dict[str, dict[str, SeriesHint]] = {}
        for row, (study, series, plane, fluid, fat) in enumerate(columns):
            hint = SeriesHint(Plane(plane) if plane not in ("", "unknown") else None, _flag(fluid), _flag(fat))
            if hints.setdefault(study, {}).setdefault(series, hint) != hint:
                raise table.error(row, f"series {series} is listed before with other values. Keep one of the rows.")
        return hints


def _flag(value: float) -> bool | None:
    return None if math.isnan(value) else bool(value > 0.5)
