"""Running an extractor against golden reports and a saved baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kneekit.errors import OutputError, TableError, some_of
from kneekit.files.atomic import PathLike, check_output
from kneekit.files.tables import write_table
from kneekit.findings import REPORT, STUDY_UID
from kneekit.progress import Progress, no_progress
from kneekit.reports import ReportError, load_lexicon, load_scores, read_report
from kneekit.scoring.labels import LabelTable, read_labels, write_labels
from kneekit.testing.regression import Regression, compare
from kneekit.testing.regression_extractors import Extractor, import_extractor, run_extractor
from kneekit.testing.regression_golden import BASELINE_NAME, GoldenReport, built_in_golden, load_golden
from kneekit.workflows.labels import SIDE_COLUMN

__all__ = ["RegressResult", "export_golden", "regress"]


@dataclass(frozen=True)
class RegressResult:
    regression: Regression
    reports: int
    baseline: Path | None
    """The baseline that was compared with, if there was one."""


def regress(
    golden: PathLike | None = None,
    *,
    extractor: Extractor | str | None = None,
    table: PathLike | None = None,
    baseline: PathLike | None = None,
    save: PathLike | None = None,
    lexicons: Sequence[PathLike] = (),
    scores: PathLike | None = None,
    progress: Progress = no_progress,
) -> RegressResult:
    """Score kneekit's reader, an ``extractor`` (or its ``module:function``) or another tool's ``table``.

    A baseline is a label table, such as ``save`` writes. For kneekit's reader it defaults to the golden folder's own.
    """
    if sum((extractor is not None, table is not None, bool(lexicons) or scores is not None)) > 1:
        raise ReportError("Give only one of an extractor, a table, and a lexicon or scores for kneekit's own reader.")
    root = built_in_golden() if golden is None else Path(golden)
    if save is not None:
        _check_table_output(save, [table, scores, *lexicons])
    reports = load_golden(root)
    if baseline is None and extractor is None and table is None and (root / BASELINE_NAME).is_file():
        baseline = root / BASELINE_NAME
    before = None if baseline is None else _read_answers(baseline, reports)
    if table is not None:
        answers = _read_answers(table, reports)
    else:
        if isinstance(extractor, str):
            extractor = import_extractor(extractor)
        ours = partial(read_report, lexicon=load_lexicon(lexicons), scores=load_scores(scores))
        answers = run_extractor(extractor or ours, reports, progress)
    regression = compare(reports, answers, before)
    if save is not None:
        write_labels(save, LabelTable(answers.scores, states=answers.states))
    return RegressResult(regression, len(reports), None if baseline is None else Path(baseline))


def export_golden(out: PathLike, golden: PathLike | None = None) -> int:
    """Write the golden reports, without their labels, as a table for another tool to read. Returns their number."""
    _check_table_output(out, [(built_in_golden() if golden is None else Path(golden)) / BASELINE_NAME])
    reports = load_golden(golden)
    write_table(out, [STUDY_UID, REPORT, SIDE_COLUMN], ((report.id, report.text, report.side) for report in reports))
    return len(reports)


def _check_table_output(out: PathLike, inputs: Sequence[PathLike | None]) -> None:
    if Path(out).suffix.lower() == ".toml":  # it could be one of the golden files
        raise OutputError(f"{out}: this output is a table. Give a name that ends in .csv.")
    check_output(out, inputs)


def _read_answers(path: PathLike, reports: Sequence[GoldenReport]) -> LabelTable:
    answers = read_labels(path)
    ids = [report.id for report in reports]
    if set(ids).isdisjoint(answers.uids):
        raise TableError(
            f"{path}: has none of the golden reports' ids ({some_of(ids)}) in its {STUDY_UID} column. "
            "Make it from the table that `kneekit regress --export` writes."
        )
    return answers
