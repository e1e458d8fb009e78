"""Damage that hospital systems do on export."""

from kneekit.reports import ReportCode, read_report


def test_hl7_line_breaks_are_line_breaks():
    text = "No effusion\nBaker cyst:\nNone\nComplete ACL tear"
    states = [
        {name: each.state for name, each in read_report(own).items()} for own in (text, text.replace("\n", "\\.br\\"))
    ]
    assert states[0] == states[1] and states[0]["ACL"] == "present"


def test_letters_lost_to_a_wrong_encoding_are_counted():
    assert [notice.code for notice in read_report("Kein Erguss, unauff\ufffdllig.").notices] == [ReportCode.GARBLED]


def test_a_report_that_has_lost_every_letter_is_not_just_called_empty():
    text = "Ρήξη έσω μηνίσκου.".encode("cp1253").decode("ascii", errors="replace")
    assert [notice.code for notice in read_report(text).notices] == [ReportCode.GARBLED, ReportCode.EMPTY]
