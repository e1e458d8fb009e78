"""The slot head against windows, and text labels against blended ones, at a size that a CPU can train.

The phantom's lesions are small and lie anywhere in the stack, and its reports omit and over-call freely.
"""

import pytest

import kneekit
from kneekit.synth import lesions
from kneekit.workflows.synth import synthesise

LESION_RADIUS_MM = 6.5  # larger than the phantom's own, so a lesion can touch a fourth slice
SMALL = {
    "image.size": 32,
    "image.crop_mm": 120,
    "image.percentiles": [50, 99.95],  # a lesion of three pixels is too rare to set the 99th percentile
    "model.encoder": "small_cnn",
    "model.trained_blocks": "all",
    "model.hidden": 64,
    "train.accumulate": 1,
    "train.schedule": "cosine",
    "train.warmup": 0.1,
    "train.folds": 3,
    **dict.fromkeys(("augment.rotate_deg", "augment.shift", "augment.zoom", "augment.gamma"), 0),
}
RECIPES = {
    name: SMALL
    | {"train.epochs": epochs, "train.batch_size": batch, "train.head_rate": rate, "train.encoder_rate": rate}
    for name, epochs, batch, rate in (("baseline", 40, 8, 3e-3), ("windows", 16, 4, 2e-3))
}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_recipes_and_labels(benchmark, figures, tmp_path, monkeypatch, seed):
    data, text, blended = tmp_path / "data", tmp_path / "text.csv", tmp_path / "blended.csv"
    monkeypatch.setattr(lesions, "FOCAL_RADIUS_MM", LESION_RADIUS_MM)  # which only this process sees, hence one worker
    noise = {"omit_rate": 0.15, "overcall_rate": 0.05, "annotated": 0}
    synthesise(data, 500, test_studies=200, seed=seed, lesions="focal", workers=1, **noise)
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
        kneekit.train(tmp_path / "baseline", tmp_path / "folds", labels=text, studies=data / "train.csv", fold="all")
        assert len(kneekit.blend([text, tmp_path / "folds"], blended).uids) == 500
        return found | {"baseline_on_blended": refit("baseline", blended)}

    figures(**benchmark.pedantic(compare), text_labels=auc(text), blended_labels=auc(blended))
