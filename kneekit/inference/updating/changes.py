"""What an update has changed in its table."""

from dataclasses import dataclass

from kneekit.inference.records import model_digest
from kneekit.tables.sidecar import Sidecar


@dataclass(frozen=True)
class TableChanges:
    new: list[str]
    """The studies that had no row."""
    rescored: list[str]
    """Those whose rows were replaced."""
    models: bool
    """Whether the members, or the way in which they read a study, are others than before."""
    calibration: bool
    thresholds: list[str]
    """The findings whose thresholds are new, different or gone."""


def changes_between(earlier: Sidecar | None, now: Sidecar, new: list[str], rescored: list[str]) -> TableChanges:
    """``earlier`` is None for a table that the update has begun."""
    earlier = earlier or now
    findings = dict.fromkeys([*now.thresholds, *earlier.thresholds])
    return TableChanges(
        new,
        rescored,
        models=model_digest(earlier.model_copy(update={"calibration": now.calibration})) != model_digest(now),
        calibration=earlier.calibration != now.calibration,
        thresholds=[name for name in findings if earlier.thresholds.get(name) != now.thresholds.get(name)],
    )
