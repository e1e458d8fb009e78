"""``kneekit blend``: one table from several label tables, out-of-fold predictions or submissions."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, get_args

import pandas as pd
from pydantic import JsonValue

from kneekit.errors import TableError, check_choice, did_you_mean, some_ids, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_output
from kneekit.files.sidecar import Sidecar, inherited_marks
from kneekit.findings import FINDINGS
from kneekit.models.runs import table_or_out_of_fold
from kneekit.notices import Code, Notice
from kneekit.scoring.label_files import as_labels, save_labels
from kneekit.scoring.labels import LabelTable
from kneekit.scoring.ranks import Combine, as_ranks, filled_in, holds_ranks, weighted_mean

Weight: TypeAlias = float | Mapping[str, float]
"""One number, or numbers by finding, with ``"*"`` for the findings that are not named (default 1)."""


def blend(
    inputs: Sequence[PathLike],
    out: PathLike | None = None,
    *,
    weights: Sequence[Weight] | None = None,
    combine: Combine = "probability",
    encoding: str | None = None,
) -> LabelTable:
    """The weighted mean of the inputs that have an opinion on each cell. A package stands for its out-of-fold table.

    Predictions for studies that their own model was trained on are refused: they repeat the labels, not the images.
    """
    check_choice("combine", combine, get_args(Combine))
    if len(inputs) < 2 or (weights and len(weights) != len(inputs)):
        raise TableError(
            f"There are {len(inputs)} inputs and {len(weights or ())} weights. "
            "Give two or more, with one weight each or none."
        )
    if not all(isinstance(given, str | os.PathLike) for given in inputs):
        raise TableError("A blend records its inputs' files. Save each table with write_labels, and give its path.")
    if out is not None:
        check_output(out, inputs)
    paths = [table_or_out_of_fold(given) for given in inputs]
    tables = [as_labels(path, encoding) for path in paths]
    by_finding = [_by_finding(weight) for weight in weights or [1.0] * len(inputs)]
    if unweighted := [finding for finding in FINDINGS if not any(own[finding] for own in by_finding)]:
        raise TableError(f"Every weight for {some_of(unweighted)} is 0. Raise one.")
    for path, table in zip(paths, tables, strict=True):
        _check(path, table, tables[0], combine)

    opinions = [table.without_fillers() for table in tables]
    scores = weighted_mean([as_ranks(own) for own in opinions] if combine == "rank" else opinions, by_finding)
    confidence = None
    if combine == "probability" and any(table.confidence is not None for table in tables):
        each = [
            (1.0 if t.confidence is None else t.confidence) + 0 * own for t, own in zip(tables, opinions, strict=True)
        ]
        confidence = weighted_mean(each, by_finding)
    sidecar = Sidecar(
        made_by="blend",
        values="ranks" if combine == "rank" else "probabilities",
        settings={"combine": combine, "inputs": list(map(_record, paths, tables, by_finding))},
        unscored=list(scores.index[scores.isna().all(axis=1)]),
        unscored_findings=list(scores.columns[scores.isna().all()]),
        notices=[*(notice for table in tables for notice in table.notices), *_gaps(paths, opinions, scores)],
        **inherited_marks(table.sidecar for table in tables),
    )
    blended = LabelTable(
        filled_in(scores) if all(map(_is_complete_prediction, tables)) else scores, confidence, None, sidecar
    )
    if out is not None:
        sidecar.notices += save_labels(out, blended, sources=paths)
    return blended


def _is_complete_prediction(table: LabelTable) -> bool:
    """Only such a table can be a submission, and a blend of submissions must be complete too."""
    return bool(table.sidecar and table.sidecar.holds_predictions and table.scores.notna().all(axis=None))


def _in_sample(path: Path, uids: Sequence[str]) -> TableError:
    return TableError(
        f"{path}: predicts {len(uids)} studies that its model was trained on, such as {uids[0]}. "
        "Blend out-of-fold predictions: give a package that was trained with --fold all."
    )


def _by_finding(weight: Weight) -> pd.Series:
    named = dict(weight) if isinstance(weight, Mapping) else {"*": weight}
    for name, value in named.items():
        if name != "*" and name not in FINDINGS:
            raise TableError(f"A weight names '{name}', which is no finding.{did_you_mean(name, FINDINGS)}")
        if not 0 <= value < math.inf:
            raise TableError(f"A weight is {value}. Give a number from 0 up.")
    return pd.Series({finding: named.get(finding, named.get("*", 1.0)) for finding in FINDINGS}, dtype=float)


def _check(path: Path, table: LabelTable, first: LabelTable, combine: Combine) -> None:
    if table.in_sample:
        raise _in_sample(path, table.in_sample)
    if combine == "probability" and holds_ranks(table):
        raise TableError(f"{path}: holds ranks, which cannot be averaged with probabilities. Pass --combine rank.")
    own, others = set(table.uids), set(first.uids)
    if own.isdisjoint(others) or (combine == "rank" and own != others):
        raise TableError(
            f"{path}: differs from the first input in {len(own ^ others)} studies, "
            f"such as {some_ids([min(own ^ others)])}. Give tables of the same studies."
        )


def _record(path: Path, table: LabelTable, weights: pd.Series) -> JsonValue:
    return {
        "sha256": sha256_of(path),
        "made_by": table.sidecar.made_by if table.sidecar else None,
        "weights": {finding: float(weights[finding]) for finding in FINDINGS},
    }


def _gaps(paths: Sequence[Path], opinions: Sequence[pd.DataFrame], scores: pd.DataFrame) -> Iterator[Notice]:
    for number, (path, own) in enumerate(zip(paths, opinions, strict=True), 1):
        if missing := len(scores) - len(own.dropna(how="all")):
            detail = f"has no opinion on {missing} of the {len(scores)} studies, which the other inputs decide"
            yield Notice(Code.PARTIAL_INPUT, detail, f"input {number}", private=str(path))
