"""One call of ``predict``: the members on their devices, the studies, and the table that they come to."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing

from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.inference.budget import RESERVE_SHARE, TimeBudget, workloads
from kneekit.inference.collector import PredictionCollector
from kneekit.inference.inputs import DataLike, open_input
from kneekit.inference.settings import InferenceSettings
from kneekit.inference.stream import Predicted, predict_stream
from kneekit.models.devices import device_notices, find_devices
from kneekit.packages.members import load_packages
from kneekit.scoring.ranks import Combine
from kneekit.tables.labels import LabelTable
from kneekit.tally import Tally


class PredictionJob:
    """Making one loads and checks everything. Go through :meth:`studies`, and then ask for the :meth:`table`."""

    def __init__(self, data: DataLike, packages: Sequence[PathLike], settings: InferenceSettings) -> None:
        seconds = math.inf if settings.time_budget is None else settings.time_budget
        self._deadline = time.monotonic() + seconds * (1 - RESERVE_SHARE)
        self.settings, self.devices = settings, find_devices(settings.device)
        self._replicas = [load_packages(packages, device) for device in self.devices]
        self.members = [loaded.member for loaded in self._replicas[0]]
        self.input = open_input(data, self.members, settings, self._deadline)
        has_the_twelve = all(member.has_findings(FINDINGS) for member in self.members)
        by_rank = self.input.is_competition and has_the_twelve and len(self.members) > 1
        self.combine: Combine = settings.combine or ("rank" if by_rank else "probability")
        self.tally = Tally(notices=self.input.notices + device_notices(settings.device))
        self._collector = PredictionCollector(self.members, self.input.uids, self.tally)

    def studies(self) -> Generator[Predicted, None, None]:
        """Predict one study after another, until all are done or the time is up."""
        settings, feed, total = self.settings, self.input.feed, len(self.input.uids)
        levels = workloads([member.recipe for member in self.members], settings.groups)
        budget = TimeBudget(levels, self._deadline)
        with closing(feed):
            for study in predict_stream(self._replicas, feed, total, budget, settings.average, settings.precision):
                self._collector.add(study, levels[0])
                yield study
                settings.on_study(study.decoded.uid, study.predictions)
                settings.progress("Predicting", len(self.tally.status), total)
                if time.monotonic() >= self._deadline:
                    break

    def table(self) -> LabelTable:
        self._collector.finish(self.input.name)
        recorded = {"combine": self.combine, **self.settings.for_sidecar()}
        return self._collector.table(self.combine, recorded, for_competition=self.input.is_whole_test_set)
