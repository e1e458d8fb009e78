"""Writing what ``labels`` would send to a model, without sending it."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, widest_mode
from kneekit.progress import Progress, no_progress
from kneekit.reports.choice import ReaderChoice, ReaderOptions
from kneekit.reports.labelling import plan_report_questions
from kneekit.reports.llm.dry_run import DryRun, check_dry_run_folder, write_dry_run
from kneekit.reports.llm.journal import answered_requests
from kneekit.reports.sources import read_report_table, read_sides, table_reader
from kneekit.tables.parsing import TableLike
from kneekit.vision.planning import plan_studies
from kneekit.vision.sources import read_studies_to_label
from kneekit.workflows.labels import LabelsOptions


def labels_dry_run(
    studies: TableLike,
    folder: PathLike,
    *,
    out: PathLike | None = None,
    sides: TableLike | None = None,
    progress: Progress = no_progress,
    **options: Unpack[LabelsOptions],
) -> DryRun:
    """Write the requests and pictures that :func:`kneekit.labels` would send to a model, and send nothing.

    It needs no key, no endpoint and no ``openai`` package. The files are no more readable than the table of reports.

    Args:
        studies: As for ``labels``.
        folder: A new or empty folder, or that of an earlier dry run, which is replaced.
        out: The table that ``labels`` would write. It is not written; the answers in its journal need no request.
        sides: As for ``labels``.
        progress: Called with a task's name, the steps done and their total.
        **options: Those of ``labels``, with ``reader="llm"`` or ``images``.

    Returns:
        The numbers of ``requests`` and ``pictures``, an estimate of the ``input_tokens``, and ``notices`` about what
        would not be sent.

    Example:
        >>> kneekit.labels_dry_run("train.csv", "preview", images="cache", preset="whole").input_tokens
    """
    reader = table_reader(options, others=ReaderOptions.__annotations__)
    choice = ReaderChoice.of(options, out, dry_run=True)
    assert choice.llm is not None
    check_output(folder, [studies, sides, *choice.inputs], folder=True)
    check_dry_run_folder(Path(folder))
    reports, cuts, about_the_table = (read_studies_to_label if choice.images else read_report_table)(reader, studies)
    scanned = {} if sides is None else read_sides(reader, sides, reports)
    answered = set() if choice.journal is None else answered_requests(choice.journal)
    if choice.images is None:
        calls, notices = plan_report_questions(reports, scanned, choice, cuts, answered, progress)
    else:
        plan = plan_studies(reports, scanned, choice, cuts, progress)
        calls, notices = plan.calls, plan.all_notices
    mode = widest_mode([studies])
    result = write_dry_run(
        Path(folder), calls, choice.llm, answered=answered, id_column=reader.id_column, mode=mode, progress=progress
    )
    return replace(result, notices=(*about_the_table, *notices))
