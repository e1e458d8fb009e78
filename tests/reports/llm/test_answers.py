import json

import pytest

from kneekit.findings import FINDINGS, State
from kneekit.notices import Code
from kneekit.reports.llm import LlmSettings
from kneekit.reports.llm.answers import check_answer
from kneekit.reports.llm.errors import NoAnswerError
from kneekit.reports.llm.prompt import ReportQuestion
from kneekit.reports.llm.quotes import QuoteFinder
from tests.reports.llm.stub import TORN, content, report


@pytest.mark.parametrize(
    ("text", "quote", "found"),
    [
        ("Findings: ACL torn. No cyst.", "acl torn.", "ACL torn"),
        ("rotura en el cuerno\r\nposterior", "cuerno posterior", "cuerno\r\nposterior"),
        ("Kırık yoktur.Belirgin efüzyon mevcuttur.", "Belirgin efuzyon", "Belirgin efüzyon"),
        ("∆εν υπάρχει κάταγμα.", "Δεν υπάρχει κάταγμα", "∆εν υπάρχει κάταγμα"),
        ("Голям излив и кистa.", "излив и киста", "излив и кистa"),
        ("Tear &amp; cyst", "Tear & cyst", "Tear &amp; cyst"),
        ("No Baker’s cyst", '"No Baker\'s cyst"', "No Baker’s cyst"),
        ("No fracture, bruise or cyst.", "No … cyst", "No fracture, bruise or cyst"),
        ("An unstable, then stable tear", "stable", "stable"),
        ("右膝前交叉韧带断裂伴积液", "韧带断裂", "韧带断裂"),
    ],
)
def test_a_quotation_is_found_in_the_original_text(text, quote, found):
    start, end = QuoteFinder(text).find(quote)
    assert text[start:end] == found


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("The ACL is intact.", "The ACL is torn"),
        ("The ACL is not torn.", "The ACL is torn"),
        ("Gran derrame.", "Large effusion"),
        ("An unstable tear", "stable tear"),
        ("Kırık izlenmemektedir", "Kırık izlenme"),
        ("Cyst of 3.5 mm", "Cyst of 35 mm"),
        ("Cyst of 135 mm", "35 mm"),
        ("No cyst.", ""),
        ("No cyst...", "..."),
        ("No cyst.", "no"),
        ("Torn meniscus. ACL intact.", "ACL ... torn"),
        ("ACL intact. " + "Other words. " * 30 + "Meniscus torn.", "ACL ... torn"),
        ("", "torn"),
    ],
)
def test_other_words_are_not_a_quotation(text, quote):
    assert QuoteFinder(text).find(quote) is None


@pytest.mark.parametrize("wrap", ["{}", "```json\n{}\n```", "<think>Let me see {{}}.</think>\n{}"])
def test_an_answer_is_read_with_its_evidence(wrap):
    answer = check_answer(wrap.format(content()), report(1))
    assert {name: (item.state, item.percent) for name, item in answer.stated.items()} == {
        "ACL": (State.PRESENT, 95),
        "Fracture": (State.ABSENT, 3),
    }
    assert report(1)[slice(*answer.stated["Fracture"].span)] == "No fracture"
    assert answer.rejected == {}


@pytest.mark.parametrize(
    ("claim", "code"),
    [
        (("Large effusion", "present", 90), Code.QUOTE_NOT_FOUND),
        (("", "absent", 3), Code.QUOTE_NOT_FOUND),
        ((TORN, "present", 1), Code.CONTRADICTION),
        ((TORN, "absent", 95), Code.CONTRADICTION),
        ((TORN, "minor", 80), Code.CONTRADICTION),
    ],
)
def test_a_bad_claim_costs_its_finding_and_alone_it_costs_the_answer(claim, code):
    answer = check_answer(content({"ACL": (TORN, "present", 95), "Effusion": claim}), report(1))
    assert (list(answer.stated), answer.rejected) == (["ACL"], {"Effusion": code})
    with pytest.raises(NoAnswerError, match=code):
        check_answer(content({"Effusion": claim}), report(1))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("The ACL is torn.", "not a JSON object"),
        ("[]", "not a JSON object"),
        ("[" * 100_000, "not a JSON object"),
        (content()[:-20], "not a JSON object"),
        (json.dumps({"ACL": json.loads(content())["ACL"]}), "leaves out MCL"),
        (content({"ACL": (TORN, "torn", 95)}), "ACL.state"),
        (content({"ACL": (None, "present", 95)}), "ACL.quote"),
        *((content({"ACL": (TORN, "present", bad)}), "ACL.percent") for bad in (101, -1, 0.95, True, float("nan"))),
    ],
    ids=lambda value: value[:20],
)
def test_an_answer_outside_the_schema_fails(text, reason):
    with pytest.raises(NoAnswerError, match=reason):
        check_answer(text, report(1))


def test_the_prompt_has_a_cut_for_every_finding_and_the_schema_requires_them_all():
    body = ReportQuestion("").body(LlmSettings("http://127.0.0.1", "m"))
    cuts = [line.partition(":")[0] for line in body["messages"][0]["content"].partition("The cuts")[2].splitlines()]
    assert [finding for finding in FINDINGS if not any(finding in cut for cut in cuts)] == []
    assert body["response_format"]["json_schema"]["schema"]["required"] == list(FINDINGS)
