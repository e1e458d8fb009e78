"""One call of ``predict``: the members on their devices, the studies, and the table that they come to."""

import math
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from pydantic import JsonValue

from kneekit.arguments import as_list
from kneekit.cache.pseudonyms import own_key
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.inference.budget import RESERVE_SHARE, TimeBudget, workloads
from kneekit.inference.calibrating import RunCalibration
from kneekit.inference.collector import PredictionCollector
from kneekit.inference.feed import Decoded
from kneekit.inference.inputs import DataLike, open_input
from kneekit.inference.records import Recorder, failed_folders, model_digest
from kneekit.inference.replica import Engine, Predicted, Replica
from kneekit.inference.runtimes import RuntimeChoice
from kneekit.inference.settings import InferenceSettings
from kneekit.inference.stream import predict_stream
from kneekit.notices import Notice
from kneekit.packages.checks import checked_members
from kneekit.packages.manifest import findings_of, training_facts
from kneekit.scoring.ranks import Combine
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Sidecar, StudyRecord
from kneekit.tally import Tally


class PredictionJob:
    """Making one checks the packages and lists the studies. Go through :meth:`running`, then take the :meth:`table`."""

    def __init__(
        self,
        data: DataLike,
        packages: Sequence[PathLike],
        settings: InferenceSettings,
        *,
        recorded: bool = False,
        known: Mapping[str, StudyRecord] | None = None,
    ) -> None:
        """A ``recorded`` table can be updated later. ``known`` has the records of one that is being updated now."""
        seconds = math.inf if settings.time_budget is None else settings.time_budget
        self._deadline = time.monotonic() + seconds * (1 - RESERVE_SHARE)
        self._grace_s = seconds * RESERVE_SHARE / 2
        self.settings = settings
        self.stored = checked_members(packages)
        """Each member with its folder, from which ``build_model`` can load it again."""
        self.members = [each.renamed for each in self.stored]
        self._runtimes = RuntimeChoice(self.stored, settings)
        self.findings = findings_of(self.members)
        self.key = own_key() if recorded else b""
        self.input = open_input(data, self.members, settings, self._deadline, self.key or None, known)
        self.explained = set(as_list(settings.explain))
        has_the_twelve = all(member.has_findings(FINDINGS) for member in self.members)
        self.is_submission = self.input.is_whole_test_set and has_the_twelve
        self._calibration = RunCalibration.of(packages, self.members, settings)
        by_rank = self.input.is_competition and has_the_twelve and len(self.members) > 1
        by_rank &= self._calibration.stored is None and not settings.update
        self.calibration_studies = self._calibration.studies
        self.combine: Combine = settings.combine or ("rank" if by_rank else "probability")
        self.tally = Tally(notices=[*self.input.notices, *self._calibration.notices])
        self.devices: list[str] = []
        self.engines: dict[str, Engine] = {}
        """What runs each member, by its name. Like ``devices``, it is known once the job is running."""
        self.failed_folders = failed_folders(self.input.notices) if recorded else {}
        self._own_notices: dict[str, list[Notice]] = {}
        self.limit_to([])
        self.description = self._describe(self._table())
        """What the sidecar says before any study is scored."""
        arithmetic = self._runtimes.arithmetic() if recorded else ""
        self.recorder = Recorder(model_digest(self.description), arithmetic, self.input.corrections, self.key)
        self.limit_to(self.input.uids)

    def limit_to(self, uids: list[str]) -> None:
        """Before the job runs: score only these of the input's studies, in this order."""
        self.uids = uids
        self._collector = PredictionCollector(self.members, uids, self.tally, self._calibration)

    @contextmanager
    def running(self) -> Iterator[Iterator[Predicted]]:
        """Start the readers, and load the models while they read. Gives the studies, until the time is up."""
        with closing(self.input.start_reading(self.uids)) as feed:
            replicas = self._runtimes.load()
            self.devices = [replica.device for replica in replicas]
            self.engines = {running.member.name: running.engine for running in replicas[0].members}
            self.tally.notices += self._runtimes.notices
            with closing(self._studies(replicas, feed)) as studies:
                yield studies

    def _studies(self, replicas: Sequence[Replica], feed: Iterator[Decoded]) -> Generator[Predicted, None, None]:
        settings, total = self.settings, len(self.uids)
        levels = workloads([running.scorer.sampler for running in replicas[0].members], settings.groups)
        budget = TimeBudget(levels, self._deadline, len(replicas))
        with closing(predict_stream(replicas, feed, total, budget, settings.average, self._grace_s)) as stream:
            for study in stream:
                before = len(self.tally.notices)
                self._collector.add(study, levels[0])
                self._own_notices[study.decoded.uid] = self.tally.notices[before:]
                if self.key:
                    self.recorder.add(study, self.tally.notices[before:])
                yield study
                settings.on_study(study.decoded.uid, study.predictions)
                settings.progress("Predicting", len(self.tally.status), total)

    def table(self, *, needs_result: bool = True) -> LabelTable:
        """When the run is over. If it ``needs_result``, it is an error that every study failed."""
        before, uids = len(self.tally.notices), set(self.uids)
        self._collector.finish(self.input.name, needs_result=needs_result)
        for notice in self.tally.notices[before:]:
            if notice.where in uids:
                self._own_notices.setdefault(notice.where, []).append(notice)
        return self.table_so_far()

    def table_so_far(self) -> LabelTable:
        """The rows of the studies that have not been reached mean nothing."""
        table = self._table()
        return replace(table, sidecar=self._describe(table).model_copy(update={"records": self.recorder.records}))

    def notices_of(self, uid: str) -> list[Notice]:
        return self._own_notices[uid]

    def general_notices(self) -> list[Notice]:
        """Those that concern no single study of the run."""
        own = {notice for notices in self._own_notices.values() for notice in notices}
        return [notice for notice in self.tally.notices if notice not in own]

    def _describe(self, table: LabelTable) -> Sidecar:
        assert table.sidecar is not None
        return table.sidecar.model_copy(update={"failed_folders": sorted(self.failed_folders)})

    def _table(self) -> LabelTable:
        recorded: dict[str, JsonValue] = {"combine": self.combine, "engines": dict(self.engines)}
        recorded |= self.settings.for_sidecar() | training_facts(self.members)
        return self._collector.table(self.combine, recorded, for_competition=self.input.is_whole_test_set)
