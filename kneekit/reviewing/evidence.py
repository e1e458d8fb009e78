"""The passages of a report that speak of a finding."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from kneekit.errors import TableError, some_ids
from kneekit.findings import FINDINGS
from kneekit.notices import Code, Notice
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.reader import read_reports
from kneekit.reports.readings import ReportReading
from kneekit.reviewing.answers import ANSWER, FINDING
from kneekit.reviewing.queue import EVIDENCE, ReviewQueue
from kneekit.tables.cells import matching_name
from kneekit.vocabulary import Side

NAMED = "named"
"""Marks the name of a finding that the rules do not know."""


@dataclass(frozen=True)
class MarkedReport:
    text: str
    reading: ReportReading | None = None
    """None marks nothing."""

    def passages(self, finding: str) -> list[tuple[str, str]]:
        """The whole text in order, each piece with the state that it is evidence of, or with an empty string."""
        marks = [""] * len(self.text)
        for (start, end), state in reversed(self._spans(finding)):  # where they overlap, the deciding one shows
            marks[start:end] = [state] * (end - start)
        runs = groupby(zip(self.text, marks, strict=True), key=lambda pair: pair[1])
        return [("".join(char for char, _ in run), mark) for mark, run in runs]

    def quotes(self, finding: str) -> str:
        """The marked passages on one line, the deciding one first."""
        quotes = (" ".join(self.text[start:end].split()) for (start, end), _ in self._spans(finding))
        return " | ".join(dict.fromkeys(quotes))

    def _spans(self, finding: str) -> list[tuple[tuple[int, int], str]]:
        if self.reading is None:
            return []
        known = matching_name(finding, FINDINGS)
        if known is None:
            names = re.finditer(rf"(?<!\w){re.escape(finding)}(?!\w)", self.text, re.IGNORECASE)
            return [(name.span(), NAMED) for name in names]
        return [(mention.span, mention.state.value) for mention in self.reading[known].mentions]


def marked_reports(reports: Mapping[str, str], sides: Mapping[str, Side], lexicon: Lexicon) -> dict[str, MarkedReport]:
    """Each report with what the rules read in it, about the knee in ``sides`` if it describes two."""
    readings = read_reports(reports, sides, lexicon=lexicon)
    return {uid: MarkedReport(text, readings[uid]) for uid, text in reports.items()}


def reports_of(uids: Sequence[str], reports: Mapping[str, str], source: str) -> tuple[dict[str, str], list[Notice]]:
    """The reports of these studies and of no others, and a notice for each that has none."""
    if reports.keys().isdisjoint(uids):
        raise TableError(f"{source}: has none of the studies to review, such as {some_ids(uids[:1])}. Check the file.")
    found = {uid: reports[uid] for uid in uids if reports.get(uid, "").strip()}
    return found, [Notice(Code.EMPTY_REPORT, "has no report to show", uid) for uid in uids if uid not in found]


def with_quotes(queue: ReviewQueue, reports: Mapping[str, MarkedReport]) -> ReviewQueue:
    """The queue with a column of what each report says, before that of the answers."""
    cells = queue.cells.copy()
    pairs = zip(cells[queue.id_column], cells[FINDING], strict=True)
    quotes = [reports[uid].quotes(finding) if uid in reports else "" for uid, finding in pairs]
    cells.insert(list(cells.columns).index(ANSWER), EVIDENCE, quotes)
    return replace(queue, cells=cells)
