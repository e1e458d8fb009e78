"""The slot head against windows, and text labels against blended ones, at a size that a CPU can train.

The phantom's lesions touch two or three slices anywhere in the stack, and its reports omit and over-call freely.
"""

import pytest

import kneekit

SMALL = {
    "image.size": 32,
    "image.crop_mm": 120,
    "image.percentiles": [50, 99.95],  # a lesion of three pixels is too rare to set the 99th percentile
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
    **dict.fromkeys(("augment.rotate_deg", "augment.shift", "augment.zoom", "augment.gamma"), 0),
}
EPOCHS = {"baseline": 192, "windows": 40}  # with 5 and 24 windows a study, both encode as many images


@pytest.mark.parametrize("seed", [1, 2, 3])  # the settings were chosen with seed 0
def test_recipes_and_labels(benchmark, figures, tmp_path, seed):
    data, text, blended = tmp_path / "data", tmp_path / "text.csv", tmp_path / "blended.csv"
    noise = {"omit_rate": 0.15, "overcall_rate": 0.05, "annotated": 0}
    kneekit.synthesise(data, 500, test_studies=200, seed=seed, lesions="focal", **noise)
    kneekit.labels(data / "train.csv", text)
    for name, epochs in EPOCHS.items():
        overrides = SMALL | {"train.epochs": epochs, "train.seed": seed}
        kneekit.build_cache(data, tmp_path / name, recipe=name, overrides=overrides)

    def auc(table):
        return kneekit.evaluate(table, data / "truth.csv").card.macro_auc

    def refit(recipe, labels):
        out = tmp_path / f"{recipe}-{labels.stem}"
        kneekit.train(tmp_path / recipe, out, labels=labels, fold="none")
        return auc(kneekit.predict(data, out).table)

    def compare():
        teacher = {"labels": text, "studies": data / "train.csv", "overrides": ["predict.groups=disjoint"]}
        kneekit.train(tmp_path / "windows", tmp_path / "folds", fold="all", **teacher)
        assert len(kneekit.blend([text, tmp_path / "folds"], blended).uids) == 500
        return {f"{recipe}_on_{labels.stem}": refit(recipe, labels) for labels in (text, blended) for recipe in EPOCHS}

    models = benchmark.pedantic(compare)
    figures(**models)
    figures(text_labels=auc(text), out_of_fold=auc(tmp_path / "folds"), blended_labels=auc(blended))
    assert min(models.values()) >= 0.85 and models["windows_on_text"] >= 0.89
    assert auc(blended) > auc(text) >= 0.9
