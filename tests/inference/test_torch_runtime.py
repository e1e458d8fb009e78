"""The path that a GPU takes, run on the CPU: uploads, half-precision weights and their guards."""

import numpy as np
import pytest
import torch

import kneekit
from kneekit.inference import torch_runtime
from kneekit.models import uploads
from kneekit.models.bag import make_bag
from kneekit.models.encoders.small_cnn import SmallCnn
from kneekit.models.network import KneeModel
from kneekit.models.parts import sampler_for
from kneekit.models.prediction import predict_studies
from kneekit.notices import Code
from tests.support import MICRO, codes


@pytest.fixture
def scores(cache_dir, package_dir):
    uids = list(kneekit.open_cache(cache_dir))[:4]

    def scores(**options):
        result = kneekit.predict(cache_dir, package_dir, only=uids, device="cpu", **options)
        return result.table.scores, [code for code in codes(result.tally.notices) if code != Code.IN_SAMPLE]

    return scores


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Half precision is chosen, and the types that the encoder's backbone is given and holds are recorded."""
    seen, real = [], SmallCnn.forward

    def forward(self, images):
        convolution, norm, _ = self.blocks[0]
        seen.append((images.dtype, convolution.weight.dtype, norm.running_var.dtype, torch.is_autocast_enabled("cpu")))
        return real(self, images)

    def install():
        monkeypatch.setattr(torch_runtime, "compute_dtype", lambda device, precision: torch.float16)
        monkeypatch.setattr(SmallCnn, "forward", forward)
        return seen

    return install


@pytest.mark.parametrize("head", ["slots", "windows"])
def test_windows_that_are_cut_on_the_device_are_those_of_the_plain_bag_and_are_uploaded_once(head, monkeypatch):
    recipe, rng = kneekit.load_recipe("tiny", [*MICRO, f"model.head={head}"]), np.random.default_rng(0)
    depths = [{"SAG_T1": 7, "COR_T1": 2}, {"AX_FLUID_FS": 5}]
    studies = [{slot: rng.integers(0, 256, (n, 32, 32), np.uint8) for slot, n in own.items()} for own in depths]
    on_device, made, real = uploads.VolumeUploads(torch.device("cpu")), [], uploads._Upload
    monkeypatch.setattr(uploads, "_Upload", lambda *parts: made.append(len(parts[1])) or real(*parts))
    for some, groups in ((studies, "sliding"), (studies, "middle"), (studies[1:], "disjoint")):
        rows = [row for study in some for row in sampler_for(recipe).for_prediction(study, groups)]
        torch.testing.assert_close(vars(on_device.bag(rows, recipe.image)), vars(make_bag(rows)), rtol=0, atol=0)
    assert made == [14, 5]


def test_the_encoder_runs_on_half_precision_weights_without_autocast(scores, as_on_a_gpu):
    expected, _ = scores()
    seen = as_on_a_gpu()
    found, said = scores()
    assert seen[-1] == (torch.float16, torch.float16, torch.float32, False) and said == []
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("fault", ["wrong answers", "an error"])
def test_an_encoder_that_half_precision_weights_would_change_runs_in_mixed_precision(
    scores, as_on_a_gpu, monkeypatch, fault
):
    expected, _ = scores()
    seen, real = as_on_a_gpu(), SmallCnn.forward

    def forward(self, images):
        if fault == "an error":
            return real(self, images.float())
        return real(self, images) + (images.dtype == torch.float16)

    monkeypatch.setattr(SmallCnn, "forward", forward)
    found, said = scores()
    assert seen[-1] == (torch.float32, torch.float32, torch.float32, True) and said == [Code.MIXED_PRECISION]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_only_the_study_that_overflows_on_half_precision_weights_is_redone(scores, as_on_a_gpu, monkeypatch):
    expected, _ = scores()
    seen, real = as_on_a_gpu(), SmallCnn.forward

    def forward(self, images):
        features = real(self, images)
        if images.dtype == torch.float16 and len(images) > 3:  # which the fingerprint's three windows are not
            features[0] = torch.inf
        return features

    monkeypatch.setattr(SmallCnn, "forward", forward)
    found, said = scores()
    assert seen[-1] == (torch.float32, torch.float32, torch.float32, False) and said == [Code.REDONE_IN_FP32]
    np.testing.assert_allclose(found.iloc[0], expected.iloc[0], atol=1e-6)


@pytest.mark.parametrize("head", ["slots", "spatial"])
def test_a_studys_embedding_is_the_mean_of_its_windows_features(cache_dir, head):
    cache = kneekit.open_cache(cache_dir)
    model = KneeModel(kneekit.load_recipe(cache.recipe, [f"model.head={head}", "predict.groups=sliding"]))
    studies = [cache[uid].pixels for uid in list(cache)[:3]]
    for pixels, prediction in zip(studies, predict_studies(model, studies), strict=True):
        features = model.encoder(make_bag(model.sampler.for_prediction(pixels, "sliding")).images).detach()
        np.testing.assert_allclose(prediction.embedding, features.flatten(0, -2).mean(0), atol=1e-5)
