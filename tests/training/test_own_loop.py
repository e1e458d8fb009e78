"""``StudyDataset`` and ``load_model`` in a plain PyTorch loop."""

import runpy
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import kneekit
from kneekit.errors import CacheError, ModelError
from kneekit.models.heads import Output
from kneekit.tables.reader import TableReader
from kneekit.training.distributed import DistributedGroup
from kneekit.training.objectives import SoftLabels
from kneekit.training.tables import read_training_tables
from kneekit.training.training_set import training_set
from tests.docs.pages import blocks
from tests.support import REPOSITORY, batches_from, flip_bit, slow_but_the_first

RANDOM = ["model.head=windows", "train.windows=4", "augment.zoom=0.1"]


def loader(dataset, **options):
    return DataLoader(dataset, batch_size=7, collate_fn=dataset.collate, **options)


def whole(dataset):
    return dataset.collate([dataset[index] for index in range(len(dataset))])


@pytest.mark.parametrize(
    "members",
    slow_but_the_first(
        [["model.window=2"]],
        [["model.window=2", "predict.average=probabilities"]],
        [["model.head=windows", "predict.groups=sliding"]],
        [[], ["model.head=windows"]],
    ),
)
def test_the_sigmoid_is_predicts_table_whatever_the_datasets_windows(corpus, cache_dir, tmp_path, members):
    truth = pd.read_csv(corpus / "truth.csv")
    for number, overrides in enumerate(members):
        labels = truth.drop(columns=["Fracture", "ACL" if number else "MCL"])
        overrides = [*overrides, "train.epochs=1", "train.head_rate=0.03"]
        kneekit.train(cache_dir, tmp_path, labels=labels, overrides=overrides, fold="none", device="cpu")
    expected, model = kneekit.predict(cache_dir, tmp_path, device="cpu").table.scores, kneekit.load_model(tmp_path)
    assert expected.Fracture.isna().all() and expected.ACL.notna().all()
    assert (model.findings, model.training) == (tuple(expected.columns), False)
    for recipe in (None, model.recipe):
        batch = whole(kneekit.StudyDataset(cache_dir, recipe=recipe)).to("cpu")
        output = model(batch)
        np.testing.assert_allclose(output.logits.sigmoid().detach(), expected.loc[batch.uids], atol=1e-6)
        assert output.embeddings.shape == (30, 192 * len(members))
    model.train()(batch).logits.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_draws_are_new_each_epoch_and_the_same_in_any_workers(corpus, cache_dir, start):
    recipe = kneekit.load_recipe(kneekit.open_cache(cache_dir).recipe, RANDOM)

    def epochs(first=1, **options):
        dataset = kneekit.StudyDataset(cache_dir, recipe, corpus / "truth.csv")
        dataset.set_epoch(first)
        return [torch.cat([batch.bag.images for batch in loader(dataset, **options)]) for _ in range(first, 3)]

    first, second = epochs()
    assert not torch.equal(first, second)
    torch.testing.assert_close(epochs(num_workers=2, multiprocessing_context=start), [first, second])
    torch.testing.assert_close(epochs(first=2), [second])


def test_it_shows_the_windows_that_train_shows(corpus, cache_dir):
    overrides = [*RANDOM[:2], "train.batch_size=30"]
    (expected,) = batches_from(cache_dir, corpus, overrides, DistributedGroup(torch.device("cpu"))).epoch(1)
    recipe = kneekit.load_recipe(kneekit.open_cache(cache_dir).recipe, overrides)
    batch = whole(kneekit.StudyDataset(cache_dir, recipe, corpus / "truth.csv"))
    assert sorted(map(bytes, batch.bag.images.numpy())) == sorted(map(bytes, expected.bag.images.numpy()))


def test_targets_and_weights_give_trains_loss_and_are_screened_like_its_labels(corpus, cache_dir):
    cache, studies = kneekit.open_cache(cache_dir), pd.read_csv(corpus / "train.csv")
    unannotated = studies.index[studies.ACL.isna()][0]
    uid = studies.StudyInstanceUID[unannotated]
    other = "right" if cache.facts(uid).side == "L" else "left"
    studies.loc[unannotated, "Report"] = f"MRI of the {other} knee. No effusion."
    labels = [corpus / "truth.csv", kneekit.read_labels(corpus / "truth.csv").scores.head(9) * 0.5]
    dataset = kneekit.StudyDataset(cache, labels=labels, studies=studies)
    assert uid not in dataset.uids and ("report-side", uid) in [(each.code, each.where) for each in dataset.notices]

    data = training_set(cache, read_training_tables(TableReader(), labels, studies), cache.recipe.train)
    batch, logits = whole(dataset), torch.linspace(-3, 3, 29 * 12).view(29, 12)
    loss = F.binary_cross_entropy_with_logits(logits, batch.targets, batch.weights)
    torch.testing.assert_close(loss, SoftLabels()(Output(logits, None, None), data.targets, 0).mean())


def test_a_batch_that_the_model_does_not_expect_is_refused(corpus, cache_dir, package_dir, tmp_path):
    model, labels = kneekit.load_model(package_dir), corpus / "truth.csv"
    first = next(iter(kneekit.open_cache(cache_dir)))
    kneekit.build_cache(corpus, tmp_path, recipe=model.recipe, overrides=["image.crop_mm=99"], only=[first], workers=1)
    for dataset, said in [
        (kneekit.StudyDataset(tmp_path), r"another image\.crop_mm"),
        (kneekit.StudyDataset(cache_dir, kneekit.load_recipe(model.recipe, RANDOM), labels), "drawn for another"),
        (kneekit.StudyDataset(cache_dir, labels=labels, findings=model.findings[::-1]), r"findings=model\.findings"),
    ]:
        with pytest.raises(ModelError, match=said):
            model(dataset.collate([dataset[0]]))
    with pytest.raises(CacheError, match="crop_mm"):
        kneekit.StudyDataset(tmp_path, model.recipe)


def test_damaged_pixels_are_refused(cache_dir, tmp_path):
    dataset = kneekit.StudyDataset(shutil.copytree(cache_dir, tmp_path / "cache"))
    flip_bit(dataset.cache.entries[dataset.uids[3]].path, -1)
    with pytest.raises(CacheError):
        list(loader(dataset, num_workers=1))


def test_the_manuals_loop(cache_dir, package_dir, monkeypatch, capsys):
    monkeypatch.chdir(package_dir.parent)
    exec(blocks("your-model.md", "python")[-1])
    assert capsys.readouterr().out.count("torch.Size([8, 192])") == 3


@pytest.mark.slow
def test_the_example_loop(corpus, cache_dir, package_dir, tmp_path, monkeypatch):
    example, out = REPOSITORY / "examples" / "own_loop.py", tmp_path / "out.csv"
    monkeypatch.setattr(sys, "argv", ["", *map(str, (cache_dir, package_dir, corpus / "truth.csv", out))])
    runpy.run_path(str(example), run_name="__main__")
    after = kneekit.read_labels(out).scores
    before = kneekit.predict(cache_dir, package_dir, only=list(after.index), device="cpu").table.scores
    assert len(example.read_text().splitlines()) < 40
    assert 0 < (after - before).abs().max(axis=None) < 0.5
