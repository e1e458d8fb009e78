"""The slot head against windows, and text labels against blended ones, at a size that a CPU can train.

The phantom's lesions span two or three slices anywhere in the stack, and its reports omit and over-call freely.
"""

import pytest

import kneekit
from kneekit.workflows.synth import synthesise

EPOCHS = 12
SMALL = {
    "image.size": 48,
    "model.encoder": "small_cnn",
    "model.trained_blocks": "all",
    "model.hidden": 64,
    "train.batch_size": 8,
    "train.accumulate": 1,
    "train.head_rate": 3e-3,
    "train.encoder_rate": 3e-3,
    "train.schedule": "cosine",
    "train.warmup": 0.1,
    "train.folds": 3,
}
# A step of the slot head encodes about 5 windows and one of the other 24, so this gives both the same arithmetic.
RECIPES = {"baseline": SMALL | {"train.epochs": 5 * EPOCHS}, "windows": SMALL | {"train.epochs": EPOCHS}}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_recipes_and_labels(benchmark, figures, tmp_path, seed):
    data, text, blended = tmp_path / "data", tmp_path / "text.csv", tmp_path / "blended.csv"
    synthesise(data, 400, test_studies=200, seed=seed, lesions="focal", omit_rate=0.2, overcall_rate=0.08, annotated=0)
    kneekit.labels(data / "train.csv", text)
    for name, overrides in RECIPES.items():
        kneekit.build_cache(data, tmp_path / name, recipe=name, overrides=overrides | {"train.seed": seed})

    def auc(table):
        return kneekit.evaluate(table, data / "truth.csv").card.macro_auc

    def refit(recipe, labels):
        out = tmp_path / f"{recipe}-{labels.stem}"
        kneekit.train(tmp_path / recipe, out, labels=labels, fold="none")
        return auc(kneekit.predict(data, out).table)

    def compare():
        found = {f"{recipe}_on_text": refit(recipe, text) for recipe in RECIPES}
        kneekit.train(tmp_path / "windows", tmp_path / "folds", labels=text, studies=data / "train.csv", fold="all")
        assert len(kneekit.blend([text, tmp_path / "folds"], blended).uids) == 400
        return found | {f"{recipe}_on_blended": refit(recipe, blended) for recipe in RECIPES}

    figures(**benchmark.pedantic(compare), text_labels=auc(text), blended_labels=auc(blended))
