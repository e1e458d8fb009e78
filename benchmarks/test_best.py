"""What each part of the recipe ``best`` adds on the hard phantom, at a size that a CPU can train.

Each part is taken out in turn. Its gain is the difference in macro AUC on the test studies, paired by seed. A seed
decides the corpus and the training, so an interval over the seeds allows for both.
"""

import hashlib
import shutil

import joblib
import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file
from scipy import stats

import kneekit
from benchmarks.hard_phantom import CPU_SIZE, OVERRIDES, make_corpus

SEEDS = (1, 2, 3)  # the settings were chosen with seed 0
PLACE = ["x_mm", "y_mm", "z_mm"]
NEAR_MM = 20
LOCATED_STUDIES, FINE_TUNING_STUDIES = 100, 200

# From random weights, there are no early layers worth sparing and no statistics worth keeping.
FROM_SCRATCH = CPU_SIZE | {"train.windows": 24, "train.batch_size": 4, "train.epochs": 7, "train.layer_decay": 1}
WITHOUT = {
    "finding_the_knee": {"image.centre": "image"},
    "close_ups": {"image.close_ups": []},
    "spatial_head": {"model.head": "windows"},
    "intensity_augmentation": {"augment.parts": []},
    "averaging_epochs": {"train.average_epochs": 1},
}
# The small CNN has no residual branch to drop.
RESIDUAL = FROM_SCRATCH | {"model.encoder": "test_resnet", "model.pretrained": False, "train.epochs": 4}
# An encoder that has learned another seed's corpus stands for a pretrained one, and the labels are from reports.
FINE_TUNING = FROM_SCRATCH | {"train.layer_decay": 0.9, "train.encoder_rate": 1e-3, "train.epochs": 5}
FINE_TUNING_WITHOUT = {
    "layer_decay": {"train.layer_decay": 1},
    "frozen_batch_norm": {"train.freeze_batch_norm": False},
    "soft_epoch_choice": {"train.choose_epoch": "auc"},
}


def trained(folder, name, overrides, recipe="best", **options):
    """Train the package ``name`` on the corpus in ``folder``. Returns its macro AUC, and its cache of test studies."""
    recipe = kneekit.load_recipe(recipe, overrides | {"train.seed": int(folder.name)})
    caches = folder / hashlib.sha256(recipe.image.model_dump_json().encode()).hexdigest()[:8]
    for split in ("train", "test"):
        if not (caches / split).exists():
            kneekit.build_cache(folder / "data", caches / split, split=split, recipe=recipe, workers=1)
    options = {"labels": folder / "data" / "truth.csv", "fold": "none"} | options
    kneekit.train(caches / "train", folder / name, recipe=recipe, device="cpu", **options)
    scores = kneekit.predict(caches / "test", folder / name, device="cpu").table
    auc = kneekit.evaluate(scores, folder / "data" / "truth.csv").card.macro_auc
    print(f"seed {folder.name}, {name}: {auc:.4f}", flush=True)
    return auc, caches / "test"


def read(path):
    return pd.read_csv(path, dtype={"StudyInstanceUID": str})


def location_errors_mm(folder, cache):
    """From the top location to the lesion's centre, for each positive lesion that scores over 0.5."""
    only, where = list(kneekit.open_cache(cache))[:LOCATED_STUDIES], folder / "where.csv"
    scores = kneekit.predict(cache, folder / "best", only=only, locations=where, device="cpu").table.scores.stack()
    top = read(where).groupby(["StudyInstanceUID", "finding"]).first()
    lesions = read(folder / "data" / "lesions.csv").set_index(["StudyInstanceUID", "finding"]).query("severity > 0.5")
    detected = lesions.index.intersection(scores[scores > 0.5].index)
    return np.linalg.norm(top[PLACE].reindex(detected) - lesions.loc[detected, PLACE], axis=1)


