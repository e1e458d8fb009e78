"""One call of ``predict``: the members on their devices, the studies, and the table that they come to."""

import math
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager

from pydantic import JsonValue

from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.inference.budget import RESERVE_SHARE, TimeBudget, workloads
from kneekit.inference.calibrating import RunCalibration
from kneekit.inference.collector import PredictionCollector
from kneekit.inference.feed import Decoded
from kneekit.inference.inputs import DataLike, open_input
from kneekit.inference.replica import Engine, Predicted, Replica
from kneekit.inference.runtimes import RuntimeChoice
from kneekit.inference.settings import InferenceSettings
from kneekit.inference.stream import predict_stream
from kneekit.packages.checks import checked_members
from kneekit.scoring.ranks import Combine
from kneekit.tables.labels import LabelTable
from kneekit.tally import Tally


class PredictionJob:
    """Making one checks the packages and lists the studies. Go through :meth:`running`, then take the :meth:`table`."""

    def __init__(self, data: DataLike, packages: Sequence[PathLike], settings: InferenceSettings) -> None:
        seconds = math.inf if settings.time_budget is None else settings.time_budget
        self._deadline = time.monotonic() + seconds * (1 - RESERVE_SHARE)
        self._grace_s = seconds * RESERVE_SHARE / 2
        self.settings = settings
        self.stored = checked_members(packages)
        """Each member with its folder, from which ``load_member`` can load it again."""
        self.members = [each.renamed for each in self.stored]
        self._runtimes = RuntimeChoice(self.stored, settings)
        self.input = open_input(data, self.members, settings, self._deadline)
        has_the_twelve = all(member.has_findings(FINDINGS) for member in self.members)
        self._calibration = RunCalibration.of(packages, self.members, settings)
        by_rank = self.input.is_competition and has_the_twelve and len(self.members) > 1
        by_rank &= self._calibration.stored is None
        self.combine: Combine = settings.combine or ("rank" if by_rank else "probability")
        self.tally = Tally(notices=[*self.input.notices, *self._calibration.notices])
        self.devices: list[str] = []
        self.engines: dict[str, Engine] = {}
        """What runs each member, by its name. Like ``devices``, it is known once the job is running."""
        self._collector = PredictionCollector(self.members, self.input.uids, self.tally, self._calibration)

    @contextmanager
    def running(self) -> Iterator[Iterator[Predicted]]:
        """Start the readers, and load the models while they read. Gives the studies, until the time is up."""
        with closing(self.input.start_reading()) as feed:
            replicas = self._runtimes.load()
            self.devices = [replica.device for replica in replicas]
            self.engines = {running.member.name: running.engine for running in replicas[0].members}
            self.tally.notices += self._runtimes.notices
            with closing(self._studies(replicas, feed)) as studies:
                yield studies

    def _studies(self, replicas: Sequence[Replica], feed: Iterator[Decoded]) -> Generator[Predicted, None, None]:
        settings, total = self.settings, len(self.input.uids)
        levels = workloads([running.scorer.sampler for running in replicas[0].members], settings.groups)
        budget = TimeBudget(levels, self._deadline, len(replicas))
        with closing(predict_stream(replicas, feed, total, budget, settings.average, self._grace_s)) as stream:
            for study in stream:
                self._collector.add(study, levels[0])
                yield study
                settings.on_study(study.decoded.uid, study.predictions)
                settings.progress("Predicting", len(self.tally.status), total)

    def table(self) -> LabelTable:
        self._collector.finish(self.input.name)
        recorded: dict[str, JsonValue] = {"combine": self.combine, "engines": dict(self.engines)}
        recorded |= self.settings.for_sidecar()
        return self._collector.table(self.combine, recorded, for_competition=self.input.is_whole_test_set)
