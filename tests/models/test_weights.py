"""Where weights come from, how they are found in a file, and what is said when they do not fit."""

import json

import huggingface_hub
import pytest
import timm
import torch
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from safetensors.torch import save_file

import kneekit
from kneekit.errors import ModelError, RecipeError
from kneekit.models.encoders.weights import find_weights
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from tests.support import MICRO

ENCODERS = ["test_resnet", "test_vit", "small_cnn"]


def model_of(encoder, *overrides):
    recipe = kneekit.load_recipe("tiny", [*MICRO, f"model.encoder={encoder}", "model.pretrained=false", *overrides])
    return KneeModel(recipe, pretrained=True)


def random_weights(encoder):
    return {
        name: torch.rand(t.shape).to(t.dtype) for name, t in model_of(encoder).encoder.backbone.state_dict().items()
    }


def under(prefix, weights):
    return {prefix + name: tensor.clone() for name, tensor in weights.items()}


@pytest.fixture
def loaded(tmp_path):
    def load(encoder, tensors):
        save_file(tensors, tmp_path / "w.safetensors")
        return model_of(encoder, f"model.weights={tmp_path / 'w.safetensors'}")

    return load


@pytest.mark.parametrize("encoder", ENCODERS)
def test_any_prefix_is_understood(loaded, encoder):
    weights = random_weights(encoder)
    for prefix in ("", "module.", "encoder.", "visual.trunk.", "_orig_mod.module.teacher.backbone.", "mine.0."):
        model = loaded(encoder, under(prefix, weights) | {"head.fc.weight": torch.ones(3, 3)})
        torch.testing.assert_close(model.encoder.backbone.state_dict(), weights)
        assert model.notices == []


def test_of_two_copies_the_teacher_is_taken_and_that_is_said(loaded):
    teacher, student = random_weights("test_vit"), random_weights("test_vit")
    model = loaded("test_vit", under("student.", student) | under("teacher.backbone.", teacher))
    torch.testing.assert_close(model.encoder.backbone.state_dict(), teacher)
    (notice,) = model.notices
    assert notice.code == Code.PARTIAL_WEIGHTS and "under 'teacher.backbone.'" in notice.detail


@pytest.mark.parametrize("encoder", ENCODERS)
def test_one_tensor_too_few_or_too_many_is_counted_and_a_file_that_mostly_misses_is_refused(loaded, encoder):
    weights = random_weights(encoder)
    (notice,) = loaded(encoder, dict(list(weights.items())[1:])).notices
    assert (notice.code, notice.private) == (Code.PARTIAL_WEIGHTS, next(iter(weights))) and "lacks 1" in notice.detail
    (notice,) = loaded(encoder, weights | {"reg_token": torch.ones(4)}).notices
    assert (notice.code, notice.private) == (Code.PARTIAL_WEIGHTS, "reg_token")
    for useless in (dict(list(weights.items())[:5]), {f"{name}_": t for name, t in weights.items()}, {}):
        with pytest.raises(ModelError, match=r"has (5|none) of the encoder's|holds no tensors"):
            loaded(encoder, useless)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_another_shape_is_named_with_both_shapes_and_the_window_only_if_that_is_the_cause(loaded, encoder):
    weights = random_weights(encoder)
    first = next(name for name, tensor in weights.items() if tensor.ndim == 4)
    last = [name for name, tensor in weights.items() if tensor.ndim > 1][-1]
    for name, tensor in {first: weights[first][:, :1], last: weights[last][:5]}.items():
        with pytest.raises(ModelError) as refusal:
            loaded(encoder, weights | {name: tensor.contiguous()})
        shapes = f"{name} has the shape {tuple(tensor.shape)} in the file, and {tuple(weights[name].shape)} in the"
        assert shapes in str(refusal.value)
        assert ("which is 3. Set model.window=1." in str(refusal.value)) == (name == first)


def test_a_member_is_no_weights_file_since_what_it_has_seen_would_be_forgotten(package_dir):
    with pytest.raises(ModelError, match="pass its package as --init"):
        model_of("small_cnn", f"model.weights={next(package_dir.glob('*.safetensors'))}")


def test_a_resnet_that_was_saved_as_a_list_of_its_layers_is_understood(loaded):
    import torchvision

    original = torch.nn.Sequential(*list(torchvision.models.resnet18().children())[:9]).eval()
    model, images = loaded("resnet18", under("backbone.", original.state_dict())), torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(model.encoder.eval().encode(images), original(images).flatten(1))
    assert model.notices == []


def test_a_layout_that_only_timm_knows_is_understood_behind_a_wrapper(loaded):
    """ConvNeXt's authors name its layers otherwise than timm does."""
    weights, theirs = random_weights("test_convnext"), {}
    for name, tensor in weights.items():
        for stage in range(4):
            name = name.replace(f"stages.{stage}.downsample", f"downsample_layers.{stage}")
        for ours, other in {"stem": "downsample_layers.0", "blocks.": "", "conv_dw": "dwconv", "head.": ""}.items():
            name = name.replace(ours, other)
        theirs[f"module.model.{name.replace('mlp.fc', 'pwconv')}"] = tensor
    torch.testing.assert_close(loaded("test_convnext", theirs).encoder.backbone.state_dict(), weights)


