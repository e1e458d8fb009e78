"""Whether a prediction run applies its package's calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from kneekit.files.atomic import PathLike
from kneekit.inference.settings import InferenceSettings
from kneekit.notices import Code, Notice
from kneekit.packages.calibration import Calibration, calibration_for, calibration_studies
from kneekit.packages.manifest import Member
from kneekit.scoring.calibration import calibrated


@dataclass(frozen=True)
class RunCalibration:
    stored: Calibration | None
    """None if the run applies none."""
    notices: list[Notice]
    studies: set[str] = field(default_factory=set)
    """Those that it was fitted on."""

    @classmethod
    def of(cls, packages: Sequence[PathLike], members: Sequence[Member], settings: InferenceSettings) -> Self:
        stored, notices = calibration_for(packages, members)
        if stored is None:
            return cls(None, notices)
        fitted = _reading(members, stored.reading.get("groups"), stored.reading.get("average"))
        if settings.combine == "rank":
            why = "ranks are not probabilities"
        elif fitted != _reading(members, settings.groups, settings.average):
            why = "they were fitted with another --groups or --average"
        else:
            return cls(stored, [], {uid for package in packages for uid in calibration_studies(package)})
        return cls(None, [Notice(Code.UNCALIBRATED, f"the calibration and thresholds are not applied, as {why}")])

    def applied(self, scores: pd.DataFrame) -> pd.DataFrame:
        return scores if self.stored is None else calibrated(scores, self.stored.lines)

    def marks(self, uids: Sequence[str]) -> dict[str, Any]:
        """The fields of the table's sidecar."""
        if self.stored is None:
            return {}
        return {
            "calibration": self.stored.lines,
            "thresholds": self.stored.thresholds,
            "threshold_origins": self.stored.threshold_origins,
            "calibrated_on": [uid for uid in uids if uid in self.studies],
        }


def _reading(members: Sequence[Member], groups: str | None, average: str | None) -> list[tuple[str, str]]:
    return [(groups or member.recipe.predict.groups, average or member.recipe.predict.average) for member in members]
