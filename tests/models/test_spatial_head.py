"""Attention over feature cells, for CNNs and ViTs."""

import numpy as np
import pytest
import timm
import torch

import kneekit
from kneekit.errors import ModelError
from kneekit.models.encoders import EncoderSpec
from kneekit.models.encoders.timm_models import TimmEncoder
from kneekit.models.network import KneeModel
from kneekit.models.prediction import predict_studies
from kneekit.models.preflight import check_model
from tests.support import MICRO


def recipe_with(*overrides):
    return kneekit.load_recipe("tiny", [*MICRO, "model.head=spatial", *overrides, "model.pretrained=false"])


def test_each_finding_spreads_its_attention_over_the_cells_of_all_windows():
    torch.manual_seed(0)
    volumes = np.random.default_rng(0).integers(0, 256, (2, 5, 32, 32), np.uint8)
    model = KneeModel(recipe_with("predict.groups=sliding"))
    (seen,) = predict_studies(model, [{"SAG_FLUID_FS": volumes[0], "COR_T1": volumes[1]}])
    assert seen.cells.shape == (12, 6, 4, 4)
    np.testing.assert_allclose(seen.cells.sum((1, 2, 3)), 1, atol=1e-5)
    np.testing.assert_allclose(seen.cells.sum((2, 3)), seen.attention, atol=1e-6)
    assert not np.allclose(seen.cells[0], seen.cells[1], atol=1e-4)


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_vit", "test_mambaout"])
def test_a_cell_lies_where_the_pixels_that_move_it_most_lie(name):
    """The corner is off the diagonal, so a map with its rows and columns exchanged would fail."""
    torch.manual_seed(0)
    encoder = TimmEncoder(EncoderSpec(name, 3, 160)).eval()
    encoder.switch_to_cells()
    images = torch.full((2, 3, 160, 160), 100.0)
    images[1, :, :32, -32:] = 255 * torch.rand(3, 32, 32)
    with torch.no_grad():
        plain, marked = encoder(images)
    row, column = np.unravel_index(int((marked - plain).norm(dim=-1).argmax()), plain.shape[:2])
    assert plain.shape[-1] == encoder.features
    assert (row + 0.5) / len(plain) < 0.35 and (column + 0.5) / len(plain) > 0.65


@pytest.mark.parametrize(
    ("name", "side"),
    [("vit_small_patch16_dinov3", 16), ("coat_lite_tiny", 7), ("swin_tiny_patch4_window7_224", 7), ("rexnet_100", 7)],
)
def test_class_tokens_and_registers_are_no_cells(name, side):
    with torch.device("meta"):
        encoder = TimmEncoder(EncoderSpec(name, 3, timm.get_pretrained_cfg(name).input_size[-1]))
        encoder.switch_to_cells()
        assert encoder.run_once().shape == (1, side, side, encoder.features)


def test_an_encoder_without_a_feature_map_is_refused():
    pooled = kneekit.Encoder(EncoderSpec("mine", 3, 2), torch.nn.Flatten(), features=12)
    with pytest.raises(ModelError, match=r"mine: gives no feature map.*model\.head=windows"):
        pooled.switch_to_cells()
    with pytest.raises(ModelError, match="gives no feature map"):
        check_model(recipe_with("model.encoder=pit_ti_224", "image.size=64"), ["ACL"])
