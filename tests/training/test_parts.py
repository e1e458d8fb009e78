import numpy as np
import pytest
import torch

import kneekit
from kneekit.models.augmentations.affine import Affine
from kneekit.models.heads import Output
from kneekit.models.network import KneeModel
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.training.distributed import DistributedGroup
from kneekit.training.learner import Learner
from kneekit.training.objectives import SoftLabels
from kneekit.training.rates import rate_factor
from kneekit.training.targets import make_targets
from tests.support import MICRO, batches_from

CPU = torch.device("cpu")


def recipe_with(*overrides):
    return kneekit.load_recipe("tiny", [*MICRO, *overrides])


def batches_of(cache_dir, corpus, *overrides, processes=None, count=30):
    return batches_from(cache_dir, corpus, overrides, processes or DistributedGroup(CPU), count)


def test_the_loss_weight_of_each_kind_of_label():
    uids = ["sure", "silent", "silent by state", "blank", "annotated", "not in the table"]

    def column(*values):
        return findings_frame(uids[: len(values)], np.repeat(np.array(values, dtype=object), 12))

    labels = LabelTable(column(1, 1, 1, np.nan, 1), column(1, 0.05, 1, 1, 1), column("", "", "silent", "", ""))
    annotations = findings_frame(["annotated"], np.zeros(12))
    targets = make_targets(uids, [labels], annotations, recipe_with("train.annotated_weight=5").train)
    logits = torch.zeros(6, 12, requires_grad=True)
    SoftLabels()(Output(logits, None, None), targets, 0.0).sum().backward()
    assert (logits.grad[:, 0] * -24).tolist() == pytest.approx([1, 0.25, 0.25, 0, -5, 0])
    assert targets.spoken[:, 0, 0].tolist() == [1, 0, 0, 0, 1, 0]


def test_the_rates_rise_and_then_fall():
    settings = recipe_with("train.warmup=0.1").train
    assert [rate_factor(settings, step, 100) for step in (0, 9, 10, 55, 100)] == pytest.approx([0.1, 1, 1, 0.5, 0])


def test_the_encoder_learns_a_hundred_times_more_slowly_and_only_in_its_last_blocks(cache_dir, corpus):
    rates = ["train.encoder_rate=1e-5", "train.head_rate=1e-3", "train.weight_decay=0", "train.warmup=0"]
    batches = batches_of(cache_dir, corpus, "model.trained_blocks=1", *rates)
    model = KneeModel(batches.recipe)
    before = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    Learner(model, SoftLabels(), batches.group, 10).learn(next(batches.epoch(1)))
    moved = {name: (parameter - before[name]).abs().max().item() for name, parameter in model.named_parameters()}
    steps = [moved[f"encoder.backbone.blocks.{block}.0.weight"] for block in (2, 3)] + [moved["head.readout"]]
    assert steps == pytest.approx([0, 1e-5, 1e-3], rel=0.01)  # Adam's first step is as long as its rate


def test_accumulating_is_a_larger_batch(cache_dir, corpus):
    losses = []
    for sizes in (["train.batch_size=10"], ["train.batch_size=5", "train.accumulate=2"]):
        batches = batches_of(cache_dir, corpus, "model.trained_blocks=0", "model.dropout=0", *sizes)
        torch.manual_seed(0)
        learner = Learner(KneeModel(batches.recipe), SoftLabels(), batches.group, 3)
        learner.begin_epoch()
        losses.append((sum(learner.learn(batch).item() for batch in batches.epoch(1)), learner.step))
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_the_running_average_trails_the_weights(cache_dir, corpus):
    batches = batches_of(cache_dir, corpus, "train.ema=0.05")
    learner = Learner(KneeModel(batches.recipe), SoftLabels(), batches.group, 10)
    learner.learn(next(batches.epoch(1)))
    torch.testing.assert_close(learner.scored_model.head.bias, 0.95 * learner.model.head.bias)
    assert learner.model.head.bias.abs().min() > 0


@pytest.mark.parametrize(("size", "count"), [(1, 30), (2, 29), (4, 3)])
def test_processes_together_see_every_study_once_and_each_as_a_lone_process_would(cache_dir, corpus, size, count):
    def seen(processes):
        batches = list(batches_of(cache_dir, corpus, "augment.zoom=0.1", processes=processes, count=count).epoch(3))
        looks = [
            image.numpy().tobytes() + draw.numpy().tobytes()
            for b in batches
            if b.share
            for image, draw in zip(b.bag.images, b.draws[0], strict=True)
        ]
        return looks, sum(batch.ends_step for batch in batches)

    shares = [seen(DistributedGroup(CPU, rank, size)) for rank in range(size)]
    assert sorted(look for looks, _ in shares for look in looks) == sorted(seen(DistributedGroup(CPU))[0])
    assert len({steps for _, steps in shares}) == 1


def test_all_the_windows_of_a_series_are_augmented_alike(cache_dir, corpus):
    batch = next(batches_of(cache_dir, corpus, "model.head=windows", "augment.rotate_deg=10").epoch(1))
    series = (batch.bag.place // batch.bag.present.shape[1]) * 10 + batch.bag.slot[batch.bag.present]
    assert len(batch.draws[0].unique(dim=0)) == len(series.unique()) < len(series)


def test_augmentation_does_what_its_numbers_say():
    images = torch.randint(0, 256, (1, 3, 8, 8), dtype=torch.uint8)
    draws = {"same": [1, 0, 0, 0, 1, 0, 1], "turned": [0, -1, 0, 1, 0, 0, 1], "shifted": [1, 0, 0.5, 0, 1, 0, 2]}
    affine = Affine(recipe_with().augment)
    same, turned, shifted = (affine.apply(images, torch.tensor([draw], dtype=torch.float32)) for draw in draws.values())
    torch.testing.assert_close(same, images.float())
    torch.testing.assert_close(turned, images.float().rot90(1, (2, 3)))
    torch.testing.assert_close(shifted[..., :6], images[..., 2:].float() ** 2 / 255)
