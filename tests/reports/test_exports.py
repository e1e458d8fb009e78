"""Damage that hospital systems do on export."""

import base64
import json
import quopri
import random

import pytest

from kneekit.notices import Code
from kneekit.reports import plain_text, read_report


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


def rtf(text, code_page=1252, charset=None):
    """With a code page, letters are bytes in it. Without one they are Unicode escapes."""

    def escaped(letter):
        return rf"\'{letter.encode(f'cp{code_page}').hex()}" if code_page else rf"\u{ord(letter)}?"

    header = rf"\ansicpg{code_page or 1252}" if charset is None else r"\ansicpg1252"
    fonts = r"{\fonttbl{\f0\fnil" + ("" if charset is None else rf"\fcharset{charset}") + " Arial;}}"
    body = "".join(letter if letter.isascii() else escaped(letter) for letter in text)
    return rf"{{\rtf1\ansi{header}{fonts}{{\info{{\title Fracture}}}}\f0\fs20 {body}\par}}"


FRENCH = "Pas d'épanchement. Déchirure du ménisque interne."


@pytest.mark.parametrize(
    ("text", "code_page", "charset"),
    [
        (FRENCH, 1252, 0),
        (TURKISH, 1254, 162),
        (GREEK, 1253, 161),
        ("Oštećenje hrskavice patele. Križni ligamenti očuvani.", 1250, 238),
        ("Руптура на медиалния менискус.", 1251, 204),
    ],
)
def test_rtf_reads_as_its_text(text, code_page, charset):
    for report in (rtf(text, code_page), rtf(text, code_page, charset), rtf(text, None)):
        assert plain_text(report) == text + "\n"
        assert dict(read_report(report)) == dict(read_report(text)) and not read_report(report).unread


@pytest.mark.parametrize(
    "report",
    [
        rtf("Pas d'épanchement.") + "\n\n" + rtf("Déchirure du ménisque interne."),
        rtf("Pas d'épanchement.") + "Déchirure du ménisque interne.",
        rtf(FRENCH).replace("\\", "\\E\\"),
        rtf(r"{\pict\pngblip " + "89504e47" * 20_000 + "}" + FRENCH),
        FRENCH.replace("é", r"\'e9"),
        json.dumps(FRENCH),
        quopri.encodestring(FRENCH.encode()).decode(),
        "<!DOCTYPE html><html><head><title>Fracture</title><style>p.fracture {}</style></head><body>"
        "<!-- fracture --><p class=Normal>Pas d&#39;<span\nlang='FR'>&eacute;pan</span>chement.<o:p></o:p></p>"
        '<del>Fracture.</del><p>D&#xE9;chirure du <a href="x">m&eacute;nisque</a> interne.</p></body></html>',
        "<table><tr><td>Épanchement</td>\n<td>non</td></tr>"
        "<tr><td>Ménisque interne</td>\n<td>déchirure</td></tr></table>",
        "\x1b[2JPas d'\x1b[1mépan\x1b[0mchement. \x1b]0;fracture\x07Déchirure du ménisque interne.",
    ],
    ids=lambda text: ascii(text[:20] + text[-20:]),
)
def test_markup_is_read_as_what_it_shows(report):
    stated = {name: reading.state for name, reading in read_report(report).items() if reading.mentions}
    assert stated == {"Effusion": "absent", "Medial Meniscus": "present"}


@pytest.mark.parametrize("report", [r"{\rtf1 ACL torn \uc}", r"{\rtf1 ACL torn \u9999999999}", rtf(GREEK, 1253, 0)])
def test_rtf_that_cannot_be_decoded_is_garbled(report):
    assert [notice.code for notice in read_report(report).notices] == [Code.GARBLED_REPORT]


@pytest.mark.parametrize(
    "text",
    [
        "Rupture complète du LCA. Épanchement modéré. Dr Šimunek.",
        "Ruptura prednjeg križnog ligamenta, oštećenje hrskavice. Dr Lefèvre.",
    ],
)
def test_a_foreign_name_does_not_make_french_or_croatian_look_garbled(text):
    assert read_report(text)["ACL"].state == "present"
