"""One table from several: the weighted mean of those that have an opinion on each cell."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from kneekit.errors import TableError, did_you_mean, some_ids, some_of
from kneekit.notices import Code, Notice
from kneekit.scoring.ranks import Combine, as_ranks, filled_in, holds_ranks, weighted_mean
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Answer, Decision, Sidecar, inherited_marks

Weight: TypeAlias = float | Mapping[str, float]
"""One number, or numbers by finding, with ``"*"`` for the findings that are not named (default 1)."""


def weights_by_finding(weights: Sequence[Weight], findings: Sequence[str]) -> list[pd.Series]:
    """For each input, its weight for each finding."""
    by_finding = [_by_finding(weight, findings) for weight in weights]
    unweighted = [finding for finding in findings if not any(own[finding] for own in by_finding)]
    if unweighted:
        raise TableError(f"Every weight for {some_of(unweighted)} is 0. Raise one.")
    return by_finding


def _by_finding(weight: Weight, findings: Sequence[str]) -> pd.Series:
    named = dict(weight) if isinstance(weight, Mapping) else {"*": weight}
    for name, value in named.items():
        if name != "*" and name not in findings:
            raise TableError(f"A weight names '{name}', which is not a finding.{did_you_mean(name, findings)}")
        if not 0 <= value < math.inf:
            raise TableError(f"A weight is {value}. Give a number from 0 up.")
    return pd.Series({finding: named.get(finding, named.get("*", 1.0)) for finding in findings}, dtype=float)


def blend_tables(
    tables: Sequence[LabelTable], names: Sequence[str], weights: Sequence[pd.Series], combine: Combine
) -> LabelTable:
    """The blend, with a sidecar that carries the inputs' marks on. ``names`` are what messages call the tables."""
    for name, table in zip(names, tables, strict=True):
        _check(name, table, tables[0], combine)
    opinions = [table.without_fillers() for table in tables]
    scores = weighted_mean([as_ranks(own) for own in opinions] if combine == "rank" else opinions, weights)
    confidence = None
    if combine == "probability" and any(table.confidence is not None for table in tables):
        confidence = weighted_mean(list(map(_confidence, tables, opinions)), weights)
    decisions = _agreed_decisions(tables, weights)
    for uid, own in decisions.items():
        for finding, decision in own.items():
            if decision.answer is not Answer.UNSURE:
                scores.at[uid, finding] = float(decision.answer is Answer.YES)
                if confidence is not None:
                    confidence.at[uid, finding] = 1.0
    sidecar = Sidecar(
        made_by="blend",
        decisions=decisions,
        values="ranks" if combine == "rank" else "probabilities",
        unscored=list(scores.index[scores.isna().all(axis=1)]),
        unscored_findings=list(scores.columns[scores.isna().all()]),
        notices=[*(notice for table in tables for notice in table.notices), *_gaps(names, opinions, scores)],
        **inherited_marks(table.sidecar for table in tables),
    )
    if all(map(_is_complete_prediction, tables)):
        scores = filled_in(scores)
    return LabelTable(scores, confidence, sidecar=sidecar, id_column=tables[0].id_column)


def _agreed_decisions(tables: Sequence[LabelTable], weights: Sequence[pd.Series]) -> dict[str, dict[str, Decision]]:
    """People's answers, which outrank every reader and model. Where one said yes and another no, none stands."""
    given: defaultdict[tuple[str, str], list[Decision]] = defaultdict(list)
    for table, weight in zip(tables, weights, strict=True):
        for uid, finding, decision in table.decisions():
            as_answered = table.scores.at[uid, finding] == (decision.answer is Answer.YES)
            if weight[finding] and (as_answered or decision.answer is Answer.UNSURE):
                given[uid, finding].append(decision)
    agreed: defaultdict[str, dict[str, Decision]] = defaultdict(dict)
    for (uid, finding), decisions in given.items():
        sure = [decision for decision in decisions if decision.answer is not Answer.UNSURE] or decisions
        if len({decision.answer for decision in sure}) == 1:
            reviewers = sorted({name for decision in sure for name in decision.reviewers})
            agreed[uid][finding] = Decision(answer=sure[0].answer, reviewers=reviewers)
    return dict(agreed)


def _confidence(table: LabelTable, opinions: pd.DataFrame) -> pd.DataFrame:
    """Blank wherever the table has no opinion, and 1 where it gives no confidence."""
    confidence = pd.DataFrame(1.0, opinions.index, opinions.columns) if table.confidence is None else table.confidence
    return confidence.where(opinions.notna())


def _is_complete_prediction(table: LabelTable) -> bool:
    """Only such a table can be a submission, and a blend of submissions must be complete too."""
    return bool(table.sidecar and table.sidecar.holds_predictions and table.scores.notna().all(axis=None))


def _check(name: str, table: LabelTable, first: LabelTable, combine: Combine) -> None:
    if table.in_sample:
        raise TableError(
            f"{name}: predicts {len(table.in_sample)} studies that its model was trained on, such as "
            f"{table.in_sample[0]}. Blend out-of-fold predictions: give a package that was trained with --fold all."
        )
    if combine == "probability" and holds_ranks(table):
        raise TableError(f"{name}: holds ranks, which cannot be averaged with probabilities. Pass --combine rank.")
    own, others = set(table.uids), set(first.uids)
    if own.isdisjoint(others) or (combine == "rank" and own != others):
        raise TableError(
            f"{name}: differs from the first input in {len(own ^ others)} studies, "
            f"such as {some_ids(sorted(own ^ others)[:1])}. Give tables of the same studies."
        )


def _gaps(names: Sequence[str], opinions: Sequence[pd.DataFrame], scores: pd.DataFrame) -> Iterator[Notice]:
    for number, (name, own) in enumerate(zip(names, opinions, strict=True), 1):
        missing = len(scores) - len(own.dropna(how="all"))
        if missing:
            detail = f"has no opinion on {missing} of the {len(scores)} studies, which the other inputs decide"
            yield Notice(Code.PARTIAL_INPUT, detail, f"input {number}", private=name)
