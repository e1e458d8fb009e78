"""Drop path, layer-wise decay, frozen statistics, averaged epochs and the choice of the epoch."""

from contextlib import nullcontext

import pytest
import torch

import kneekit
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.training.checkpoint import EpochRecord, TrainingHistory
from kneekit.training.distributed import DistributedGroup
from kneekit.training.learner import Learner
from kneekit.training.loop import _improves, learn_epoch
from kneekit.training.objectives import SoftLabels
from tests.support import batches_from, codes

EVERYTHING = [
    'augment.parts=["affine", "intensity"]',
    "augment.options.intensity.blur=0.02",
    "model.drop_path=0.2",
    "train.layer_decay=0.9",
    "train.freeze_batch_norm=true",
    "train.average_epochs=3",
    "train.ema=0.5",
    "train.choose_epoch=soft_auc",
]


@pytest.fixture
def learning(cache_dir, corpus):
    def start(*overrides, prepare=lambda model: None):
        batches = batches_from(cache_dir, corpus, overrides, DistributedGroup(torch.device("cpu")), 8)
        model = KneeModel(batches.recipe)
        prepare(model)
        return Learner(model, SoftLabels(), batches.group, 10), batches

    return start


@pytest.fixture
def run(corpus, cache_dir, tmp_path):
    def train(out, *overrides, **options):
        labels = corpus / "truth.csv"
        return kneekit.train(cache_dir, tmp_path / out, labels=labels, overrides=overrides, device="cpu", **options)

    return train


