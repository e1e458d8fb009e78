"""The rules for encoders, held against timm's families with random weights."""

import json

import pytest
import timm
import torch
from safetensors.torch import load, save_file

import kneekit
from kneekit.errors import ModelError
from kneekit.models.encoders import EncoderSpec
from kneekit.models.encoders.timm_models import TimmEncoder
from kneekit.models.network import KneeModel
from kneekit.models.preflight import check_model
from kneekit.notices import Code
from kneekit.packages.members import tensors_to_bytes
from kneekit.training.distributed import DistributedGroup
from kneekit.training.learner import Learner
from kneekit.training.objectives import SoftLabels
from tests.support import MICRO, batches_from, codes

# From each architecture's definition: its last block but one, and the block before that.
QUICK = {
    "caformer_s18": ("stages.3.blocks.1", "stages.3.blocks.0"),
    "coatnet_nano_rw_224": ("stages.3.blocks.1", "stages.3.blocks.0"),
    "pit_ti_224": ("transformers.2.blocks.2", "transformers.2.blocks.1"),
    "regnety_002": ("s4.b6", "s4.b5"),
}
FAMILIES = {
    "beit_base_patch16_224": ("blocks.10", "blocks.9"),
    "cait_xxs24_224": ("blocks_token_only.0", "blocks.23"),
    "coat_lite_tiny": ("serial_blocks4.0.mlp", "serial_blocks3.1.mlp"),
    "convmixer_768_32": ("blocks.30", "blocks.29"),
    "convnext_atto": ("stages.3.blocks.0", "stages.2.blocks.5"),
    "cspresnet50": ("stages.3.blocks.0", "stages.2.blocks.4"),
    "davit_tiny": ("stages.3.blocks.0.0", "stages.2.blocks.2.1"),
    "deit_tiny_distilled_patch16_224": ("blocks.10", "blocks.9"),
    "densenet121": ("features.denseblock4.denselayer15", "features.denseblock4.denselayer14"),
    "dla34": ("level5.tree1", "level4.tree2.tree2"),
    "edgenext_xx_small": ("stages.3.blocks.0", "stages.2.blocks.5"),
    "efficientformerv2_s0": ("stages.3.blocks.2", "stages.3.blocks.1"),
    "efficientnet_b0": ("blocks.5.3", "blocks.5.2"),
    "efficientvit_b0": ("stages.3.blocks.1", "stages.3.blocks.0"),
    "eva02_tiny_patch14_224": ("blocks.10", "blocks.9"),
    "fastvit_t8": ("stages.3.blocks.0", "stages.2.blocks.3"),
    "focalnet_tiny_srf": ("layers.3.blocks.0", "layers.2.blocks.5"),
    "gcvit_xxtiny": ("stages.3.blocks.0", "stages.2.blocks.5"),
    "ghostnet_050": ("blocks.8.2", "blocks.8.1"),
    "hiera_tiny_224": ("blocks.10", "blocks.9"),
    "inception_next_atto": ("stages.3.blocks.0", "stages.2.blocks.5"),
    "inception_v3": ("Mixed_7b", "Mixed_7a"),
    "levit_128s": ("stages.2.blocks.2", "stages.2.blocks.1"),
    "mambaout_femto": ("stages.3.blocks.1", "stages.3.blocks.0"),
    "maxvit_pico_rw_256": ("stages.3.blocks.0", "stages.2.blocks.4"),
    "mixer_s32_224": ("blocks.6", "blocks.5"),
    "mobilenetv3_small_050": ("blocks.4.1", "blocks.4.0"),
    "mobilevit_xxs": ("stages.4.1.transformer.1", "stages.4.1.transformer.0"),
    "mvitv2_tiny": ("stages.3.blocks.0.mlp", "stages.2.blocks.4"),
    "nf_regnet_b0": ("stages.3.4", "stages.3.3"),
    "poolformer_s12": ("stages.3.blocks.0", "stages.2.blocks.5"),
    "pvt_v2_b0": ("stages.3.blocks.0", "stages.2.blocks.1"),
    "repvgg_a0": ("stages.2.13", "stages.2.12"),
    "resnet18": ("layer4.0", "layer3.1"),
    "resnetv2_50": ("stages.3.blocks.1", "stages.3.blocks.0"),
    "rexnet_100": ("features.14", "features.13"),
    "swin_tiny_patch4_window7_224": ("layers.3.blocks.0", "layers.2.blocks.5"),
    "tiny_vit_5m_224": ("stages.3.blocks.0", "stages.2.blocks.5"),
    "twins_svt_small": ("blocks.3.2", "blocks.3.1"),
    "vgg11": ("pre_logits.fc1", "features.18"),
    "vit_small_patch16_dinov3": ("blocks.10", "blocks.9"),
    "xcit_nano_12_p16_224": ("cls_attn_blocks.0", "blocks.11"),
}


