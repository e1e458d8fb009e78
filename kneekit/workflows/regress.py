"""Running an extractor against golden reports and a saved baseline."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import REPORT, STUDY_UID
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.sources import SIDE_COLUMN
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import Sidecar
from kneekit.testing.regression import Regression
from kneekit.testing.regression_golden import BASELINE_NAME, golden_root, load_golden
from kneekit.testing.regression_run import RegressionOptions, RegressionSetup


def regress(
    golden: PathLike | None = None,
    *,
    save: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Unpack[RegressionOptions],
) -> Regression:
    """Test a report reader on golden reports, whose right answers are known, and compare it with its baseline.

    The baseline is a table of the reader's earlier answers. Without a usable one, the reader must do well above chance,
    unless you save its answers as the first baseline.

    Args:
        golden: A TOML file of golden reports, or a folder of them. The default is kneekit's own.
        save: Where to write the answers, as a baseline for later runs.
        progress: Called with a task's name, the steps done and the steps in all.
        **options: The other options of ``kneekit regress``. Any table may be a DataFrame.

            - ``extractor`` is your own reader to test, as a function or as ``"module:function"``.
            - ``table`` is a label table to test, which another tool made from the golden reports.
            - ``lexicons`` and ``scores`` change the built-in reader, which is tested if neither of those is given.
            - ``baseline`` is a table that ``save`` wrote. For the built-in reader, the default is the one in the golden
              folder.
            - ``findings`` names the findings to test.
            - ``id_column`` and ``encoding`` say how to read the tables.

    Returns:
        The figures and the changes. Its ``.regressed`` is true if the reader has failed the test.

    Example:
        >>> kneekit.regress(extractor="my_rules:extract", baseline="before.csv").regressed
    """
    setup = RegressionSetup.of(golden, options)
    if save is not None:
        baseline = setup.baseline
        over_baseline = isinstance(baseline, str | os.PathLike) and Path(save).resolve() == Path(baseline).resolve()
        inputs = [setup.table, None if over_baseline else baseline, setup.scores, *setup.lexicons]
        _check_table_output(save, setup.golden, inputs, over_baseline)
    regression, answers = setup.run(progress)
    if save is None or regression.worthless is not None:
        return regression
    return replace(regression, unproven=None, notices=regression.notices + _save(Path(save), answers))


def _save(path: Path, answers: LabelTable) -> tuple[Notice, ...]:
    table = LabelTable(answers.scores, states=answers.states, sidecar=Sidecar(made_by="regress"))
    return tuple(save_labels(path, table))


def export_golden(out: PathLike, golden: PathLike | None = None, findings: Sequence[str] = ()) -> int:
    """Write the golden reports, without their labels, as a table for another tool to read. Returns their number."""
    root = golden_root(golden)
    _check_table_output(out, root, [root / BASELINE_NAME])
    reports = load_golden(root, findings)
    rows = ((report.id, report.text, report.side) for report in reports)
    sources = [root, *root.rglob("*.toml")]
    write_table_output(out, [STUDY_UID, REPORT, SIDE_COLUMN], rows, Sidecar(made_by="regress"), sources=sources)
    return len(reports)


def _check_table_output(out: PathLike, golden: Path, inputs: Sequence[object], over_baseline: bool = False) -> None:
    if Path(out).suffix.lower() in (".toml", ".py"):  # it could be one of the golden files, or the extractor
        raise OutputError(f"{out}: this output is a table. Give a name that ends in .csv.")
    # Saving over the baseline is how a change is accepted, so whatever that holds is set aside and not refused.
    check_output(out, [*inputs, golden if golden.is_file() else None], appended=over_baseline)
