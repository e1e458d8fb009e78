import gc
import math

import pytest

from kneekit.findings import FINDINGS, State
from kneekit.reports import MAX_REPORT_CHARACTERS, ReportError, described_sides, read_report, read_reports
from kneekit.vocabulary import Side

TWO_KNEES = "RIGHT KNEE\nThe ACL is torn. Large effusion.\n\nLEFT KNEE\nThe ACL is intact. Large effusion."


def codes(reading):
    return [notice.code for notice in reading.notices]


@pytest.mark.parametrize(
    ("finding", "ladder"),
    [
        (
            "ACL",
            ["ACL intact", "", "ACL sprain", "Partial ACL tear", "Possible ACL tear", "ACL tear", "Complete ACL tear"],
        ),
        ("MCL", ["MCL intact", "", "Grade 1 MCL sprain", "Grade 2 MCL sprain", "Grade 3 MCL sprain"]),
        (
            "Medial Meniscus",
            [
                "No medial meniscal tear",
                "",
                *(f"Medial meniscus {w}" for w in ("fraying", "extruded", "grade 3", "tear")),
            ],
        ),
        (
            "PF OA",
            ["Patellar cartilage normal", "", *(f"Patellar chondropathy {w}" for w in ("grade 2", "", "grade 4"))],
        ),
        (
            "Effusion",
            ["No effusion", "", *(f"{size} effusion" for size in ("Trace", "Small", "", "Moderate", "Large"))],
        ),
        ("Synovitis", ["No synovitis", "", "Small effusion", "Large effusion", "Mild synovitis", "Marked synovitis"]),
        ("Baker's", ["No Baker cyst", "", *(f"Baker cyst {size}" for size in ("12 mm", "3 cm", "", "4,5 cm"))]),
        ("Contusion", ["No bone bruise", "", "Reactive marrow edema", "Marrow edema", "Bone bruise"]),
        ("Fracture", ["No fracture", "", "Healed fracture", "Insufficiency fracture", "Acute fracture"]),
    ],
)
def test_scores_climb_with_the_wording(finding, ladder):
    silent_on_it = "No effusion" if finding == "Fracture" else "No fracture"
    scores = [read_report(text or silent_on_it)[finding].score for text in ladder]
    assert scores == sorted(set(scores))


def test_silence_is_not_a_confident_negative():
    reading = read_report("Large effusion. No fracture.")
    assert (reading["Synovitis"].state, reading["Synovitis"].confidence) == (State.SILENT, 0.05)
    assert reading["Synovitis"].mentions == ()
    assert reading["Fracture"].confidence > 0.5


def test_a_graded_mention_overrules_the_ungraded_one_in_the_impression():
    reading = read_report("Small effusion.\nImpression: joint effusion.")["Effusion"]
    assert reading.state is State.MINOR
    assert [mention.rule for mention in reading.mentions] == ["small", "no size"]


@pytest.mark.parametrize(
    "evidence",
    ["Au&szlig;enmeniskusriss", "AUSSENMENISKUSRISS", "Außenmeniskusriß", "me\u0301nisque externe de\u0301chire\u0301"],
)
def test_evidence_indexes_the_text_as_given(evidence):
    text = f"[DATE] &lt;Œdème&gt; ﬁn.\r\n\r\n{evidence}. Ende."
    (mention,) = read_report(text)["Lateral Meniscus"].mentions
    assert text[slice(*mention.span)] == evidence


@pytest.mark.parametrize(
    ("side", "state"), [(Side.RIGHT, "present"), (Side.LEFT, "absent"), (Side.UNKNOWN, "uncertain")]
)
def test_the_side_picks_its_half_of_a_two_knee_report(side, state):
    reading = read_report(TWO_KNEES, side)
    assert (reading["ACL"].state, reading["Effusion"].state) == (state, "present")
    assert codes(reading) == ["two-knee-report"]


def test_a_report_on_the_other_knee_is_not_read():
    reading = read_report("MRI left knee. ACL tear.", Side.RIGHT)
    assert (reading["ACL"].state, codes(reading), reading.sides) == ("silent", ["other-knee-report"], {Side.LEFT})
    assert math.isnan(reading["ACL"].score)


def test_an_empty_half_of_a_two_knee_report_is_not_read():
    assert codes(read_report("Right knee: ACL torn.\nLeft knee: see separate report.", Side.LEFT)) == ["nothing-read"]


@pytest.mark.parametrize(
    "passing",
    [
        "Comparison: MRI of the left knee 2019.\nFindings:",
        "History: left knee surgery.\nFindings:",
        "The patient had surgery on the left knee.",
        "Prior left knee ACL tear.",
        "Left knee arthroscopy in 2019.",
        "More fluid than in the left knee.",
        "Recommend MRI of the left knee.",
        "The contralateral left knee has a torn ACL.",
        "No cartilage left in the joint.",
        "Voruntersuchung: MRT linkes Knie 2019.\nBefund:",
        "Antecedentes: cirugía de rodilla izquierda.\nHallazgos:",
        "Sol diz ile karşılaştırıldığında efüzyon artmış.",
        "Sol diz operasyon öyküsü.",
    ],
)
@pytest.mark.parametrize("title", ["", "MRI right knee.\n"])
def test_a_knee_that_is_named_in_passing_is_not_the_subject(title, passing):
    text = f"{title}{passing} Patellar fracture."
    assert described_sides(text) == ({Side.RIGHT} if title else set())
    reading = read_report(text, Side.RIGHT)
    assert (reading["Fracture"].state, reading["ACL"].state, codes(reading)) == ("present", "silent", [])


