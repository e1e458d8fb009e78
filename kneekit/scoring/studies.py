"""The study table, ``train.csv``: each study's report and, for a few, annotations read from the images."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from kneekit.errors import TableError, some_columns
from kneekit.files.atomic import PathLike
from kneekit.files.sidecar import read_sidecar
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.notices import Notice
from kneekit.scoring.coding import Coding
from kneekit.scoring.label_files import read_by_study, scores_in


@dataclass(frozen=True)
class StudyTable:
    reports: dict[str, str]
    """Report text by study UID, in the table's order; empty text where there is none."""
    annotations: pd.DataFrame
    """The studies with at least one annotated finding; NaN where a finding is not annotated."""
    notices: tuple[Notice, ...] = ()
    column: Callable[[str], dict[str, str]] | None = None
    """Any other column, by study UID."""


def read_study_table(
    path: PathLike,
    encoding: str | None = None,
    coding: Coding | None = None,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
) -> StudyTable:
    """Read a table that has reports, annotations or both."""
    sidecar = read_sidecar(path)
    if sidecar is not None and sidecar.values:
        raise TableError(
            f"{path}: was written by `kneekit {sidecar.made_by}`, and holds scores, not annotations. Use --labels."
        )
    table, key = read_by_study(path, id_column, encoding)
    uids = table.keys(key)
    if not any(column in table for column in (report_column, *FINDINGS)):
        raise TableError(
            f"{path}: has neither a '{report_column}' column nor any finding. Its columns are "
            f"{some_columns(table.header, 6)}. Give the table that holds the reports, or name their --report-column."
        )
    texts = table.text(report_column) if report_column in table or report_column != REPORT else [""] * len(uids)
    annotations, notices = scores_in(table, uids, coding)

    def column(name: str) -> dict[str, str]:
        return dict(zip(uids, table.text(name), strict=True))

    return StudyTable(dict(zip(uids, texts, strict=True)), annotations.dropna(how="all"), notices, column)
