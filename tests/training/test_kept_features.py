"""A frozen encoder runs once, and what is kept of it can never be the wrong features."""

import shutil
import threading
from collections import namedtuple

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors import safe_open
from safetensors.torch import save_file

import kneekit
from kneekit.errors import PackageError, TrainingError
from kneekit.models.encoders import Encoder
from kneekit.models.encoders.small_cnn import SmallCnn
from kneekit.models.heads import linear
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.progress import no_progress
from kneekit.scoring.auc import scorecard
from kneekit.training import features
from kneekit.training.features import FeatureStore
from tests.support import MICRO, codes, contents, flip_bit, slow_but_the_first

FROZEN = ["model.trained_blocks=0", "train.epochs=2"]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "w.safetensors"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        backbone = SmallCnn(3)
        backbone(torch.randn(8, 3, 32, 32))
    save_file(backbone.state_dict(), path)
    return path


@pytest.fixture
def run(corpus, cache_dir, weights, tmp_path):
    def train(*overrides, out="p", **options):
        overrides = [f"model.weights={weights}", *overrides]
        return kneekit.train(
            cache_dir, tmp_path / out, labels=corpus / "truth.csv", overrides=overrides, device="cpu", **options
        )

    return train


@pytest.fixture
def seen(monkeypatch):
    """Every image of a study that any encoder is given. Trials and fingerprints have three or fewer at a time."""
    images, forward = [], Encoder.forward

    def counted(self, batch):
        images.extend(image.numpy().tobytes() for image in batch if len(batch) > 3)
        return forward(self, batch)

    monkeypatch.setattr(Encoder, "forward", counted)
    return images


@pytest.fixture
def store(cache_dir, tmp_path):
    """Makes stores of the first six studies, in one folder."""

    def make(*overrides, cache=None, seed=0):
        cache = cache or kneekit.open_cache(cache_dir)
        torch.manual_seed(seed)
        model = KneeModel(kneekit.load_recipe(cache.recipe, overrides)).place(torch.device("cpu"))
        return FeatureStore(tmp_path / "features", cache, list(cache)[:6], model)

    return make


def sha(result):
    return result.trained[0].member.sha256


@pytest.mark.parametrize(
    "overrides",
    slow_but_the_first(
        FROZEN, ["train.encoder_rate=0", "model.head=spatial", "augment.series_dropout=0.3", "train.ema=0.5"]
    ),
    ids=["slots", "cells"],
)
def test_each_window_is_encoded_once_for_all_epochs_folds_and_runs(run, seen, cache_dir, tmp_path, overrides):
    run(*overrides, "train.folds=2", fold="all")
    windows = sum(
        len(volume) - 2 for study in kneekit.open_cache(cache_dir).values() for volume in study.pixels.values()
    )
    assert len(seen) == windows
    run(*overrides, "train.seed=1", "train.epochs=1", fold="none")
    assert len(seen) == windows

    package = kneekit.load_model(tmp_path / "p")
    member = package.members[0]
    expected = kneekit.read_labels(tmp_path / "p.runs" / member.oof_file).scores
    dataset = kneekit.StudyDataset(cache_dir, member.recipe, only=list(expected.index))
    logits = kneekit.load_model(tmp_path / "p", members=member.name)(dataset.collate(list(dataset))).logits
    np.testing.assert_allclose(logits.detach().sigmoid(), expected.loc[dataset.uids], atol=1e-5)
    assert kneekit.verify(tmp_path / "p").problems == []


