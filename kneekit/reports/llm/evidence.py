"""The table beside the labels that keeps what each of a model's answers rests on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kneekit.files.atomic import PathLike
from kneekit.notices import Notice
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import Sidecar


@dataclass(frozen=True)
class EvidenceTable:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    """Each has a study and a finding, and then a cell for each of the columns."""


def evidence_path(labels: PathLike) -> Path:
    """``labels.csv`` has its evidence in ``labels.evidence.csv``."""
    return Path(f"{str(Path(labels)).removesuffix('.csv')}.evidence.csv")


def save_evidence(
    out: PathLike, evidence: EvidenceTable, labels: LabelTable, sources: Iterable[object]
) -> list[Notice]:
    """Write it beside the labels at ``out``. It has their statuses, so an earlier one is kept whenever they are."""
    status = labels.sidecar.status if labels.sidecar else {}
    sidecar = Sidecar(made_by="labels", id_column=labels.id_column, status=status)
    header = [labels.id_column, "finding", *evidence.columns]
    return write_table_output(evidence_path(out), header, evidence.rows, sidecar, sources=sources)
