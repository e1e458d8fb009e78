"""The study table, ``train.csv``: each study's report and, for a few, annotations read from the images."""

from dataclasses import dataclass

import pandas as pd

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.sidecar import read_sidecar
from kneekit.files.tables import read_table
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.scoring.coding import Coding
from kneekit.scoring.labels import fraction_columns


@dataclass(frozen=True)
class StudyTable:
    reports: dict[str, str]
    """Report text by study UID, in the table's order; empty text where there is none."""
    annotations: pd.DataFrame
    """The studies with at least one annotated finding; NaN where a finding is not annotated."""


def read_study_table(path: PathLike, encoding: str | None = None, coding: Coding | None = None) -> StudyTable:
    """Read a table that has reports, annotations or both."""
    if (sidecar := read_sidecar(path)) and sidecar.values:
        raise TableError(
            f"{path}: was written by `kneekit {sidecar.made_by}`, and holds scores, not annotations. Use --labels."
        )
    table = read_table(path, STUDY_UID, encoding)
    uids = table.keys(STUDY_UID)
    if not any(column in table for column in (REPORT, *FINDINGS)):
        raise TableError(
            f"{path}: has neither a '{REPORT}' column nor any finding. Its columns are {some_of(table.header, 6)}. "
            "Give the table that holds the reports, such as train.csv."
        )
    texts = table.text(REPORT) if REPORT in table else [""] * len(uids)
    return StudyTable(
        dict(zip(uids, texts, strict=True)), fraction_columns(table, uids, coding=coding).dropna(how="all")
    )
