"""``kneekit lab agree``: how far sources agree, and where they do not. No truth is needed."""

from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.tables.reader import LabelOptions
from lab.fusion.agreement import Agreement, measure_agreement, write_disagreements
from lab.fusion.source_votes import read_votes
from lab.inputs.given import Tables, given_tables, input_files, reader_for


def agree(tables: Tables, out: PathLike | None = None, **options: Unpack[LabelOptions]) -> Agreement:
    """Measure Cohen's kappa between sources for each finding, and list their disagreements.

    A score above 0.5 is positive, and a blank or silent cell is left out.

    Args:
        tables: Two or more label tables, as a list or by name, or one long ``item,source,label`` table. Each is a
            file, a DataFrame, a ``LabelTable``, or a package, which stands for its out-of-fold predictions.
        out: The table of disagreements to write, if any.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables. ``blank``, ``grades`` and
            ``empty_rows`` say what the label tables' blanks and grades mean, for all of them or, as in
            ``grades=["c.csv:0=0,1=0,2=1,3=1"]``, for one.

    Returns:
        Each finding's mean ``kappa``, that of all ``pairs`` of sources, the ``disagreements`` and the ``notices``.

    Example:
        >>> lab.agree({"rules": "rules.csv", "llm": frame}, findings=["PCL"]).kappa["PCL"]
    """
    given = given_tables(tables)
    if out is not None:
        check_output(out, input_files(given))
    votes = read_votes(given, reader_for(given, **options))
    result = measure_agreement(votes)
    if out is not None:
        result.notices.extend(write_disagreements(out, result, votes, given))
    return result
