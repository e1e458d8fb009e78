"""Reading a corpus of the competition's size on one core, beside ftfy's repair of the same text as a yardstick."""

import time

import ftfy
import pytest

from kneekit.notices import Code
from kneekit.reports import read_report, read_reports
from kneekit.testing.regression_golden import load_golden

CORPUS_REPORTS = 4407
REPORT_CHARACTERS = 1000


@pytest.fixture(scope="module")
def whole_reports():
    return {report.id: report.text for report in load_golden() if not report.kinds}


@pytest.fixture(scope="module")
def golden_text(whole_reports):
    return "\n\n".join(whole_reports.values())


@pytest.fixture(scope="module")
def corpus(golden_text):
    """Overlapping windows on the golden reports, so that no two texts are the same."""
    step = (len(golden_text) - REPORT_CHARACTERS) // CORPUS_REPORTS
    return {str(at): golden_text[at * step :][:REPORT_CHARACTERS] for at in range(CORPUS_REPORTS)}


@pytest.mark.benchmark(group="4,407 reports of 1,000 characters", timer=time.process_time)
def test_read_reports(benchmark, corpus):
    readings = benchmark.pedantic(read_reports, (corpus,), rounds=1)
    assert sum(not reading.notices for reading in readings.values()) > CORPUS_REPORTS / 2


@pytest.mark.benchmark(group="4,407 reports of 1,000 characters", timer=time.process_time)
def test_ftfy_alone(benchmark, corpus):
    assert len(benchmark.pedantic(lambda: [ftfy.fix_text(text) for text in corpus.values()], rounds=1)) == len(corpus)


@pytest.mark.benchmark(group="whole golden reports", timer=time.process_time)
def test_read_whole_reports(benchmark, whole_reports):
    readings = benchmark.pedantic(read_reports, (whole_reports,), rounds=1, warmup_rounds=1)
    assert not any(reading.has({Code.GARBLED_REPORT, Code.UNKNOWN_LANGUAGE}) for reading in readings.values())


@pytest.mark.benchmark(group="whole golden reports", timer=time.process_time)
def test_ftfy_on_whole_reports(benchmark, whole_reports):
    assert all(benchmark.pedantic(lambda: [ftfy.fix_text(text) for text in whole_reports.values()], rounds=1))


@pytest.mark.benchmark(group="one report, by length", timer=time.process_time)
@pytest.mark.parametrize("characters", [1_000, 10_000, 100_000])
def test_one_report(benchmark, golden_text, characters):
    reading = benchmark.pedantic(read_report, (golden_text[:characters],), rounds=5, warmup_rounds=1)
    assert any(finding.mentions for finding in reading.values())
