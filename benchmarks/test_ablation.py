"""What slice order, mirroring and the physical crop are each worth, on the phantom."""

from dataclasses import replace

import numpy as np
import pytest

import kneekit
from kneekit.imaging import study
from kneekit.workflows.synth import synthesise

SEEDS = (0, 1, 2)
# The range of the mean macro AUC. The crop's gain is within the spread between seeds, so it has no upper limit.
EXPECTED = {None: (0.945, 1), "in_file_order": (0.55, 0.85), "unmirrored": (0.85, 0.945), "whole_field": (0.9, 1)}


def in_file_order(stack, plane, side, settings):
    return replace(stack, frames=tuple(sorted(stack.frames, key=lambda frame: frame.path))), plane, side, settings


def unmirrored(stack, plane, side, settings):
    return stack, plane, kneekit.Side.LEFT, settings


def whole_field(stack, plane, side, settings):
    return stack, plane, side, settings.model_copy(update={"crop_mm": max(stack.grid.field_mm)})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("ablation") / "data"
    synthesise(root, 400, test_studies=200)
    return root


@pytest.mark.parametrize("mistake", [None, in_file_order, unmirrored, whole_field])
def test_ablation(benchmark, figures, data, tmp_path, monkeypatch, mistake):
    """The mistake is made alike for training and for testing, as it would be in a pipeline that had it."""
    if mistake:
        monkeypatch.setattr(study, "render_volume", lambda *given, real=study.render_volume: real(*mistake(*given[:4])))
    for split in ("train", "test"):
        kneekit.build_cache(data, tmp_path / split, split=split, recipe="tiny", workers=1)

    def card(seed):
        overrides, out = {"train.seed": seed, "train.epochs": 16}, tmp_path / f"seed{seed}"
        kneekit.train(tmp_path / "train", out, studies=data / "train.csv", overrides=overrides, fold="none")
        return kneekit.evaluate(kneekit.predict(tmp_path / "test", out).table, data / "truth.csv").card

    cards = benchmark.pedantic(lambda: [card(seed) for seed in SEEDS])
    assert {card.studies for card in cards} == {200}
    sided = [[auc for name, auc in card.auc.items() if name.startswith(("Medial", "Lateral", "MCL"))] for card in cards]
    figures(macro_auc=float(np.mean([card.macro_auc for card in cards])), sided_findings_auc=float(np.mean(sided)))
    figures(by_seed=[round(card.macro_auc, 3) for card in cards])
    lowest, highest = EXPECTED[mistake and mistake.__name__]
    assert lowest <= np.mean([card.macro_auc for card in cards]) <= highest