def copied(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def test_each_block_learns_at_a_share_of_the_next_ones_rate(learning):
    learner, batches = learning("train.layer_decay=0.5", "train.weight_decay=0", "train.warmup=0")
    before = copied(learner.model)
    learner.learn(next(batches.epoch(1)))
    names = [*(f"encoder.backbone.blocks.{block}.0.weight" for block in range(4)), "head.readout"]
    moved = [(learner.model.state_dict()[name] - before[name]).abs().max().item() / 3e-3 for name in names]
    assert moved == pytest.approx([1 / 8, 1 / 4, 1 / 2, 1, 1], rel=0.01)  # Adam's first step is as long as its rate


def test_only_statistics_that_have_seen_batches_are_frozen_and_their_scales_still_learn(learning):
    def pretrain_the_first_block(model):
        model.encoder.backbone.blocks[0].train()(torch.randn(2, 3, 8, 8))

    learner, batches = learning("train.freeze_batch_norm=true", prepare=pretrain_the_first_block)
    before = copied(learner.model.encoder.backbone.blocks)
    for epoch in (1, 2):
        learn_epoch(batches, learner, epoch)
    after = learner.model.encoder.backbone.blocks.state_dict()
    unchanged = [name for name in before if torch.equal(before[name], after[name])]
    assert unchanged == ["0.1.running_mean", "0.1.running_var", "0.1.num_batches_tracked"]
    assert after["1.1.num_batches_tracked"] == 2


@pytest.mark.parametrize(("encoder", "drops"), [("test_resnet", True), ("test_vit", True), ("densenet121", False)])
def test_drop_path_acts_in_training_alone_or_is_said_not_to(encoder, drops):
    overrides = [f"model.encoder={encoder}", "image.size=32", "model.window=3", "model.drop_path=0.5"]
    model, images = KneeModel(kneekit.load_recipe("tiny", overrides)), torch.rand(1, 3, 32, 32).expand(16, -1, -1, -1)
    assert model.encoder.drops_paths == drops
    for parameter in model.parameters() if drops else ():
        torch.nn.init.normal_(parameter, std=0.3)  # a residual branch starts at zero, and dropping it would not show
    for training in (True, False) if drops else ():
        assert (model.encoder.train(training)(images).std(0).max() > 1e-3) == training


@pytest.mark.parametrize(
    ("ema", "epochs", "averaged"), [(0, 8, [6, 7, 8]), (0.5, 8, [6, 7, 8]), (0, 3, [2, 3]), (0, 1, [1])]
)
def test_the_last_epochs_are_averaged_but_never_the_first_half_of_a_run(learning, ema, epochs, averaged):
    learner, batches = learning("train.average_epochs=3", f"train.ema={ema}")
    states = {}
    for epoch in range(1, epochs + 1):
        learn_epoch(batches, learner, epoch)
        states[epoch] = copied(learner.average or learner.model)
        learner.end_epoch(epoch, batches.epoch(epoch), is_scored=True)
        torch.testing.assert_close(copied(learner.average or learner.model), states[epoch], rtol=0, atol=0)
    for name, parameter in learner.scored_model.named_parameters():
        torch.testing.assert_close(parameter, sum(states[epoch][name] for epoch in averaged) / len(averaged))


def test_the_statistics_of_an_average_are_its_own_and_frozen_ones_stay(learning):
    learner, batches = learning("train.average_epochs=2", "model.trained_blocks=3", "train.batch_size=4")
    for epoch in (1, 2, 3):
        learn_epoch(batches, learner, epoch)
        learner.end_epoch(epoch, batches.epoch(epoch), is_scored=epoch == 3)
    encoder, seen = learner.scored_model.encoder, []
    frozen, (convolution, norm, _) = encoder.backbone.blocks[:2]
    convolution.register_forward_hook(lambda layer, inputs, output: seen.append(output.mean((0, 2, 3))))
    for batch in batches.epoch(3):
        encoder.eval()(batch.bag.images)
    torch.testing.assert_close(norm.running_mean, torch.stack(seen).mean(0))
    assert len(seen) == 2 and not frozen[1].running_mean.any()


@pytest.mark.parametrize(
    ("by", "improves"), [("auc", [True, False]), ("soft_auc", [False, True]), ("last", [True] * 2)]
)
def test_the_recipe_says_what_chooses_the_epoch(by, improves):
    def record(auc, soft):
        return EpochRecord(epoch=1, loss=0, holdout_auc=auc, holdout_soft_auc=soft, auc={}, seconds=0, waiting_share=0)

    history = TrainingHistory(identity={}, epochs=[record(0.8, 0.7)], best_epoch=1)
    settings = kneekit.load_recipe("tiny", [f"train.choose_epoch={by}"]).train
    assert [_improves(record(*scores), history, settings) for scores in ((0.9, 0.6), (0.7, 0.8))] == improves


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "fold"), [("small_cnn", 0), ("test_resnet", "none")])
def test_with_all_of_them_an_interrupted_run_resumes_to_the_same_bytes(run, encoder, fold):
    def interrupt(name, record):
        if record.epoch == 4:
            raise KeyboardInterrupt

    settings = [*EVERYTHING, f"model.encoder={encoder}", "model.pretrained=false", "train.epochs=5"]
    log, again = [], []
    whole = run("whole", *settings, fold=fold, on_epoch=lambda name, record: log.append(record.holdout_soft_auc))
    with pytest.raises(KeyboardInterrupt):
        run("resumed", *settings, fold=fold, on_epoch=interrupt)
    resumed = run("resumed", *settings, fold=fold, on_epoch=lambda name, record: again.append(record.holdout_soft_auc))
    member = whole.trained[0].member
    assert (resumed.trained[0].member.sha256, again) == (member.sha256, log[4:])
    assert member.epoch == 5 if fold == "none" else log[member.epoch - 1] == max(log)
    assert (Code.UNUSED_SETTING in codes(whole.notices)) == (encoder == "small_cnn")


def test_frozen_weights_that_are_rounded_once_give_what_autocast_gives_and_are_kept_exact(learning, monkeypatch):
    """A CPU has bf16 too, so this is the path of a GPU."""
    monkeypatch.setattr("kneekit.training.learner.compute_dtype", lambda device, precision: torch.bfloat16)
    losses, dtypes = [], []
    for rounds_once in (True, False):
        torch.manual_seed(0)
        learner, batches = learning("model.trained_blocks=1", "train.batch_size=4")
        first = learner.model.encoder.backbone.blocks[0][0]
        first.register_forward_pre_hook(lambda layer, inputs: dtypes.append(layer.weight.dtype))
        before = first.weight.clone()
        if not rounds_once:
            monkeypatch.setattr(learner.model.encoder, "frozen_weights_in", nullcontext)
        losses.append(learn_epoch(batches, learner, 1)[0])
        torch.testing.assert_close(first.weight, before, rtol=0, atol=0)
    assert losses[0] == losses[1] and dtypes == [torch.bfloat16] * 2 + [torch.float32] * 2
