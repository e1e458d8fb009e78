"""All the members on one device, and what they make of a batch of studies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from kneekit.inference.budget import Workload
from kneekit.inference.feed import Decoded
from kneekit.models.study_prediction import PendingPredictions, Scorer, StudyPrediction
from kneekit.packages.manifest import Member
from kneekit.recipe import PredictSettings

Engine: TypeAlias = Literal["torch", "onnx", "onnx-int8"]


@dataclass(frozen=True)
class RunningMember:
    member: Member
    scorer: Scorer
    engine: Engine = "torch"


@dataclass(frozen=True)
class Replica:
    device: str
    """As in ``cpu`` or ``cuda:1``."""
    members: Sequence[RunningMember]

    @property
    def is_gpu(self) -> bool:
        return self.device != "cpu"


@dataclass(frozen=True)
class Predicted:
    decoded: Decoded
    workload: Workload
    predictions: dict[str, StudyPrediction]
    """By member name. A member is missing if it was skipped, or if it gave no finite answer.
    Its probability is NaN for a finding that it has not learned."""
    out_of_memory: bool = False


class LaunchedBatch:
    """Making one hands a batch to each member of the workload in turn, without waiting for a GPU."""

    def __init__(self, replica: Replica, batch: Sequence[Decoded], workload: Workload, average: str | None) -> None:
        self.batch, self.workload = batch, workload
        self._pending: list[tuple[Member, list[Decoded], PendingPredictions]] = []
        for running, groups in zip(replica.members, workload.groups, strict=False):
            recipe = running.member.recipe
            settings = PredictSettings.model_validate({"groups": groups, "average": average or recipe.predict.average})
            if suited := [study for study in batch if recipe.image in study.images and not study.shows_another_part]:
                pixels = [study.images[recipe.image].pixels for study in suited]
                self._pending.append((running.member, suited, running.scorer.start(pixels, settings)))

    def is_ready(self) -> bool:
        return all(pending.is_ready() for _, _, pending in self._pending)

    def result(self) -> list[Predicted]:
        """Waits for the device."""
        found: dict[str, dict[str, StudyPrediction]] = {study.uid: {} for study in self.batch}
        short_of_memory: set[str] = set()
        for member, suited, pending in self._pending:
            for study, prediction in zip(suited, pending.result(), strict=True):
                if prediction.out_of_memory:
                    short_of_memory.add(study.uid)
                if prediction.is_finite:
                    learned = np.where(np.isin(prediction.findings, member.unlearned), np.nan, prediction.probabilities)
                    found[study.uid][member.name] = replace(prediction, probabilities=learned)
        return [Predicted(study, self.workload, found[study.uid], study.uid in short_of_memory) for study in self.batch]
