"""Damage that hospital systems do on export."""

import pytest

from kneekit.reports import ReportCode, read_report


@pytest.mark.parametrize(
    "line_end", ["\\.br\\", "\\n", "\\r\\n", "\\par ", "_x000D_", "_x000D_\n", "<BR />", '<p style="margin: 0">']
)
def test_a_line_end_that_is_spelled_out_is_a_line_end(line_end):
    text = "No effusion\nBaker cyst:\nNone\nComplete ACL tear"
    readings = [read_report(own) for own in (text, text.replace("\n", line_end))]
    states = [{name: each.state for name, each in reading.items()} for reading in readings]
    assert states[0] == states[1] and states[0]["ACL"] == "present"


def test_letters_lost_to_a_wrong_encoding_are_counted():
    assert [notice.code for notice in read_report("Kein Erguss, unauff\ufffdllig.").notices] == [ReportCode.GARBLED]


def test_a_report_that_has_lost_every_letter_is_not_just_called_empty():
    text = "Ρήξη έσω μηνίσκου.".encode("cp1253").decode("ascii", errors="replace")
    assert [notice.code for notice in read_report(text).notices] == [ReportCode.GARBLED, ReportCode.EMPTY]
