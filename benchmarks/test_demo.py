"""The demo's figures, for three seeds."""

import pytest

import kneekit
from tests.support import run_kneekit


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_demo(benchmark, figures, tmp_path, seed):
    assert benchmark.pedantic(run_kneekit, ("demo", tmp_path, "--seed", seed)).returncode == 0
    card = kneekit.evaluate(tmp_path / "submission.csv", tmp_path / "data" / "truth.csv").card
    figures(seconds=benchmark.stats["min"], macro_auc=card.macro_auc, lowest_finding=min(card.auc.values()))
    assert card.macro_auc >= 0.85 and min(card.auc.values()) >= 0.70
