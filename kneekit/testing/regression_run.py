"""Holding a reader to golden reports and a baseline: what ``regress`` and the assertion for pytest share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from kneekit.arguments import as_list
from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.progress import Progress, no_progress
from kneekit.reports import ReportError, load_lexicon, load_scores, read_report
from kneekit.reports.extractors import Extractor
from kneekit.reports.lexicons.lexicon import LexiconPaths
from kneekit.reports.sources import table_reader
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.reader import FindingOptions, TableReader
from kneekit.testing.regression import Regression, compare, run_extractor
from kneekit.testing.regression_golden import BASELINE_NAME, GoldenReport, golden_root, load_golden

NAMED_CELLS = 50  # in an assertion's message; the other reports are named by their ids alone


class RegressionOptions(FindingOptions, total=False):
    """Whose answers are judged, and against what."""

    extractor: Extractor | str | None
    """A function of a report's text, or its ``module:function``. The default is kneekit's own reader."""
    table: LabelsLike | None
    """Another tool's answers, keyed by the golden reports' ids."""
    baseline: LabelsLike | None
    """Earlier answers. For kneekit's own reader, the default is the golden folder's ``baseline.csv``."""
    lexicons: LexiconPaths
    scores: PathLike | None


@dataclass(frozen=True)
class RegressionSetup:
    """Make one with :meth:`of`."""

    golden: Path
    tables: TableReader
    extractor: Extractor | str | None
    table: LabelsLike | None
    baseline: LabelsLike | None
    lexicons: tuple[PathLike, ...]
    scores: PathLike | None

    @classmethod
    def of(cls, golden: PathLike | None, options: Mapping[str, Any]) -> Self:
        """From :class:`RegressionOptions`."""
        tables = table_reader(
            options, others=RegressionOptions.__annotations__.keys() - FindingOptions.__annotations__.keys()
        )
        extractor, table, baseline = options.get("extractor"), options.get("table"), options.get("baseline")
        root, lexicons, scores = golden_root(golden), tuple(as_list(options.get("lexicons", ()))), options.get("scores")
        check_one_reader(extractor, table, lexicons, scores)
        if baseline is None and extractor is None and table is None and (root / BASELINE_NAME).is_file():
            baseline = root / BASELINE_NAME
        return cls(root, tables, extractor, table, baseline, lexicons, scores)

    def run(self, progress: Progress = no_progress) -> tuple[Regression, LabelTable]:
        """The verdict, and the answers that it is on."""
        reports = load_golden(self.golden, self.tables.findings if self.tables.findings_were_named else ())
        before = None if self.baseline is None else self._read_answers(self.baseline, reports)
        if self.table is not None:
            answers = self._read_answers(self.table, reports)
        else:
            ours = partial(read_report, lexicon=load_lexicon(self.lexicons), scores=load_scores(self.scores))
            answers = run_extractor(self.extractor or ours, reports, progress=progress)
        baseline = None if self.baseline is None else name_of(self.baseline, "the baseline")
        return replace(compare(reports, answers, before), baseline=baseline), answers

    def _read_answers(self, source: LabelsLike, reports: Sequence[GoldenReport]) -> LabelTable:
        answers = replace(self.tables, findings=tuple(reports[0].states)).labels(source)
        ids = [report.id for report in reports]
        if set(ids).isdisjoint(answers.uids):
            raise TableError(
                f"{name_of(source, 'The table')}: has none of the golden reports' ids ({some_of(ids)}) in its "
                f"{answers.id_column} column. Make it from the table that `kneekit regress --export` writes."
            )
        return answers


def check_one_reader(extractor: object, table: object, lexicons: LexiconPaths, scores: object) -> None:
    if sum((extractor is not None, table is not None, bool(lexicons) or scores is not None)) > 1:
        raise ReportError("Give only one of --extractor, --table, and --lexicon or --scores for kneekit's own reader.")


def assert_no_regression(golden: PathLike | None = None, **options: Unpack[RegressionOptions]) -> Regression:
    """Fail a test wherever ``kneekit regress`` would exit with 1, and name the reports that got worse.

    Args:
        golden: A TOML file of golden reports, or a folder of them. The default is kneekit's own.
        **options: ``extractor`` or ``table``, ``baseline``, ``findings``, ``lexicons``, ``scores``, ``id_column`` and
            ``encoding``, as for :func:`kneekit.regress`.

    Returns:
        The figures, for any further assertions.

    Example:
        >>> def test_my_rules():
        ...     assert_no_regression("golden/", extractor=my_rules.extract, baseline="before.csv")
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    regression, _ = RegressionSetup.of(golden, options).run()
    if regression.regressed:
        raise AssertionError("\n".join(_complaints(regression)))
    return regression


def _complaints(regression: Regression) -> Iterable[str]:
    worse = [change for change in regression.changes if change.worse]
    if worse:
        reports = len({change.report for change in worse})
        yield f"{reports:,} of {regression.reports:,} golden reports got worse than in {regression.baseline}:"
        for cell in worse[:NAMED_CELLS]:
            yield f"  {cell.report}, {cell.finding}: should be {cell.golden}, was {cell.before}, is now {cell.now}"
        if len(worse) > NAMED_CELLS:
            yield f"  and more in {', '.join(dict.fromkeys(cell.report for cell in worse[NAMED_CELLS:]))}"
    elif regression.got_worse:
        yield f"Against {regression.baseline}, the macro AUC moved by {regression.auc_change:+.4f}."
    if regression.worthless is not None:
        yield f"The reader {regression.worthless}."
    if regression.unproven is not None:
        yield f"The answers are unproven: {regression.unproven}. Save them with `kneekit regress --save` as a baseline."