def test_a_dinov3_bias_is_kept_and_the_one_for_keys_is_not(tmp_path):
    backbone = timm.create_model("vit_small_patch16_dinov3_qkvb", depth=1, embed_dim=24, num_classes=0)
    theirs = {
        name.replace("reg_token", "storage_tokens").replace("gamma_1", "ls1.gamma").replace("gamma_2", "ls2.gamma"): t
        for name, t in backbone.state_dict().items()
        if not name.endswith("_bias")
    }
    theirs |= {"blocks.0.attn.qkv.bias": torch.arange(72.0), "mask_token": torch.ones(1, 24)}
    save_file(under("teacher.backbone.", theirs), tmp_path / "w.safetensors")
    backbone.load_state_dict(find_weights(tmp_path / "w.safetensors", backbone).tensors)
    assert [backbone.blocks[0].attn.q_bias[0], backbone.blocks[0].attn.v_bias[0]] == [0, 48]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub's client: serves the files in ``tmp_path / "hub"``, and lists what it was asked for."""
    asked = []

    def download(repository, name, revision):
        asked.append((repository, name, revision))
        if (tmp_path / "hub" / "unreachable").exists() and name.endswith(".json"):
            raise LocalEntryNotFoundError("no network")
        if not (tmp_path / "hub" / name).is_file():
            raise EntryNotFoundError(name)
        return str(tmp_path / "hub" / name)

    (tmp_path / "hub" / "inner").mkdir(parents=True)
    for name in ("model.safetensors", "inner/other.safetensors"):
        save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "hub" / name)
    (tmp_path / "hub" / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.2], "image_std": [0.4]}))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *names, revision: None)
    return asked


def test_the_hub_is_asked_in_training_and_never_by_a_package(hub, corpus, cache_dir, tmp_path):
    overrides = ["model.encoder=test_resnet", "model.weights=hf-hub:our-lab/knee", "model.std=0.6", "train.epochs=1"]
    kneekit.train(cache_dir, tmp_path / "p", labels=corpus / "truth.csv", overrides=overrides, device="cpu")
    assert hub[0] == ("our-lab/knee", "model.safetensors", None)
    hub.clear()
    (network,) = kneekit.load_model(tmp_path / "p").networks
    assert hub == [] and "our-lab" not in (tmp_path / "p" / "manifest.json").read_text()
    assert [network.encoder.mean.unique().item(), network.encoder.std.unique().item()] == pytest.approx([51, 153])


def test_a_revision_and_a_file_can_be_named(hub):
    assert model_of("test_resnet", "model.weights=hf-hub:our-lab/knee@v2/inner/other.safetensors").notices == []
    assert hub == [("our-lab/knee", "inner/other.safetensors", "v2")]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("our-lab/knee", "names no file.*write hf-hub:OWNER/REPOSITORY"),
        ("hf-hub:knee", "names no repository"),
        ("hf-hub:our-lab/knee/../model.safetensors", "names no repository"),
        ("hf-hub:our-lab/knee/pytorch_model.bin", "Pickled weights can run code"),
    ],
)
def test_a_mistyped_path_or_a_pickle_never_reaches_the_hub(hub, source, said):
    with pytest.raises(ModelError, match=said):
        model_of("test_resnet", f"model.weights={source}")
    assert hub == []


def test_a_normalisation_that_cannot_be_fetched_is_not_taken_to_be_absent(hub, tmp_path):
    (tmp_path / "hub" / "unreachable").touch()
    with pytest.raises(ModelError, match="could not be fetched"):
        model_of("test_resnet", "model.weights=hf-hub:our-lab/knee")


def test_timms_own_weights_never_fall_back_on_a_pickle(hub, tmp_path):
    assert model_of("test_resnet", "model.pretrained=true").notices == []
    (tmp_path / "hub" / "model.safetensors").rename(tmp_path / "hub" / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        model_of("test_resnet", "model.pretrained=true")
    assert {name for _, name, _ in hub} == {"model.safetensors"}


def test_the_normalisation_is_by_slice_or_averaged_and_belongs_to_its_encoder():
    given = "model.mean=[0.1, 0.2, 0.6]"
    assert model_of("small_cnn", given).encoder.mean.flatten().tolist() == pytest.approx([25.5, 51, 153])
    assert model_of("small_cnn", given, "model.window=2").encoder.mean.flatten().tolist() == pytest.approx([76.5] * 2)
    assert kneekit.load_recipe(kneekit.load_recipe("tiny", [given]), ["model.encoder=resnet18"]).model.mean == ()
    for wrong, said in {"mean=123.7": "equal to 1", "std=0": "greater than 0", "std=[1, 1]": "2 values"}.items():
        with pytest.raises(RecipeError, match=said):
            kneekit.load_recipe("tiny", [f"model.{wrong}"])


def test_the_normalisation_also_overrides_that_of_a_starting_package(corpus, cache_dir, package_dir, tmp_path):
    options = {"overrides": ["model.mean=0.6", "train.epochs=1"], "init": package_dir, "fold": "none"}
    kneekit.train(cache_dir, tmp_path / "p", labels=corpus / "truth.csv", device="cpu", **options)
    assert kneekit.load_model(tmp_path / "p").networks[0].encoder.mean.unique().item() == pytest.approx(153)
