import shutil
import time
from itertools import chain
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import CacheError, DataError
from kneekit.inference import device_threads, feed, stream
from kneekit.models import prediction
from kneekit.notices import Code
from kneekit.packages.runs import runs_folder
from kneekit.tables.sidecar import read_sidecar
from tests.support import MICRO, codes, contents, rows_of

WINDOWS = [*MICRO, "image.slices=9", "model.encoder=small_cnn", "train.epochs=1"]


def predict(*arguments, **options):
    return kneekit.predict(*arguments, **{"device": "cpu", "workers": 1} | options)


@pytest.fixture(scope="module")
def ensemble(corpus, cache_dir, package_dir, tmp_path_factory):
    """Two members with the slot head, which need the same pixels, and one with the windows recipe."""
    root = tmp_path_factory.mktemp("ensemble")
    shutil.copytree(package_dir, root / "all")
    kneekit.build_cache(corpus, root / "cache", recipe="windows", overrides=WINDOWS, workers=1)
    for out in ("all", "second"):
        kneekit.train(cache_dir, root / out, labels=corpus / "truth.csv", fold=1, device="cpu")
    for out in ("all", "third"):
        kneekit.train(root / "cache", root / out, labels=corpus / "truth.csv", device="cpu")
    return SimpleNamespace(package=root / "all", parts=[package_dir, root / "second", root / "third"])


def test_a_submission_has_a_finite_row_for_every_test_study_in_order(corpus, package_dir, cli, tmp_path):
    said = cli("predict", corpus, "--package", package_dir, "--out", tmp_path / "out.csv", "--workers", 2)
    written, sample = (pd.read_csv(path) for path in (tmp_path / "out.csv", corpus / "sample_submission.csv"))
    assert list(written) == list(sample) and written.StudyInstanceUID.equals(sample.StudyInstanceUID)
    assert ((written.iloc[:, 1:] > 0) & (written.iloc[:, 1:] < 1)).all(axis=None) and said.stdout == ""
    sidecar = read_sidecar(tmp_path / "out.csv")
    assert (sidecar.values, sidecar.in_sample, list(sidecar.status.values())) == ("probabilities", [], ["ok"] * 5)


def test_dicom_and_the_cache_give_the_same_answer_and_in_sample_rows_are_marked(corpus, cache_dir, package_dir):
    cached = predict(cache_dir, package_dir).table
    streamed = predict(corpus, package_dir, split="train", only=cached.uids[:6]).table
    np.testing.assert_allclose(streamed.scores, cached.scores.loc[streamed.uids], atol=1e-6)
    assert set(cached.uids) - set(cached.sidecar.in_sample) == set(
        kneekit.read_labels(runs_folder(package_dir) / "oof.csv").uids
    )
    assert Code.IN_SAMPLE in codes(kneekit.evaluate(cached, corpus / "truth.csv").notices)


def test_members_are_combined_by_rank_on_a_competition_root_and_by_probability_elsewhere(corpus, ensemble):
    parts = [predict(corpus, part).table.scores for part in ensemble.parts]
    ranked, averaged = predict(corpus, ensemble.package).table, predict(corpus / "test_series", ensemble.package).table
    assert (ranked.sidecar.values, averaged.sidecar.values) == ("ranks", "probabilities")
    np.testing.assert_allclose(ranked.scores, sum((part.rank() - 0.5) / 5 for part in parts) / 3)
    np.testing.assert_allclose(averaged.scores.loc[ranked.uids], sum(parts) / 3, atol=1e-6)


def test_members_that_need_the_same_pixels_share_one_decode(corpus, ensemble, monkeypatch):
    spies = {name: Mock(wraps=getattr(feed, name)) for name in ("read_study", "prepare_study")}
    for name, spy in spies.items():
        monkeypatch.setattr(feed, name, spy)
    predict(corpus, ensemble.package)
    assert [spy.call_count for spy in spies.values()] == [5, 10]


def test_a_cache_that_does_not_suit_every_member_is_refused(cache_dir, ensemble):
    with pytest.raises(CacheError, match="kneekit cache DATA --out CACHE --recipe windows --set"):
        predict(cache_dir, ensemble.package)


def test_a_submission_gives_a_failed_study_the_medians_and_marks_it(own_corpus, package_dir, cli, tmp_path):
    lost = rows_of(own_corpus / "test.csv")[1]["StudyInstanceUID"]
    shutil.rmtree(own_corpus / "test_series" / lost)
    command = ("predict", own_corpus, "--package", package_dir, "--out", tmp_path / "out.csv", "--workers", 1)
    assert lost in cli(*command, status=3).stderr
    table = kneekit.read_labels(tmp_path / "out.csv")
    np.testing.assert_allclose(table.scores.loc[lost], table.scores.drop(lost).median(), atol=1e-8)
    assert (table.uids[1], table.sidecar.status[lost], table.failed) == (lost, "failed", [lost])
    cli(*command, "--max-failed", 1)
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out.csv", "out.csv.json"]


def test_if_every_study_fails_an_older_file_cannot_pass_for_the_result(own_corpus, package_dir, cli, tmp_path):
    command = ("predict", own_corpus, "--package", package_dir, "--out", tmp_path / "out.csv", "--workers", 1)
    cli(*command)
    older = (tmp_path / "out.csv").read_text()
    (tmp_path / "out.csv.stale").write_text("older still")
    for path in own_corpus.rglob("*.dcm"):
        path.write_bytes(b"")
    said = cli(*command, status=1).stderr
    assert "all 5 studies failed" in said and "is now" in said and not (tmp_path / "out.csv").exists()
    assert [(tmp_path / name).read_text() for name in ("out.csv.stale", "out.csv.stale-2")] == ["older still", older]


