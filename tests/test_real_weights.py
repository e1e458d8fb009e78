"""The full-size recipes, and the pretrained encoders. Weights are downloaded once; without a hub, those tests skip."""

import os
import subprocess
import sys

import pytest
import torch
from huggingface_hub import hf_hub_download

import kneekit
from kneekit.models.network import KneeModel
from tests.support import rows_of, write_scores

pytestmark = pytest.mark.slow

OFFLINE = """
import sys
from kneekit.cli.main import main
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("the network was used")
sys.addaudithook(refuse)
main()
"""


def fetched(repository):
    """Only the hub's own client is asked here, so no error of kneekit's can pass for a missing network."""
    try:
        return hf_hub_download(repository, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{repository} cannot be downloaded ({type(error).__name__})")


@pytest.fixture(scope="module")
def dinov2_file():
    return fetched("facebook/dinov2-small")


def train_a_few_steps(corpus, folder, recipe, *overrides):
    uids = [row["StudyInstanceUID"] for row in rows_of(corpus / "train.csv")[:3]]
    kneekit.build_cache(corpus, folder / "cache", recipe=recipe, only=uids, workers=1)
    settings = ["train.epochs=1", "train.batch_size=1", "train.accumulate=1", *overrides]
    both_classes = write_scores(folder / "labels.csv", {uid: number % 2 for number, uid in enumerate(uids)})
    kneekit.train(folder / "cache", folder / "package", labels=both_classes, overrides=settings, fold="none")
    (folder / "one").write_text(uids[0])
    return ["predict", corpus, "--split", "train", "--only", folder / "one", "--package", folder / "package"]


@pytest.mark.parametrize(
    ("recipe", "overrides"), [("baseline", []), ("windows", ["model.pretrained=false", "train.windows=3"])]
)
def test_a_full_size_recipe_trains_packages_and_predicts_with_the_network_off(
    corpus, tmp_path, request, recipe, overrides
):
    if recipe == "baseline":
        request.getfixturevalue("dinov2_file")
    predict = train_a_few_steps(corpus, tmp_path, recipe, *overrides)
    no_hub = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_CACHE": str(tmp_path / "empty")}
    arguments = [*predict, "--groups", "middle", "--workers", "1", "--out", tmp_path / "out.csv"]
    subprocess.run([sys.executable, "-c", OFFLINE, *arguments], env=no_hub, check=True)
    assert kneekit.read_labels(tmp_path / "out.csv").scores.notna().sum(axis=1).tolist() == [12]


def test_dinov2_gives_the_features_that_transformers_gives(dinov2_file):
    """The expected values are from transformers' Dinov2Model, at its native 518 px, on the same closed-form image."""
    recipe = kneekit.load_recipe(overrides={"image.size": 518, "model.weights": str(dinov2_file)})
    encoder = KneeModel(recipe, pretrained=True).encoder.eval()
    image = (torch.arange(3 * 518 * 518) * 7 % 251).view(1, 3, 518, 518).to(torch.uint8)
    with torch.no_grad():
        assert encoder(image)[0, :4].tolist() == pytest.approx([-1.7135, 1.3358, 0.0437, -5.1007], abs=2e-3)


def test_a_timm_name_loads_its_pretrained_weights():
    recipe = kneekit.load_recipe(overrides={"model.encoder": "resnet18.a1_in1k"})
    fetched("timm/resnet18.a1_in1k")
    backbone = KneeModel(recipe, pretrained=True).encoder.backbone
    assert backbone.bn1.running_var.std() > 0  # all ones in a network that has seen no image


def assert_same_features(original, encoder, weights, size, expected, tolerance=2e-3):
    """``original`` is a model of transformers, and ``expected`` picks from its output what the encoder should give."""
    recipe = kneekit.load_recipe(
        overrides={"image.size": size, "model.encoder": encoder, "model.weights": str(weights)}
    )
    model, images = KneeModel(recipe, pretrained=True).eval(), torch.randn(1, 3, size, size)
    with torch.no_grad():
        theirs = expected(original.eval()(pixel_values=images)).flatten(1)
        ours = model.encoder.encode(images)[:, : theirs.shape[1]]
    assert (ours - theirs).abs().max() < tolerance * theirs.std()
    return model


@pytest.mark.parametrize(
    ("repository", "encoder", "mean", "expected", "tolerance"),
    [
        ("microsoft/resnet-50", "resnet50", 0.485, lambda output: output.pooler_output, 2e-3),
        # This one's layer norms add 1e-12 to the variance, where timm's add 1e-6.
        ("google/vit-base-patch16-224", "vit_base_patch16_224", 0.5, lambda output: output[0][:, 0], 2e-2),
    ],
)
def test_weights_from_the_hub_give_the_features_that_transformers_gives(repository, encoder, mean, expected, tolerance):
    import transformers

    fetched(repository)
    original = transformers.AutoModel.from_pretrained(repository)
    model = assert_same_features(original, encoder, f"hf-hub:{repository}", 224, expected, tolerance)
    assert model.notices == [] and model.encoder.mean.flatten()[0].item() == pytest.approx(255 * mean)


def with_random_weights(original, folder):
    """Biases start at zero and scales at one, where exchanging two of them would not show."""
    with torch.no_grad():
        for parameter in original.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    original.save_pretrained(folder)
    return original


def test_the_layout_of_siglip_which_is_medsiglips(tmp_path):
    import transformers

    text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.SiglipConfig(text_config=text, vision_config={"image_size": 64})
    vision = with_random_weights(transformers.SiglipModel(config), tmp_path).vision_model
    encoder = "vit_base_patch16_siglip_224"
    (notice,) = assert_same_features(vision, encoder, tmp_path, 64, lambda output: output.pooler_output).notices
    assert "only the tensors under 'vision_model.'" in notice.detail


def test_the_layout_of_dinov3_and_that_its_biases_are_not_dropped_unseen(tmp_path):
    import transformers

    original = with_random_weights(
        transformers.DINOv3ViTModel(transformers.DINOv3ViTConfig(num_register_tokens=4)), tmp_path
    )
    encoder = "vit_small_patch16_dinov3"
    model = assert_same_features(original, f"{encoder}_qkvb", tmp_path, 64, lambda output: output[0][:, 5:].mean(1))
    recipe = kneekit.load_recipe(model.recipe, {"model.encoder": encoder, "model.weights": str(tmp_path)})
    (notice,) = KneeModel(recipe, pretrained=True).notices
    assert model.notices == [] and "24 tensors that the encoder has no place for" in notice.detail
