"""Scoring an extractor's answers on golden reports, and comparing them with a baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from kneekit.findings import POSITIVE_ABOVE, State
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports import load_scores, plain_text
from kneekit.reports.extractors import SCORE_OF_STATE, CheckedExtractor, Extractor, Opinion
from kneekit.scoring.auc import roc_auc
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.testing.regression_golden import GoldenReport

AUC_TOLERANCE = 0.002  # above what reordering a few neighbouring scores costs, far below any lost rule
NO_OPINION_SCORE = 0.25  # where a blank ranks: over a confident negative, under any positive
USEFUL_AUC = 0.7  # the least that passes with no baseline. Guessing does not reach it
CHANCE_AUC = 0.5
NEGATIVE = "negative"
"""The answer of an extractor that gives a low score and no state. It agrees with minor, absent and silent."""


@dataclass(frozen=True)
class Figures:
    """How an extractor does on one group of cells. A share is None where it has nothing to count."""

    cells: int
    macro_auc: float | None
    """``present`` against ``minor``, ``absent`` and ``silent``, as the mean over findings that have both."""
    missed: float | None
    """The share of present findings that came out silent."""
    false: float | None
    """The share of absent or silent findings that came out present."""
    right: float
    """The share of cells whose state is the golden one."""
    better: int
    worse: int


@dataclass(frozen=True)
class Change:
    """A cell whose answer is nearer to the golden state than the baseline's was, or further from it."""

    report: str
    finding: str
    golden: str
    before: str
    now: str
    worse: bool


@dataclass(frozen=True)
class Regression:
    """An extractor's figures on the golden reports, and what has changed since a baseline."""

    reports: int
    overall: Figures
    by_language: dict[str, Figures]
    by_finding: dict[str, Figures]
    by_kind: dict[str, Figures]
    changes: list[Change]
    """The worse ones first."""
    auc_change: float | None
    """Against the baseline, on the reports that it has; None without one."""
    unanswered: list[str]
    """Golden reports that the answers lack. They count as silent."""
    new: list[str]
    """Golden reports that the baseline lacks."""
    baseline: str | None = None
    """The file that ``regress`` compared with, if there was one."""
    worthless: str | None = None
    """Why the answers can neither pass nor serve as a baseline, if that is so."""
    unproven: str | None = None
    """Why the answers cannot pass without a sound baseline, if that is so and there is none."""
    notices: tuple[Notice, ...] = ()
    """About the extractor's findings, and about saving the answers."""

    @property
    def regressed(self) -> bool:
        """The verdict: whether the answers are worse than the baseline, worthless or unproven."""
        return self.got_worse or self.worthless is not None or self.unproven is not None

    @property
    def got_worse(self) -> bool:
        """Whether any cell got worse or the AUC fell. Gains elsewhere excuse neither."""
        return self.overall.worse > 0 or (self.auc_change or 0) < -AUC_TOLERANCE

    def as_json(self) -> dict[str, object]:
        return {"regressed": self.regressed, **asdict(self)}


def run_extractor(
    extractor: Extractor | str, golden: Sequence[GoldenReport], *, progress: Progress = no_progress
) -> LabelTable:
    """An extractor's answers as a label table keyed by the reports' ids. A bare score has a blank state."""
    findings = _findings_of(golden)
    checked = CheckedExtractor(extractor, findings)
    cells = []
    for done, report in enumerate(golden, 1):
        text = plain_text(report.text)
        opinions = checked.opinions(report.id, text, checked.answer(report.id, text, report.side))
        cells += [opinions.get(finding, Opinion()) for finding in findings]
        progress("Reading golden reports", done, len(golden))
    ids = [report.id for report in golden]
    return LabelTable(
        findings_frame(ids, np.array([_score(cell) for cell in cells], dtype=float), findings),
        states=findings_frame(ids, np.array([str(cell.state or "") for cell in cells], dtype=object), findings),
        notices=tuple(checked.notices(findings)),
    )


def _score(opinion: Opinion) -> float:
    if opinion.score is not None:
        return opinion.score
    return np.nan if opinion.state is None else SCORE_OF_STATE[opinion.state]


def _findings_of(golden: Sequence[GoldenReport]) -> list[str]:
    return list(golden[0].states) if golden else []


