"""What ``evaluate`` writes: the report, and a folder of its figures and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, widest_mode, write_page
from kneekit.notices import Notice
from kneekit.scoring.evaluation import Evaluation
from kneekit.tables.outputs import remove_output, write_table_output
from kneekit.tables.sidecar import Sidecar

FIGURE_FILES = ("roc.svg", "precision-recall.svg", "calibration.svg", "subgroups.svg")
TABLE_FILES = ("findings.csv", "flow.csv", "errors.csv", "subgroups.csv", "comparison.csv")


@dataclass(frozen=True)
class EvaluationFiles:
    report: Path | None
    folder: Path | None

    @classmethod
    def checked(cls, report: PathLike | None, folder: PathLike | None, inputs: Sequence[object]) -> Self:
        files = cls(None if report is None else Path(report), None if folder is None else Path(folder))
        if files.report is not None:
            if files.report.suffix.lower() not in (".html", ".htm"):
                raise OutputError(f"{report}: the report is a web page. Give a name that ends in .html.")
            check_output(files.report, inputs)
        if files.folder is not None:
            check_output(files.folder, inputs, folder=True)
            for name in (*FIGURE_FILES, *TABLE_FILES):
                check_output(files.folder / name, inputs)
        return files

    def write(self, evaluation: Evaluation, by: str, sources: Sequence[object]) -> list[Notice]:
        """They name studies, so nobody can read them who could not read the ``sources``."""
        if self.report is None and self.folder is None:
            return []
        from kneekit.plots.report import EvaluationReport  # matplotlib takes long to import

        report, mode, notices = EvaluationReport(evaluation, by), widest_mode(sources), []
        if self.report is not None:
            notices += write_page(self.report, report.page().encode(errors="replace"), mode)
        if self.folder is not None:
            for name in (*FIGURE_FILES, *TABLE_FILES):
                path = self.folder / name
                if name in report.figures:
                    notices += write_page(path, report.figures[name], mode)
                elif name in report.tables:
                    header, *rows = report.tables[name]
                    sidecar = Sidecar(made_by="evaluate")
                    notices += write_table_output(path, list(map(str, header)), rows, sidecar, sources=sources)
                else:  # an earlier evaluation's would pass for this one's
                    notices += remove_output(path)
        return notices
