"""``kneekit lab fuse``: one table from several sources."""

from typing import Unpack, get_args

from kneekit.errors import check_choice
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.tables.reader import LabelOptions
from lab.fusion.fused import Fused, Method, fuse_votes, write_fused
from lab.fusion.source_votes import read_votes
from lab.inputs.given import Tables, given_tables, input_files, reader_for


def fuse(
    tables: Tables, out: PathLike | None = None, *, method: Method = "mean", **options: Unpack[LabelOptions]
) -> Fused:
    """Fuse label tables into a label table, or one long table into a row for each item and finding.

    Args:
        tables: Two or more label tables, as a list or by name, or one long ``item,source,label`` table. Each is a
            file, a DataFrame, a ``LabelTable``, or a package, which stands for its out-of-fold predictions.
        out: The table to write, if any.
        method: ``"mean"``, ``"majority"``, or ``"dawid-skene"``, which learns whom to trust but is misled by sources
            that share their errors.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what the label tables' blanks and grades mean, for all of them or, as in
            ``grades=["c.csv:0=0,1=0,2=1,3=1"]``, for one.

    Returns:
        The ``probabilities`` by finding, the ``labels`` as a ``LabelTable`` if the sources were label tables, the
        sources' ``rates`` if the method fits them, and the ``notices``.

    Example:
        >>> lab.fuse(["a.csv", "b.csv", "c.csv"], "fused.csv", method="dawid-skene").rates["a.csv"]["ACL"].fpr
    """
    check_choice("method", method, get_args(Method))
    given = given_tables(tables)
    if out is not None:
        check_output(out, input_files(given))
    votes = read_votes(given, reader_for(given, **options))
    fused = fuse_votes(votes, method)
    if out is not None:
        fused.notices.extend(write_fused(out, fused, votes, input_files(given)))
    return fused
