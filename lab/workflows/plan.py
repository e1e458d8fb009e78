"""``kneekit lab plan``: the cells whose annotation would best settle a comparison."""

from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import BLANK_SCORE
from kneekit.tables.labels import LabelsLike
from kneekit.tables.reader import LabelOptions
from lab.comparison.aligned import align_tables
from lab.comparison.annotation_plan import AnnotationPlan, draw_cells, summarise_plan
from lab.comparison.worklist import write_worklist
from lab.inputs.given import Tables, given_table, given_tables, input_files, reader_for


def plan(
    tables: Tables,
    truth: LabelsLike,
    out: PathLike,
    *,
    budget: int,
    blank_score: float = BLANK_SCORE,
    patient_column: str | None = None,
    seed: int = 0,
    **options: Unpack[LabelOptions],
) -> AnnotationPlan:
    """Draw (study, finding) cells to annotate, and write them as a list to fill in and give to :func:`lab.compare`.

    Args:
        tables: Two or more label tables, as a list or by name. Each is a file, a DataFrame, a ``LabelTable``, or a
            package, which stands for its out-of-fold predictions.
        truth: The annotations, such as ``train.csv``, as a file, a DataFrame or a ``LabelTable``.
        out: The worklist to write.
        budget: How many cells can be annotated, from 10.
        blank_score: The score of a table's blank cell, as in :func:`lab.compare`.
        patient_column: The truth's column of patients, if it has no usual name such as ``PatientID``.
        seed: The seed of the random draw.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what blanks and grades mean in the truth, or in a table that they name.

    Returns:
        The number of ``cells``, also ``by_finding``; how many ``studies`` must be opened; for all ``pairs`` of tables,
        the interval's half-width now and once the list is filled in; and the ``notices``.

    Example:
        >>> lab.plan(["rules.csv", "llm.csv"], "train.csv", "worklist.csv", budget=696).studies
    """
    given, annotations = given_tables(tables), given_table(truth, "the truth")
    inputs = input_files([*given, annotations])
    check_output(out, inputs)
    aligned = align_tables(
        given, annotations, reader_for([*given, annotations], **options), blank_score, patient_column
    )
    planner, intervals = draw_cells(aligned, budget, seed)
    notices = aligned.notices + write_worklist(out, aligned, planner, inputs)
    return summarise_plan(aligned, planner, intervals, notices)
