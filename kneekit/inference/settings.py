"""The settings of one prediction run."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict, get_args

from pydantic import JsonValue

from kneekit.errors import RecipeError, check_choice
from kneekit.files.atomic import PathLike
from kneekit.models.sampling import Groups
from kneekit.models.study_prediction import StudyPrediction
from kneekit.progress import Progress, no_progress
from kneekit.scoring.ranks import Combine
from kneekit.sources.selection import StudyList
from kneekit.tables.competition import Split
from kneekit.tables.parsing import TableLike

Average: TypeAlias = Literal["logits", "probabilities"]
Precision: TypeAlias = Literal["auto", "fp32", "fp16", "bf16"]
Runtime: TypeAlias = Literal["auto", "torch", "onnx"]
OnStudy: TypeAlias = Callable[[str, Mapping[str, StudyPrediction]], None]


class PredictOptions(TypedDict, total=False):
    """The keywords of :func:`kneekit.predict`, which explains them."""

    update: bool
    split: Split
    only: StudyList | None
    corrections: TableLike | None
    combine: Combine | None
    groups: Groups | None
    average: Average | None
    explain: Collection[str]
    locations: PathLike | None
    time_budget: float | None
    device: str
    precision: Precision
    runtime: Runtime
    workers: int | None
    progress: Progress
    on_study: OnStudy


def _ignore_study(uid: str, predictions: Mapping[str, StudyPrediction]) -> None:
    """The default for ``on_study``."""


@dataclass(frozen=True)
class InferenceSettings:
    """The :class:`PredictOptions`, checked and with their defaults."""

    update: bool = False
    split: Split = "test"
    only: StudyList | None = None
    corrections: TableLike | None = None
    combine: Combine | None = None
    groups: Groups | None = None
    average: Average | None = None
    explain: Collection[str] = ()
    locations: PathLike | None = None
    time_budget: float | None = None
    device: str = "auto"
    precision: Precision = "auto"
    runtime: Runtime = "auto"
    workers: int | None = None
    progress: Progress = no_progress
    on_study: OnStudy = _ignore_study

    def __post_init__(self) -> None:
        if self.time_budget is not None and math.isnan(self.time_budget):
            raise RecipeError("The time budget is not a number. Give it in seconds.")
        if self.update and self.combine == "rank":
            raise RecipeError("Ranks change with every study that is added. With --update, leave --combine rank out.")
        check_choice("combine", self.combine, get_args(Combine), optional=True)
        check_choice("groups", self.groups, get_args(Groups), optional=True)
        check_choice("average", self.average, get_args(Average), optional=True)
        check_choice("precision", self.precision, get_args(Precision))
        check_choice("runtime", self.runtime, get_args(Runtime))

    def for_sidecar(self) -> dict[str, JsonValue]:
        return {"groups": self.groups, "average": self.average, "time_budget": self.time_budget}
