"""The table of ``--locations``, which is updated along with the predictions."""

from collections.abc import Mapping, Sequence

from kneekit.inference.locations import LOCATION_COLUMNS
from kneekit.notices import Status
from kneekit.tables.growing import GrowingTable
from kneekit.tables.sidecar import Sidecar, StudyRecord

MADE_BY = "predict --locations"


def locations_sidecar(predictions: Sidecar) -> Sidecar:
    """It says of each study for which request and which files its places were looked for."""
    records = {
        uid: StudyRecord(model=own.model, request=own.request, source=own.source)
        for uid, own in predictions.records.items()
    }
    return Sidecar(made_by=MADE_BY, status=predictions.status, records=records)


class Places:
    """Each study's rows of that table."""

    def __init__(self, file: GrowingTable) -> None:
        self._file = file
        sidecar, cells = file.read(MADE_BY) or (Sidecar(made_by=MADE_BY), [])
        self._records = dict(sidecar.records)
        self._rows: dict[str, list[Sequence[object]]] = {}
        for uid, finding, series, image, *numbers in cells[1:]:
            self._rows.setdefault(uid, []).append([uid, finding, series, image, *map(_number, numbers)])
        self.is_changed = False

    def follow(self, uid: str, record: StudyRecord) -> bool:
        """Whether the study's places were looked for in the try that ``record`` is of."""
        own = self._records.get(uid)
        return own is not None and (own.request, own.source) == (record.request, record.source)

    def put(self, uid: str, record: StudyRecord, rows: list[Sequence[object]] | None) -> None:
        """With None for ``rows``, the study keeps any that it has."""
        model = self._records[uid].model if rows is None and uid in self._records else record.model
        new = StudyRecord(model=model, request=record.request, source=record.source)
        self.is_changed |= new != self._records.get(uid) or rows is not None
        self._records[uid] = new
        if rows is not None:
            self._rows[uid] = rows

    def save(self, status: Mapping[str, Status], model: str) -> None:
        outdated = [uid for uid, own in self._records.items() if own.model != model and self._rows.get(uid)]
        sidecar = Sidecar(made_by=MADE_BY, status=dict(status), records=self._records, outdated=outdated)
        sidecar.settings["update"] = True
        rows = (row for own in self._rows.values() for row in own)
        self._file.save(LOCATION_COLUMNS, rows, sidecar)
        self.is_changed = False


def _number(cell: str) -> float | None:
    return float(cell) if cell else None
