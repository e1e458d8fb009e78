"""Mistakes that raise no error and still train. Each has a guard, and each guard fails when its mistake is put back."""

import inspect
import textwrap

import numpy as np
import pytest

import kneekit
from kneekit.errors import PackageError
from kneekit.imaging import resample, volume
from kneekit.models import encoders
from kneekit.packages import members as package
from kneekit.packages.manifest import uid_hash
from kneekit.reports.text import sections
from kneekit.scoring import folds
from kneekit.stacks import contrast, geometry, grouping, side, words
from kneekit.training import trainer
from tests.series import ball, images_in, study_in, write_series

MISTAKES = {}


def guards(function, right, wrong):
    """Mark a test as the guard against ``function`` holding the code ``wrong`` in place of ``right``."""

    def register(test):
        MISTAKES[test.__name__.removeprefix("test_")] = test, inspect.unwrap(function), right, wrong
        return test

    return register


def only_volume(folder, **changes):
    return next(iter(images_in(folder, **changes).pixels.values()))


@guards(grouping._ordered, "    return runs", "    return [SliceRun(sorted(frames, key=lambda f: f.path), positions)]")
def test_file_order(tmp_path):
    write_series(tmp_path, "Axial", scene=lambda points: 500 + 5 * points[..., 2])
    assert (np.diff(only_volume(tmp_path).mean((1, 2))) > 0).all()


@guards(
    contrast._suppression, "acquisition.scan_options & _SUPPRESSING_OPTIONS", "'SAT' in str(acquisition.scan_options)"
)
def test_substring_sat(tmp_path):
    write_series(tmp_path, ScanOptions=["FAST_GEMS", "SAT_GEMS"])
    assert list(images_in(tmp_path).pixels) == ["SAG_FLUID_NOFS"]


@guards(words.plain_words, r"[\W_]+", r"\W+")
def test_underscores(tmp_path):
    write_series(tmp_path, SeriesDescription="pd_tse_we_sag", ScanOptions="PFP")
    assert list(images_in(tmp_path).pixels) == ["SAG_FLUID_FS"]


@guards(
    resample.Resampler.__init__, "    ratios = [", "    crop_mm = min(crop_mm, shape[0] * spacing_mm[0]); ratios = ["
)
def test_skipped_crop(tmp_path):
    write_series(tmp_path, shape=(80, 80), spacing_mm=(1, 1), scene=ball((4, 0, 0), 25))
    assert (only_volume(tmp_path)[5, 32] > 128).sum() == pytest.approx(25, abs=1.5)


@guards(volume.render_volume, "black, white, out)", "*stack_percentiles([image], (low, high)), out)")
def test_per_slice_normalisation(tmp_path):
    write_series(tmp_path, "Axial", scene=lambda points: (points[..., 0] + 100) * np.where(points[..., 2] > 0, 10, 1))
    brightest = only_volume(tmp_path).max((1, 2))
    assert brightest[0] < 30 and brightest[-1] > 245


@guards(side._one_knee, "if xs else set()", "if False else set()")
def test_untagged_knees_left_unmirrored(tmp_path):
    for name, lateral in (("left", 1), ("right", -1)):
        write_series(tmp_path / name, "Coronal", centre_mm=(90 * lateral, 0, 0), scene=ball((30 * lateral, 0, 0), 20))
    assert np.array_equal(only_volume(tmp_path / "left"), only_volume(tmp_path / "right"))


@guards(geometry.centre_lps_mm, "return x, y, z", "return corner")
def test_corner_for_centre(tmp_path):
    write_series(tmp_path, "Coronal", centre_mm=(40, 0, 0))  # the corner is at x = -38
    assert study_in(tmp_path).knees[0].side == "L"


@guards(
    sections.find_sentences,
    "    return sentences",
    "    return [replace(each, is_heading=False) for each in sentences]",
)
def test_split_heading():
    reading = kneekit.read_report("Kyste poplité :\nAbsent.\n\nMénisque interne :\nFissure radiaire.")
    assert (reading["Baker's"].state, reading["Medial Meniscus"].state) == ("absent", "present")


@guards(folds.assign_folds, "joined.merge(members[0], uid)", "groupings, values = {}, {}")
def test_shared_report_across_folds():
    reports = {f"1.{number}": "Normal knee." if number < 37 else f"Report {number}" for number in range(200)}
    fold = folds.assign_folds(list(reports), {"report": reports}, 5).fold
    assert len({fold[f"1.{number}"] for number in range(37)}) == 1


@guards(trainer.Trainer.plan, " if digest not in seen", "")
def test_annotated_training_studies_in_the_check(tmp_path, corpus, cache_dir, package_dir):
    """Starting from the member of fold 0 puts trained-on studies into the holdout of fold 0 of 2."""
    options = {"labels": corpus / "truth.csv", "studies": corpus / "train.csv", "overrides": ["train.folds=2"]}
    (trained,) = kneekit.train(cache_dir, tmp_path, init=package_dir, device="cpu", **options).trained
    annotated = kneekit.read_labels(corpus / "train.csv").scores.dropna().index
    unseen = [uid for uid in annotated if uid_hash(uid) not in trained.member.trained_on]
    assert (trained.annotated.studies if trained.annotated else 0) == len(unseen)


@guards(package.load_member, "if not same_answer(", "if False and same_answer(")
def test_changed_normalisation_in_a_package(package_dir, monkeypatch):
    real = encoders.Encoder.forward
    monkeypatch.setattr(encoders.Encoder, "forward", lambda self, images: real(self, images * (255 / 240)))
    with pytest.raises(PackageError, match="does not answer its fingerprint"):
        package.load_package(package_dir)


@pytest.mark.parametrize("name", MISTAKES)
def test_the_guard_fails_when_the_mistake_is_put_back(name, request, monkeypatch):
    guard, function, right, wrong = MISTAKES[name]
    fixtures = {parameter: request.getfixturevalue(parameter) for parameter in inspect.signature(guard).parameters}
    source, scope = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert source.count(right) == 1, "the code has changed; say where this mistake would now go"
    exec(source.replace(right, wrong), scope)
    monkeypatch.setattr(function, "__code__", inspect.unwrap(scope[function.__name__]).__code__)
    for clear in (words.plain_words.cache_clear, contrast.component_of.cache_clear):
        clear()
        request.addfinalizer(clear)
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        guard(**fixtures)
