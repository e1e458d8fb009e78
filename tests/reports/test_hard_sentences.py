"""Model-written, model-labelled sentences of the kinds that mislead a reader, each with its acceptable states."""

import json
from pathlib import Path

import pytest

from kneekit.reports import read_report

LINES = Path(__file__).with_name("hard_sentences.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("kind", sorted({case["kind"] for case in CASES}))
def test_kind(kind):
    wrong = [
        (case["text"], finding, state)
        for case in CASES
        if case["kind"] == kind
        for finding, acceptable in case["want"].items()
        for state in [read_report(case["text"])[finding].state]
        if state not in acceptable
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("text", "finding", "state"),
    [
        ("The biceps femoris is normal. No effusion.", "Fracture", "silent"),
        ("Patellar fracture.\nAddendum: no other fracture is seen.", "Fracture", "present"),
        ("Fracture of the tibial plateau.\nAddendum: no fracture of the patella.", "Fracture", "present"),
        ("Contusion of the femoral condyle.\nAddendum: no tibial bone contusion.", "Contusion", "present"),
        ("Fracture of the tibial eminence.\nAddendum: there is no tibial fracture.", "Fracture", "absent"),
        ("Fracture of the tibial plateau.\n\nAddendum: No fracture.", "Fracture", "absent"),
        ("Large effusion.\nAddendum: the date in the header was an error.", "Effusion", "present"),
        ("● Menisci\n    ○ Medial meniscus torn", "Medial Meniscus", "present"),
        ("Baker cyst of ~45 mm.", "Baker's", "present"),
        ("ACL tear, unchanged since ___.", "ACL", "present"),
        ("Synovitis\nNo other abnormality.", "Synovitis", "present"),
        ("Small effusion.\nAddendum: the effusion was discussed with the surgeon.", "Effusion", "minor"),
        ("Medial meniscus tear.\nMotion correction was applied, with artefact.", "Medial Meniscus", "present"),
        ("*** ACL tear ***", "ACL", "present"),
        ("ACL tear with a risk of instability, and a large effusion.", "Effusion", "present"),
        ("Removal of loose bodies with a large effusion.", "Effusion", "present"),
        ("No arthritic changes in the medial compartment.", "Medial OA", "absent"),
    ],
)
def test_what_only_looks_like_one_of_the_kinds(text, finding, state):
    assert read_report(text)[finding].state == state


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("Fracture ☐ yes ☒ no   Effusion ☒ yes ☐ no", {"Fracture": "absent", "Effusion": "present"}),
        ("The PCL is not torn, but the ACL is.", {"ACL": "present"}),
        ("No synovitis|Bone bruise of the tibia", {"Synovitis": "absent", "Contusion": "present"}),
        ("Meniscal tear. It is the lateral one.", {"Medial Meniscus": "silent", "Lateral Meniscus": "present"}),
        ("Innenmeniskusriss.\nKorrektur: Gemeint ist der Außenmeniskus.", {"Lateral Meniscus": "present"}),
        ("Quadriceps femoris tendon is intact. No effusion.", {"Fracture": "silent"}),
    ],
)
def test_more_wordings(text, states):
    reading = read_report(text)
    assert {finding: reading[finding].state for finding in states} == states


@pytest.mark.parametrize(
    "heading",
    [
        "Addendum",
        "Erratum",
        "Correction",
        "Conclusion",
        "Impression",
        "Findings",
        "Comment",
        "Diagnosis",
        "Operative note",
    ],
)
@pytest.mark.parametrize("finding", ["Fracture", "Synovitis"])
def test_an_english_heading_does_not_make_no_the_croatian_for_but(heading, finding):
    assert read_report(f"{heading}: No {finding.lower()}.")[finding].state == "absent"


def test_evidence_in_a_form_is_the_ticked_item():
    text = "[ ] Synovitis  [x] Large effusion"
    assert text[slice(*read_report(text)["Effusion"].mentions[0].span)] == "Large effusion"


def test_a_described_lesion_has_its_sentence_for_evidence():
    text = "Small effusion. A dark line runs across the patella. The ACL is intact."
    assert text[slice(*read_report(text)["Fracture"].mentions[0].span)] == "A dark line runs across the patella"


def test_a_description_in_the_referral_or_in_an_unticked_item_asserts_nothing():
    for text in (
        "History: a dark line runs across the patella.\nFindings: No effusion.",
        "☐ A dark line runs across the patella ☒ No effusion",
    ):
        assert read_report(text)["Fracture"].state == "silent"
