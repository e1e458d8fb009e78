"""What can go wrong in reading reports: errors that stop a command, and the codes of notices that do not."""

from kneekit.errors import KneekitError
from kneekit.notices import Code


class ReportError(KneekitError):
    """A report, a lexicon or a score table cannot be used."""


class ReportTooLongError(ReportError):
    """It costs one report of many, where any other fault is the caller's."""


UNREAD_CODES = frozenset(
    {
        Code.EMPTY_REPORT,
        Code.REPORT_TOO_LONG,
        Code.UNKNOWN_LANGUAGE,
        Code.NOTHING_READ,
        Code.GARBLED_REPORT,
        Code.OTHER_KNEE_REPORT,
    }
)
"""The notice codes for which a report's row is no label: nothing that can be trusted was read of the scanned knee."""

UNUSABLE_CODES = UNREAD_CODES - {Code.UNKNOWN_LANGUAGE, Code.NOTHING_READ}
"""Those for which no other reader is given the report. It may well read what the lexicon has no words for."""
