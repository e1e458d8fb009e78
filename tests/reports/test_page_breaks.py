"""A blank line or a page's end inside a sentence, and between statements that have no stops."""

import pytest

from kneekit.reports import read_report

FOOTERS = {
    "en": "Page 1 of 2",
    "es": "Página 1 de 2",
    "tr": "Sayfa 1 / 2",
    "hr": "Stranica 1 od 2",
    "el": "Σελίδα 1 από 2",
    "de": "Seite 1 von 2",
    "bg": "Страница 1 от 2",
    "nl": "Pagina 1 van 2",
    "fr": "Page 1 sur 2",
}
BREAKS = [
    "\n\n",
    "\r\n \r\n\r\n",
    "\f",
    "</p><p>",
    "\n{footer}\n",
    "\n\n{footer}\n\n",
    "\n\n- 2 -\n\nFINDINGS (continued):\n",
    "\n______________\n{footer}\n\fSt Olave's Bone and Joint Hospital\nDOE, Jane   MRN No: 0012\nMR KNEE\n\n",
    "\n\nPatient: Doe, Jane   Printed 01.02.2020 | {footer}\nConfidential patient information.\n\n",
]
# Each denies an effusion and a fracture, and is broken at the bar.
DENIALS = {
    "en": [
        "There is no evidence of|fracture or effusion.",
        "No evidence of:|fracture, effusion.",
        "No evidence of|- fracture\n- effusion",
        "There is no|fracture or effusion.",
        "No evidence|of fracture or effusion.",
        "No fracture|or effusion.",
        "No fracture or joint|effusion.",
        "Negative|for fracture or effusion.",
        "Bones: no|fracture. No effusion.",
        "No effusion. A fracture|is not seen.",
        "No fracture. Effusion:|None.",
    ],
    "es": [
        "No hay evidencia de|fractura ni derrame.",
        "No se observa|fractura ni derrame.",
        "Sin fractura|ni derrame.",
    ],
    "tr": ["Efüzyon ve kırık|izlenmedi.", "Efüzyon ve|kırık saptanmamıştır.", "Efüzyon ve kırık lehine|bulgu yoktur."],
    "hr": ["Nema znakova|prijeloma niti izljeva.", "Ne vidi se|prijelom ni izljev.", "Izljev i prijelom|se ne vide."],
    "el": ["Δεν παρατηρείται|κάταγμα ή ύδραρθρο.", "Χωρίς σημεία|κατάγματος ή υδράρθρου."],
    "de": [
        "Kein Nachweis|einer Fraktur. Kein|Erguss.",
        "Kein Hinweis auf|Fraktur oder Erguss.",
        "Erguss und Fraktur|nicht nachweisbar.",
    ],
    "bg": ["Няма данни за|фрактура или излив.", "Не се установява|фрактура или излив."],
    "nl": ["Geen aanwijzingen voor|fractuur of hydrops.", "Er is geen|fractuur of hydrops."],
    "fr": ["Pas de signe de|fracture ni d'épanchement.", "Absence de fracture. Pas d'|épanchement."],
}
# The second half of each asserts a fracture.
SEPARATE = [
    "No effusion|Fracture of the patella.",
    "No effusion|fracture of the patella.",
    "No effusion is seen anywhere within the joint|Fracture of the patella.",
    "Effusion: no|Fracture of the patella.",
    "Effusion:\nNone|Fracture of the patella.",
    "Effusion\nNo|Fracture of the patella.",
    "Contrast: no|Fracture of the patella.",
    "No evidence of:\n- effusion\n- synovitis|Fracture of the patella.",
    "No loose bodies|Fracture of the patella.",
    "Loose bodies not seen|Fracture of the patella.",
    "ACL not seen|Fracture of the patella.",
    "No evidence of|malignancy.\nFracture of the patella.",
    "No evidence of|IMPRESSION: Fracture of the patella.",
    "Fracture of the patella|No effusion.",
    "Fracture of the patella|None",
    "Derrame: no|Se observa fractura de la rótula.",
    "No se visualiza el LCA|Fractura de la rótula.",
    "Efüzyon izlenmedi|Patellada kırık.",
    "Patellada kırık|Efüzyon izlenmedi.",
    "Izljev - nema|Prijelom patele.",
    "Χωρίς ύδραρθρο|Η επιγονατίδα παρουσιάζει κάταγμα.",
    "Der Innenmeniskus weist keinen Riss auf|Fraktur der Patella.",
    "Kein freier Gelenkkörper|Fraktur der Patella.",
    "Излив няма|Фрактура на пателата.",
    "Geen bijzonderheden|De patella toont een fractuur.",
    "Pas d'épanchement|Fracture de la rotule.",
]


def broken(text, language):
    return [text.replace("|", gap.format(footer=FOOTERS[language])) for gap in BREAKS]


@pytest.mark.parametrize(("language", "text"), [(code, text) for code in DENIALS for text in DENIALS[code]])
def test_a_denial_reaches_over_a_break(language, text):
    for report in broken(text, language) + broken(text.upper(), language)[:1]:
        reading = read_report(report)
        assert (reading["Fracture"].state, reading["Effusion"].state) == ("absent", "absent"), report


@pytest.mark.parametrize("text", SEPARATE)
def test_statements_without_stops_stay_apart(text):
    for report in broken(text, "en"):
        assert read_report(report)["Fracture"].state == "present", report


def test_evidence_after_a_break_is_where_it_stood():
    text = "No evidence of\n\nPage 1 of 2\n\nfracture. ACL torn."
    assert text[slice(*read_report(text)["ACL"].mentions[0].span)] == "ACL torn"
