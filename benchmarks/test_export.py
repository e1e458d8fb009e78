"""Prediction on a CPU: ONNX Runtime beside eager torch, and what INT8 does to the answers."""

import time
from itertools import pairwise

import numpy as np
import torch
from timm.models.convnext import ConvNeXtBlock
from torch import nn

import kneekit
from benchmarks.hard_phantom import OVERRIDES, make_corpus
from kneekit.inference.runtimes import RuntimeChoice
from kneekit.inference.settings import InferenceSettings
from kneekit.models.network import KneeModel
from kneekit.models.yardstick import one_torch_thread
from kneekit.packages.checks import checked_members
from tests.support import add_model

RUNTIMES = {
    "torch": {"runtime": "torch"},
    "fp32": {"runtime": "onnx", "precision": "fp32"},
    "int8": {"runtime": "onnx"},
}
MAX_AUC_CHANGE = 0.002


def untrained_package(folder, recipe, studies, *, pretrained):
    """The package, a cache of hard phantom studies, and what `export` made of the member on those."""
    kneekit.synthesise(folder / "data", studies, test_studies=0, lesions="hard", workers=1)
    kneekit.build_cache(folder / "data", folder / "cache", recipe=recipe, workers=1)
    torch.manual_seed(0)
    add_model(folder / "package", "member", KneeModel(recipe, pretrained=pretrained))
    (exported,) = kneekit.export(folder / "package", check_on=folder / "cache").members
    return folder / "package", kneekit.open_cache(folder / "cache"), exported


def test_convnext_speed(benchmark, figures, tmp_path, monkeypatch):
    """ConvNeXt-T at 336 px with random weights, on one thread. The runtimes take turns, study by study."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    recipe = kneekit.load_recipe("windows", ["predict.groups=middle"])
    package, cache, exported = untrained_package(tmp_path, recipe, 8, pretrained=False)
    assert exported.int8, exported.reason
    scorers = {
        name: RuntimeChoice(checked_members([package]), InferenceSettings(device="cpu", **options)).load()[0].members[0]
        for name, options in RUNTIMES.items()
    }

    def ms_a_window(scorer, study):
        started = time.process_time()
        (prediction,) = scorer.start([study.pixels], recipe.predict).result()
        return 1000 * (time.process_time() - started) / len(prediction.windows)

    def measure():
        with one_torch_thread():
            studies = [*cache.values()] * 2
            return np.array([[ms_a_window(each.scorer, study) for each in scorers.values()] for study in studies])

    times = benchmark.pedantic(measure, rounds=1)[1:]  # the first study warms up
    figures(**{f"{name}_ms_a_window": ms for name, ms in zip(scorers, times.mean(0), strict=True)})
    figures(fp32_ratio=times[:, 0].sum() / times[:, 1].sum(), int8_ratio=times[:, 0].sum() / times[:, 2].sum())
    figures(int8_ratio_quartiles=np.percentile(times[:, 0] / times[:, 2], [25, 50, 75]).round(2).tolist())


class SmallConvNext(kneekit.Encoder):
    """Two of timm's ConvNeXt blocks, with no layer scale. ConvNeXt's own stem learns nothing in so short a run."""

    WIDTH = 192

    def __init__(self, spec):
        stem = []
        for inputs, outputs in pairwise((spec.channels, 24, 48, self.WIDTH)):
            stem += [nn.Conv2d(inputs, outputs, 3, 2, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        super().__init__(spec, nn.Sequential(*stem), 2 * self.WIDTH)
        self.places = nn.Parameter(0.5 * torch.randn(self.WIDTH, spec.size // 8, spec.size // 8))
        self.blocks = nn.Sequential(*(ConvNeXtBlock(self.WIDTH, kernel_size=3, ls_init_value=None) for _ in range(2)))

    def encode(self, normalised):
        maps = self.blocks(self.backbone(normalised) + self.places)
        return torch.cat([maps.amax((2, 3)), maps.mean((2, 3))], dim=1)


SMALL = OVERRIDES["baseline"] | {
    "image.centre": "knee",
    "model.encoder": "small_convnext",
    "model.pretrained": False,
    "train.epochs": 30,
    "train.encoder_rate": 2e-3,
}


def test_int8_accuracy(benchmark, figures, tmp_path):
    """Trained on 400 hard phantom studies, exported with no option, and scored on 200 others."""
    kneekit.register_encoder("small_convnext", SmallConvNext)
    recipe = kneekit.load_recipe("baseline", SMALL)
    data, package = tmp_path / "data", tmp_path / "package"
    make_corpus(data, seed=0)
    for split in ("train", "test"):
        kneekit.build_cache(data, tmp_path / split, split=split, recipe=recipe)
    kneekit.train(tmp_path / "train", package, labels=data / "truth.csv", recipe=recipe, fold="none", device="cpu")
    (exported,) = benchmark.pedantic(kneekit.export, [package]).members
    figures(trial=exported.reason)
    assert exported.int8
    tables = {
        name: kneekit.predict(tmp_path / "test", package, device="cpu", **own).table for name, own in RUNTIMES.items()
    }
    auc = {name: kneekit.evaluate(table, data / "truth.csv").card.macro_auc for name, table in tables.items()}
    figures(**{f"{name}_macro_auc": f"{value:.5f}" for name, value in auc.items()})
    figures(largest_shift=(tables["int8"].scores - tables["torch"].scores).abs().max(axis=None))
    assert auc["torch"] > 0.65 and max(auc.values()) - min(auc.values()) <= MAX_AUC_CHANGE


def test_an_encoder_that_int8_harms(benchmark, figures, tmp_path):
    """Pretrained DINOv2-small at 112 px, under an untrained head."""
    recipe = kneekit.load_recipe("baseline", ["image.size=112", "predict.groups=middle"])
    *_, exported = benchmark.pedantic(untrained_package, (tmp_path, recipe, 20), {"pretrained": True})
    figures(trial=exported.reason, speed_ratio=exported.trial.speed_ratio)
    assert not exported.int8
