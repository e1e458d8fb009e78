"""Each one-line case is a test of its own, and the full golden reports are held to their baseline."""

from collections import Counter

import pytest

from kneekit.reports import read_report
from kneekit.testing.regression_golden import load_golden
from kneekit.workflows.regress import regress

LANGUAGES = {"en", "es", "tr", "hr", "el", "de", "bg", "nl", "fr"}
ONLY_IN_SOME_LANGUAGES = {"affirmative-verb", "stem-change", "lateral-in-mcl", "wording"}

GOLDEN = load_golden()
CASES = [report for report in GOLDEN if report.kinds]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_case(case):
    reading = read_report(case.text, case.side)
    assert {finding: reading[finding].state for finding in reading} == case.states
    assert not reading.unread or [notice.code for notice in reading.notices] == ["nothing-read"]


def test_each_kind_has_a_case_in_every_language():
    for kind in {kind for case in CASES for kind in case.kinds} - ONLY_IN_SOME_LANGUAGES:
        assert {case.language for case in CASES if kind in case.kinds} == LANGUAGES, kind


def test_each_language_has_twenty_full_reports():
    counts = Counter(report.language for report in GOLDEN if not report.kinds)
    assert set(counts) == LANGUAGES and min(counts.values()) >= 20


def test_the_baseline_is_current():
    """After a change that is meant: kneekit regress --save fixtures/reports/baseline.csv"""
    regression = regress()
    assert (regression.changes, regression.new, regression.regressed) == ([], [], False)
