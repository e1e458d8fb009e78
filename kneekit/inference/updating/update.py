"""One update of a table: choosing the studies to score, taking in their results, and saving as it goes."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kneekit.cache.pseudonyms import made_with_any
from kneekit.errors import OutputError, count_of, some_of
from kneekit.files.atomic import PathLike
from kneekit.inference.inputs import DataLike
from kneekit.inference.job import PredictionJob
from kneekit.inference.records import model_digest
from kneekit.inference.replica import Predicted
from kneekit.inference.settings import InferenceSettings
from kneekit.inference.traces import Trace
from kneekit.inference.updating.changes import TableChanges, changes_between
from kneekit.inference.updating.losses import loss_since
from kneekit.inference.updating.places import Places
from kneekit.inference.updating.predictions import read_predictions
from kneekit.inference.updating.rows import OUTDATED, Row, rows_of, table_of
from kneekit.notices import Code, Notice, Status
from kneekit.tables.growing import GrowingTable
from kneekit.tables.label_files import as_output
from kneekit.tables.labels import LabelTable
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.sidecar import Sidecar
from kneekit.tally import Tally

LEAST_SAVE_INTERVAL_S = 1.0
SAVING_SHARE = 0.1  # of the run's time: the larger the table, the longer a save takes and the rarer it is

# Every run says these anew. Its other notices that concern no single study are carried on.
_SAID_ANEW = frozenset(
    {Code.NOT_DICOM, Code.NOT_MR, Code.BAD_FILE, Code.STUDY_FAILED, Code.UNLISTED_STUDY, Code.UNUSED_CORRECTION}
    | {Code.UNCALIBRATED, Code.UNLABELLED_FINDING, Code.NOT_EXPORTED, Code.GPU_SKIPPED, Code.OUTDATED, Code.IN_SAMPLE}
)


class Update:
    """Making one finds the studies to score. Go through :meth:`running` if ``job`` has any, and then :meth:`finish`."""

    def __init__(
        self,
        file: GrowingTable,
        locations: GrowingTable | None,
        data: DataLike,
        packages: Sequence[PathLike],
        settings: InferenceSettings,
    ) -> None:
        self._file, self._earlier = file, read_predictions(file)
        self._places = None if locations is None else Places(locations)
        self._rows = dict(self._earlier.rows) if self._earlier else {}
        known = {uid: row.record for uid, row in self._rows.items()} if self._earlier else None
        self.job = PredictionJob(data, packages, settings, recorded=True, known=known)
        refuse_lost_zeros((str(file.path), self._rows), (self.job.input.name, self.job.input.uids))
        self._findings = self._earlier.table.findings if self._earlier else self.job.findings
        if others := sorted(set(self._findings) ^ set(self.job.findings)):
            raise OutputError(
                f"{file.path}: has other findings than the package, such as {some_of(others)}, so it cannot be "
                "updated. Choose another --out."
            )
        self._current = self._find_current()
        wanted = [uid for uid in self.job.input.uids if uid not in self._current or self._is_asked_for(uid)]
        self.job.limit_to(sorted(wanted, key=self._rows.__contains__))  # new studies first, in case time runs short
        self._table = self._earlier.table if self._earlier else None
        self._is_changed = self._earlier is None or self._is_otherwise_described(self._earlier.sidecar)
        self._done: list[str] = []
        """The studies that have been read, with any locations."""
        self._taken: set[str] = set()
        """Those whose results have been weighed against their rows."""
        self._counted: set[str] = set()
        """Those that have got a first row, or another."""
        self._kept: list[Notice] = []
        self._found_places: dict[str, list[Sequence[object]]] = {}

    def _find_current(self) -> set[str]:
        """The studies whose last try was of the same files, with the same request."""
        recorder, records = self.job.recorder, {uid: row.record for uid, row in self._rows.items()}
        same_request = {
            uid: Trace(records[uid].source, records[uid].stamps)
            for uid in self.job.input.uids
            if uid in records and records[uid].source and records[uid].request == recorder.request(uid)
        }
        traces = self.job.input.traces_now(same_request)
        current = {uid for uid, trace in traces.items() if trace.digest == same_request[uid].digest}
        for uid in current:
            if traces[uid].stamps != records[uid].stamps:  # they are saved with the next change
                self._rows[uid] = self._with_record(uid, stamps=traces[uid].stamps)
        return current

    def _is_asked_for(self, uid: str) -> bool:
        """Whether a study whose row is current has to be read for its picture or its locations."""
        row = self._rows[uid]
        lacks_places = self._places is not None and row.has_scores and not self._places.follow(uid, row.record)
        return lacks_places or uid in self.job.explained

    def _is_otherwise_described(self, earlier: Sidecar) -> bool:
        now = self.job.description
        return (
            model_digest(earlier) != model_digest(now)
            or (earlier.thresholds, earlier.threshold_origins) != (now.thresholds, now.threshold_origins)
            or not set(now.failed_folders) <= set(earlier.failed_folders)
        )

    def add_places(self, uid: str, rows: Collection[Sequence[object]]) -> None:
        self._found_places[uid] = list(rows)

    @contextmanager
    def running(self) -> Iterator[Iterator[Predicted]]:
        """Like the job's own. Rows are saved now and then, and when the run is stopped or meets an error."""
        try:
            with self.job.running() as studies:
                yield self._saving(studies)
        except BaseException:
            self._save_so_far()
            raise

    def _saving(self, studies: Iterator[Predicted]) -> Iterator[Predicted]:
        due = time.monotonic() + LEAST_SAVE_INTERVAL_S
        for study in studies:
            yield study
            self._done.append(study.decoded.uid)
            if (started := time.monotonic()) >= due:
                self._save_so_far()
                ended = time.monotonic()
                due = ended + max(LEAST_SAVE_INTERVAL_S, (ended - started) / SAVING_SHARE)

    def _save_so_far(self) -> None:
        """A first run makes no table until it has a result."""
        has_result = self._table is not None or any(self.job.tally.status[u] is not Status.FAILED for u in self._done)
        if has_result and len(self._done) > len(self._taken):
            self._take_and_save(self.job.table_so_far(), self._done)

    def finish(self) -> tuple[LabelTable, Tally]:
        """The whole table, and what became of the studies that are news in it."""
        self._take_and_save(self.job.table(needs_result=self._earlier is None), self.job.uids)
        assert self._table is not None and self._table.sidecar is not None
        return self._table, self._tally(self._table.sidecar)

    def changes(self) -> TableChanges:
        """How the finished table differs from the one that was found."""
        assert self._table is not None and self._table.sidecar is not None
        earlier, rows = (self._earlier.sidecar, self._earlier.rows) if self._earlier else (None, {})
        counted = [uid for uid in self.job.uids if uid in self._counted]
        new, rescored = [uid for uid in counted if uid not in rows], [uid for uid in counted if uid in rows]
        return changes_between(earlier, self._table.sidecar, new, rescored)

    def _take_and_save(self, run: LabelTable, uids: Sequence[str]) -> None:
        assert run.sidecar is not None
        for uid, row in rows_of(run.with_findings(self._findings), run.sidecar, set(uids) - self._taken).items():
            is_used = self._take(uid, row)
            self._taken.add(uid)
            if self._places is not None and row.record.request:
                self._places.put(uid, self._rows[uid].record, self._found_places.pop(uid, []) if is_used else None)
        table = self._whole_table(run.sidecar) if self._is_changed or self._table is None else self._table
        assert table.sidecar is not None
        # The locations go first: a study whose scores are then lost is tried again, with its locations.
        if self._places is not None and (self._places.is_changed or self._is_changed):
            self._places.save(table.sidecar.status, self.job.recorder.model)
        if self._is_changed:
            self._file.save(*as_output(table))
        self._table, self._is_changed = table, False

    def _take(self, uid: str, new: Row) -> bool:
        """Put a result in the table, unless it is worse or nothing new. Returns whether the table's row is like it."""
        earlier = self._rows.get(uid)
        loss = loss_since(earlier, new) if earlier else ""
        if earlier and not loss and (uid in self._current or _is_same(earlier, new)):
            return earlier.record.model == new.record.model
        if earlier and not earlier.has_scores and not new.record.request:  # time ran out: its own reason says more
            return False
        if loss:
            self._kept.append(Notice(Code.EARLIER_KEPT, f"keeps its row, because {loss}", uid))
            if not new.record.source or uid in self._current:  # the loss may pass, so it is tried again
                return False
            notices = [notice for notice in self._rows[uid].record.notices if notice.code != Code.EARLIER_KEPT]
            tried = {key: getattr(new.record, key) for key in ("request", "source", "stamps")}
            self._rows[uid] = self._with_record(uid, **tried, notices=[*notices, self._kept[-1]])
        else:
            self._rows[uid] = new
            self._counted.add(uid)
        self._is_changed = True
        return not loss

    def _with_record(self, uid: str, **changes: object) -> Row:
        return replace(self._rows[uid], record=self._rows[uid].record.model_copy(update=changes))

    def _whole_table(self, run: Sidecar) -> LabelTable:
        earlier = self._earlier.sidecar if self._earlier else run
        general = [notice.shareable() for notice in self.job.general_notices()]
        is_same_model = model_digest(earlier) == model_digest(run)
        if self._earlier and is_same_model:
            of_studies = {notice for row in self._earlier.rows.values() for notice in row.record.notices}
            carried = [n for n in earlier.notices if n not in of_studies and n.code not in _SAID_ANEW]
            general = [*carried, *(notice for notice in general if notice not in carried)]
        has_older_rows = any(
            row.has_scores and row.record.model != self.job.recorder.model for row in self._rows.values()
        )
        engines = run.settings["engines"] or (earlier.settings.get("engines", {}) if is_same_model else {})
        about = {
            "settings": run.settings | {"update": True, "engines": engines},
            "trained_on": sorted({*run.trained_on, *(earlier.trained_on if has_older_rows else ())}),
            "failed_folders": sorted({*run.failed_folders, *earlier.failed_folders}),
            "notices": general,
        }
        for uid in self.job.calibration_studies.intersection(self._rows):
            self._rows[uid] = replace(self._rows[uid], calibrated_on=True)
        return table_of(self._rows, self._findings, run.model_copy(update=about), is_submission=self.job.is_submission)

    def _tally(self, sidecar: Sidecar) -> Tally:
        """A failure counts on the day that it is found, and not again."""
        reported = self._earlier.sidecar.failed_folders if self._earlier else ()
        old_failures = [notice for digest, notice in self.job.failed_folders.items() if digest in reported]
        tally = Tally(notices=[notice for notice in self.job.general_notices() if notice not in old_failures])
        for uid in filter(self._counted.__contains__, self.job.uids):
            tally.add(uid, self.job.notices_of(uid))
        tally.notices += [*self._kept, *(Notice(Code.OUTDATED, OUTDATED, uid) for uid in sidecar.outdated)]
        if not self.job.input.uids:
            tally.notices.append(Notice(Code.LEFTOVER_STUDY, "the data holds no study, and the table keeps its rows"))
        patients = (row.record.patients for row in self._rows.values() if row.record.patients)
        if self._counted and (unlinked := sum(not made_with_any(own, [self.job.key]) for own in patients)):
            studies = count_of(unlinked, "study was", "studies were")
            detail = (
                f"{studies} scored under another secret key for patients' pseudonyms, so new studies cannot be "
                "matched with those patients"
            )
            tally.notices.append(Notice(Code.GROUP_IGNORED, detail))
        return tally


def _is_same(earlier: Row, new: Row) -> bool:
    """Whether a study that had to be tried again, such as one with an unreadable file, has fared just as before."""
    return earlier.record.model_copy(update={"stamps": new.record.stamps}) == new.record
