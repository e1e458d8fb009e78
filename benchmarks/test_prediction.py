"""Prediction in studies a second, beside a plain PyTorch loop, and a whole scoring run. Weights are random."""

import math
import time
from contextlib import closing
from itertools import cycle, islice

import pytest
import torch

import kneekit
from benchmarks.corpora import repeated
from benchmarks.plain_loop import PlainLoop
from kneekit.inference.budget import TimeBudget, workloads
from kneekit.inference.feed import Decoded
from kneekit.inference.runtimes import RuntimeChoice
from kneekit.inference.settings import InferenceSettings
from kneekit.inference.stream import MAX_BATCH, predict_stream
from kneekit.models.network import KneeModel
from kneekit.packages.checks import checked_members
from tests.support import add_model, run_kneekit

CASES = [
    pytest.param("cpu", "baseline", ["model.encoder=resnet18", "image.size=64"], 64, id="cpu-resnet18"),
    pytest.param("cuda", "baseline", [], 384, id="gpu-baseline", marks=pytest.mark.gpu),
    pytest.param(
        "cuda", "windows", ["image.keep=band", "image.slices=30"], 96, id="gpu-windows", marks=pytest.mark.gpu
    ),
]


@pytest.mark.parametrize(("device", "recipe", "overrides", "studies"), CASES)
def test_prediction(benchmark, figures, tmp_path, device, recipe, overrides, studies):
    """Both read the same studies from memory. They repeat, but no batch follows itself, so each is uploaded."""
    recipe = kneekit.load_recipe(recipe, overrides)
    kneekit.synthesise(tmp_path / "data", MAX_BATCH + 1, test_studies=0)
    kneekit.build_cache(tmp_path / "data", tmp_path / "cache", recipe=recipe)
    add_model(tmp_path / "package", "random", KneeModel(recipe))
    cache = kneekit.open_cache(tmp_path / "cache")
    cache.hold(cache, 0.5)
    held = dict(zip(map(str, range(studies)), cycle(cache.values()), strict=False))
    runtimes = RuntimeChoice(checked_members([tmp_path / "package"]), InferenceSettings(device=device))
    replica, plain = runtimes.load()[0], PlainLoop(held, recipe, torch.device(device, 0))

    def stream(times):
        """One run, as its thread's warm-up would otherwise be paid each time."""
        feed = (Decoded(name, {recipe.image: study}) for _ in range(times) for name, study in held.items())
        budget = TimeBudget(workloads([replica.members[0].scorer.sampler]), math.inf)
        return predict_stream([replica], feed, times * studies, budget)

    def measure():
        # A fourth round keeps the stream full to the end of the timed ones, as it is at their start.
        with closing(stream(4)) as predicted:
            ours = mean_rate(lambda: sum(bool(each.predictions) for each in islice(predicted, studies)), studies)
        return ours, mean_rate(lambda: plain.predict() and studies, studies)

    ours, theirs = benchmark.pedantic(measure, rounds=1)
    figures(device=torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} CPU threads")
    figures(prediction=ours, plain_prediction=theirs, ratio=ours / theirs, fallbacks=len(runtimes.notices))


def mean_rate(work, studies):
    """Studies a second over two rounds, after one that warms up. ``work`` returns how many it scored."""
    work()
    started = time.perf_counter()
    assert work() + work() == 2 * studies
    return 2 * studies / (time.perf_counter() - started)


@pytest.mark.gpu
def test_the_scoring_run(benchmark, figures, real_size, tmp_path):
    """The whole command on 1,300 studies of real size, from DICOM in the page cache, with four workers and `fast`."""
    add_model(tmp_path / "package", "random", KneeModel(kneekit.load_recipe("fast")))
    data, out = repeated(real_size(), tmp_path / "data", 1300), tmp_path / "out.csv"
    command = ("predict", data, "--package", tmp_path / "package", "--out", out, "--split", "train", "--workers", 4)
    done = benchmark.pedantic(run_kneekit, command)
    assert done.returncode == 0 and len(kneekit.read_labels(out).uids) == 1300, done.stderr
    figures(devices=f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}", seconds=benchmark.stats["min"])
