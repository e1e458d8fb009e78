import numpy as np
import pytest

from kneekit.scoring.ranks import as_ranks, holds_ranks, weighted_mean
from kneekit.tables.labels import LabelTable, findings_frame

RANKINGS = {"mid": as_ranks, "from one": lambda t: t.rank(pct=True), "from zero": lambda t: (t.rank() - 1) / len(t)}


def draws(rows, seed):
    return findings_frame([str(n) for n in range(rows)], np.random.default_rng(seed).random((rows, 12)))


@pytest.mark.parametrize("ranking", RANKINGS)
@pytest.mark.parametrize("members", [1, 2, 5])
@pytest.mark.parametrize("rows", [30, 1300])
def test_ranks_and_their_means_are_recognised_without_a_sidecar(ranking, members, rows):
    common = draws(rows, 99)
    tables = [RANKINGS[ranking](common + draws(rows, seed) / 2) for seed in range(members)]
    assert holds_ranks(LabelTable(weighted_mean(tables, [1.0 + n for n in range(members)]).round(4)))


@pytest.mark.parametrize("rows", [20, 200, 4407])
def test_probabilities_that_centre_on_a_half_are_not_taken_for_ranks(rows):
    uniform = draws(rows, 0)
    balanced = as_ranks(uniform).round()
    for scores in (uniform, balanced, 0.1 + 0.8 * balanced, 0.5 + (uniform - 0.5) / 1000, uniform * 0 + 0.5):
        assert not holds_ranks(LabelTable(scores))
