"""For every quirk, ``scan``, ``cache`` and ``predict`` agree on the right status, stacks and pixels."""

import numpy as np
import pytest

import kneekit
from kneekit.testing import QUIRKS, assert_conforms, assert_exports_grouped
from tests.series import images_in, write_series
from tests.support import MICRO, rows_of

IMAGE = {"size": 32, "slices": 5}  # as in MICRO
SETTINGS = {"recipe": "tiny", "overrides": MICRO, "workers": 1}
# Where the kit leaves it to the loader whether to flag or refuse a study, kneekit's is `ok`, except for these.
CHOSEN_STATUS = {
    "side-undecided": "side unknown",
    **dict.fromkeys(("wrong-body-part", "drifting-slices", "classic-multiframe"), "degraded"),
    **dict.fromkeys(("two-patients", "study-uid-per-file"), "failed"),
}
# The quick suite only scans the sound studies here. tests/imaging/test_invariance.py compares pixels.
SOUND = [name for name, quirk in QUIRKS.items() if quirk.flag == "never" and name != "large-matrix"]
SLOW = {"large-matrix", *SOUND}


def status_from(command, *arguments, **options):
    """The one status that a command gives to the data."""
    try:
        tally = command(*arguments, **options).tally
    except kneekit.KneekitError:
        return "failed"
    (status,) = set(tally.status.values())
    return str(status)


def statuses_from_each_command(data, package, folder):
    """Leaves ``series.csv`` and ``cache`` in the folder."""
    return {
        "scan": status_from(kneekit.scan, data, folder / "series.csv", **SETTINGS),
        "cache": status_from(kneekit.build_cache, data, folder / "cache", **SETTINGS),
        "predict": status_from(kneekit.predict, data, package, split="train", device="cpu", workers=1),
    }


def right_statuses(study):
    (quirk,) = study.quirks
    if study.flag == "required":
        return {"degraded", "failed"}
    return {CHOSEN_STATUS.get(quirk, "ok")} if study.flag == "optional" else {"ok"}


@pytest.fixture(scope="module")
def cached_plainly(tmp_path_factory):
    """What the cache makes of a stack's right pixels, when pydicom writes them as a plain series of a left knee."""
    volumes = {}

    def volume_of(stack):
        key = (stack.step_mm, stack.pixel_mm, stack.pixels.tobytes())
        if key not in volumes:
            folder = tmp_path_factory.mktemp("plain")
            pixels = stack.pixels[::-1] if stack.plane == "Sagittal" else stack.pixels  # x rises towards lateral
            write_series(
                folder,
                stack.plane,
                offsets_mm=(np.arange(stack.n_slices) - stack.n_slices / 2) * stack.step_mm,
                shape=pixels.shape[1:],
                spacing_mm=stack.pixel_mm,
                each=lambda index: {"PixelData": pixels[index].astype("<u2").tobytes()},
            )
            (volumes[key],) = images_in(folder, **IMAGE).pixels.values()
        return volumes[key].astype(int)

    return volume_of


def check_pixels(study, cached, rows, cached_plainly):
    """Each slot holds the right pixels of a stack that fits the slot's row in the series table."""
    slots = {row["slot"]: row for row in rows if row["slot"]}
    assert slots.keys() == cached.pixels.keys()
    for slot, row in slots.items():
        candidates = [
            stack
            for stack in study.stacks
            if row["SeriesInstanceUID"] in (stack.series_uid, *stack.other_series_uids) and stack.may_fill_slot
            if (stack.weighting, stack.fat_suppressed) == (row["weighting"], row["fat_suppressed"] == "1")
        ]
        assert any(np.abs(cached_plainly(stack) - cached.pixels[slot]).max() <= 1 for stack in candidates), slot


@pytest.mark.parametrize("quirk", SOUND)
def test_scan_finds_a_sound_study_ok_however_it_is_stored(quirk, shared_study, tmp_path):
    study = shared_study(quirk)
    assert status_from(kneekit.scan, study.folder, tmp_path / "series.csv", **SETTINGS) == "ok"
    assert_conforms(study, rows_of(tmp_path / "series.csv"))


@pytest.mark.parametrize("quirk", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in QUIRKS])
def test_the_commands_agree_with_the_kit_and_each_other(quirk, shared_study, package_dir, cached_plainly, tmp_path):
    study = shared_study(quirk)
    table, cache = tmp_path / "series.csv", tmp_path / "cache"
    statuses = statuses_from_each_command(study.folder, package_dir, tmp_path)
    status = statuses["cache"]
    assert statuses == dict.fromkeys(statuses, status)
    assert status in right_statuses(study)
    rows = rows_of(table) if table.exists() else []
    assert_conforms(study, rows)
    assert_conforms(study, [row | {"flagged": status in ("degraded", "failed")} for row in rows])
    if status == "ok" and not any("weighting" in stack.unsettled for stack in study.stacks if stack.may_fill_slot):
        (cached,) = kneekit.open_cache(cache).values()
        check_pixels(study, cached, rows, cached_plainly)


@pytest.mark.parametrize(
    ("quirk", "right"), [("missing-series", "degraded"), ("fewer-series", "ok"), ("series-uid-per-slice", "ok")]
)
def test_quirks_that_a_series_table_bears_on(quirk, right, package_dir, tmp_path):
    root = tmp_path / "data"
    (study,) = kneekit.synthesise(root, 1, test_studies=0, quirks=quirk)
    assert set(statuses_from_each_command(root, package_dir, tmp_path).values()) == {right}
    assert_conforms(study, [row | {"flagged": right != "ok"} for row in rows_of(tmp_path / "series.csv")])


def test_the_cache_knows_a_second_export_by_its_pixels(tmp_path):
    studies = kneekit.synthesise(tmp_path / "data", 3, test_studies=0, quirks="exported-twice")
    kneekit.build_cache(tmp_path / "data", tmp_path / "cache", **SETTINGS)
    cache = kneekit.open_cache(tmp_path / "cache")
    groups = {uid: cache.content_keys(uid) for uid in cache}
    assert_exports_grouped(studies, groups)
    assert len(set(groups.values())) == 2