def centring_errors_mm(folder, cache):
    """From each crop's centre to the joint, within the plane of its slices."""
    cache, joints = kneekit.open_cache(cache), read(folder / "data" / "joints.csv").set_index("StudyInstanceUID")
    middle_px, errors = (cache.settings.size - 1) / 2, []
    for uid, entry in cache.entries.items():
        for source in (own for name, own in entry.source_maps().items() if name in cache.settings.slot_names):
            axes = source.axes_lps_mm / np.linalg.norm(source.axes_lps_mm, axis=1, keepdims=True)
            offset_mm = source.locate(0, middle_px, middle_px).lps_mm - joints.loc[uid, PLACE].to_numpy(float)
            errors.append(np.linalg.norm(axes @ offset_mm))
    return np.array(errors)


def prepare(folder):
    make_corpus(folder / "data", int(folder.name), workers=1)
    auc, cache = trained(folder, "best", FROM_SCRATCH)
    (weights,) = (folder / "best").glob("*.safetensors")
    save_file({k: v for k, v in load_file(weights).items() if "backbone" in k}, folder / "encoder.safetensors")
    return auc, location_errors_mm(folder, cache), centring_errors_mm(folder, cache)


def from_scratch(folder):
    aucs = {part: trained(folder, part, FROM_SCRATCH | change)[0] for part, change in WITHOUT.items()}
    return aucs | {name: trained(folder, name, overrides, name)[0] for name, overrides in OVERRIDES.items()}


def with_other_encoders(folder, other):
    kneekit.labels(folder / "data" / "train.csv", folder / "reports.csv")
    labels = read(folder / "reports.csv")
    tuning = FINE_TUNING | {"model.weights": str(other / "encoder.safetensors")}
    options = {"labels": labels[:FINE_TUNING_STUDIES], "fold": 0}
    aucs = {part: trained(folder, part, tuning | change, **options)[0] for part, change in FINE_TUNING_WITHOUT.items()}
    aucs["fine_tuned"] = trained(folder, "fine_tuned", tuning, **options)[0]
    aucs["residual"] = trained(folder, "residual", RESIDUAL)[0]
    return aucs | {"drop_path": trained(folder, "drop_path", RESIDUAL | {"model.drop_path": 0})[0]}


def with_interval(values):
    """The mean, with Student's 95% interval."""
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return (
        f"{values.mean():.3f} ({values.mean() - reach:.3f} to {values.mean() + reach:.3f}), {values.round(3).tolist()}"
    )


def test_what_each_part_adds(benchmark, figures, tmp_path):
    folders = [tmp_path / str(seed) for seed in SEEDS]

    def run_all():
        in_two_processes = joblib.Parallel(2)
        best = in_two_processes(joblib.delayed(prepare)(folder) for folder in folders)
        jobs = [joblib.delayed(from_scratch)(folder) for folder in folders]
        jobs += [joblib.delayed(with_other_encoders)(own, folders[place - 1]) for place, own in enumerate(folders)]
        return best, in_two_processes(jobs)

    best, others = benchmark.pedantic(run_all)
    for folder in folders:
        shutil.rmtree(folder / "data")
    aucs = pd.DataFrame(others[: len(SEEDS)]).join(pd.DataFrame(others[len(SEEDS) :]))
    aucs["best"], located_mm, centred_mm = zip(*best, strict=True)
    located_mm, centred_mm = np.concatenate(located_mm), np.concatenate(centred_mm)

    figures(**{name: with_interval(aucs[name]) for name in ("baseline", "windows", "best", "fine_tuned", "residual")})
    whole = (
        dict.fromkeys(WITHOUT, "best") | dict.fromkeys(FINE_TUNING_WITHOUT, "fine_tuned") | {"drop_path": "residual"}
    )
    figures(**{f"gain_of_{part}": with_interval(aucs[name] - aucs[part]) for part, name in whole.items()})
    figures(detected_lesions=len(located_mm), located_near=float(np.mean(located_mm <= NEAR_MM)))
    figures(median_location_error_mm=float(np.nanmedian(located_mm)), crops=len(centred_mm))
    figures(centring_error_mm_median_95th_and_worst=np.percentile(centred_mm, (50, 95, 100)).round(1).tolist())
    assert np.mean(located_mm <= NEAR_MM) >= 0.8 and np.percentile(centred_mm, 95) < 12
    assert aucs.best.mean() > max(aucs.baseline.mean(), aucs.windows.mean())
