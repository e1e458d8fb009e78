from collections import Counter

import numpy as np
import pytest

from kneekit.findings import FINDINGS, State
from kneekit.synth.lesions import LOOKS, draw_severities
from kneekit.synth.reporting import LANGUAGES, ReportNoise, draw_language, draw_states, phrases, write_report
from kneekit.testing import write_study
from kneekit.vocabulary import Side


def test_findings_are_independent_and_as_common_as_stated():
    rng = np.random.default_rng(0)
    severities = np.array([draw_severities(rng) for _ in range(3000)])
    assert (severities > 0.5).mean(axis=0) == pytest.approx([LOOKS[name].prevalence for name in FINDINGS], abs=0.03)
    assert ((severities > 0) & (severities <= 0.5)).mean() == pytest.approx(0.08, abs=0.01)
    assert np.abs(np.corrcoef((severities > 0.5).T) - np.eye(12)).max() < 0.08


@pytest.mark.parametrize(
    ("severity", "shares"),
    [
        (0.9, {"present": 0.8, "silent": 0.2}),
        (0.2, {"present": 0.1, "minor": 0.72, "silent": 0.18}),
        (0.0, {"present": 0.1, "absent": 0.63, "silent": 0.27}),
    ],
)
def test_omissions_and_overcalls_come_at_their_rates(severity, shares):
    rng, noise = np.random.default_rng(0), ReportNoise(omit_rate=0.2, overcall_rate=0.1)
    states = Counter(s for _ in range(500) for s in draw_states(dict.fromkeys(FINDINGS, severity), noise, rng).values())
    assert {state: count / 6000 for state, count in states.items()} == pytest.approx(shares, abs=0.02)


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_can_say_everything_and_names_the_side(language):
    texts = set()
    for side in (Side.LEFT, Side.RIGHT):
        for finding in FINDINGS:
            for state in (State.PRESENT, State.MINOR):
                states = dict.fromkeys(FINDINGS, State.SILENT) | {finding: state}
                report = write_report(states, side, language, np.random.default_rng(len(texts)))
                assert phrases(language)["knee"][side] in report.text
                assert "{" not in report.text
                texts.add(report.text)
    assert len(texts) == 2 * 12 * 2


def test_styles_follow_the_language():
    def text(language):
        return write_report(dict.fromkeys(FINDINGS, State.PRESENT), Side.LEFT, language, np.random.default_rng(0)).text

    assert "\n" not in text("tr") + text("el") + text("bg") + text("nl")
    assert ". " not in text("tr")
    assert max(map(len, text("hr").splitlines())) <= 72
    assert text("nl").startswith("Klinische")
    assert "Creux poplité :\n" in text("fr")


def test_all_nine_languages_are_drawn():
    rng = np.random.default_rng(0)
    assert {draw_language(rng) for _ in range(400)} == set(LANGUAGES)


@pytest.mark.parametrize(("quirks", "named"), [([], "L"), (["report-other-knee"], "R"), (["report-both-knees"], "LR")])
def test_which_knee_the_report_names(tmp_path, quirks, named):
    study = write_study(tmp_path, quirks, side="L")
    assert (
        "".join(side for side, words in phrases(study.report_language)["knee"].items() if words in study.report)
        == named
    )
