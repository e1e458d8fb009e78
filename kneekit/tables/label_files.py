"""Reading and writing one label table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from kneekit.files.atomic import PathLike, write_together
from kneekit.files.outputs import sidecar_path
from kneekit.findings import STUDY_UID
from kneekit.notices import Notice
from kneekit.tables.csv_writer import format_table
from kneekit.tables.edits import record
from kneekit.tables.label_columns import CONFIDENCE_SUFFIX, STATE_SUFFIX
from kneekit.tables.labels import LabelsLike, LabelTable
from kneekit.tables.outputs import write_table_output
from kneekit.tables.reader import LabelOptions, TableReader
from kneekit.tables.sidecar import Sidecar, read_sidecar, sidecar_bytes


def read_labels(source: LabelsLike, **options: Unpack[LabelOptions]) -> LabelTable:
    """Read a label table, such as labels, predictions or annotations, with the marks in its sidecar.

    Args:
        source: A file, or a DataFrame whose ids are a column or its index.
        **options: ``findings``, ``id_column``, ``encoding``, ``blank``, ``grades`` and ``empty_rows``, as the
            commands' options of those names.

    Returns:
        The table. Its ``scores`` is a DataFrame with a row a study and a column a finding, NaN where it has no opinion.

    Example:
        >>> kneekit.read_labels("mine.xlsx", findings=["PCL"], id_column="Case").scores["PCL"].mean()
    """
    reader = TableReader.for_tables([source], **options)
    labels = reader.labels(source)
    reader.check_named_findings([labels.scores])
    return labels


def write_labels(path: PathLike, labels: LabelTable | pd.DataFrame, *, id_column: str = STUDY_UID) -> None:
    """Save a table of your own, as ``DataFrame.to_csv`` would: the scores, then any confidences and states.

    Its sidecar, if it has one, is saved beside it. The file counts as yours, so no command will replace it.

    Args:
        path: The CSV file to write.
        labels: A table from :func:`read_labels`, or a DataFrame. Every column of it but the ids is a finding.
        id_column: The header of the studies' column.

    Example:
        >>> kneekit.write_labels("half.csv", kneekit.read_labels("labels.csv").scores.head(100))
    """
    if isinstance(labels, pd.DataFrame):
        others = {id_column, STUDY_UID}
        names = [name for name in map(str, labels) if not name.endswith((CONFIDENCE_SUFFIX, STATE_SUFFIX))]
        findings = [name for name in names if name not in others]
        labels = TableReader.for_tables(findings=findings, id_column=id_column).labels(labels)
    table = Path(path)
    sidecar = labels.sidecar or read_sidecar(table)  # scores that are taken out, changed and put back keep their marks
    if sidecar is not None and tuple(sidecar.findings) != labels.findings:
        sidecar = sidecar.model_copy(update={"findings": list(labels.findings), "written": record(labels)})
    files = {} if sidecar is None else {sidecar_path(table): sidecar_bytes(sidecar, None)}
    write_together(files | {table: format_table(*_cells(labels, id_column)).encode()})


def save_labels(
    path: PathLike, labels: LabelTable, *, id_column: str = STUDY_UID, sources: Iterable[object] = ()
) -> list[Notice]:
    """Write a command's label table with its sidecar, by the rule for outputs. Returns that rule's notices."""
    return write_table_output(path, *as_output(labels, id_column), sources=sources)


def as_output(labels: LabelTable, id_column: str = STUDY_UID) -> tuple[list[str], Iterable[Sequence[object]], Sidecar]:
    """The header, the rows and the sidecar that a command writes."""
    columns = {"findings": list(labels.findings), "id_column": id_column, "written": record(labels)}
    return *_cells(labels, id_column), (labels.sidecar or Sidecar(made_by="kneekit")).model_copy(update=columns)


def _cells(labels: LabelTable, id_column: str) -> tuple[list[str], Iterable[Sequence[object]]]:
    parts = {"": labels.scores, CONFIDENCE_SUFFIX: labels.confidence, STATE_SUFFIX: labels.states}
    frame = pd.concat([part.add_suffix(suffix) for suffix, part in parts.items() if part is not None], axis=1)
    return [id_column, *frame.columns], frame.itertuples(name=None)
