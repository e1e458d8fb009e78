"""What the lab advises about studies that a model was trained on, or was kept from."""

import numpy as np
import pytest

from kneekit.tables.sidecar import Sidecar

UIDS = [f"1.2.{row}" for row in range(40)]
TRUTH = np.arange(40) % 2
SCORES = np.random.default_rng(0).random((2, 40))


@pytest.mark.parametrize(("made_by", "advice"), [("predict", "Give the package"), ("train", "neither model")])
def test_the_advice_on_an_in_sample_table_fits_what_was_given(cli, table, made_by, advice):
    seen = table("seen.csv", SCORES[0], sidecar=Sidecar(made_by=made_by, holds_predictions=True, in_sample=UIDS))
    other, truth = table("other.csv", SCORES[1]), table("truth.csv", TRUTH)
    assert advice in cli("lab", "compare", seen, other, "--truth", truth, status=1).stderr
    assert advice in cli("lab", "agree", seen, other, status=1).stderr


def test_nobody_is_told_to_score_a_locked_test_set(lab_json, table):
    sidecar = Sidecar(made_by="train", holds_predictions=True, test_set=UIDS[30:])
    tables = [table(f"{number}.csv", scores[:30], sidecar=sidecar) for number, scores in enumerate(SCORES)]
    codes = {notice["code"] for notice in lab_json("compare", *tables, "--truth", table("truth.csv", TRUTH))["notices"]}
    assert "test-set" in codes and "unscored-study" not in codes
