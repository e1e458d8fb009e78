import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from kneekit.scoring.soft_auc import macro_soft_auc, soft_auc

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.integers(8, size=30), RNG.random(30)  # with ties


def test_it_is_the_weighted_share_of_pairs_that_are_in_order():
    weights = np.outer(LABELS, 1 - LABELS) * ~np.eye(30, dtype=bool)
    in_order = (np.sign(SCORES[:, None] - SCORES) + 1) / 2
    assert soft_auc(SCORES, LABELS) == pytest.approx((weights * in_order).sum() / weights.sum())


def test_with_hard_labels_it_is_the_usual_auc():
    assert soft_auc(SCORES, LABELS.round()) == pytest.approx(roc_auc_score(LABELS.round(), SCORES))


def test_blanks_and_findings_whose_labels_are_all_alike_are_left_out():
    scores = pd.DataFrame({"a": [0.1, 0.7, 0.0], "b": [1, 2, 3], "c": [1, 2, 3]})
    labels = pd.DataFrame({"c": [np.nan] * 3, "b": [0.2] * 3, "a": [0.2, 0.8, np.nan]})
    assert macro_soft_auc(scores, labels) == pytest.approx(0.64 / 0.68)
    assert macro_soft_auc(scores[["b", "c"]], labels) is None
