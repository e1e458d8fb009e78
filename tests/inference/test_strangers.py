"""A study that is unlike the training studies is marked, and one that is like them is not."""

from types import SimpleNamespace

import numpy as np
import pytest

import kneekit
from kneekit.imaging.traits import TRAITS, traits_of
from kneekit.inference.feed import Decoded
from kneekit.inference.strangers import StrangerWatch
from kneekit.notices import Code, Status
from kneekit.packages.manifest import read_members
from kneekit.training.summarising import FEWEST_PATIENTS, Summariser, summarise
from tests.strangers import write_strangers
from tests.support import MICRO

STRANGERS = {"one_series": "only 1 of the slots", "noisy": "noise", "surface_coil": "shading", "head": "images differ"}
SLOTS = ["A", "B", "C", "D"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a barely trained package, and six studies of each kind."""
    root = tmp_path_factory.mktemp("strangers")
    kneekit.synthesise(root / "data", 50, test_studies=0, seed=5, workers=1)
    kneekit.build_cache(root / "data", root / "cache", recipe="tiny", overrides=MICRO, workers=1)
    kneekit.train(root / "cache", root / "package", labels=root / "data/truth.csv", fold="none", device="cpu")
    write_strangers(root, ["fresh", *STRANGERS], 6, seed=6)
    return root


def predicted(data, package, out=None):
    return kneekit.predict(data, package, out, workers=1, device="cpu")


def said(result, code):
    return [notice.detail for notice in result.tally.notices if notice.code == code]


@pytest.mark.slow
def test_fresh_studies_are_ok(trained):
    result = predicted(trained / "fresh", trained / "package")
    assert result.tally.count(Status.OK) == 6 and not said(result, Code.SCANNER_SHIFT)


@pytest.mark.slow
@pytest.mark.parametrize("kind", STRANGERS)
def test_strangers_are_degraded_with_a_reason_and_keep_their_scores(trained, kind, tmp_path):
    result = predicted(trained / kind, trained / "package", tmp_path / "out.csv")
    assert [STRANGERS[kind] in detail for detail in said(result, Code.UNLIKE_TRAINING)] == [True] * 6
    assert len(said(result, Code.SCANNER_SHIFT)) == 1
    table = kneekit.read_labels(tmp_path / "out.csv")
    assert set(table.sidecar.status.values()) == {Status.DEGRADED} and table.scores.notna().all(axis=None)


@pytest.mark.slow
def test_a_cache_gets_the_verdicts_of_its_files(trained, tmp_path):
    kneekit.build_cache(trained / "noisy", tmp_path / "cache", recipe="tiny", overrides=MICRO, workers=1)
    of_cache, of_files = (predicted(data, trained / "package") for data in (tmp_path / "cache", trained / "noisy"))
    assert of_cache.tally.reasons == of_files.tally.reasons != {}


@pytest.mark.slow
def test_a_real_knee_is_unlike_phantoms(trained, real_dicom):
    (detail,) = said(predicted(real_dicom / "knee-ge-multiecho", trained / "package"), Code.UNLIKE_TRAINING)
    assert "slots" in detail and "images" in detail


@pytest.mark.slow
def test_too_few_studies_leave_no_summary_and_no_verdict(trained, package_dir):
    (member,) = read_members(package_dir)
    assert len(member.trained_on) < FEWEST_PATIENTS and member.summaries == []
    assert not said(predicted(trained / "noisy", package_dir), Code.UNLIKE_TRAINING)


@pytest.mark.slow
def test_many_studies_of_few_patients_are_too_few(trained):
    cache = kneekit.open_cache(trained / "cache")
    groups = {uid: f"patient {number // 2}" for number, uid in enumerate(cache)}
    assert Summariser(cache, groups).summaries(list(cache), None) == []


@pytest.mark.slow
def test_fine_tuning_keeps_the_summary_unless_a_few_new_studies_contradict_it(trained, tmp_path):
    (parent,) = read_members(trained / "package")
    options = {"labels": trained / "data/truth.csv", "fold": "none", "device": "cpu"}
    (tuned,) = kneekit.train(trained / "cache", tmp_path / "tuned", init=trained / "package", **options).trained
    assert tuned.member.summaries == parent.summaries * 2
    for kind, expected in (("fresh", parent.summaries), ("noisy", [])):
        kneekit.build_cache(trained / kind, tmp_path / kind, recipe="tiny", overrides=MICRO, workers=1)
        cache = kneekit.open_cache(tmp_path / kind)
        assert Summariser(cache, {}).summaries(list(cache), parent) == expected


def drawn(count, seed, slots=SLOTS[:3], shift=0.0):
    rng = np.random.default_rng(seed)
    return [{slot: rng.normal(shift, 1, len(TRAITS)) for slot in slots} for _ in range(count)]


def summary_of(sample, scanners=None):
    return summarise([SimpleNamespace(slots=each) for each in sample], SLOTS, sample, scanners or [""] * len(sample))


def watched(summaries, batches):
    """The notices of a run, given each scanner's studies."""
    watch = StrangerWatch([SimpleNamespace(recipe=SimpleNamespace(image=""), summaries=[each]) for each in summaries])
    studies = [
        Decoded("1", {"": SimpleNamespace(scanner=scanner)}, traits={"": traits})
        for scanner, batch in batches.items()
        for traits in batch
    ]
    return [notice for study in studies for notice in watch.study_notices(study)] + watch.batch_notices()


@pytest.mark.parametrize(
    ("training", "slots", "expected"),
    [
        ({"ABC": 60}, "A", "only 1 of the slots"),
        ({"ABC": 59, "A": 1}, "A", "only 1 of the slots"),
        ({"ABC": 58, "A": 2}, "A", ""),
        ({"A": 60}, "A", ""),
        ({"ABC": 60}, "AB", "lacks the slot C"),
        ({"ABC": 55, "AC": 5}, "AB", ""),
        ({"ABC": 150}, "AB", "lacks the slot C"),
        ({"ABC": 148, "AB": 2}, "AB", ""),
        ({"ABC": 150}, "ABCD", "fills the slot D"),
        ({"ABC": 60}, "ABCD", ""),
        ({"AB": 57, "B": 3}, "A", "lacks the slot B"),
        ({"AB": 57, "B": 3}, "B", ""),
        ({"A": 30, "B": 30}, "C", "fills the slot C"),
    ],
)
def test_slots_are_judged_by_what_training_had(training, slots, expected):
    summary = summary_of([each for own, count in training.items() for each in drawn(count, count, own)])
    differences = summary.compare({slot: np.zeros(len(TRAITS)) for slot in slots}).differences
    assert len(differences) == bool(expected) and expected in "".join(differences)


def test_the_limit_is_honest_for_the_smallest_training_set():
    assert len(watched([summary_of(drawn(FEWEST_PATIENTS, 0))], {"": drawn(300, 1)})) <= 3


def test_an_ensemble_accepts_what_any_member_was_trained_on():
    here, there = summary_of(drawn(60, 0)), summary_of(drawn(60, 1, shift=5))
    assert len(watched([here], {"": drawn(3, 2, shift=5)})) == 3
    assert watched([here, there], {"": drawn(3, 2, shift=5) + drawn(3, 3)}) == []


def test_a_drifted_scanner_is_named_though_no_one_study_stands_out():
    (notice,) = watched([summary_of(drawn(200, 0))], {"old": drawn(30, 1), "new": drawn(30, 2, shift=0.9)})
    assert (notice.code, notice.where) == (Code.SCANNER_SHIFT, "new")


def test_a_scanner_that_was_rare_in_training_has_not_shifted():
    summary = summary_of(drawn(280, 0) + drawn(20, 1, shift=1.5), ["common"] * 280 + ["rare"] * 20)
    assert watched([summary], {"rare": drawn(30, 2, shift=1.5)}) == []


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 33, 33), (12, 336, 336)])
@pytest.mark.parametrize("value", [0, 255])
def test_a_blank_volume_of_any_size_has_finite_traits(shape, value):
    traits = traits_of(np.full(shape, value, np.uint8))
    assert traits.shape == (len(TRAITS),) and np.isfinite(traits).all()