def test_groups_can_be_chosen_and_the_receipt_counts_the_windows(cache_dir, package_dir):
    cache = kneekit.open_cache(cache_dir)
    for groups, windows in (("middle", 1), ("sliding", 3)):
        receipt = predict(cache_dir, package_dir, groups=groups).table.sidecar.windows_read
        assert {sum(receipt[uid].values()) / len(cache.facts(uid).slots) for uid in cache} == {windows}


def test_a_slow_disk_costs_no_windows_and_still_gives_every_row_and_a_receipt(
    corpus, package_dir, tmp_path, monkeypatch
):
    now, real = [0.0], feed.read_study

    def slowly(source):
        now[0] += 10
        return real(source)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(stream, "time", SimpleNamespace(monotonic=time.monotonic, perf_counter=time.monotonic))
    monkeypatch.setattr(feed, "read_study", slowly)
    monkeypatch.setattr(stream, "MAX_BATCH", 1)
    result = predict(corpus, package_dir, tmp_path / "out.csv", split="train", groups="sliding", time_budget=200)
    table = kneekit.read_labels(tmp_path / "out.csv")
    status = list(table.sidecar.status.values())
    assert table.scores.shape == (30, 12) and list(table.scores.isna().any(axis=1)) == [s == "failed" for s in status]
    assert status[-1] == "failed" and now[0] <= 200 and Code.HURRIED not in codes(result.tally.notices)
    assert len(table.sidecar.windows_read) == 30 - status.count("failed") >= 17


def test_a_slow_model_reads_fewer_windows_so_that_every_study_is_scored(cache_dir, package_dir, monkeypatch):
    now, real = [0.0], prediction.encode_in_passes

    def a_second_a_window(model, images, most):
        now[0] += len(images)
        return real(model, images, most)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(device_threads, "time", SimpleNamespace(monotonic=time.monotonic, perf_counter=time.monotonic))
    monkeypatch.setattr(prediction, "encode_in_passes", a_second_a_window)
    monkeypatch.setattr(stream, "MAX_BATCH", 1)
    result = predict(cache_dir, package_dir, groups="sliding", time_budget=300)
    assert result.tally.failed == 0 and 0 < codes(result.tally.notices).count(Code.HURRIED) < 29 and now[0] <= 300


@pytest.mark.parametrize("workers", [1, 2])
def test_a_budget_too_short_for_any_study_gives_a_complete_file_and_says_so(
    corpus, package_dir, cli, tmp_path, workers
):
    options = ("--out", tmp_path / "out.csv", "--time-budget", 1e-9, "--workers", workers)
    assert "time budget ran out" in cli("predict", corpus, "--package", package_dir, *options, status=3).stderr
    table = kneekit.read_labels(tmp_path / "out.csv")
    assert table.scores.eq(0.5).all(axis=None) and len(table.failed) == len(table.uids) == 5


@pytest.mark.slow
def test_explain_draws_the_named_study(corpus, ensemble, cli, tmp_path):
    uid = rows_of(corpus / "test.csv")[0]["StudyInstanceUID"]
    cli(
        "predict",
        corpus,
        "--package",
        ensemble.package,
        "--out",
        tmp_path / "out.csv",
        "--explain",
        uid,
        "--workers",
        1,
    )
    assert (tmp_path / f"out.explain.{uid}.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(DataError, match="to explain"):
        predict(corpus, ensemble.package, explain=["9.9"])


@pytest.mark.slow
def test_studies_whose_ids_cannot_be_file_names_get_a_picture_each(package_dir, tmp_path):
    ids = ["Δ1", "Λ1"]
    np.save(tmp_path / "knee.npy", np.random.default_rng(0).random((12, 32, 32)))
    columns = {"plane": "sagittal", "weighting": "PD", "fat_suppressed": 1, "side": "L", "spacing_mm": 4, "step_mm": 4}
    pd.DataFrame({"StudyInstanceUID": ids, "path": "knee.npy", **columns}).to_csv(tmp_path / "v.csv", index=False)
    result = predict(tmp_path / "v.csv", package_dir, tmp_path / "out.csv", explain=ids)
    assert len(result.figures) == len(list(tmp_path.glob("out.explain.*.png"))) == 2


@pytest.mark.parametrize(
    "wrong",
    [
        ("--package", "nope"),
        ("--only", "empty"),
        ("--explain", "9.9"),
        ("--device", "tpu"),
        ("--split", "train"),
        ("--locations", "where.csv"),
        ("--locations", "out.csv"),
    ],
)
def test_a_wrong_argument_touches_nothing(own_corpus, package_dir, cli, tmp_path, monkeypatch, wrong):
    monkeypatch.chdir(tmp_path)
    for name in ("empty", "out.csv.stale"):
        (tmp_path / name).touch()
    options = {"--package": package_dir, "--out": "out.csv", "--workers": 1}
    cli("predict", own_corpus, *chain(*options.items()))
    before = contents(tmp_path)
    cli("predict", own_corpus, *chain(*(options | dict([wrong])).items()), status=1)
    assert contents(tmp_path) == before


def test_an_open_cache_is_as_good_as_its_path_and_a_budget_must_be_a_number(cache_dir, package_dir):
    opened = kneekit.open_cache(cache_dir)
    assert predict(opened, package_dir).table.scores.equals(predict(cache_dir, package_dir).table.scores)
    with pytest.raises(kneekit.KneekitError, match="not a number"):
        predict(opened, package_dir, time_budget=float("nan"))
