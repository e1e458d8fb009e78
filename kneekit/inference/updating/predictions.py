"""Reading back the table that is to be updated."""

import math
from dataclasses import dataclass

from kneekit.errors import OutputError
from kneekit.inference.updating.rows import Row, rows_of
from kneekit.tables.growing import GrowingTable
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar


@dataclass(frozen=True)
class EarlierPredictions:
    table: LabelTable
    sidecar: Sidecar
    rows: dict[str, Row]


def read_predictions(file: GrowingTable) -> EarlierPredictions | None:
    """None if there is no table yet. One that cannot be added to is refused."""
    stored = file.read("predict")
    if stored is None:
        return None
    sidecar, (header, *cells) = stored
    if sidecar.values == "ranks":
        raise OutputError(
            f"{file.path}: holds ranks, which change with every study that is added, so it cannot be updated. Choose "
            "another --out: --update writes probabilities."
        )
    values = [[float(cell) if cell else math.nan for cell in row[1:]] for row in cells]
    table = LabelTable(findings_frame([row[0] for row in cells], values, header[1:]), sidecar=sidecar)
    return EarlierPredictions(table, sidecar, rows_of(table, sidecar, set(table.uids)))
