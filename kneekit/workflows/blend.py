"""``kneekit blend``: one table from several label tables, out-of-fold predictions or submissions."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, get_args

import pandas as pd
from pydantic import JsonValue

from kneekit.errors import PackageError, TableError, check_choice, did_you_mean, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_output
from kneekit.files.sidecar import Sidecar, sidecar_problems
from kneekit.findings import FINDINGS
from kneekit.models.manifest import OUT_OF_FOLD, read_members, uid_hash
from kneekit.notices import Code, Notice
from kneekit.scoring.label_files import as_labels, read_labels, write_labels
from kneekit.scoring.labels import LabelTable
from kneekit.scoring.ranks import Combine, as_ranks, holds_ranks, weighted_mean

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
    paths = [_table_of(Path(given)) for given in inputs]
    tables = [as_labels(path, encoding) for path in paths]
    by_finding = [_by_finding(weight) for weight in weights or [1.0] * len(inputs)]
    if unweighted := [finding for finding in FINDINGS if not any(own[finding] for own in by_finding)]:
        raise TableError(f"Every weight for {some_of(unweighted)} is 0. Raise one.")
    for path, table in zip(paths, tables, strict=True):
        _check(path, table, tables[0], combine)

    opinions = [table.without_fillers() for table in tables]
    scores = weighted_mean([as_ranks(own) for own in opinions] if combine == "rank" else opinions, by_finding)
    confidence = None
    if combine == "rank":
        scores = scores.fillna(scores.median())
    elif any(table.confidence is not None for table in tables):
        each = [
            (1.0 if t.confidence is None else t.confidence) + 0 * own for t, own in zip(tables, opinions, strict=True)
        ]
        confidence = weighted_mean(each, by_finding)
    sidecar = Sidecar(
        made_by="blend",
        values="ranks" if combine == "rank" else "probabilities",
        settings={"combine": combine, "inputs": list(map(_record, paths, tables, by_finding))},
        holds_predictions=any(table.sidecar is not None and table.sidecar.holds_predictions for table in tables),
        notices=[*(notice for table in tables for notice in table.notices), *_gaps(paths, opinions, scores)],
    )
    blended = LabelTable(scores, confidence, sidecar=sidecar)
    if out is not None:
        write_labels(out, blended)
    return blended


def _table_of(path: Path) -> Path:
    if not path.is_dir():
        return path
    members = read_members(path)
    if not (path / OUT_OF_FOLD).is_file():
        why = "no member held anything out" if all(m.fold is None for m in members) else f"its {OUT_OF_FOLD} is gone"
        raise TableError(f"{path}: has no out-of-fold predictions, as {why}. Train it with --fold all.")
    for problem in sidecar_problems(path / OUT_OF_FOLD):
        raise PackageError(f"{problem}. Restore the package from a copy, or train again.")
    trained_on_by_all = set.intersection(*(set(member.trained_on) for member in members))
    if seen := [uid for uid in read_labels(path / OUT_OF_FOLD).uids if uid_hash(uid) in trained_on_by_all]:
        raise _in_sample(path, seen)
    return path / OUT_OF_FOLD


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
    if table.sidecar is not None and table.sidecar.in_sample:
        raise _in_sample(path, table.sidecar.in_sample)
    if combine == "probability" and holds_ranks(table):
        raise TableError(f"{path}: holds ranks, which cannot be averaged with probabilities. Pass --combine rank.")
    own, others = set(table.uids), set(first.uids)
    if own.isdisjoint(others) or (combine == "rank" and own != others):
        raise TableError(
            f"{path}: differs from the first input in {len(own ^ others)} studies, "
            f"such as {min(own ^ others)}. Give tables of the same studies."
        )


def _record(path: Path, table: LabelTable, weights: pd.Series) -> JsonValue:
    return {
        "file": path.name,
        "sha256": sha256_of(path),
        "made_by": table.sidecar.made_by if table.sidecar else None,
        "weights": {finding: float(weights[finding]) for finding in FINDINGS},
    }


def _gaps(paths: Sequence[Path], opinions: Sequence[pd.DataFrame], scores: pd.DataFrame) -> Iterator[Notice]:
    for path, own in zip(paths, opinions, strict=True):
        if missing := len(scores) - len(own.dropna(how="all")):
            detail = f"has no opinion on {missing} of the {len(scores)} studies, which the other inputs decide"
            yield Notice(Code.PARTIAL_INPUT, detail, path.name)
