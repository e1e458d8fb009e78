"""What training does and says about an encoder's starting weights, before its first epoch."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import kneekit
from kneekit.models import registry
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.training.preparation import normalisation_notices
from tests.support import MICRO, codes, flags


def drawn(seed):
    """As training with this seed draws it."""
    torch.manual_seed(seed)
    return KneeModel(kneekit.load_recipe("tiny", MICRO)).encoder.backbone


def interrupt(name, record):
    raise KeyboardInterrupt


@pytest.fixture
def train(corpus, cache_dir, tmp_path):
    def train(*overrides, **options):
        """The notices' codes, and the encoder's first layer."""
        options |= {"overrides": ["train.seed=0", "train.epochs=2", *overrides], "fold": "none", "device": "cpu"}
        result = kneekit.train(cache_dir, tmp_path / "p", labels=corpus / "truth.csv", replace=True, **options)
        backbone = kneekit.load_model(tmp_path / "p").networks[0].encoder.backbone
        return codes(result.notices), backbone.blocks[0][0].weight

    return train


def test_no_random_block_is_frozen_even_after_an_interruption(train):
    said, expected = train("model.trained_blocks=all")
    assert Code.RANDOM_ENCODER not in said and not torch.equal(expected, drawn(0).blocks[0][0].weight)
    with pytest.raises(KeyboardInterrupt):
        train("model.trained_blocks=1", on_epoch=interrupt)
    said, first_layer = train("model.trained_blocks=1")
    assert Code.RANDOM_ENCODER in said and torch.equal(first_layer, expected)


def test_blocks_from_a_file_or_a_package_stay_frozen(train, package_dir, tmp_path):
    save_file(drawn(1).state_dict(), tmp_path / "w.safetensors")
    said, first_layer = train("model.trained_blocks=1", f"model.weights={tmp_path / 'w.safetensors'}")
    assert Code.RANDOM_ENCODER not in said and torch.equal(first_layer, drawn(1).blocks[0][0].weight)
    said, first_layer = train("model.trained_blocks=1", init=package_dir)
    parents = [network.encoder.backbone.blocks[0][0].weight for network in kneekit.load_model(package_dir).networks]
    assert Code.RANDOM_ENCODER not in said and any(torch.equal(first_layer, each) for each in parents)


def test_a_run_that_began_with_random_blocks_frozen_ends_so_and_says_it(train, monkeypatch):
    with monkeypatch.context() as earlier_release, pytest.raises(KeyboardInterrupt):
        earlier_release.setattr("kneekit.training.loop.would_freeze_some_blocks", lambda model: False)
        train("model.trained_blocks=1", on_epoch=interrupt)
    said = []
    _, first_layer = train("model.trained_blocks=1", on_start=said.extend)
    assert torch.equal(first_layer, drawn(0).blocks[0][0].weight)
    assert [notice.code for notice in said] == [Code.RANDOM_ENCODER] and "--restart" in said[0].detail


@pytest.mark.parametrize(
    ("declared", "overrides", "assumed"),
    [
        ({}, [], "model.mean=0.35 and model.std=0.3"),
        ({}, ["model.mean=0.5"], "model.std=0.3"),
        ({}, ["model.mean=0.35", "model.std=0.3"], None),
        ({"mean": [0.35], "std": [0.3]}, [], None),
        ({}, ["model.pretrained=false"], None),
    ],
)
def test_pretrained_weights_without_their_normalisation_are_counted(monkeypatch, declared, overrides, assumed):
    class Mine(kneekit.Encoder):
        has_pretrained_weights = True

        def __init__(self, spec):
            super().__init__(spec, nn.Identity(), 4, **declared)

    monkeypatch.setattr(registry, "_registered", {"encoder.mine": Mine})
    model = KneeModel(kneekit.load_recipe("tiny", ["model.encoder=mine", *overrides]), pretrained=True)
    said = [notice.detail.partition("assumes ")[2] for notice in normalisation_notices(model)]
    assert said == ([assumed] if assumed else [])
    assert model.encoder.std.unique().item() == pytest.approx(255 * 0.3)


def test_doubts_about_the_weights_are_shown_before_the_first_epoch_and_counted(cli, corpus, cache_dir, tmp_path):
    save_file(dict(list(drawn(1).state_dict().items())[1:]), tmp_path / "w.safetensors")
    settings = flags([f"model.weights={tmp_path / 'w.safetensors'}", "train.epochs=1", "train.folds=2"])
    options = ("--labels", corpus / "truth.csv", "--out", tmp_path / "p", "--fold", "all", "--device", "cpu")
    before, _, after = cli("train", cache_dir, *options, *settings).stderr.partition("epoch 1")
    for code in (Code.PARTIAL_WEIGHTS, Code.NORMALISATION_ASSUMED):
        assert before.count(f"1 {code}") == after.count(f"1 {code}") == 1
