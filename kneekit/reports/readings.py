"""What the reader returns, and how a finding's mentions are combined into one reading."""

import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from kneekit.findings import FINDINGS, SILENT_CONFIDENCE, State
from kneekit.notices import Code, Notice
from kneekit.reports.errors import UNREAD_CODES
from kneekit.reports.scores import ScoreTable
from kneekit.vocabulary import Side


@dataclass(frozen=True, slots=True)
class Mention:
    """One passage that speaks of one finding."""

    finding: str
    state: State
    score: float
    span: tuple[int, int]
    """Where it stands in the text as it was given: ``text[start:end]``. For RTF, in ``plain_text(text)``."""
    rule: str
    """The name of the rule in the score table."""
    knee: Side = Side.UNKNOWN
    """Known only in a report on two knees."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What a report says about one finding."""

    state: State
    score: float
    """NaN if the report is unread, and then the confidence is 0."""
    confidence: float
    rule: str
    mentions: tuple[Mention, ...] = ()
    """The deciding one first. A silent finding has none."""


@dataclass(frozen=True, eq=False)
class ReportReading(Mapping[str, Reading]):
    """A mapping from each finding to its reading."""

    findings: dict[str, Reading]
    sides: frozenset[Side] = frozenset()
    """The knees that the report describes."""
    notices: tuple[Notice, ...] = ()

    @property
    def unread(self) -> bool:
        """Whether nothing was read of the scanned knee. Then each finding is silent and has no score."""
        return self.has(UNREAD_CODES)

    def has(self, codes: Container[Code]) -> bool:
        """Whether any of its notices has one of these codes."""
        return any(notice.code in codes for notice in self.notices)

    def __getitem__(self, finding: str) -> Reading:
        return self.findings[finding]

    def __iter__(self) -> Iterator[str]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)


_NOT_READ = Reading(State.SILENT, math.nan, 0.0, "not read")


def unread_report(why: Notice, sides: frozenset[Side] = frozenset()) -> ReportReading:
    """The reading of a report that gives no label. A prior here would pass for something that the report said."""
    return ReportReading(dict.fromkeys(FINDINGS, _NOT_READ), sides, (why,))


def combine(mentions: list[tuple[Mention, list[str]]], scores: ScoreTable) -> dict[str, Reading]:
    """Readings from mentions, each of which comes with the rules that it yields to. The highest score decides."""
    grouped: dict[str, list[tuple[Mention, list[str]]]] = {}
    for pair in mentions:
        grouped.setdefault(pair[0].finding, []).append(pair)
    readings = {
        finding: _reading(grouped[finding], scores) if finding in grouped else _silence(scores.silent[finding])
        for finding in FINDINGS
    }
    for rule in scores.raised:
        quiet, other = readings[rule.finding], readings[rule.by]
        if quiet.state is State.SILENT and other.state not in (State.SILENT, State.ABSENT):
            score = round(quiet.score + (rule.up_to - quiet.score) * other.score, 4)
            readings[rule.finding] = Reading(
                quiet.state, score, quiet.confidence, f"not addressed, raised by {rule.by}"
            )
    return readings


@lru_cache
def _silence(prior: float) -> Reading:
    return Reading(State.SILENT, prior, SILENT_CONFIDENCE, "not addressed")


def _reading(group: list[tuple[Mention, list[str]]], scores: ScoreTable) -> Reading:
    if len(group) == 1:
        only = group[0][0]
        return Reading(only.state, only.score, getattr(scores.confidence, only.state), only.rule, (only,))
    fired = {mention.rule for mention, _ in group}
    ranked = sorted(group, key=lambda pair: (not fired.isdisjoint(pair[1]), -pair[0].score))
    best, *others = mentions = tuple([mention for mention, _ in ranked])
    score = best.score
    if best.state is State.PRESENT and any(other.state is best.state and other.span != best.span for other in others):
        score = round(score + scores.repeated * (1 - score), 4)
    return Reading(best.state, score, getattr(scores.confidence, best.state), best.rule, mentions)


def either_knee(left: dict[str, Reading], right: dict[str, Reading], scores: ScoreTable) -> dict[str, Reading]:
    """Readings for a knee that may be either: a finding that is present in only one is uncertain."""
    readings = {}
    for finding in left:
        low, high = sorted((left[finding], right[finding]), key=lambda reading: reading.score)
        mentions = tuple(dict.fromkeys(high.mentions + low.mentions))
        if high.state is State.PRESENT and low.state is not State.PRESENT:
            score = round((low.score + high.score) / 2, 4)
            high = Reading(State.UNCERTAIN, score, scores.confidence.uncertain, "in one of two knees")
        readings[finding] = high if high.state is State.SILENT else replace(high, mentions=mentions)
    return readings
