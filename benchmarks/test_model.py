"""Batch loading and training in studies a second, beside a plain PyTorch loop. Weights are random."""

import time

import pytest
import torch

import kneekit
from benchmarks.plain_loop import PlainLoop
from kneekit.models.network import KneeModel
from kneekit.training.distributed import DistributedGroup
from kneekit.training.learner import Learner
from kneekit.training.loop import learn_epoch
from kneekit.training.objectives import SoftLabels
from kneekit.workflows.synth import synthesise
from tests.support import batches_from

RANDOM = ["model.pretrained=false", "train.epochs=1"]
# The plain loop has no augmentation, average or recomputation, so neither has kneekit's here. Stacks get 30 slices.
WINDOWS = [*RANDOM, "image.keep=band", "image.slices=30", "train.recompute=false", "train.ema=0", "train.accumulate=1"]
WINDOWS += [f"augment.{key}=0" for key in ("rotate_deg", "shift", "zoom", "gamma", "series_dropout")]
CASES = [
    pytest.param("cpu", "baseline", [*RANDOM, "model.encoder=resnet18", "image.size=64"], 64, id="cpu-resnet18"),
    pytest.param("cuda", "baseline", RANDOM, 384, id="gpu-baseline", marks=pytest.mark.gpu),
    pytest.param("cuda", "baseline", [*RANDOM, "train.compile=true"], 384, id="gpu-compiled", marks=pytest.mark.gpu),
    pytest.param("cuda", "windows", WINDOWS, 96, id="gpu-windows", marks=pytest.mark.gpu),
]


def rate(work, studies):
    """Studies a second: the better of two runs, after one that warms up. ``work`` waits for the device."""
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return studies / min(seconds[1:])


@pytest.mark.parametrize(("device", "recipe", "overrides", "studies"), CASES)
def test_training(benchmark, figures, tmp_path, device, recipe, overrides, studies):
    data, folder, processes = tmp_path / "data", tmp_path / "cache", DistributedGroup(torch.device(device, 0))
    synthesise(data, studies, test_studies=0)
    kneekit.build_cache(data, folder, recipe=recipe, overrides=overrides)
    batches = batches_from(folder, data, [], processes)
    cache = batches.studies
    cache.hold(cache, 0.5)
    plain, waiting = PlainLoop(cache, batches.recipe, processes.device), []
    learner = Learner(KneeModel(batches.recipe), SoftLabels(), processes, 10**6)

    def measure():
        works = {
            "loading": lambda: list(map(id, batches.epoch(0))),
            "training": lambda: waiting.append(learn_epoch(batches, learner, len(waiting))[1]),
            "plain_training": plain.train_epoch,
        }
        return {name: rate(work, studies) for name, work in works.items()}

    rates = benchmark.pedantic(measure, rounds=1)
    figures(device=torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} CPU threads")
    figures(slots_a_study=sum(len(study.pixels) for study in cache.values()) / studies, **rates)
    figures(training_ratio=rates["training"] / rates["plain_training"])
    figures(waiting_share=waiting[-1])
