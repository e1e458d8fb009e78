"""Mistakes that raise no error and still train. Each has a guard, and each guard fails when its mistake is planted.

A mistake is planted at a seam: a function is wrapped, wherever kneekit uses it, to get or give the wrong thing.
"""

import inspect
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import kneekit
from kneekit.errors import PackageError
from kneekit.imaging.volume import render_volume
from kneekit.models.network import KneeModel
from kneekit.packages.manifest import read_members
from kneekit.packages.probe import same_answer
from kneekit.reports.text.sections import find_sentences
from kneekit.scoring import folds
from kneekit.stacks.contrast import contrast_of
from kneekit.stacks.geometry import centre_lps_mm
from kneekit.stacks.side import knees_of
from tests.series import ball, images_in, study_in, write_series
from tests.support import load_package

MISTAKES = {}


def guards(seam, mistake):
    """Mark a test as the guard against ``mistake``, which is called with ``seam`` and its arguments in its place."""

    def register(test):
        MISTAKES[test.__name__.removeprefix("test_")] = test, seam, mistake
        return test

    return register


def only_volume(folder, **changes):
    return next(iter(images_in(folder, **changes).pixels.values()))


def in_file_order(render, stack, *rest):
    return render(replace(stack, frames=tuple(sorted(stack.frames, key=lambda frame: frame.path))), *rest)


@guards(render_volume, in_file_order)
def test_file_order(tmp_path):
    write_series(tmp_path, "Axial", scene=lambda points: 500 + 5 * points[..., 2])
    assert (np.diff(only_volume(tmp_path).mean((1, 2))) > 0).all()


def any_sat_suppresses(read, acquisition, *rest):
    return replace(read(acquisition, *rest), fat_suppressed="SAT" in str(acquisition.scan_options))


@guards(contrast_of, any_sat_suppresses)
def test_substring_sat(tmp_path):
    write_series(tmp_path, ScanOptions=["FAST_GEMS", "SAT_GEMS"])
    assert list(images_in(tmp_path).pixels) == ["SAG_FLUID_NOFS"]


def underscores_are_letters(read, acquisition, *rest):
    return read(replace(acquisition, description=acquisition.description.replace("_", "x")), *rest)


@guards(contrast_of, underscores_are_letters)
def test_underscores(tmp_path):
    write_series(tmp_path, SeriesDescription="pd_tse_we_sag", ScanOptions="PFP")
    assert list(images_in(tmp_path).pixels) == ["SAG_FLUID_FS"]


def crop_only_what_is_there(render, stack, plane, side, settings, *rest):
    return render(
        stack, plane, side, settings.model_copy(update={"crop_mm": min(settings.crop_mm, *stack.grid.field_mm)}), *rest
    )


@guards(render_volume, crop_only_what_is_there)
def test_skipped_crop(tmp_path):
    write_series(tmp_path, shape=(80, 80), spacing_mm=(1, 1), scene=ball((4, 0, 0), 25))
    assert (only_volume(tmp_path)[5, 32] > 128).sum() == pytest.approx(25, abs=1.5)


def each_slice_to_full_range(render, *arguments):
    volume = render(*arguments)
    brightest = volume.pixels.max((1, 2), keepdims=True).clip(1)
    return replace(volume, pixels=(volume.pixels / brightest * 255).astype(np.uint8))


@guards(render_volume, each_slice_to_full_range)
def test_per_slice_normalisation(tmp_path):
    write_series(tmp_path, "Axial", scene=lambda points: (points[..., 0] + 100) * np.where(points[..., 2] > 0, 10, 1))
    brightest = only_volume(tmp_path).max((1, 2))
    assert brightest[0] < 30 and brightest[-1] > 245


def only_tags_tell_the_side(find, *arguments):
    return tuple(
        knee if knee.source == "tag" else replace(knee, side=kneekit.Side.UNKNOWN) for knee in find(*arguments)
    )


@guards(knees_of, only_tags_tell_the_side)
def test_untagged_knees_left_unmirrored(tmp_path):
    for name, lateral in (("left", 1), ("right", -1)):
        write_series(tmp_path / name, "Coronal", centre_mm=(90 * lateral, 0, 0), scene=ball((30 * lateral, 0, 0), 20))
    assert np.array_equal(only_volume(tmp_path / "left"), only_volume(tmp_path / "right"))


@guards(centre_lps_mm, lambda centre, frame: frame.corner_lps_mm)
def test_corner_for_centre(tmp_path):
    write_series(tmp_path, "Coronal", centre_mm=(40, 0, 0))  # the corner is at x = -38
    assert study_in(tmp_path).knees[0].side == "L"


@guards(find_sentences, lambda find, *arguments: [replace(each, is_heading=False) for each in find(*arguments)])
def test_split_heading():
    reading = kneekit.read_report("Kyste poplité :\nAbsent.\n\nMénisque interne :\nFissure radiaire.")
    assert (reading["Baker's"].state, reading["Medial Meniscus"].state) == ("absent", "present")


@guards(folds.assign_folds, lambda assign, uids, groupings, *rest: assign(uids, {}, *rest))
def test_shared_report_across_folds():
    reports = {f"1.{number}": "Normal knee." if number < 37 else f"Report {number}" for number in range(200)}
    fold = folds.assign_folds(list(reports), {"report": reports}, 5).fold
    assert len({fold[f"1.{number}"] for number in range(37)}) == 1


def forgets_what_it_saw(read, folder):
    seen = {name: [] for name in type(read(folder)[0]).model_fields if name.startswith("trained_on")}
    return [member.model_copy(update=seen) for member in read(folder)]


@guards(read_members, forgets_what_it_saw)
def test_annotated_training_studies_in_the_check(tmp_path, corpus, cache_dir, package_dir):
    """Starting from the member of fold 0 of 5 puts studies that it trained on into fold 0 of 2."""
    options = {"labels": corpus / "truth.csv", "studies": corpus / "train.csv", "overrides": ["train.folds=2"]}
    (trained,) = kneekit.train(cache_dir, tmp_path / "tuned", init=package_dir, device="cpu", **options).trained
    annotated = kneekit.read_labels(corpus / "train.csv").scores.dropna().index
    unseen, held_out = (kneekit.read_labels(f"{p}.runs/oof.csv").uids for p in (package_dir, tmp_path / "tuned"))
    assert held_out and set(held_out) <= set(unseen)
    assert (trained.annotated.studies if trained.annotated else 0) == len(annotated.intersection(held_out))


@guards(same_answer, lambda compare, first, second: True)
def test_changed_normalisation_in_a_package(package_dir, monkeypatch):
    real = KneeModel.__init__

    def with_brighter_input(model, *arguments, **options):
        real(model, *arguments, **options)
        model.encoder.register_forward_pre_hook(lambda encoder, inputs: inputs[0] * (255 / 240))

    monkeypatch.setattr(KneeModel, "__init__", with_brighter_input)
    with pytest.raises(PackageError, match="does not answer its fingerprint"):
        load_package(package_dir)


@pytest.mark.parametrize("name", MISTAKES)
def test_the_guard_fails_when_the_mistake_is_planted(name, request, monkeypatch):
    guard, seam, mistake = MISTAKES[name]
    fixtures = {parameter: request.getfixturevalue(parameter) for parameter in inspect.signature(guard).parameters}
    for module in [module for title, module in sys.modules.items() if title.startswith("kneekit.")]:
        for attribute in [attribute for attribute, value in vars(module).items() if value is seam]:
            monkeypatch.setattr(module, attribute, partial(mistake, seam))
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        guard(**fixtures)
