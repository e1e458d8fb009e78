"""Nothing stale, useless or already seen passes for a fresh result."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest
import torch

import kneekit
from kneekit.cache.entry import write_entry
from kneekit.errors import TrainingError
from kneekit.models.encoders import Encoder
from kneekit.notices import Code
from kneekit.packages.manifest import read_members
from kneekit.training.identity import digest_of
from kneekit.training.objectives import SoftLabels
from tests.support import codes, rows_of, write_rows


@pytest.fixture
def train(corpus, cache_dir, tmp_path):
    def train(*overrides, out="package", cache=cache_dir, **options):
        options = {"labels": corpus / "truth.csv", "device": "cpu"} | options
        return kneekit.train(cache, tmp_path / out, overrides=["train.epochs=1", *overrides], **options)

    return train


class Scaled(SoftLabels):
    def __init__(self, scale=1.0, start=0.0, inner=None):
        super().__init__()
        self.scale, self.offset, self.inner = scale, torch.nn.Parameter(torch.tensor(start)), inner

    def forward(self, output, targets, progress):
        return self.scale * super().forward(output._replace(logits=output.logits + self.offset), targets, progress)


def test_an_objective_with_other_attributes_trains_again(train):
    assert [train(objective=Scaled(scale)).trained[0].already_there for scale in (1, 1, 2)] == [False, True, False]


def test_all_that_an_objective_holds_is_in_its_digest():
    def variants():
        inner = [torch.nn.MSELoss(reduction="sum"), torch.nn.HuberLoss(delta=2), torch.nn.HuberLoss(delta=3)]
        inner += [torch.ones(2), torch.zeros(2), {"a": [1]}, {"a": [2]}, lambda x: x + 1, lambda x: x + 2]
        return [digest_of(each) for each in (Scaled(), Scaled(start=1.0), *(Scaled(inner=one) for one in inner))]

    assert variants() == variants() and len(set(variants())) == 11


@pytest.mark.parametrize("rate", [10, 1e4])
def test_a_member_that_diverged_to_finite_numbers_is_refused(train, tmp_path, rate):
    with pytest.raises(TrainingError, match="has diverged"):
        train(f"train.head_rate={rate}", "train.epochs=2", fold="none")
    assert not (tmp_path / "package" / "manifest.json").exists()


def test_a_blind_model_is_refused_once_it_has_had_time_to_learn(train, monkeypatch):
    encode = Encoder.forward
    monkeypatch.setattr(Encoder, "forward", lambda self, images: 0 * encode(self, images))
    assert train().members_in_package == 1
    with pytest.raises(TrainingError, match="same answers whatever the images show"):
        train("train.batch_size=2", "train.head_rate=0.03", fold="none")


def test_a_scan_under_another_uid_shares_its_fold_and_is_known_as_seen(train, corpus, cache_dir, tmp_path):
    cache, copies = kneekit.open_cache(cache_dir), tmp_path / "copies"
    copies.mkdir()
    for number, uid in enumerate(cache):
        write_entry(copies, replace(cache[uid], uid=f"9.{number}"), cache.settings, "")
    twin = {uid: f"9.{number}" for number, uid in enumerate(cache)}
    rows = [row for row in rows_of(corpus / "truth.csv") if row["StudyInstanceUID"] in twin]
    labels = write_rows(
        tmp_path / "l.csv", rows + [r | {"StudyInstanceUID": twin[r["StudyInstanceUID"]]} for r in rows]
    )

    dataset = kneekit.StudyDataset([cache_dir, copies], labels=labels)
    assert all(dataset.folds[uid] == dataset.folds[copy] for uid, copy in twin.items())
    assert codes(dataset.notices).count(Code.SAME_SCAN) == 60

    train()
    seen = kneekit.predict(cache, tmp_path / "package", device="cpu").table.in_sample
    assert set(kneekit.predict(copies, tmp_path / "package", device="cpu").table.in_sample) == {twin[u] for u in seen}
    train("train.folds=2", out="child", cache=copies, labels=labels, init=tmp_path / "package")
    assert set(kneekit.read_labels(tmp_path / "child.runs" / "oof.csv").uids).isdisjoint(twin[uid] for uid in seen)


@pytest.mark.slow
def test_fine_tuning_starts_from_a_member_that_fits(train, tmp_path):
    train("model.hidden=8", fold=1)
    train("model.head=windows")
    for overrides, head in [((), "slots"), (("model.head=windows", "model.hidden=16"), "windows")]:
        assert (
            train(*overrides, out=head, init=tmp_path / "package", fold="none").trained[0].member.recipe.model.head
            == head
        )


@pytest.mark.parametrize(
    "pattern", ["oof.csv", "oof.csv*", "oof.csv.json", "*.oof.csv*", "*-fold0-*", "*.*sv*", "*.*s*"]
)
def test_verify_names_what_is_gone_from_the_runs_folder(own_package, pattern):
    runs = own_package.with_name("package.runs")
    gone = [path for path in runs.glob(pattern) if path.is_file()]
    for path in gone:
        path.unlink()
    problems = kneekit.verify(own_package).problems
    assert problems and set(problems) <= {f"{path}: is missing" for path in gone}
    shutil.rmtree(runs)
    assert kneekit.verify(own_package).problems == []


def test_a_study_that_is_listed_twice_is_scored_once(cache_dir, package_dir):
    a, b, *_ = kneekit.open_cache(cache_dir)
    table = kneekit.predict(cache_dir, package_dir, only=[a, a, b], device="cpu").table
    assert (table.uids, table.failed) == ([a, b], [])
    listed = pd.DataFrame({"StudyInstanceUID": [a, a, b]})
    assert kneekit.predict(cache_dir, package_dir, only=listed, device="cpu").table.scores.equals(table.scores)


@pytest.mark.slow
def test_repeated_labels_and_packages_are_all_used(corpus, cache_dir, package_dir, cli, tmp_path):
    rows, other = rows_of(corpus / "truth.csv"), tmp_path / "other"
    halves = [write_rows(tmp_path / f"{half}.csv", rows[half::2]) for half in (0, 1)]
    cli("train", cache_dir, "--labels", halves[0], "--labels", halves[1], "--out", other, "--fold", "none")
    assert len(read_members(other)[0].trained_on) == 30
    packages = [word for package in (package_dir, other, other) for word in ("--package", package)]
    cli("predict", cache_dir, *packages, "--out", tmp_path / "out.csv")
    first, second = (kneekit.predict(cache_dir, package).table.scores for package in (package_dir, other))
    assert (kneekit.read_labels(tmp_path / "out.csv").scores - (first + second) / 2).abs().max(axis=None) < 1e-6