@pytest.mark.slow
def test_kept_features_teach_what_the_encoder_would_and_a_full_disk_only_costs_time(run, tmp_path, monkeypatch):
    assert sha(run(*FROZEN, out="held")) == sha(run(*FROZEN, "train.memory_share=0", out="read"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    assert Code.FEATURES_NOT_REUSED in codes(run(*FROZEN, out="full").notices)
    assert not (tmp_path / "full.runs" / "features").exists()
    kept, plain = (kneekit.read_labels(tmp_path / f"{name}.runs" / "oof.csv").scores for name in ("held", "full"))
    np.testing.assert_allclose(kept, plain, atol=1e-4)


def test_augmented_pixels_are_encoded_anew(run, tmp_path):
    run(*FROZEN, "augment.zoom=0.1", "train.epochs=1")
    assert not (tmp_path / "p.runs" / "features").exists()


@pytest.mark.slow
def test_a_checkpoint_leaves_the_encoder_out_and_resumes_only_with_the_same_one(run, tmp_path, monkeypatch):
    def interrupt(name, record):
        raise KeyboardInterrupt

    settings = [*FROZEN, "model.head=linear", "train.ema=0.5", "train.epochs=3", "train.average_epochs=2"]
    with pytest.raises(KeyboardInterrupt):
        run(*settings, on_epoch=interrupt)
    with safe_open(tmp_path / "p.runs" / "fold0.checkpoint.safetensors", "pt") as file:
        assert not [name for name in file.keys() if "encoder" in name]  # noqa: SIM118 - not a dict
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="different frozen encoder"):
        patch.setattr(Encoder, "load_weights", lambda self, file: [])
        run(*settings)
    assert sha(run(*settings)) == sha(run(*settings, out="whole"))


def test_other_weights_another_normalisation_and_other_pixels_get_other_files(store, corpus, cache_dir, tmp_path):
    uids = list(kneekit.open_cache(cache_dir))[:6]
    kneekit.build_cache(
        corpus, tmp_path / "c", recipe="tiny", overrides=[*MICRO, "image.crop_mm=90"], only=uids, workers=1
    )
    others = [
        store(seed=1),
        store("model.mean=0.5"),
        store("model.head=spatial"),
        store(cache=kneekit.open_cache(tmp_path / "c")),
    ]
    for count, each in enumerate([store(), *others], 1):
        each.fill(0.5, no_progress)
        assert len(list(tmp_path.glob("features/*/*.safetensors"))) == 6 * count
    assert not any(
        uid.encode() in file.read_bytes() + bytes(file) for uid in uids for file in tmp_path.glob("features/*/*.s*")
    )


def test_damage_and_what_a_kill_leaves_are_mended(store, tmp_path):
    store().fill(0, no_progress)
    (folder,) = (tmp_path / "features").iterdir()
    sound, files = contents(folder), sorted(folder.glob("*.safetensors"))
    flip_bit(files[0], -1)
    files[1].write_bytes(files[1].read_bytes()[:100])
    shutil.copy(files[5], files[2])
    files[3].rename(folder / f".{files[3].name}.0123abcd.partial")
    again = store()
    again.fill(0, no_progress)
    assert contents(folder) == sound and codes(again.notices) == [Code.FEATURES_NOT_REUSED] * 3


def test_a_study_that_another_process_is_encoding_is_waited_for_and_not_encoded_twice(store, seen, tmp_path):
    store().fill(0, no_progress)
    (folder,) = (tmp_path / "features").iterdir()
    theirs = {name: content for name, content in contents(folder).items() if name[0] == min(contents(folder))[0]}
    every, others_are_done = len(seen), threading.Event()
    shutil.rmtree(folder)
    ours = threading.Thread(
        target=store().fill, args=(0, lambda task, done, total: done == total - len(theirs) and others_are_done.set())
    )
    with FileLock(folder / ".locks" / min(theirs)[0]):
        ours.start()
        assert others_are_done.wait(120) and ours.is_alive()
        encoded = len(seen)
        for name, content in theirs.items():
            (folder / name).write_bytes(content)
    ours.join()
    assert every < encoded == len(seen) < 2 * every


def test_a_window_that_a_sampler_made_up_is_encoded_as_it_is(store, cache_dir):
    kept, (uid, study) = store(), next(iter(kneekit.open_cache(cache_dir).items()))
    kept.fill(0.5, no_progress)
    usual = kept._model.sampler.all_windows(study.pixels)[0]
    for window in (usual, usual._replace(volume=255 - usual.volume)):
        torch.testing.assert_close(
            kept.of_windows(uid, study.pixels, [window]), features.encode_windows(kept._model, [window])
        )


def test_the_probe_is_an_ordinary_package_but_gives_no_locations(corpus, cache_dir, weights, tmp_path, monkeypatch):
    small = [*MICRO, "model.encoder=small_cnn", f"model.weights={weights}"]
    uids = list(kneekit.open_cache(cache_dir))[:8]
    kneekit.build_cache(corpus, tmp_path / "c", recipe="probe", overrides=small, only=uids, workers=1)
    kneekit.train(tmp_path / "c", tmp_path / "p", labels=corpus / "truth.csv", fold="none", device="cpu")
    shutil.rmtree(tmp_path / "p.runs")
    found = kneekit.predict(tmp_path / "c", tmp_path / "p", device="cpu").table.scores.dropna(axis=1)
    truth = kneekit.read_labels(corpus / "truth.csv").scores.loc[found.index, found.columns]
    assert scorecard(found, truth).macro_auc > 0.95  # on its own training studies
    with pytest.raises(PackageError, match="no member that can give locations"):
        kneekit.predict(corpus, tmp_path / "p", locations=tmp_path / "where.csv", device="cpu")
    monkeypatch.setattr(linear, "MAX_SOLVED_STUDIES", 6)
    result = kneekit.train(tmp_path / "c", tmp_path / "q", labels=corpus / "truth.csv", fold="none", device="cpu")
    assert "6 of its 8" in next(notice.detail for notice in result.notices if notice.code == Code.PARTLY_SOLVED)


def test_features_that_overflow_in_half_precision_are_encoded_again_whatever_their_type(cache_dir, monkeypatch):
    cache = kneekit.open_cache(cache_dir)
    model = KneeModel(cache.recipe)
    windows = model.sampler.all_windows(next(iter(cache.values())).pixels)
    expected, encode = features.encode_windows(model, windows), Encoder.forward

    def ending_in_a_layer_norm(self, images):  # which a GPU's autocast runs in fp32
        return (
            torch.full((len(images), self.features), torch.nan)
            if torch.is_autocast_enabled("cpu")
            else encode(self, images)
        )

    monkeypatch.setattr(features, "compute_dtype", lambda device, precision: torch.float16)
    monkeypatch.setattr(Encoder, "forward", ending_in_a_layer_norm)
    assert torch.equal(features.encode_windows(model, windows), expected)
