"""What can go wrong in reading reports: errors that stop a command, and the codes of notices that do not."""

from enum import StrEnum

from kneekit.errors import KneekitError


class ReportError(KneekitError):
    """A report, a lexicon or a score table cannot be used."""


class ReportTooLongError(ReportError):
    """It costs one report of many, where any other fault is the caller's."""


class ReportCode(StrEnum):
    """They are stored in sidecars, so their values never change. ``docs/reports.md`` explains each."""

    EMPTY = "empty-report"
    TOO_LONG = "report-too-long"
    UNKNOWN_LANGUAGE = "unknown-language"
    NOTHING_READ = "nothing-read"
    GARBLED = "garbled-report"
    TWO_KNEES = "two-knee-report"
    OTHER_KNEE = "other-knee-report"


UNREAD_CODES = frozenset(ReportCode) - {ReportCode.TWO_KNEES}
"""The notice codes for which a report's row is no label: nothing that can be trusted was read of the scanned knee."""
