import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from kneekit.scoring.auc import hanley_mcneil_se, roc_auc, scorecard
from kneekit.scoring.ranks import as_ranks, holds_ranks, weighted_mean
from kneekit.tables.labels import LabelTable, findings_frame


def frame(values):
    return findings_frame([f"s{row}" for row in range(len(values))], values)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=30))
def test_auc_is_scikit_learns_ties_included(cases):
    scores, truth = zip(*cases, strict=True)
    assert roc_auc(scores, truth) == (pytest.approx(roc_auc_score(truth, scores)) if len(set(truth)) == 2 else None)


def test_hanley_mcneil_gives_the_worked_values():
    assert hanley_mcneil_se(0.893171, 51, 58) == pytest.approx(0.032487, abs=1e-6)
    assert hanley_mcneil_se(0.8, 9, 49) == pytest.approx(0.0927, abs=1e-4)


def test_rows_are_matched_by_uid_and_a_one_class_finding_is_left_out():
    truth = frame(np.tile([[1.0], [0], [0]], 12)).assign(MCL=0.0)
    card = scorecard(frame(np.tile([[0.6], [0.9], [0.1]], 12)).iloc[::-1], truth)
    assert (card.macro_auc, card.auc["ACL"], card.auc["MCL"], card.studies) == (0.5, 0.5, None, 3)


def test_the_macro_error_knows_whether_the_findings_err_together():
    rng = np.random.default_rng(0)
    truth = rng.random((400, 12)) < 0.4
    scores = truth + rng.normal(size=truth.shape)
    apart, together = (scorecard(frame(scores[:, own]), frame(truth[:, own] * 1.0)) for own in (range(12), [0] * 12))
    assert together.macro.se == pytest.approx(scorecard(frame(scores)[["ACL"]], frame(truth * 1.0)).macro.se)
    assert together.macro.interval == pytest.approx(together.findings["ACL"].estimate.interval, abs=0.003)
    assert apart.macro.se == pytest.approx(together.macro.se / 12**0.5, rel=0.15)


def test_a_mean_skips_blanks_and_missing_rows():
    mean = weighted_mean([frame(np.full((1, 12), 0.2)).assign(ACL=np.nan), frame(np.full((2, 12), 0.8))], [3, 1])
    assert mean[["ACL", "MCL"]].to_numpy().ravel() == pytest.approx([0.8, 0.35, 0.8, 0.8])


def test_ranks_are_recognised_without_a_sidecar():
    scores = frame(np.random.default_rng(0).random((50, 12)))
    found = [
        holds_ranks(LabelTable(table)) for table in (as_ranks(scores), scores.rank(pct=True), scores, scores.round(1))
    ]
    assert found == [True, True, False, False]
