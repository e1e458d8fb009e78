"""What only a GPU can show. ``make gpu`` runs these with the GPU benchmark."""

import numpy as np
import pytest
import torch

import kneekit
from kneekit.inference.torch_runtime import TorchLoader
from kneekit.models.network import KneeModel
from kneekit.models.prediction import predict_studies
from kneekit.packages.checks import checked_members
from kneekit.packages.fingerprint import model_fingerprint
from kneekit.packages.members import build_model
from kneekit.training.distributed import DistributedGroup
from kneekit.training.learner import Learner
from kneekit.training.objectives import SoftLabels
from tests.support import add_model, batches_from, load_package, run_python

pytestmark = pytest.mark.gpu

GPU = torch.device("cuda", 0)
EVERYTHING = ["model.head=windows", "train.ema=0.9", "train.clip_norm=1", "train.accumulate=2", "augment.zoom=0.1"]


@pytest.mark.parametrize(
    "overrides",
    [[], ["train.precision=fp16", *EVERYTHING], ["train.precision=fp32"], ["train.compile=true", *EVERYTHING]],
    ids=["auto", "fp16", "fp32", "compiled"],
)
def test_a_package_trained_on_the_gpu_gives_the_same_answers_on_the_cpu(corpus, cache_dir, tmp_path, overrides):
    result = kneekit.train(cache_dir, tmp_path, labels=corpus / "truth.csv", overrides=overrides)
    on_cpu = kneekit.predict(corpus, tmp_path, device="cpu", workers=1).table.scores
    assert result.device == "cuda:0"
    for precision, tolerance in (("fp32", 2e-3), ("fp16", 5e-3), ("auto", 2e-2)):
        on_gpu = kneekit.predict(corpus, tmp_path, precision=precision, workers=2)
        assert len(on_gpu.devices) == torch.cuda.device_count()
        np.testing.assert_allclose(on_gpu.table.scores, on_cpu, atol=tolerance)


@pytest.mark.parametrize("name", ["baseline", "fast"])
def test_prediction_on_half_precision_weights_never_waits_for_the_device_until_it_is_asked(name, tmp_path):
    recipe, rng = kneekit.load_recipe(name), np.random.default_rng(0)
    add_model(tmp_path, "random", KneeModel(recipe))
    (stored,), loader = checked_members([tmp_path]), TorchLoader(str(GPU), "auto")
    scorer, shape = loader.load(stored).scorer, (7, recipe.image.size, recipe.image.size)
    first, second = ([{"SAG_FLUID_FS": rng.integers(0, 256, shape, np.uint8)}] for _ in range(2))
    scorer.start(first, recipe.predict).result()
    torch.cuda.set_sync_debug_mode("error")
    try:
        pending = scorer.start(second, recipe.predict)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    (found,), (expected,) = pending.result(), predict_studies(load_package(tmp_path)[0].model, second)
    assert loader.notices == [] and not found.redone_in_fp32
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=5e-3)
    np.testing.assert_allclose(found.embedding, expected.embedding, atol=5e-2)


def test_the_driver_shows_the_gpu_without_torch():
    script = "import sys, kneekit.models.gpu_driver as driver; print(driver.may_have_gpu(), 'torch' in sys.modules)"
    assert run_python(script).split() == ["True", "False"]


def test_a_package_trained_on_the_cpu_loads_on_the_gpu(package_dir):
    (stored,) = checked_members([package_dir])
    assert build_model(stored.folder, stored.member, GPU).device == GPU


@pytest.mark.parametrize("name", ["baseline", "windows"])
def test_full_size_fingerprints_agree_far_inside_the_tolerance(name):
    model = KneeModel(kneekit.load_recipe(name))
    on_cpu = model_fingerprint(model.place(torch.device("cpu")))
    np.testing.assert_allclose(model_fingerprint(model.place(GPU)), on_cpu, atol=2e-4)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("overrides", [[], EVERYTHING], ids=["slots", "windows"])
def test_a_step_never_waits_for_the_device(corpus, cache_dir, precision, overrides):
    batches = batches_from(cache_dir, corpus, [f"train.precision={precision}", *overrides], DistributedGroup(GPU))
    learner = Learner(KneeModel(batches.recipe), SoftLabels(), batches.group, 10)
    learner.begin_epoch()
    first = [learner.learn(batch) for batch in batches.epoch(1)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        pinned = [(batch.bag.images.is_pinned(), batch.bag.images.dtype) for batch in batches.epoch(2)]
        second = [learner.learn(batch) for batch in batches.epoch(2)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert set(pinned) == {(True, torch.uint8)} and torch.stack(first + second).isfinite().all()


def test_an_interrupted_half_precision_run_resumes(corpus, cache_dir, tmp_path):
    def interrupt(name, record):
        raise KeyboardInterrupt

    options = {"labels": corpus / "truth.csv", "overrides": ["train.precision=fp16", *EVERYTHING], "fold": "none"}
    kneekit.train(cache_dir, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        kneekit.train(cache_dir, tmp_path / "resumed", on_epoch=interrupt, **options)
    kneekit.train(cache_dir, tmp_path / "resumed", **options)
    whole, resumed = (kneekit.predict(cache_dir, tmp_path / name).table.scores for name in ("whole", "resumed"))
    np.testing.assert_allclose(resumed, whole, atol=0.02)


def test_the_windows_recipe_fits_a_15_gb_gpu(corpus, tmp_path):
    overrides = ["image.keep=band", "model.pretrained=false", "train.epochs=1", "train.precision=fp16"]
    kneekit.build_cache(corpus, tmp_path / "cache", recipe="windows", overrides=overrides)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    kneekit.train(tmp_path / "cache", tmp_path / "package", labels=corpus / "truth.csv")
    kneekit.predict(tmp_path / "cache", tmp_path / "package", precision="fp16")
    assert torch.cuda.max_memory_reserved() < 14e9
