"""Turning a table of reports into a label table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, widest_mode
from kneekit.progress import Progress, no_progress
from kneekit.reports.choice import ReaderChoice, ReaderOptions, check_journal_is_apart
from kneekit.reports.labelling import check_some_were_read, label_from_reports, with_lacking_sides_named
from kneekit.reports.llm.evidence import evidence_path, save_evidence
from kneekit.reports.sources import read_report_table, read_sides, table_reader
from kneekit.reviewing.corrections import ReviewAnswers, correction_tables
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable, name_of
from kneekit.tables.parsing import DATAFRAME, TableLike
from kneekit.tables.reader import ReportOptions
from kneekit.vision.reader import label_from_images
from kneekit.vision.sources import read_studies_to_label

__all__ = ["labels"]


class LabelsOptions(ReportOptions, ReaderOptions, total=False):
    """How to read the tables, and who reads the reports."""


def labels(
    studies: TableLike,
    out: PathLike | None = None,
    *,
    sides: TableLike | None = None,
    corrections: TableLike | Sequence[TableLike] = (),
    progress: Progress = no_progress,
    **options: Unpack[LabelsOptions],
) -> LabelTable:
    """Read each report in a table into a score, a confidence and a state for each finding.

    A report that is empty, garbled, in an unknown language, on the other knee or on none of the findings has a blank
    row and the status ``degraded``. One that the export has cut is ``degraded`` too, and blank where it is silent.
    If no report can be read, :class:`~kneekit.reports.ReportError` is raised.

    Args:
        studies: A file or a DataFrame. Only its ids and reports are read, so annotations never reach the result.
        out: Where to write the table and its sidecar. With None, nothing is written.
        sides: A table with the id column and ``side``, such as the one that ``scan`` writes.
        corrections: One or more tables of a person's answers, from ``review``. They take the place of the reader's.
        progress: Called with a task's name, the reports done and their total.
        **options: The command's options. ``id_column``, ``report_column`` and ``encoding`` say how to read the tables.
            ``lexicons`` and ``scores`` are files that change the built-in reader. ``extractor`` is your own reader, as
            a function or as ``"module:function"``, and ``findings`` names the columns. ``reader="llm"`` sends the
            reports to ``model`` at ``endpoint``, with ``key_env``, ``concurrency``, ``timeout``, ``retries``, ``proxy``
            and ``request``, and keeps the answers in ``journal``, which lies beside ``out`` by default.
            ``definitions`` is a TOML file of the findings to ask it about. ``images`` is a cache, whose slices are
            then sent with each report, as ``preset`` (``"cheap"`` or ``"whole"``) says; ``logit_scale`` tempers the
            answers. A model's evidence is written beside ``out``, as in ``labels.evidence.csv``.

    Returns:
        The table. Its ``sidecar`` has each study's status, and the notices.

    Example:
        >>> kneekit.labels("train.csv", "labels.csv").scores["ACL"].mean()
        >>> kneekit.labels(frame, id_column="Case", extractor=lambda text: {"PCL": "PCL tear" in text or None})
    """
    reader = table_reader(options, others=ReaderOptions.__annotations__)
    choice = replace(ReaderChoice.of(options, out), journal_mode=widest_mode([studies]))
    answer_tables = correction_tables(corrections)
    _check_outputs(out, choice, [studies, sides, *answer_tables, *choice.inputs])
    reports, cuts, about_the_table = (read_studies_to_label if choice.images else read_report_table)(reader, studies)
    answers = ReviewAnswers.read(answer_tables, reader, reports, choice.columns if choice.llm else choice.findings)
    scanned = None if sides is None else read_sides(reader, sides, reports)
    label = label_from_images if choice.images else label_from_reports
    table, evidence = label(reports, scanned, choice, cuts=cuts, progress=progress)
    table = replace(table, id_column=reader.id_column)
    check_some_were_read(table, name_of(studies, DATAFRAME))
    table = answers.applied_to(table)
    if scanned is not None and choice.images is None:
        table = with_lacking_sides_named(table, scanned)
    about_the_output = [] if out is None else save_labels(out, table, id_column=reader.id_column, sources=[studies])
    if out is not None and evidence is not None:
        about_the_output += save_evidence(out, evidence, table, sources=[studies])
    return replace(table, notices=(*about_the_table, *about_the_output))


def _check_outputs(out: PathLike | None, choice: ReaderChoice, inputs: list[object]) -> None:
    if out is not None:
        check_output(out, inputs)
    if choice.journal is not None:
        if out is not None:
            check_journal_is_apart(choice.journal, out)
            check_output(evidence_path(out), inputs)
        check_output(choice.journal, inputs, appended=True)