@pytest.mark.parametrize(
    "text",
    [
        "Normal knee MRI.",
        "IMPRESSION: Normal.",
        "IMPRESSION: Negative.",
        "Unremarkable examination.",
        "No evidence of internal derangement.",
        "Sin hallazgos patológicos.",
        "Patoloji saptanmadı.",
        "Uredan nalaz.",
        "Φυσιολογική μαγνητική τομογραφία γόνατος.",
        "Unauffälliger Befund.",
        "Без патологични промени.",
        "Geen afwijkingen.",
        "Pas d'anomalie.",
    ],
)
def test_a_plainly_normal_report_denies_every_finding(text):
    assert {(reading.state, reading.score < 0.1) for reading in read_report(text).values()} == {("absent", True)}


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("ACL tear.", ""),
        ("RM DE RODILLA IZQUIERDA\nSin derrame.", "L"),
        ("Sequences: SAG PD of the knee. No effusion.", ""),
        ("History: surgery on the left knee.\nMRI right knee\nNo effusion.", "R"),
        ("MRI right knee. More fluid compared with the left knee.", "R"),
        ("Indication: pain in the left knee.\nFindings: no effusion.", "L"),
        ("MRI of both knees. No effusion.", "LR"),
        ("ΜΑΓΝΗΤΙΚΗ ∆ΕΞΙΟΥ ΓΟΝΑΤΟΣ", "R"),
        (TWO_KNEES, "LR"),
        ("Right knee: ACL torn.\nContralateral left knee: ACL intact.", "LR"),
        ("Left knee MRI compared with the prior study. ACL torn.", "L"),
        ("Technique: MRI of the left knee.\nFindings: ACL torn.", "L"),
        ("SOL DİZ MR Öykü: ağrı. Bulgular: efüzyon.", "L"),
        ("SAG PD diz MRG. Efüzyon.", ""),
    ],
)
def test_described_sides(text, sides):
    assert described_sides(text) == {Side(letter) for letter in sides}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "empty-report"),
        (" \n[REDACTED] - ", "empty-report"),
        ("内侧半月板后角撕裂。", "unknown-language"),
        ("Polven nivelkierukassa on repeämä.", "unknown-language"),
        ("Menisco medial sem rotura. Não há derrame articular.", "unknown-language"),
        ("Menisco mediale senza lesioni. Nessuna frattura.", "unknown-language"),
        ("Разрыва медиального мениска нет.", "unknown-language"),
        ("MRI of the knee.\nFindings:", "nothing-read"),
        *((text, "empty-report") for text in ("N/A", "#N/A", "-", "nan", "None", "<NA>", " null\n", "&nbsp;")),
        *((text, "nothing-read") for text in ("See attached.", "Not normal.", "Sin cambios.", "PCL: normal.")),
        ("Findings: none.", "nothing-read"),
        ("Chest radiograph: normal.", "nothing-read"),
    ],
)
def test_what_cannot_be_read_has_no_score_and_is_counted(text, code):
    reading = read_report(text)
    assert {reading[finding].state for finding in FINDINGS} == {State.SILENT}
    assert all(math.isnan(each.score) and each.confidence == 0 for each in reading.values())
    assert reading.unread and codes(reading) == [code]


def test_one_report_may_mix_languages():
    reading = read_report("Kein Erguss. Rotura del menisco externo. Κάταγμα επιγονατίδας.")
    assert [reading[name].state for name in ("Effusion", "Lateral Meniscus", "Fracture")] == [
        "absent",
        "present",
        "present",
    ]


def test_a_spelling_shared_by_two_languages_follows_its_neighbours():
    assert read_report("Menisci su uredni, no vidi se obilan izljev u zglobu.")["Effusion"].state == "present"
    assert read_report("Menisci are normal, no effusion in the joint.")["Effusion"].state == "absent"


def test_a_report_over_the_limit_is_refused_by_name_and_costs_no_other():
    long = "x" * (MAX_REPORT_CHARACTERS + 1)
    with pytest.raises(ReportError, match="100,001 characters"):
        read_report(long)
    readings = read_reports({"long": long, "short": "ACL tear."})
    assert [(notice.code, notice.where) for notice in readings["long"].notices] == [("report-too-long", "long")]
    assert readings["short"]["ACL"].state == "present"


def test_the_cycle_collector_is_on_again_after_an_interruption():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read_reports({"1": "ACL torn."}, progress=interrupt)
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"text": None}, "type NoneType"),
        ({"text": b"ACL tear."}, "type bytes"),
        ({"side": "left"}, "one of L, R, unknown"),
        ({"side": None}, "one of L, R, unknown"),
        ({"lexicon": "mine.toml"}, "load_lexicon"),
        ({"scores": "mine.toml"}, "load_scores"),
    ],
)
def test_a_wrong_argument_is_named(arguments, complaint):
    with pytest.raises(ReportError, match=complaint):
        read_report(**{"text": "ACL tear.", **arguments})


def test_a_blank_from_pandas_or_a_wrong_side_is_refused_with_its_study():
    with pytest.raises(ReportError, match=r"^b: .*type float"):
        read_reports({"a": "ACL tear.", "b": float("nan")})
    with pytest.raises(ReportError, match=r"^a: The side is 'links'"):
        read_reports({"a": "ACL tear."}, {"a": "links"})
