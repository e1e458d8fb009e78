"""The study table, such as ``train.csv``: each study's report and, for some, annotations read from the images."""

from dataclasses import dataclass

import pandas as pd

from kneekit.notices import Notice
from kneekit.tables.cells import Table


@dataclass(frozen=True)
class StudyTable:
    reports: dict[str, str]
    """Report text by study UID, in the table's order; empty text where there is none."""
    annotations: pd.DataFrame
    """The studies with at least one annotated finding; NaN where a finding is not annotated."""
    notices: tuple[Notice, ...] = ()
    cells: Table | None = None

    def column(self, name: str) -> dict[str, str]:
        """Any other column, by study UID."""
        return {} if self.cells is None else dict(zip(self.reports, self.cells.text(name), strict=True))
