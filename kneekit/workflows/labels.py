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
from kneekit.reviewing.corrections import ReviewAnswers
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable, as_tables, name_of
from kneekit.tables.parsing import DATAFRAME, TableLike
from kneekit.tables.reader import ReportOptions
from kneekit.vision.reader import label_from_images
from kneekit.vision.sources import read_studies_to_label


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
    """Turn radiology reports into labels: a score, a confidence and a state for each study and finding.

    A report that is empty, garbled, in an unknown language, about the other knee or about none of the findings gets a
    blank row and the status ``degraded``. A report that was cut short is ``degraded`` too, and only the findings that
    it does not mention are blank. If no report can be read, :class:`~kneekit.reports.ReportError` is raised.

    Args:
        studies: A file or a DataFrame. Only its ids and reports are read, so annotations never reach the result.
        out: The table to write, if any.
        sides: A table with each study's knee in a ``side`` column, such as ``scan`` writes. It decides which part of a
            report on both knees is read.
        corrections: One or more tables of a person's answers, from ``review``. They take the place of the reader's.
        progress: Called with a task's name, the steps done and the steps in all.
        **options: The other options of ``kneekit labels``.

            - ``id_column``, ``report_column`` and ``encoding`` say how to read the tables.
            - ``lexicons`` are TOML files of further words for the built-in reader, and ``scores`` is one that replaces
              its rules for scoring.
            - ``extractor`` is your own reader, as a function of a report's text or as ``"module:function"``.
            - ``findings`` names the findings to write columns for.
            - ``reader="llm"`` sends the reports to the language model ``model`` on the server ``endpoint``.
              ``key_env``, ``concurrency``, ``timeout``, ``retries``, ``proxy`` and ``request`` say how. The model's
              evidence is written beside ``out``, as in ``labels.evidence.csv``.
            - ``journal`` is the file in which the model's answers are saved, so that none is asked for twice. By
              default it lies beside ``out``.
            - ``definitions`` is a TOML file that defines your own findings for the model.
            - ``images`` is a cache whose slices are sent with each report. ``preset`` sends 24 of them (``"cheap"``) or
              all (``"whole"``), and ``logit_scale`` multiplies the log-odds of the answers.

    Returns:
        The label table. Its ``.sidecar`` has each study's ``status``, and the ``notices``.

    Example:
        >>> kneekit.labels("train.csv", "labels.csv").scores["ACL"].mean()
        >>> kneekit.labels(frame, id_column="Case", extractor=lambda text: {"PCL": "PCL tear" in text or None})
    """
    reader = table_reader(options, others=ReaderOptions.__annotations__)
    choice = replace(ReaderChoice.of(options, out), journal_mode=widest_mode([studies]))
    answer_tables: list[TableLike] = as_tables(corrections)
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
