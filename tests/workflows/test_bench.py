import json

import numpy as np
import pytest

import kneekit
from kneekit.bench.clock import Cost
from kneekit.bench.peers import plain_recipe
from kneekit.imaging.plan import plan_study
from kneekit.workflows.bench import limit_of
from tests.series import image_settings, images_in, study_in
from tests.support import MICRO, flags


def test_it_times_every_part_forecasts_the_corpus_and_leaves_nothing(corpus, cli, tmp_path):
    said = cli(
        "bench", corpus, "--studies", 2, "--model", "--scratch", tmp_path, "--recipe", "tiny", *flags(MICRO), "--json"
    )
    result = json.loads(said.stdout)
    assert (result["studies"], result["timed"], len(result["forecast_s"]), list(tmp_path.iterdir())) == (30, 2, 4, [])
    assert {"headers", "pixels", "writing", "the plain recipe", "training", "prediction", "labelling"} <= result[
        "costs"
    ].keys()
    assert "for 30 studies" in cli("bench", corpus, "--studies", 1, "--recipe", "tiny").stdout


@pytest.mark.parametrize(
    ("waits", "said"),
    [((0, 0, 0), "the CPU"), ((9, 1, 1), "open files"), ((0, 9, 0), "reading"), ((0, 0, 9), "writing")],
)
def test_the_limit_is_named(waits, said):
    assert said in limit_of([Cost(1, 1 + wait) for wait in waits])


@pytest.mark.parametrize("side", "LR")
def test_the_plain_recipe_makes_nearly_the_same_pixels(make_study, tmp_path, side):
    folder, changes = make_study(side=side).folder, {"slices": 4, "size": 96}
    plan = plan_study(study_in(folder), image_settings(**changes))
    plain = plain_recipe(plan.slots, kneekit.Side(side), image_settings(**changes), tmp_path / "plain")
    for slot, volume in images_in(folder, **changes).pixels.items():
        assert np.corrcoef(volume.ravel(), plain[slot].ravel())[0, 1] > 0.93  # it crops to whole pixels, of 2 mm here
