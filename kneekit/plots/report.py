"""The report of an evaluation: one page that needs no network, with its figures as SVG and its tables as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from kneekit.notices import by_code
from kneekit.plots import curves
from kneekit.plots.figures import data_uri, svg_bytes
from kneekit.plots.page import render_template
from kneekit.scoring.evaluation import Evaluation
from kneekit.scoring.paired import GAP_TITLES
from kneekit.scoring.performance import METRICS, Performance
from kneekit.tables.csv_writer import format_table

Cells: TypeAlias = list[Sequence[object]]
"""A table's header, and then its rows."""

WORST_OF_A_FINDING = 3


@dataclass(frozen=True)
class CurveKind:
    file: str
    title: str
    note: str
    draw: curves.Draw
    metric: str
    """A finding has such a curve if it has this figure."""


CURVE_KINDS = (
    CurveKind(
        "roc.svg", "ROC curves", "The dot marks the threshold. The dotted line is chance.", curves.draw_roc, "auc"
    ),
    CurveKind(
        "precision-recall.svg",
        "Precision and recall",
        "AP is the average precision, and the dot marks the threshold. The dotted line is the prevalence, which is "
        "what chance would give.",
        curves.draw_precision_recall,
        "average_precision",
    ),
    CurveKind(
        "calibration.svg",
        "Calibration",
        "Studies are grouped by their predicted probability. In each group, the share that has the finding, with its "
        "95% interval, should lie on the dotted line.",
        curves.draw_calibration,
        "brier",
    ),
)


@dataclass(frozen=True)
class EvaluationReport:
    evaluation: Evaluation
    by: str
    """The name of the subgroups' column."""

    @cached_property
    def figures(self) -> dict[str, bytes]:
        """SVG, by file name."""
        evaluation = self.evaluation
        sheets = {
            kind.file: curves.curve_sheet(kind.draw, evaluation, self._findings_with(kind))
            for kind in CURVE_KINDS
            if self._findings_with(kind)
        }
        if evaluation.by:
            sheets["subgroups.svg"] = curves.subgroup_aucs(evaluation.overall, evaluation.by)
        return {name: svg_bytes(sheet) for name, sheet in sheets.items()}

    @cached_property
    def tables(self) -> dict[str, Cells]:
        """By file name, with every digit."""
        evaluation, thresholds = self.evaluation, self.evaluation.points.thresholds
        findings = (row | {"threshold": thresholds.get(str(row["finding"]))} for row in evaluation.overall.rows())
        flow = [("In the table or the truth", self._studies_in_all), *evaluation.left_out.items()]
        tables: dict[str, Cells] = {
            "findings.csv": _cells(findings),
            "flow.csv": [("step", "studies"), *flow, ("Evaluated", evaluation.card.studies)],
            "errors.csv": [("kind", "finding", "StudyInstanceUID", "score"), *self._worst_errors()],
        }
        if evaluation.by:
            rows = ({"subgroup": value, **row} for value, own in evaluation.by.items() for row in own.rows())
            tables["subgroups.csv"] = _cells(rows)
        if evaluation.comparison:
            gaps = evaluation.comparison.gaps
            tables["comparison.csv"] = _cells({"finding": finding, **gap.as_json()} for finding, gap in gaps)
        return tables

    def page(self) -> str:
        evaluation = self.evaluation
        files = {name: data_uri(svg, "image/svg+xml") for name, svg in self.figures.items()}
        for name, (header, *rows) in self.tables.items():
            files[name] = data_uri(format_table(list(map(str, header)), rows).encode(), "text/csv;charset=utf-8")
        return render_template(
            "report.html",
            evaluation=evaluation,
            by=self.by,
            files=files,
            studies_in_all=self._studies_in_all,
            shown=self._shown,
            metrics=METRICS,
            gap_titles=GAP_TITLES,
            curves=[(kind, list(self._panels(kind))) for kind in CURVE_KINDS],
            errors=self.tables["errors.csv"][1:],
            worst=WORST_OF_A_FINDING,
            notices=by_code(notice.shareable() for notice in evaluation.notices),
        )

    @property
    def _studies_in_all(self) -> int:
        return self.evaluation.card.studies + sum(self.evaluation.left_out.values())

    def _findings_with(self, kind: CurveKind) -> list[str]:
        return [finding for finding, figure in self.evaluation.overall.figures[kind.metric].items() if figure]

    def _panels(self, kind: CurveKind) -> Iterator[tuple[str, str]]:
        """A picture for each finding, so that they flow into as many columns as the screen has room for."""
        for finding in self._findings_with(kind):
            yield (
                finding,
                data_uri(svg_bytes(curves.curve_sheet(kind.draw, self.evaluation, [finding])), "image/svg+xml"),
            )

    @staticmethod
    def _shown(performance: Performance, metric: str, finding: str) -> list[str]:
        """The figure and its interval, or nothing."""
        figure = performance.figures[metric][finding]
        return [f"{figure.value:.3f}", f"{figure.low:.3f} to {figure.high:.3f}"] if figure else []

    def _worst_errors(self) -> Iterator[tuple[str, str, str, float]]:
        """The lowest positives and the highest negatives, but none that the threshold calls rightly."""
        studies = self.evaluation.studies
        scores = studies.scores.mask(self.evaluation.blank)
        for kind, truth in (("miss", 1), ("false alarm", 0)):
            for finding in scores.columns:
                wrong = scores[finding][(studies.positive[finding] == truth) & (studies.called[finding] != truth)]
                worst = wrong.dropna().sort_values(ascending=bool(truth), kind="stable").head(WORST_OF_A_FINDING)
                yield from ((kind, finding, str(uid), score) for uid, score in worst.items())


def _cells(rows: Iterable[Mapping[str, object]]) -> Cells:
    listed = list(rows)
    return [list(listed[0]), *([row.get(column) for column in listed[0]] for row in listed)]
