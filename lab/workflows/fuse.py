"""``kneekit lab fuse``: one table from several sources."""

from typing import Unpack, get_args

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
from lab.workflows.votes import VoteInputs


def fuse(
    tables: Tables,
    out: PathLike | None = None,
    *,
    method: Method = "auto",
    truth: LabelsLike | None = None,
    folds: TableLike | None = None,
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
        truth: Annotations of some of the studies, such as ``train.csv``. Beside a long table, it may have the columns
            ``item``, ``truth`` and, if there are several, ``finding``.
        folds: A table of folds, as ``kneekit split`` writes. The annotations of its test set are not used.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what blanks and grades mean in the truth or, without one, in all the label tables. They
            can name one table, as in ``grades=["c.csv:0=0,1=0,2=1,3=1"]``.

    Returns:
        The ``method`` that was used and the ``reason`` for it, the ``probabilities`` by finding, the ``labels`` as a
        ``LabelTable`` if the sources were label tables, and the ``notices``. Dawid-Skene adds the sources' ``rates``,
        ``bwa`` their ``weights``, and the stack its cross-validated ``gain``.

    Example:
        >>> fused = lab.fuse(["a.csv", "b.csv", "c.csv"], "fused.csv", truth="train.csv")
        >>> fused.method, fused.reason
    """
    check_choice("method", method, get_args(Method))
    if method == "stack" and truth is None:
        raise LabError("The stack learns from annotated studies. Give them with --truth, or choose another --method.")
    inputs = VoteInputs.of(tables, truth, folds)
    if out is not None:
        check_output(out, inputs.files)
    votes, annotations = inputs.read(options)
    fused = fuse_votes(votes, method, annotations)
    if out is not None:
        fused.notices.extend(write_fused(out, fused, votes, inputs.files))
    return fused
