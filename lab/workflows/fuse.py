"""``kneekit lab fuse``: one table from several sources."""

from collections.abc import Sequence
from typing import Unpack, get_args

from kneekit.arguments import as_list
from kneekit.errors import check_choice
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.tables.labels import LabelsLike
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions
from lab.errors import LabError
from lab.fusion.fused import Fused, fuse_votes, write_fused
from lab.fusion.methods import Method
from lab.inputs.given import Tables
from lab.inputs.sheet import SheetLayout
from lab.workflows.votes import VoteInputs


def fuse(
    tables: Tables,
    out: PathLike | None = None,
    *,
    method: Method = "auto",
    label_table: bool = False,
    truth: LabelsLike | None = None,
    folds: TableLike | None = None,
    patient_column: str | None = None,
    sources: str | Sequence[str] = (),
    source_column: str | None = None,
    **options: Unpack[LabelOptions],
) -> Fused:
    """Combine several sources' labels: label tables into one, or a long table into a row for each item and finding.

    Args:
        tables: Two or more label tables, as a list or by name, or one long ``item,source,label`` table. Each is a
            file, a DataFrame, a ``LabelTable``, or a package, which stands for its out-of-fold predictions.
        out: The table to write, if any.
        method: ``"auto"`` chooses among the others. ``"mean"`` and ``"majority"`` trust all sources alike. ``"bwa"``
            and ``"dawid-skene"`` learn whom to trust from the votes, and are misled by sources that share errors.
            ``"stack"`` learns it from ``truth``.
        label_table: Make a label table, which can be trained on, from a long table of yes-or-no labels. Other
            sources always give one.
        truth: Annotations of some of the studies, such as ``train.csv``. Beside a long table, it may have the columns
            ``item``, ``truth`` and, if there are several, ``finding``.
        folds: A table of folds, as ``kneekit split`` writes. The annotations of its test set are not used.
        patient_column: The truth's column of patients, if it has no usual name such as ``PatientID``.
        sources: For one table with a column for each source, those columns. ``findings`` names their one finding.
        source_column: For one table with a row for each study and source, the column that names the source.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what blanks and grades mean in the truth or, without one, in all the label tables. They
            can name one table, as in ``grades=["c.csv:0=0,1=0,2=1,3=1"]``.

    Returns:
        The ``method`` that was used and the ``reason`` for it, the ``probabilities`` by finding, the ``labels`` as a
        ``LabelTable`` unless the result is a long table, and the ``notices``. Dawid-Skene adds the sources' ``rates``,
        ``bwa`` their ``weights``, and the stack its cross-validated ``gain``.

    Example:
        >>> fused = lab.fuse(["a.csv", "b.csv", "c.csv"], "fused.csv", truth="train.csv")
        >>> fused.method, fused.reason
    """
    check_choice("method", method, get_args(Method))
    if method == "stack" and truth is None:
        raise LabError("The stack learns from annotated studies. Give them with --truth, or choose another --method.")
    inputs = VoteInputs.of(tables, truth, folds, patient_column, SheetLayout(as_list(sources), source_column))
    if out is not None:
        check_output(out, inputs.files)
    votes, annotations = inputs.read(options)
    fused = fuse_votes(votes, method, annotations, as_label_table=label_table)
    if out is not None:
        fused.notices.extend(write_fused(out, fused, votes, inputs.files))
    return fused