def recipe_with(encoder, *overrides):
    return kneekit.load_recipe("tiny", [*MICRO, f"model.encoder={encoder}", "model.pretrained=false", *overrides])


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES)])
def test_trained_blocks_counts_blocks_and_frozen_statistics_are_held(name):
    with torch.device("meta"):
        encoder = TimmEncoder(EncoderSpec(name, 3, timm.get_pretrained_cfg(name).input_size[-1]))
        encoder.train_only_last(2)
        assert encoder.run_once().shape == (1, encoder.features)
    learning, frozen = map(encoder.train().backbone.get_submodule, (QUICK | FAMILIES)[name])
    assert all(parameter.requires_grad for parameter in learning.parameters())
    assert not any(parameter.requires_grad for parameter in frozen.parameters())
    assert all(module.training for module in learning.modules())
    assert not any(module.training for module in frozen.modules() if hasattr(module, "running_var"))


def test_batch_norms_of_every_kind_are_held_when_frozen():
    norms = [torch.nn.BatchNorm2d(4, affine=False), torch.nn.InstanceNorm2d(4, track_running_stats=True)]
    layers = [torch.nn.Conv2d(3, 4, 1), *norms, torch.nn.Flatten(), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 2)]
    encoder = kneekit.Encoder(EncoderSpec("mine", 3, 2), torch.nn.Sequential(*layers), features=2)
    encoder.train_only_last(1)
    before = [buffer.clone() for buffer in encoder.buffers()]
    encoder.train()(torch.rand(5, 3, 2, 2))
    torch.testing.assert_close(list(encoder.buffers()), before)


def test_recomputing_counts_a_batch_once(cache_dir, corpus):
    states = []
    for recompute in ("true", "false"):
        overrides = ["model.encoder=test_resnet", f"train.recompute={recompute}"]
        batches = batches_from(cache_dir, corpus, overrides, DistributedGroup(torch.device("cpu")), 4)
        torch.manual_seed(0)
        learner = Learner(KneeModel(batches.recipe), SoftLabels(), batches.group, 10)
        learner.learn(next(batches.epoch(1)))
        states.append(dict(learner.model.named_buffers()))
    torch.testing.assert_close(*states)


def test_tensors_that_share_memory_can_be_saved():
    shared = torch.ones(2)
    assert load(tensors_to_bytes({"a": shared, "b": shared})).keys() == {"a", "b"}


def test_a_deprecated_name_is_its_successor_at_any_size():
    with torch.device("meta"):
        encoder = TimmEncoder(EncoderSpec("vit_tiny_patch16_224_in21k", 3, 32))
        assert (encoder.backbone.pretrained_cfg["tag"], encoder.run_once().shape) == ("augreg_in21k", (1, 384))


@pytest.mark.parametrize(
    ("encoder", "size", "said"),
    [
        ("test_convnext", 34, "drop the edge of 34 px.*such as 32"),
        ("resnet18.a1_in1", 32, "no weights with the tag 'a1_in1'. Did you mean 'a1_in1k'"),
        pytest.param("vit_small_patch16_dinov3", 330, "such as 336", marks=pytest.mark.slow),
        pytest.param("eva02_tiny_patch14_224", 320, "such as 322", marks=pytest.mark.slow),
        pytest.param("maxvit_pico_rw_256", 336, "made for 256 px", marks=pytest.mark.slow),
        pytest.param("coatnet_nano_rw_224", 336, "made for 224 px", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_work_is_refused_with_no_download(encoder, size, said):
    with pytest.raises(ModelError, match=said):
        check_model(recipe_with(encoder, f"image.size={size}", "model.pretrained=true"), ["ACL"])


def test_a_timm_folder_gives_its_normalisation_and_a_change_in_it_trains_again(corpus, cache_dir, tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "model.safetensors")
    overrides = ["model.encoder=test_resnet", f"model.weights={tmp_path}", "train.epochs=1"]
    for mean in (0.1, 0.2):
        (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": [mean] * 3, "std": [0.9] * 3}}))
        result = kneekit.train(
            cache_dir, tmp_path / "p", labels=corpus / "truth.csv", overrides=overrides, device="cpu"
        )
        (network,) = kneekit.load_model(tmp_path / "p").networks
        assert network.encoder.mean.flatten().tolist() == pytest.approx([255 * mean] * 3)
        assert Code.PARTIAL_WEIGHTS not in codes(result.notices)


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["coat_lite_tiny", "caformer_s18", "pit_ti_224", "levit_128s"])
def test_awkward_encoders_train_and_load(corpus, cache_dir, tmp_path, encoder):
    overrides = [f"model.encoder={encoder}", f"model.weights={tmp_path}", "model.trained_blocks=2", "train.ema=0.5"]
    weights = KneeModel(recipe_with(encoder)).encoder.backbone.state_dict()
    save_file({name: tensor.clone() for name, tensor in weights.items()}, tmp_path / "model.safetensors")
    kneekit.train(cache_dir, tmp_path / "p", labels=corpus / "truth.csv", overrides=overrides, device="cpu")
    assert kneekit.verify(tmp_path / "p").problems == []
