"""``lab agree``: which source is weak, and alpha and kappa. ``benchmarks/test_lab_agreement.py`` has the coverage."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from kneekit.cli.advice import ADVICE
from kneekit.errors import KneekitError
from kneekit.notices import Code
from kneekit.tables.sidecar import Sidecar
from lab import Scenario, Source, agree, fuse
from lab.fusion.independence import ADVICE_ON_COPIES
from lab.simulation.sources import SCENARIOS

GOOD, WEAK = Source(0.05, 0.1), Source(0.1, 0.45)


@pytest.fixture
def panel(table):
    def write(scenario, studies=400, findings=1, **parts):
        rng = np.random.default_rng(0)
        truth = (rng.random((studies, findings)) < 0.35) * 1.0
        labels = scenario.draw(truth, rng).swapaxes(0, 1)
        return [table(f"{name}.csv", own, **parts) for name, own in zip("abcd", labels, strict=False)], labels, truth

    return write


def long_table(rows):
    cells = [(item, source, label) for source, row in enumerate(rows) for item, label in enumerate(row.split())]
    return pd.DataFrame(cells, columns=["item", "source", "label"]).query("label != '.'")


def test_the_weak_source_is_named_in_the_table_and_the_plot(panel, table, cli, tmp_path):
    tables, labels, truth = panel(Scenario([GOOD, WEAK]), 58, 4)
    command = ["lab", "agree", *tables, "--truth", table("truth.csv", truth)]
    shown = cli(*command, "--plot", tmp_path / "agree.svg").stdout
    assert shown.startswith("The weakest source is b.csv, with a sensitivity of")
    assert [line.split()[0] for line in shown.splitlines() if line.endswith("weakest")] == ["b.csv"]
    assert "Weakest source: b.csv" in ET.parse(tmp_path / "agree.svg").getroot().itertext()
    result = json.loads(cli(*command, "--json").stdout)
    assert (result["weakest"], result["basis"]) == ("b.csv", "annotations")
    exact = binomtest(int(labels[1, :, 0] @ truth[:, 0]), int(truth[:, 0].sum()))
    found = result["accuracy"]["b.csv"]["findings"]["ACL"]["sensitivity"]
    assert list(found.values()) == pytest.approx([exact.statistic, *exact.proportion_ci()])


def test_no_positive_gives_no_sensitivity_and_a_near_tie_no_verdict(panel, table):
    tables, _, truth = panel(Scenario([GOOD, GOOD]), 58, 2)
    truth[:, 1] = 0
    accuracy = agree(tables, truth=table("truth.csv", truth)).accuracy
    assert accuracy.sources["a.csv"].findings["MCL"].sensitivity is None
    assert "not clearly worse" in accuracy.verdict


def test_without_annotations_the_rates_are_estimated(panel):
    result = agree(panel(Scenario([GOOD, GOOD, WEAK, GOOD]))[0])
    own = result.accuracy.sources["c.csv"].overall
    assert (result.weakest, result.accuracy.basis, result.accuracy.rivals) == ("c.csv", "estimated", [])
    assert own.sensitivity.low < 0.55 < own.sensitivity.high < own.sensitivity.low + 0.25
    assert 0.8 < own.specificity.low < 0.9 < own.specificity.high


@pytest.mark.parametrize("scenario", [Scenario([GOOD, WEAK]), SCENARIOS["shared-errors"]])
def test_where_votes_cannot_tell_nobody_is_blamed(panel, scenario):
    result = agree(panel(scenario)[0])
    assert (result.weakest, result.accuracy.basis) == (None, "unknown") and "--truth" in result.accuracy.note
    assert result.accuracy.sources["a.csv"].overall.sensitivity is None


def test_readers_of_one_report_get_no_intervals_and_the_same_advice_everywhere(panel):
    tables = panel(SCENARIOS["one-report"])[0]
    result = agree(tables)
    assert result.accuracy.sources["a.csv"].overall.sensitivity.low is None and "one report" in result.accuracy.note
    for notices in (result.notices, fuse(tables).notices):
        assert [each.detail.endswith(ADVICE_ON_COPIES) for each in notices if each.code == "dependent-sources"] == [
            True
        ]
    assert ADVICE[Code.DEPENDENT_SOURCES] == f"{ADVICE_ON_COPIES}."


def test_alpha_is_krippendorffs_own_example():
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    rows = ["1 2 3 3 2 1 4 1 2 . . .", "1 2 3 3 2 2 4 1 2 5 . 3", ". 3 3 3 2 3 4 2 2 5 1 .", "1 2 3 3 2 4 4 1 2 5 1 ."]
    result = agree(long_table(rows))
    assert (result.alpha[""].value, result.ordinal_alpha[""].value) == pytest.approx((0.743, 0.815), abs=5e-4)


def test_weighted_kappa_follows_the_order_of_the_grades():
    rng, names = np.random.default_rng(0), np.array(["none", "mild", "moderate", "severe"])
    first = rng.integers(4, size=60)
    second = (first + rng.integers(-1, 2, size=60)).clip(0, 3)
    numbers, words = (long_table([" ".join(own[first]), " ".join(own[second])]) for own in (np.array([*"1234"]), names))
    for result in (agree(numbers), agree(words, order="None, mild,moderate,severe")):
        weighted = result.pairs[""]["0", "1"].weighted_kappa
        assert weighted.value == pytest.approx(cohen_kappa_score(first, second, weights="quadratic"))
        assert weighted.low < weighted.value < weighted.high
    assert agree(words).pairs[""]["0", "1"].weighted_kappa is None
    with pytest.raises(KneekitError, match="must name each class once"):
        agree(words, order=["none", "mild"])


def test_perfect_agreement_has_width_and_a_very_rare_class_no_interval(table):
    labels = np.zeros((58, 2))
    labels[:9, 0], labels[:2, 1] = 1, 1
    result = agree([table("a.csv", labels), table("b.csv", labels)])
    assert result.alpha["ACL"].value == 1 and 0.6 < result.alpha["ACL"].low < 0.9
    assert result.alpha["MCL"].low is None and result.pairs["MCL"]["a.csv", "b.csv"].low is None
    assert ("rare-class", "MCL") in [(notice.code, notice.where) for notice in result.notices]


def test_a_patients_second_knee_does_not_narrow_the_intervals(table):
    rng = np.random.default_rng(0)
    truth = (rng.random((60, 1)) < 0.4) * 1.0
    labels = Scenario([GOOD, WEAK]).draw(truth, rng).repeat(2, 0).swapaxes(0, 1)
    widths = []
    for groups in ({}, {f"1.2.{row}": f"1.2.{row - row % 2}" for row in range(120)}):
        sidecar = Sidecar(made_by="labels", patient_groups=groups)
        tables = [table(f"{n}.csv", own, sidecar=sidecar) for n, own in enumerate(labels)]
        result = agree(tables, truth=table("truth.csv", truth.repeat(2, 0)))
        figures = (result.alpha["ACL"], result.accuracy.sources["1.csv"].overall.sensitivity)
        widths.append(np.array([each.high - each.low for each in figures]))
    assert widths[1] / widths[0] == pytest.approx(np.sqrt(2), abs=0.1)


@pytest.mark.slow
def test_the_weakest_bluebird_labeller_is_found_without_the_truth(real_labels):
    labels = real_labels / "bluebirds_labels.csv"
    counted = agree(labels, truth=real_labels / "bluebirds_truth.csv")
    assert (agree(labels).weakest, counted.weakest) == ("1737", "1737")