def compare(golden: Sequence[GoldenReport], answers: LabelTable, baseline: LabelTable | None = None) -> Regression:
    """Score ``answers`` and find what changed since ``baseline``. Both are keyed by the golden reports' ids."""
    cells = _cells(golden, answers)
    cells["gain"] = 0
    auc_change, new, no_measure = None, [], "there is no baseline"
    if baseline is not None:
        before = _cells(golden, baseline)
        fault = _why_worthless(before, baseline)
        no_measure = "" if fault is None else f"the baseline {fault}"
        known = cells.report.isin(baseline.uids)
        new = list(cells.report[~known].unique())
        cells["before"] = before.answer
        # Exact states are compared only where both tables have them.
        exact = (cells.exact.astype(int) - before.exact.astype(int)) * (cells.has_state & before.has_state)
        cut = cells.on_its_side.astype(int) - before.on_its_side.astype(int)
        cells["gain"] = np.sign(2 * cut + exact) * known
        now, then = _macro_auc(cells[known]), _macro_auc(before[known])
        auc_change = None if now is None or then is None else now - then
    changed = cells[cells.gain != 0].sort_values("gain", kind="stable").to_dict(orient="records")
    kinds = cells.explode("kinds").dropna(subset="kinds")
    answered = set(answers.uids)
    return Regression(
        reports=len(golden),
        overall=_figures(cells),
        by_language=_grouped(cells.groupby("language")),
        by_finding=_grouped(cells.groupby("finding", sort=False)),
        by_kind=_grouped(kinds.groupby("kinds")),
        changes=[
            Change(c["report"], c["finding"], c["golden"], c["before"], c["answer"], c["gain"] < 0) for c in changed
        ],
        auc_change=auc_change,
        unanswered=[report.id for report in golden if report.id not in answered],
        new=new,
        notices=answers.notices,
        worthless=_why_worthless(cells, answers),
        unproven=_why_unproven(cells, no_measure) if no_measure else None,
    )


def _why_worthless(cells: pd.DataFrame, table: LabelTable) -> str | None:
    """Nothing can be worse than such a table, so it would pass any comparison with itself."""
    if cells.report.isin(table.uids).mean() < 0.5:
        return "lacks most of the golden reports"
    if (cells.answer == State.SILENT).all() and (cells.golden != State.SILENT).any():
        return "is silent on every finding"
    of_present = cells.answer[cells.golden == State.PRESENT]
    if len(of_present) and (of_present != State.PRESENT).all() and (_macro_auc(cells) or 0) <= CHANCE_AUC:
        return "finds none of the findings that are present"
    return None


def _why_unproven(cells: pd.DataFrame, no_measure: str) -> str | None:
    """An extractor may keep to some findings, so it is judged on those that it ever answers."""
    answered = cells[cells.finding.isin(cells.finding[cells.answer != State.SILENT])]
    auc = _macro_auc(answered)
    if auc is None:
        return None if cells.on_its_side.all() else f"{no_measure}, and some answers are wrong"
    if auc < USEFUL_AUC:
        return f"{no_measure}, and the AUC on the findings that it answers is {auc:.2f}, under {USEFUL_AUC}"
    return None


def _cells(golden: Sequence[GoldenReport], table: LabelTable) -> pd.DataFrame:
    """One row for each report and finding."""
    findings = _findings_of(golden)
    table = table.with_findings(findings)
    cells = pd.DataFrame(
        [(r.id, r.language, list(r.kinds), name, r.states[name].value) for r in golden for name in findings],
        columns=["report", "language", "kinds", "finding", "golden"],
    )
    ids = [report.id for report in golden]
    scores = table.scores.reindex(ids).to_numpy(dtype=float).ravel()
    states = (
        np.full(len(cells), "") if table.states is None else table.states.reindex(ids).fillna("").to_numpy().ravel()
    )
    by_score = np.select(
        [np.isnan(scores), scores > POSITIVE_ABOVE], [State.SILENT.value, State.PRESENT.value], NEGATIVE
    )
    # An unread report is silent and has no score. It ranks with the other silent ones, and not above them.
    priors = cells.finding.map(load_scores().silent).fillna(NO_OPINION_SCORE)
    blank_rank = np.where(states == State.SILENT.value, priors, NO_OPINION_SCORE)
    cells["score"] = np.where(np.isnan(scores), blank_rank, scores)
    cells["has_state"] = states != ""
    cells["answer"] = np.where(states != "", states, by_score)
    present, uncertain = cells.golden == State.PRESENT, cells.golden == State.UNCERTAIN
    cells["on_its_side"] = uncertain | (present == (cells.answer == State.PRESENT))
    cells["exact"] = (cells.answer == cells.golden) | ((cells.answer == NEGATIVE) & ~present & ~uncertain)
    return cells


def _grouped(groups: Iterable[tuple[object, pd.DataFrame]]) -> dict[str, Figures]:
    return {str(name): _figures(cells) for name, cells in groups}


def _figures(cells: pd.DataFrame) -> Figures:
    of_present = cells.answer[cells.golden == State.PRESENT]
    of_negative = cells.answer[cells.golden.isin([State.ABSENT, State.SILENT])]
    return Figures(
        cells=len(cells),
        macro_auc=_macro_auc(cells),
        missed=float((of_present == State.SILENT).mean()) if len(of_present) else None,
        false=float((of_negative == State.PRESENT).mean()) if len(of_negative) else None,
        right=float(cells.exact.mean()),
        better=int((cells.gain > 0).sum()),
        worse=int((cells.gain < 0).sum()),
    )


def _macro_auc(cells: pd.DataFrame) -> float | None:
    decided = cells[cells.golden != State.UNCERTAIN]
    aucs = [roc_auc(group.score, group.golden == State.PRESENT) for _, group in decided.groupby("finding")]
    known = [auc for auc in aucs if auc is not None]
    return float(np.mean(known)) if known else None
