"""Running an extractor against golden reports and a saved baseline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kneekit.arguments import as_list
from kneekit.errors import OutputError, TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import REPORT, STUDY_UID
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports import ReportError, load_lexicon, load_scores, read_report
from kneekit.reports.lexicons.lexicon import LexiconPaths
from kneekit.tables.label_files import read_labels, save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import Sidecar
from kneekit.testing.regression import Regression, compare
from kneekit.testing.regression_extractors import Extractor, import_extractor, run_extractor
from kneekit.testing.regression_golden import BASELINE_NAME, GoldenReport, golden_root, load_golden
from kneekit.workflows.labels import SIDE_COLUMN

__all__ = ["export_golden", "regress"]


def regress(
    golden: PathLike | None = None,
    *,
    extractor: Extractor | str | None = None,
    table: PathLike | None = None,
    baseline: PathLike | None = None,
    save: PathLike | None = None,
    lexicons: LexiconPaths = (),
    scores: PathLike | None = None,
    progress: Progress = no_progress,
) -> Regression:
    """Score kneekit's reader, an ``extractor`` (or its ``module:function``) or another tool's ``table``.

    A baseline is a label table, such as ``save`` writes. For kneekit's reader it defaults to the golden folder's own.
    Without a sound baseline, only answers that are well above chance pass, unless they are saved as the first one.
    """
    check_one_reader(extractor, table, lexicons, scores)
    root = golden_root(golden)
    if baseline is None and extractor is None and table is None and (root / BASELINE_NAME).is_file():
        baseline = root / BASELINE_NAME
    over_baseline = save is not None and baseline is not None and Path(save).resolve() == Path(baseline).resolve()
    if save is not None:
        inputs = [table, None if over_baseline else baseline, scores, *as_list(lexicons)]
        _check_table_output(save, root, inputs, over_baseline)
    reports = load_golden(root)
    before = None if baseline is None else _read_answers(baseline, reports)
    if table is not None:
        answers = _read_answers(table, reports)
    else:
        if isinstance(extractor, str):
            extractor = import_extractor(extractor)
        ours = partial(read_report, lexicon=load_lexicon(lexicons), scores=load_scores(scores))
        answers = run_extractor(extractor or ours, reports, progress=progress)
    regression = compare(reports, answers, before)
    if save is not None and regression.worthless is None:
        regression = replace(regression, unproven=None, notices=_save(Path(save), answers))
    return replace(regression, baseline=None if baseline is None else str(baseline))


def _save(path: Path, answers: LabelTable) -> tuple[Notice, ...]:
    table = LabelTable(answers.scores, states=answers.states, sidecar=Sidecar(made_by="regress"))
    return tuple(save_labels(path, table))


def check_one_reader(extractor: object, table: object, lexicons: LexiconPaths, scores: object) -> None:
    if sum((extractor is not None, table is not None, bool(lexicons) or scores is not None)) > 1:
        raise ReportError("Give only one of --extractor, --table, and --lexicon or --scores for kneekit's own reader.")


def export_golden(out: PathLike, golden: PathLike | None = None) -> int:
    """Write the golden reports, without their labels, as a table for another tool to read. Returns their number."""
    root = golden_root(golden)
    _check_table_output(out, root, [root / BASELINE_NAME])
    reports = load_golden(root)
    rows = ((report.id, report.text, report.side) for report in reports)
    sources = [root, *root.rglob("*.toml")]
    write_table_output(out, [STUDY_UID, REPORT, SIDE_COLUMN], rows, Sidecar(made_by="regress"), sources=sources)
    return len(reports)


def _check_table_output(
    out: PathLike, golden: Path, inputs: Sequence[PathLike | None], over_baseline: bool = False
) -> None:
    if Path(out).suffix.lower() in (".toml", ".py"):  # it could be one of the golden files, or the extractor
        raise OutputError(f"{out}: this output is a table. Give a name that ends in .csv.")
    # Saving over the baseline is how a change is accepted, so whatever that holds is set aside and not refused.
    check_output(out, [*inputs, golden if golden.is_file() else None], appended=over_baseline)


def _read_answers(path: PathLike, reports: Sequence[GoldenReport]) -> LabelTable:
    answers = read_labels(path)
    ids = [report.id for report in reports]
    if set(ids).isdisjoint(answers.uids):
        raise TableError(
            f"{path}: has none of the golden reports' ids ({some_of(ids)}) in its {STUDY_UID} column. "
            "Make it from the table that `kneekit regress --export` writes."
        )
    return answers
