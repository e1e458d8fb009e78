"""Reading radiology reports: a small grammar over one lexicon of nine languages.

The steps, a module each: ``normalise``, ``unwrap``, ``tagging``, ``shorthand``, ``sections``, ``cues``, ``phrases``,
``scope``, ``sites``, ``lists``, ``claims``, ``scores`` and ``readings``. The words are in ``lexicons/`` and the numbers
in ``scores.toml``. ``damage``, ``knees`` and ``verdict`` judge a report as a whole, with the words in ``context``.
"""

from kneekit.reports.errors import UNREAD_CODES, ReportError
from kneekit.reports.lexicon import Lexicon, load_lexicon
from kneekit.reports.reader import MAX_REPORT_CHARACTERS, described_sides, read_report, read_reports
from kneekit.reports.readings import Mention, Reading, ReportReading
from kneekit.reports.scores import ScoreTable, load_scores

__all__ = [
    "MAX_REPORT_CHARACTERS",
    "UNREAD_CODES",
    "Lexicon",
    "Mention",
    "Reading",
    "ReportError",
    "ReportReading",
    "ScoreTable",
    "described_sides",
    "load_lexicon",
    "load_scores",
    "read_report",
    "read_reports",
]
