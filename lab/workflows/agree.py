"""``kneekit lab agree``: which source is weak, how far the sources agree, and where they do not."""

from collections.abc import Sequence
from typing import Unpack

from kneekit.arguments import as_list
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.tables.labels import LabelsLike
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions
from lab.fusion.agreement import Agreement, measure_agreement, write_disagreements
from lab.inputs.given import Tables
from lab.inputs.sheet import SheetLayout
from lab.workflows.votes import VoteInputs


def agree(
    tables: Tables,
    out: PathLike | None = None,
    *,
    truth: LabelsLike | None = None,
    folds: TableLike | None = None,
    patient_column: str | None = None,
    sources: str | Sequence[str] = (),
    source_column: str | None = None,
    order: str | Sequence[str] = (),
    **options: Unpack[LabelOptions],
) -> Agreement:
    """Find the weakest source, measure how far the sources agree, and list their disagreements.

    A score above 0.5 is positive. A blank, a silent cell and a score of 0.5 are left out.

    Args:
        tables: Two or more label tables, as a list or by name, or one long ``item,source,label`` table. Each is a
            file, a DataFrame, a ``LabelTable``, or a package, which stands for its out-of-fold predictions.
        out: The table of disagreements to write, if any.
        truth: Annotations of some of the studies, as for :func:`lab.fuse`. Each source's sensitivity and specificity
            are counted against them. Without them, those are estimated from the votes where that is possible.
        folds: A table of folds, as ``kneekit split`` writes. The annotations of its test set are not used.
        patient_column: The truth's column of patients, if it has no usual name such as ``PatientID``.
        sources: For one table with a column for each source, those columns. ``findings`` names their one finding.
        source_column: For one table with a row for each study and source, the column that names the source.
        order: A long table's named classes from the lowest to the highest, as a list or with commas between them.
            Weighted kappa needs an order, and classes that are numbers have one already.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what blanks and grades mean in the truth or, without one, in all the label tables. They
            can name one table, as in ``grades=["c.csv:0=0,1=0,2=1,3=1"]``.

    Returns:
        The name of the ``weakest`` source, and every source's ``accuracy``. By finding, Krippendorff's ``alpha``, the
        mean ``kappa`` and the kappas of all ``pairs`` of sources. Then the ``disagreements`` and the ``notices``.

    Example:
        >>> result = lab.agree({"rules": "rules.csv", "llm": frame}, truth="train.csv")
        >>> result.weakest, result.accuracy.sources["rules"].overall.sensitivity
    """
    inputs = VoteInputs.of(tables, truth, folds, patient_column, SheetLayout(as_list(sources), source_column))
    if out is not None:
        check_output(out, inputs.files)
    votes, annotations = inputs.read(options, order.split(",") if isinstance(order, str) else order)
    result = measure_agreement(votes, annotations)
    if out is not None:
        result.notices.extend(write_disagreements(out, result, votes, inputs.sources, inputs.files))
    return result
