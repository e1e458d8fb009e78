"""Reports that an export has left in RTF or in an e-mail's encoding. HTML is read by ``normalise``."""

import quopri
import re
from collections.abc import Iterator

from striprtf.striprtf import rtf_to_text

MAX_ENCODED_CHARACTERS = 2_000_000  # RTF with a letterhead's picture fits, and is decoded in a second or two
UNDECODED = "\N{REPLACEMENT CHARACTER}"

_RTF_START = "{\\rtf"
_HL7_BACKSLASH = "\\E\\"
_RTF_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_RTF_LETTER = re.compile(r"\\'[0-9a-fA-F]{2}|\\u\d{3,4}\?")  # enough to know RTF that has lost its header
_QUOTED_PRINTABLE = re.compile(r"=[CD][0-9A-F]=[89AB][0-9A-F]")  # a letter in UTF-8


def plain_text(report: str) -> str:
    """The text that a report in RTF or quoted-printable shows. Any other report comes back as it is.

    Args:
        report: The report as it was exported.

    Returns:
        The text that the readers see, and that the spans of their mentions index.

    Example:
        >>> plain_text(r"{\\rtf1\\ansi Pas d'\\'e9panchement.}")
        "Pas d'épanchement."
    """
    if len(report) > MAX_ENCODED_CHARACTERS:
        return report
    if "\\" in report:
        if "{" + _HL7_BACKSLASH + "rtf" in report:
            report = report.replace(_HL7_BACKSLASH, "\\")
        if _RTF_START in report:
            return "".join(_from_rtf(piece) if is_rtf else piece for piece, is_rtf, _ in _pieces(report))
        if _RTF_LETTER.search(report):
            return _from_rtf("{" + report.replace("\n", "\\par ") + "}")
    if "=" in report and report.isascii() and _QUOTED_PRINTABLE.search(report):
        return quopri.decodestring(report.encode()).decode(errors="replace")
    return report


def is_unclosed_rtf(report: str) -> bool:
    """Whether an RTF document in the report ends before its last brace."""
    return _RTF_START in report and not all(is_whole for _, _, is_whole in _pieces(report))


def _pieces(report: str) -> Iterator[tuple[str, bool, bool]]:
    """Each RTF document and the text between them, with whether it is RTF and whether it is whole.

    A cell may hold several documents, or an addendum after one, and striprtf stops at the end of the first.
    """
    before, *documents = report.split(_RTF_START)
    yield before, False, True
    for rest in documents:
        depth, end = 1, len(rest)
        for brace in _RTF_BRACE.finditer(rest):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if not depth:
                end = brace.end()
                break
        yield _RTF_START + rest[:end], True, not depth
        yield rest[end:], False, True


def _from_rtf(document: str) -> str:
    """What cannot be decoded is marked as lost, so that the report counts as garbled."""
    try:
        return str(rtf_to_text(document, errors="replace")).replace("|\n", "\n")  # a bar ends each cell of a table
    except (ValueError, TypeError, LookupError, OverflowError):  # a control word with no number, or an absurd one
        return " ".join([UNDECODED * 3] * 3)
