"""No text crashes the reader, and the way in which a text is typed changes nothing."""

import math
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kneekit.findings import FINDINGS
from kneekit.reports import read_report
from kneekit.reports.text.normalise import fold
from kneekit.testing.regression_golden import load_golden

GOLDEN = load_golden()
WORDS = sorted({word for report in GOLDEN for word in report.text.split()})
PIECES = [*".,:;?¿()/-*&#<>[]\n\r\t ", "intact", "&amp;", "&#0;", "&#xD800;", "Ã©", "\u0301", "\ud800", "III", "²", "٣"]

quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)
word_salad = st.lists(st.sampled_from(WORDS) | st.sampled_from(PIECES), max_size=40).map(" ".join)
any_text = word_salad | st.text() | st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join)


def without_accents(text):
    return "".join(char for char in unicodedata.normalize("NFD", text) if not unicodedata.combining(char))


def answers(text):
    return [(reading.state, str(reading.score), reading.confidence) for reading in read_report(text).values()]


RETYPINGS = {
    "upper": str.upper,
    "lower": str.lower,
    "no accents": without_accents,
    "NFD": lambda text: unicodedata.normalize("NFD", text),
    "NFKC": lambda text: unicodedata.normalize("NFKC", text),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
}


@quick
@given(any_text)
def test_no_text_crashes_it(text):
    reading = read_report(text)
    assert list(reading) == list(FINDINGS)
    for finding in reading.values():
        assert math.isnan(finding.score) if reading.unread else 0 <= finding.score <= 1
        assert all(0 <= mention.span[0] < mention.span[1] <= len(text) for mention in finding.mentions)


@quick
@given(st.sampled_from(GOLDEN), st.lists(st.sampled_from(sorted(RETYPINGS)), min_size=1, max_size=3, unique=True))
def test_retyping_changes_nothing(report, ways):
    text = report.text
    if "Ã" in text:  # mis-decoded UTF-8 can be repaired only as long as its bytes are untouched
        return
    for way in ways if not {"CR", "CRLF"} <= set(ways) else ways[:1]:
        text = RETYPINGS[way](text)
    assert answers(text) == answers(report.text)


@quick
@given(st.text("aZßİıéﬁœ∆µ \u0301\u00ad"), st.data())
def test_the_offset_map_agrees_with_folding_one_character_at_a_time(text, data):
    folded = fold(text)
    origins = [at for at, char in enumerate(text) for _ in fold(char).text]
    assert len(origins) == len(folded.text)
    if origins:
        at = data.draw(st.integers(0, len(origins) - 1))
        start, end = folded.original_span(at, at + 1)
        assert start == origins[at] and fold(text[start:end]).text == fold(text[start]).text


def calls_made(text):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    read_report(text)
    sys.setprofile(count)
    try:
        read_report(text)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    "unit",
    [
        "no medial tear, ",
        "ACL and ",
        "Indication: ",
        "tear\nof ",
        "Tear. Grade 3. ",
        "a",
        "1 x ",
        "patella # ",
        "nil, ",
    ],
)
def test_work_grows_linearly_with_length(unit):
    assert calls_made(unit * 600) < 2.3 * calls_made(unit * 300)
