"""The recipe ``probe`` beside timm's features with scikit-learn's ridge model, and what further epochs cost.

Both get the same cached pixels, the same pretrained ResNet-18 and the same five folds. The probe's settings were chosen
with seed 0. The peer is tried with every usual pooling and scaling, and gets the score of whichever does best.
"""

import time

import numpy as np
import pytest
import timm
import torch
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import kneekit

STUDIES, SIZE = 200, 64
POOLINGS = {  # of (studies, slots, windows, features, cell rows, cell columns)
    "mean": lambda maps: maps.mean((2, 4, 5)),
    "maximum": lambda maps: maps.max((2, 4, 5)),
    "mean_and_maximum": lambda maps: np.stack([maps.mean((2, 4, 5)), maps.mean((4, 5)).max(2)], axis=1),
    "by_window": lambda maps: maps.mean((4, 5)),
    "by_cell": lambda maps: maps,
}


def phantom(folder, lesions, seed):
    kneekit.synthesise(folder / "data", STUDIES, test_studies=0, seed=seed, lesions=lesions, workers=1)
    kneekit.build_cache(folder / "data", folder / "cache", recipe="probe", overrides=[f"image.size={SIZE}"], workers=1)
    return folder / "cache", folder / "data" / "truth.csv"


@torch.inference_mode()
def timm_features(cache):
    """NaN where a study lacks a slot."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(memory_format=torch.channels_last)
    mean, std = (torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    slots, side = cache.settings.slot_names, SIZE // 32
    maps = np.full((len(cache), len(slots), cache.settings.slices // 3, 512, side, side), np.nan, np.float32)
    for own, study in zip(maps, cache.values(), strict=True):
        images = torch.tensor(np.concatenate(list(study.pixels.values()))).view(-1, 3, SIZE, SIZE)
        found = network.forward_features(((images / 255 - mean) / std).contiguous(memory_format=torch.channels_last))
        own[list(map(slots.index, study.pixels))] = found.unflatten(0, (len(study.pixels), -1))
    return maps


def ridge_auc(features, labels, folds, scales):
    """An absent slot is filled with the mean. The penalty is chosen by leaving one study out."""
    features, aucs = features.reshape(len(features), -1), []
    for held_out in folds:
        scaler = StandardScaler(with_std=scales).fit(features[~held_out])
        inputs = np.nan_to_num(scaler.transform(features))
        model = RidgeCV(np.logspace(-1, 7, 17)).fit(inputs[~held_out], labels[~held_out])
        aucs.append(roc_auc_score(labels[held_out], model.predict(inputs[held_out])))
    return float(np.mean(aucs))


@pytest.mark.parametrize("lesions", ["bold", "hard"])
@pytest.mark.parametrize("seed", [1, 2])
def test_the_probe_against_a_ridge_model(benchmark, figures, tmp_path, lesions, seed):
    folder, truth = phantom(tmp_path, lesions, seed)
    cache = kneekit.open_cache(folder)
    started = time.process_time()
    result = benchmark.pedantic(kneekit.train, (folder, tmp_path / "package"), {"labels": truth, "fold": "all"})
    probe = np.mean([each.member.holdout_auc for each in result.trained])
    figures(probe=probe, probe_cpu_seconds=time.process_time() - started)

    held_out = (kneekit.read_labels(tmp_path / "package.runs" / each.member.oof_file).uids for each in result.trained)
    folds, labels = (
        [np.isin(list(cache), uids) for uids in held_out],
        kneekit.read_labels(truth).scores.loc[list(cache)],
    )
    started = time.process_time()
    maps = timm_features(cache)
    figures(timm_cpu_seconds=time.process_time() - started)
    peers = {
        f"ridge_{name}{'_scaled' * scales}": ridge_auc(pooled(maps), labels.to_numpy(), folds, scales)
        for name, pooled in POOLINGS.items()
        for scales in (True, False)
    }
    figures(best_ridge=max(peers.values()), **peers)
    assert probe >= max(peers.values())


def test_thirty_epochs_against_one(benchmark, figures, tmp_path):
    """Each run has a package of its own, so both encode every study. The libraries are imported before."""
    folder, truth = phantom(tmp_path, "bold", 1)
    timm.create_model("resnet18.a1_in1k", pretrained=True)

    def cpu_seconds_and_auc(epochs):
        started = time.process_time()
        result = kneekit.train(folder, tmp_path / f"{epochs}", labels=truth, overrides={"train.epochs": epochs})
        return time.process_time() - started, result.trained[0].member.holdout_auc

    (thirty, thirty_auc), (one, one_auc) = benchmark.pedantic(lambda: list(map(cpu_seconds_and_auc, (30, 1))))
    figures(one=one, thirty=thirty, ratio=thirty / one, one_auc=one_auc, thirty_auc=thirty_auc)
    assert thirty_auc >= one_auc - 0.005
