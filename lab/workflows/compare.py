"""``kneekit lab compare``: whether one label table, or one training run, is better than another."""

from typing import Unpack

from kneekit.findings import BLANK_SCORE
from kneekit.tables.labels import LabelsLike
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions
from lab.comparison.aligned import align_tables
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.pairs import compare_tables
from lab.comparison.results import Comparison
from lab.comparison.worklist import read_worklist
from lab.inputs.given import Tables, given_table, given_tables, reader_for


def compare(
    tables: Tables,
    truth: LabelsLike,
    *,
    worklist: TableLike | None = None,
    blank_score: float = BLANK_SCORE,
    patient_column: str | None = None,
    resamples: int = 2000,
    seed: int = 0,
    **options: Unpack[LabelOptions],
) -> Comparison:
    """Compare every pair of label tables by their AUCs on the annotated studies.

    A table of graded scores gets a higher AUC than its own cut to 0 and 1. So if one table has fewer levels than the
    other, the finer one is also cut to those levels, and the verdict rests on that like-for-like difference.

    Args:
        tables: Two or more label tables, as a list or by name. Each is a file, a DataFrame, a ``LabelTable``, or a
            package, which stands for its out-of-fold predictions.
        truth: The annotations, such as ``train.csv``, as a file, a DataFrame or a ``LabelTable``.
        worklist: A list from :func:`lab.plan`, filled in, as a file or a DataFrame. The verdicts then rest on the
            prediction-powered interval.
        blank_score: The score of a table's blank cell, of a failed study's row, and of a row that it lacks.
        patient_column: The truth's column of patients, if it has no usual name such as ``PatientID``.
        resamples: How many times the bootstrap resamples the patients.
        seed: The seed of the bootstrap.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what blanks and grades mean in the truth, or in a table that they name.

    Returns:
        The AUCs of the ``tables`` by name, the ``pairs`` with their gaps and verdicts, and the ``notices``.

    Example:
        >>> lab.compare({"rules": "rules.csv", "llm": frame}, "train.csv").pairs[0].verdict
    """
    given, annotations = given_tables(tables), given_table(truth, "the truth")
    lists = [] if worklist is None else [given_table(worklist, "the worklist")]
    reader = reader_for([*given, annotations, *lists], **options)
    aligned = align_tables(given, annotations, reader, blank_score, patient_column)
    filled = read_worklist(lists[0], aligned, reader) if lists else None
    return compare_tables(aligned, filled, PairedBootstrap(resamples, seed))
