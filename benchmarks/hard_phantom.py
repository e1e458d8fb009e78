"""The hard phantom, and the settings at which one core trains on it in two minutes. They were chosen with seed 0.

make_corpus(data, seed)
kneekit.build_cache(data, cache, recipe="windows", overrides=OVERRIDES["windows"])
kneekit.train(cache, package, labels=data / "truth.csv", fold="none")
"""

import kneekit

TRAIN_STUDIES, TEST_STUDIES = 400, 200

CPU_SIZE = {
    "image.size": 48,
    "image.percentiles": [1, 99.95],  # a small lesion is too rare to set the 99th percentile
    "image.slots": [
        {"name": "SAG_FLUID_FS", "plane": "Sagittal", "contrast": "fluid_fs"},
        {"name": "COR_FLUID_FS", "plane": "Coronal", "contrast": "fluid_fs"},
        {"name": "AX_FLUID_FS", "plane": "Axial", "contrast": "fluid_fs"},
    ],
    "model.encoder": "small_cnn",
    "model.trained_blocks": "all",
    "model.hidden": 64,
    "train.accumulate": 1,
    "train.head_rate": 3e-3,
    "train.encoder_rate": 3e-3,
    "train.schedule": "cosine",
    "train.warmup": 0.1,
    "train.recompute": False,
    "train.ema": 0.0,
    "predict.groups": "sliding",
    **{f"augment.{name}": 0 for name in ("rotate_deg", "shift", "zoom", "gamma", "series_dropout")},
}
# A window of three slices seldom holds a lesion, and so short a run would learn little from it.
OVERRIDES = {
    "baseline": CPU_SIZE | {"image.slices": 20, "model.window": 12, "train.batch_size": 8, "train.epochs": 60},
    "windows": CPU_SIZE
    | {"model.window": 6, "train.windows": 9, "train.batch_size": 4, "train.epochs": 24, "train.head_rate": 7e-4},
}


def make_corpus(root, seed, workers=None):
    """Write the corpus, and return its right answers. Every training study is annotated in ``train.csv``."""
    counts = {"test_studies": TEST_STUDIES, "annotated": TRAIN_STUDIES}
    return kneekit.synthesise(root, TRAIN_STUDIES, **counts, seed=seed, lesions="hard", workers=workers)
