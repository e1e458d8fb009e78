import json
import re
from dataclasses import astuple

import numpy as np
import pytest

import kneekit
from kneekit.bench.clock import Cost
from kneekit.bench.peers import plain_recipe
from kneekit.bench.trials import Trial, recommended, trial_of, worker_counts
from kneekit.imaging.plan import plan_study
from kneekit.workflows.bench import limit_of
from tests.series import image_settings, images_in, study_in
from tests.support import MICRO, flags


def test_it_times_every_part_forecasts_the_corpus_and_leaves_nothing(corpus, cli, tmp_path):
    options = ["--studies", 2, "--model", "--scratch", tmp_path, "--workers", 1, "--json"]
    said = cli("bench", corpus, *options, "--recipe", "tiny", *flags(MICRO))
    result = json.loads(said.stdout)
    assert (result["studies"], result["timed"], len(result["forecast_s"]), list(tmp_path.iterdir())) == (30, 2, 4, [])
    assert {"headers", "pixels", "writing", "the plain recipe", "training", "prediction", "labelling"} <= result[
        "costs"
    ].keys()
    (trial,) = result["trials"]
    assert result["forecast_s"]["Caching with 1 workers"] == trial["forecast_s"] > trial["start_up_s"] > 0


@pytest.mark.slow
def test_it_tries_several_numbers_of_workers_and_recommends_one(corpus, cli, monkeypatch):
    monkeypatch.setattr("kneekit.workflows.bench.usable_cores", lambda: 1)
    said = cli("bench", corpus, "--split", "test", "--studies", 1, "--recipe", "tiny").stdout
    assert re.findall(r"^ *(\d+) +[\d.]+ +[\d.]+ s", said, re.MULTILINE) == ["1", "2"]
    assert re.search(r"Recommended: --workers (\d)\nCaching with \1 workers: about .* for 5 studies", said)


@pytest.mark.parametrize(("cores", "counts"), [(1, [1, 2]), (2, [1, 2, 4]), (16, [1, 4, 8, 16, 32])])
def test_the_numbers_of_workers_span_the_cores(cores, counts):
    assert worker_counts(cores) == counts


def test_a_forecast_is_the_start_up_and_then_the_steady_pace():
    done_s = [1.2, 1.2, 1.4, 1.4, 1.6, 1.6]  # two workers start in 1 s, and take 0.2 s a study
    assert astuple(trial_of(2, done_s, 100, before_s=3)) == pytest.approx((2, 10, 4, 14))
    assert trial_of(4, [1.5, 1.6], 2, before_s=3).forecast_s == pytest.approx(4.6)


@pytest.mark.parametrize(("forecasts_s", "workers"), [((100, 52, 50), 2), ((100, 60, 40), 4), ((2, 3, 4), 1)])
def test_more_workers_are_recommended_only_if_they_are_clearly_faster(forecasts_s, workers):
    trials = [Trial(count, 1, 1, seconds) for count, seconds in zip((1, 2, 4), forecasts_s, strict=True)]
    assert recommended(trials).workers == workers


@pytest.mark.parametrize(
    ("waits", "said"),
    [((0, 0, 0), "the CPU"), ((9, 1, 1), "open files"), ((0, 9, 0), "reading"), ((0, 0, 9), "writing")],
)
def test_the_limit_is_named(waits, said):
    assert said in limit_of([Cost(1, 1 + wait) for wait in waits])


@pytest.mark.parametrize(("side", "quirks"), [("L", []), ("R", ["jpeg-lossless"])])
def test_the_plain_recipe_makes_nearly_the_same_pixels(make_study, tmp_path, side, quirks):
    folder, changes = make_study(*quirks, side=side).folder, {"slices": 4, "size": 96}
    plan = plan_study(study_in(folder), image_settings(**changes))
    plain = plain_recipe(plan.slots, kneekit.Side(side), image_settings(**changes), tmp_path / "plain")
    for slot, volume in images_in(folder, **changes).pixels.items():
        assert np.corrcoef(volume.ravel(), plain[slot].ravel())[0, 1] > 0.93  # it crops to whole pixels, of 2 mm here
