"""``kneekit blend``: one table from several label tables, out-of-fold predictions or submissions."""

import os
from collections.abc import Sequence
from typing import Unpack, get_args

import pandas as pd
from pydantic import JsonValue

from kneekit.errors import TableError, check_choice
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_output
from kneekit.packages.runs import table_or_out_of_fold
from kneekit.scoring.blending import Weight, blend_tables, weights_by_finding
from kneekit.scoring.ranks import Combine
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.reader import LabelOptions, TableReader


def blend(
    inputs: Sequence[LabelsLike],
    out: PathLike | None = None,
    *,
    weights: Sequence[Weight] | None = None,
    combine: Combine = "probability",
    **options: Unpack[LabelOptions],
) -> LabelTable:
    """Average several tables of labels or predictions into one.

    Each cell is the weighted mean of the inputs in which it is not blank. A cell that a person answered, through
    ``labels --corrections``, keeps their answer. Predictions for a model's own training studies are refused, because
    they only repeat the labels.

    Args:
        inputs: Two or more files, DataFrames or packages. A package stands for its out-of-fold predictions: those that
            each of its models made for the studies that it was not trained on.
        out: The table to write, if any.
        weights: One for each input: a number, or a dict by finding in which ``"*"`` stands for the other findings.
        combine: ``"probability"`` averages the scores. ``"rank"`` averages their ranks among the studies, which suits a
            submission and cannot be trained on.
        **options: ``findings``, ``id_column``, ``encoding``, ``blank``, ``grades`` and ``empty_rows`` say how to read
            the tables, as the command's options of those names do.

    Returns:
        The blended table. Its notices are in ``.sidecar.notices``.

    Example:
        >>> kneekit.blend(["labels.csv", "folds"], "blended.csv", weights=[1, {"*": 1, "Synovitis": 3}])
    """
    check_choice("combine", combine, get_args(Combine))
    if len(inputs) < 2 or (weights and len(weights) != len(inputs)):
        raise TableError(
            f"There are {len(inputs)} inputs and {len(weights or ())} weights. Give two or more inputs, and either "
            "one --weight for each or none at all."
        )
    sources = [table_or_out_of_fold(given) for given in inputs]
    if out is not None:
        check_output(out, [*inputs, *sources])
    reader = TableReader.for_tables(sources, **options)
    tables = [reader.labels(source) for source in sources]
    reader.check_named_findings(table.scores for table in tables)
    by_finding = weights_by_finding(weights or [1.0] * len(inputs), reader.findings)
    names = [name_of(source, f"Input {number}") for number, source in enumerate(sources, 1)]
    refuse_lost_zeros(*((name, table.uids) for name, table in zip(names, tables, strict=True)))

    blended = blend_tables(tables, names, by_finding, combine)
    assert blended.sidecar is not None
    blended.sidecar.settings = {"combine": combine, "inputs": list(map(_record, sources, tables, by_finding))}
    if out is not None:
        blended.sidecar.notices += save_labels(out, blended, id_column=blended.id_column, sources=sources)
    return blended


def _record(source: LabelsLike, table: LabelTable, weights: pd.Series) -> JsonValue:
    """A file is known by its checksum, since its name could name a person."""
    return {
        "sha256": sha256_of(source) if isinstance(source, str | os.PathLike) else None,
        "made_by": table.sidecar.made_by if table.sidecar else None,
        "weights": {str(finding): float(weight) for finding, weight in weights.items()},
    }
