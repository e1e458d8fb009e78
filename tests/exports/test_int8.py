"""INT8 is kept only after a trial on real studies. A small ViT is really quantised; only the clock is a stand-in."""

import shutil
from itertools import accumulate, cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import kneekit
from kneekit.errors import CacheError, KneekitError, PackageError
from kneekit.inference import trial_studies
from kneekit.models.network import KneeModel
from kneekit.packages.export import int8
from kneekit.packages.manifest import read_members
from tests.exports.support import rewrite_graph
from tests.exports.test_export import assert_runtimes_agree
from tests.support import REPOSITORY, add_model, contents


@pytest.fixture(scope="module")
def vit_in_fp32(cache_dir, tmp_path_factory):
    package, cache = tmp_path_factory.mktemp("vit") / "package", kneekit.open_cache(cache_dir)
    torch.manual_seed(0)
    model = KneeModel(kneekit.load_recipe(cache.recipe, ["model.encoder=test_vit", "model.head=windows"]))
    add_model(package, "vit", model, trained_on=list(cache)[:24])
    return package, kneekit.export(package).members[0]


@pytest.fixture
def vit(vit_in_fp32, tmp_path):
    return Path(shutil.copytree(vit_in_fp32[0], tmp_path / "package"))


@pytest.fixture
def speed(monkeypatch):
    """Set how many times as fast INT8 seems. It is 2 at first."""

    def set_ratio(ratio):
        ticks = accumulate(cycle([0, ratio, 0, 1]))
        monkeypatch.setattr(int8, "time", SimpleNamespace(process_time=lambda: next(ticks)))

    set_ratio(2)
    return set_ratio


@pytest.mark.slow
def test_without_studies_the_export_stays_in_fp32_and_says_how_to_get_int8(vit_in_fp32, predict):
    package, member = vit_in_fp32
    assert (member.int8, member.trial) == (False, None) and "--check-on" in member.reason
    assert_runtimes_agree(predict, package)


@pytest.mark.slow
def test_the_training_cache_is_found_and_int8_is_kept_and_used(vit, cache_dir, predict, speed, cli):
    shutil.copytree(REPOSITORY / "fixtures" / "stored" / "v1" / "cache", vit.with_name("another"))
    shutil.copytree(cache_dir, vit.with_name("the cache"))
    assert f"vit: INT8. On 20 studies of {vit.with_name('the cache')}, INT8 was 2.0" in cli("export", vit).stderr
    (quantised, _), (exact, _) = predict(vit), predict(vit, precision="fp32")
    assert (quantised.engines, exact.engines) == ({"vit": "onnx-int8"}, {"vit": "onnx"})
    assert 1e-6 < (quantised.table.scores - exact.table.scores).abs().max(axis=None) <= int8.MAX_SHIFT
    last = quantised.table.uids[-1]
    assert predict(vit, only=[last])[0].table.scores.loc[last].equals(quantised.table.scores.loc[last])
    assert b"cache" not in contents(vit)["vit.export.json"] and b"/tmp" not in contents(vit)["vit.encoder-int8.onnx"]

    before = contents(vit)
    shutil.rmtree(vit.with_name("the cache"))
    assert "vit: INT8. On 20 studies in an earlier trial" in cli("export", vit).stderr and contents(vit) == before
    cli("export", vit, "--no-int8")
    assert sorted(path.name for path in vit.glob("*.onnx")) == ["vit.encoder.onnx", "vit.head.onnx"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("speed", "only 1.05 times as fast"),
        ("MAX_SHIFT", "could move a probability"),
        ("MAX_NOISE_SHARE", "of the spread"),
    ],
)
def test_int8_that_fails_its_trial_is_dropped_with_the_reason(vit, cache_dir, speed, monkeypatch, fault, said):
    if fault == "speed":
        speed(1.05)
    else:
        monkeypatch.setattr(int8, fault, 1e-7)
    (member,) = kneekit.export(vit, check_on=cache_dir).members
    assert not member.int8 and said in member.reason and not list(vit.glob("*int8*"))


@pytest.mark.slow
def test_files_serve_as_well_as_a_cache_but_a_few_studies_decide_nothing(vit, corpus, speed, monkeypatch):
    monkeypatch.setattr(trial_studies, "TRIAL_STUDIES", int8.MIN_STUDIES)
    (few,) = kneekit.export(vit, check_on=corpus, split="test", workers=1).members
    assert not few.int8 and "fewer than 8 readable knees" in few.reason
    (enough,) = kneekit.export(vit, check_on=corpus, workers=1).members
    assert enough.int8 and enough.trial.studies == 8
    (again,) = kneekit.export(vit, check_on=corpus, split="test", workers=1).members
    assert again.int8 and "not tried again" in again.reason


@pytest.mark.slow
def test_studies_that_the_member_has_not_seen_are_tried_first(vit, cache_dir):
    cache = kneekit.open_cache(cache_dir)
    studies = trial_studies.given_studies(cache, read_members(vit), "train", 1, print)["vit"]
    first = [next(iter(pixels.values())).tobytes() for pixels in studies.pixels(lambda *_: None)][:6]
    assert set(first) == {next(iter(cache[uid].pixels.values())).tobytes() for uid in list(cache)[24:]}


@pytest.mark.slow
def test_wrong_arguments_are_refused_before_any_work(vit, cache_dir):
    before = contents(vit)
    with pytest.raises(CacheError, match="does not match the member vit"):
        kneekit.export(vit, check_on=REPOSITORY / "fixtures" / "stored" / "v1" / "cache")
    for options in ({"check_on": "nowhere"}, {"check_on": cache_dir, "int8": False}, {"split": "tset"}):
        with pytest.raises(KneekitError):
            kneekit.export(vit, **options)
    assert contents(vit) == before


@pytest.mark.slow
def test_an_int8_encoder_must_answer_the_fingerprint_too(vit, cache_dir, predict, speed):
    def double_the_scales(model):
        for tensor in model.graph.initializer:
            if tensor.name.endswith("_scale"):
                tensor.float_data[:] = [2 * scale for scale in tensor.float_data]

    kneekit.export(vit, check_on=cache_dir)
    rewrite_graph(vit, read_members(vit)[0], "encoder-int8", double_the_scales)
    with pytest.raises(PackageError, match="does not answer the fingerprint"):
        predict(vit)
    assert kneekit.verify(vit).problems


def test_certainty_hides_no_error():
    exact, rounded = (1 / (1 + np.exp(-np.array([[0.0, logit]]))) for logit in (12, 12.4))
    assert np.abs(rounded - exact).max() < 1e-5 and int8.largest_shift(exact, rounded) == pytest.approx(0.1)


def test_the_noise_share_is_what_reorders_studies():
    logits = np.array([[-3.0, -0.01], [3, 0.01], [-3, 0.01], [3, -0.01]])
    errors = np.array([[0.3, 0.001], [0.3, 0.001], [-0.3, -0.001], [-0.3, -0.001]])

    def share(moved):
        return int8.noise_share(*(1 / (1 + np.exp(-each)) for each in (logits, moved)))

    assert share(logits + errors) == pytest.approx(0.1) and share(logits + 1) == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_an_update_sees_a_change_to_int8_although_torch_is_imported(vit, cache_dir, predict, speed, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    options = {"out": vit.with_name("predictions.csv"), "update": True, "device": "auto"}
    predict(vit, **options)
    kneekit.export(vit, check_on=cache_dir)
    result, scored = predict(vit, **options)
    assert len(scored) == 4 and result.engines == {"vit": "onnx-int8"}
    assert predict(vit, **options | {"device": "cpu"})[1] == []
