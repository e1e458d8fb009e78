"""Reports that an export has cut at a field's length."""

import random

import pandas as pd
import pytest

import kneekit
from kneekit.reports.cut_reports import find_cuts
from kneekit.testing.regression_golden import load_golden

GOLDEN = {report.id: report.text for report in load_golden() if not report.kinds}
FILLER = "The extensor mechanism is unremarkable in this study. " * 4


@pytest.mark.parametrize(
    "cut",
    [
        lambda text: text[:255],
        lambda text: text[:255].strip(),
        lambda text: text[:255].ljust(255),
        lambda text: text[:252] + "..." if len(text) > 255 else text,
        lambda text: text[:333],
        lambda text: text[:1000],
        lambda text: text.encode()[:1000].decode(errors="ignore"),
        lambda text: text.encode()[:255].decode(errors="replace"),
        lambda text: text.replace("\n", "\r\n")[:500].replace("\r\n", "\n"),
    ],
)
def test_every_cut_report_is_found_and_hardly_any_other(cut):
    exported = {study: cut(text) for study, text in GOLDEN.items()}
    lost = {study for study, text in GOLDEN.items() if exported[study].strip() != text.strip()}
    found = find_cuts(exported).keys()
    assert len(lost) > 50 and len(lost - found) <= 0.01 * len(lost) and len(found - lost) <= 0.01 * len(GOLDEN)


@pytest.mark.parametrize("limit", [255, 4000, 32767])
def test_one_report_at_a_fields_limit_is_enough(limit):
    reports = {"long": (FILLER * 200)[: limit - 9] + " ACL is t", "short": "ACL torn."}
    assert list(find_cuts(reports)) == ["long"]


def test_the_cut_reports_of_one_site_among_several_are_found():
    site = sorted(GOLDEN, key=lambda study: (study.split("-")[1], study))[::10]  # whichever files they are in
    found = find_cuts({study: text[:500] if study in site else text for study, text in GOLDEN.items()}).keys()
    assert found >= {study for study in site if len(GOLDEN[study]) > 500} and len(found - set(site)) <= 3


@pytest.mark.parametrize("ending", [str, lambda text: text.rstrip(". \n")])
def test_sound_tables_raise_no_alarm(ending):
    chance = random.Random(0)
    for size in (1, 3, 10, 30, 100, len(GOLDEN)) * 5:
        assert find_cuts({study: ending(GOLDEN[study]) for study in chance.sample(list(GOLDEN), size)}) == {}


def test_reports_from_one_template_raise_no_alarm():
    assert find_cuts({str(number): f"{FILLER}No fracture. Study {number}" for number in range(1000, 1100)}) == {}
    assert find_cuts({str(number): f"{number} {FILLER}".ljust(254, "x") + "." for number in range(9)}) == {}


def test_a_cut_report_keeps_what_it_states_and_is_blank_where_it_is_silent():
    findings = {
        "lost": f"ACL torn. {FILLER}There is also a long horizontal tear of the medial meniscus."[:255],
        "denial": f"No effusion. {FILLER}A fracture of the patella is not seen."[:255],
        "short": "No effusion.",
    }
    frame = pd.DataFrame({"Case": list(findings), "Findings": list(findings.values()), "Impression": "Synovitis."})
    options = {"id_column": "Case", "report_column": ["Findings", "Impression"]}
    table = kneekit.labels(frame, **options)
    assert table.sidecar.status == {"lost": "degraded", "denial": "degraded", "short": "ok"}
    stated = {study: list(row.dropna().index) for study, row in table.scores.iterrows()}
    assert (stated["lost"], stated["denial"]) == (["ACL", "Synovitis"], ["Effusion", "Synovitis"])
    assert len(stated["short"]) == 12 and "255 characters" in table.sidecar.notices[0].detail
    assert list(kneekit.explain(frame, study="lost", **options).reading) == stated["lost"]
    assert kneekit.coverage(frame, **options).reports["cut"] == 2


def test_rtf_that_breaks_off_is_cut_whatever_its_length():
    assert find_cuts({"a": r"{\rtf1 No effusion. {\b ACL} is not"})["a"].whole_sentences == "No effusion."
