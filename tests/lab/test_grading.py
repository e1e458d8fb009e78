import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

import lab
from kneekit.tables.labels import findings_frame
from lab.comparison.grading import like_for_like
from lab.simulation.world import ANNOTATED_PREVALENCE, RivalTables, draw_truth

RNG = np.random.default_rng(1)
TRUTH = draw_truth(200, ANNOTATED_PREVALENCE, RNG)
GOOD, FAIR = RivalTables(0.95, 0.8).draw(TRUTH, RNG)
EQUAL = RivalTables(0.8, 0.8).draw(TRUTH, RNG)[0]


def compared(first, second):
    frames = (findings_frame([f"s{row}" for row in range(len(own))], 1.0 * own) for own in (first, second, TRUTH[:58]))
    first, second, truth = frames
    return lab.compare({"first": first, "second": second}, truth, resamples=100).pairs[0]


@pytest.mark.parametrize(
    "coarse",
    [FAIR > 0.5, FAIR > 0.8, np.round(2 * FAIR) / 2, np.where(FAIR > 0.5, 1, np.nan), np.where(FAIR > 0.6, FAIR, 0)],
    ids=["at 0.5", "at 0.8", "three levels", "1 or blank", "mostly 0"],
)
def test_all_that_a_table_has_over_its_own_cut_is_grading(coarse):
    pair = compared(coarse, FAIR)
    assert pair.macro.delong.high < 0 and set(pair.cut.finer.values()) == {"second"}
    assert (pair.macro.like_for_like.difference, pair.verdict) == (0, "cannot tell")
    assert pair.macro.from_grading == pair.macro.delong.difference


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (GOOD, FAIR > 0.5, "first is better"),
        (GOOD / 10, FAIR > 0.5, "first is better"),
        (GOOD, TRUTH * (RNG.random(TRUTH.shape) < 0.3), "first is better"),
        (GOOD, 0 * FAIR, "first is better"),
        (FAIR, GOOD > 0.5, "second is better"),
        (EQUAL / 10, FAIR > 0.5, "cannot tell"),
        (rankdata(EQUAL, axis=0) / 201, FAIR > 0.5, "cannot tell"),
    ],
    ids=["better", "better, with low scores", "finds more", "no calls", "worse", "equal, with low scores", "ranks"],
)
def test_the_verdict_follows_the_accuracy(first, second, verdict):
    pair = compared(first, second)
    assert pair.cut and pair.verdict == verdict


@pytest.mark.parametrize(
    ("first", "second"),
    [(GOOD, FAIR.round(2)), (GOOD > 0.5, FAIR > 0.8), (GOOD, np.where(abs(FAIR - TRUTH) > 0.4, np.nan, FAIR))],
    ids=["graded", "0 and 1", "graded, with blanks"],
)
def test_tables_that_are_graded_alike_are_not_cut(first, second):
    pair = compared(first, second)
    assert (pair.cut, pair.macro.like_for_like, pair.macro.from_grading) == (None, None, None)


def test_each_finding_is_cut_in_the_table_that_grades_it_more_finely():
    pair = compared(np.where(np.arange(12) == 0, GOOD > 0.5, GOOD), np.where(np.arange(12) == 1, FAIR > 0.5, FAIR))
    assert pair.cut.finer == {"ACL": "second", "MCL": "first"}
    assert np.sign([gap.from_grading for gap in pair.findings.values()]).tolist() == [-1, 1] + [0] * 10


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 2)), min_size=4, max_size=20))
def test_a_cut_keeps_the_order_and_does_not_depend_on_which_table_is_first(rows):
    scores, truth = (np.transpose(rows) / [[8], [2]])[..., None], np.arange(len(rows))[:, None] % 2.0
    cut, turned = (like_for_like(own, np.zeros(scores.shape, bool), truth) for own in (scores, scores[::-1]))
    assert (cut is None) == (turned is None)
    if cut:
        finer = cut.finer[0]
        assert (cut.scores == turned.scores[::-1]).all() and (cut.scores[1 - finer] == scores[1 - finer]).all()
        assert (np.diff(cut.scores[finer, scores[finer, :, 0].argsort(), 0]) >= 0).all()
        assert len(np.unique(cut.scores[finer])) <= max(len(np.unique(scores[1 - finer])), 2)
