"""Damage that hospital systems do on export."""

import base64
import random

import pytest

from kneekit.notices import Code
from kneekit.reports import read_report


@pytest.mark.parametrize(
    "line_end", ["\\.br\\", "\\n", "\\r\\n", "\\par ", "_x000D_", "_x000D_\n", "<BR />", '<p style="margin: 0">']
)
def test_a_line_end_that_is_spelled_out_is_a_line_end(line_end):
    text = "No effusion\nBaker cyst:\nNone\nComplete ACL tear"
    readings = [read_report(own) for own in (text, text.replace("\n", line_end))]
    states = [{name: each.state for name, each in reading.items()} for reading in readings]
    assert states[0] == states[1] and states[0]["ACL"] == "present"


def test_letters_lost_to_a_wrong_encoding_are_counted():
    assert [notice.code for notice in read_report("Kein Erguss, unauff\ufffdllig.").notices] == [Code.GARBLED_REPORT]


def test_a_report_that_has_lost_every_letter_is_not_just_called_empty():
    text = "Ρήξη έσω μηνίσκου.".encode("cp1253").decode("ascii", errors="replace")
    assert [notice.code for notice in read_report(text).notices] == [Code.GARBLED_REPORT]


GREEK, TURKISH = "Παρατηρείται ρήξη του έσω μηνίσκου. ACL intact.", "Ön çapraz bağda yırtık izlenmiştir."
NOISE = random.Random(0).randbytes(300)
SOUND = "The ACL is torn. There is no effusion. The medial meniscus is intact. The lateral meniscus is intact. " * 2


@pytest.mark.parametrize(
    "text",
    [
        TURKISH.encode("ascii", errors="replace").decode(),
        GREEK.encode("ascii", errors="replace").decode(),
        GREEK.encode().decode("cp1252", errors="replace"),
        GREEK.encode("cp1253").decode("cp1252"),
        TURKISH.encode("cp1254").decode("cp1252"),
        "Oštećenje medijalnog meniska.".encode("cp1250").decode("cp1252"),
        *(TURKISH.encode().decode(code_page) for code_page in ("cp1251", "macroman", "cp437")),
        "Kein Erguss. L\ufffdsion des Innenmeniskus.".encode().decode("cp1252"),
        "ACL torn.".encode("utf-16-le").decode("latin-1"),
        NOISE.decode("latin-1"),
        base64.b64encode(NOISE).decode(),
        f"{SOUND} Muco\ufffdde degeneration of the ACL.",
        f"{SOUND} Muco?de degeneration of the ACL.",
    ],
    ids=lambda text: ascii(text[-20:]),
)
def test_a_garbled_report_is_not_read(text):
    reading = read_report(text)
    assert reading.unread and [notice.code for notice in reading.notices] == [Code.GARBLED_REPORT]


@pytest.mark.parametrize(
    "text",
    [
        "\ufffd ACL torn.\n\ufffd No effusion.",
        "\ufffdACL torn\n\ufffdNo effusion",
        "Flexed to 30\ufffd. ACL torn over 5\ufffdmm.",
        "ACL \ufffdtorn\ufffd.",
        "Baker?s cyst. ACL torn.",
        "ACL torn. Fracture??? ?effusion",
        "ACL torn.\0\0\0\0",
        f"{SOUND} Signed by Dr M\ufffdller.",
        TURKISH.encode().decode("cp1252"),
    ],
    ids=lambda text: ascii(text[-20:]),
)
def test_a_lost_sign_or_damage_that_can_be_mended_costs_nothing(text):
    reading = read_report(text)
    assert (reading["ACL"].state, reading.notices) == ("present", ())
