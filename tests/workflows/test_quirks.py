"""For every quirk, ``scan``, ``cache`` and ``predict`` agree on the right status, stacks and pixels."""

import numpy as np
import pytest

import kneekit
from kneekit.testing import QUIRKS, assert_conforms
from tests.series import write_series
from tests.support import MICRO, rows_of
from tests.unread_quirks import NOT_READ_YET

SETTINGS = {"recipe": "tiny", "overrides": MICRO, "workers": 1}
# Where the kit leaves it to the loader whether to flag or refuse a study, kneekit's is `ok`, except for these.
CHOSEN_STATUS = {
    "side-undecided": {"side unknown"},
    "wrong-body-part": {"degraded"},
}


def status_from(command, *arguments, **options):
    """The one status that a command gives to the data."""
    try:
        tally = command(*arguments, **options).tally
    except kneekit.KneekitError:
        return "failed"
    (status,) = set(tally.status.values())
    return str(status)


def right_statuses(study):
    (quirk,) = study.quirks
    if study.flag == "required":
        return {"degraded", "failed"}
    return CHOSEN_STATUS.get(quirk, {"ok"}) if study.flag == "optional" else {"ok"}


def cached_plainly(stack, folder):
    """What the cache makes of a stack's right pixels, when pydicom writes them as a plain series of a left knee."""
    pixels = stack.pixels[::-1] if stack.plane == "Sagittal" else stack.pixels  # a left knee's x falls to medial
    write_series(
        folder / "data",
        stack.plane,
        offsets_mm=(np.arange(stack.n_slices) - stack.n_slices / 2) * stack.step_mm,
        shape=pixels.shape[1:],
        spacing_mm=stack.pixel_mm,
        each=lambda index: {"PixelData": pixels[index].astype("<u2").tobytes()},
    )
    kneekit.build_cache(folder / "data", folder / "cache", **SETTINGS)
    (study,) = kneekit.open_cache(folder / "cache").values()
    (volume,) = study.pixels.values()
    return volume.astype(int)


def check_pixels(study, cached, rows, folder):
    """Of the series that quirks change: the axial one and those that they add."""
    assert sorted(row["slot"] for row in rows if row["slot"]) == sorted(cached.pixels)
    routine = {stack.series_uid for stack in study.stacks[:-3] if stack.plane != "Axial"}
    for row in rows:
        if not row["slot"] or row["SeriesInstanceUID"] in routine:
            continue
        stacks = [s for s in study.stacks if row["SeriesInstanceUID"] in (s.series_uid, *s.other_series_uids)]
        rights = (
            cached_plainly(stack, folder / f"{row['slot']}-{place}")
            for place, stack in enumerate(stacks)
            if stack.may_fill_slot
            and (stack.weighting, stack.fat_suppressed) == (row["weighting"], row["fat_suppressed"] == "1")
        )
        assert any(np.abs(right - cached.pixels[row["slot"]]).max() <= 1 for right in rights), row["slot"]


def test_the_commands_agree_with_the_kit_and_each_other(quirk, make_study, package_dir, tmp_path):
    if quirk in NOT_READ_YET:
        pytest.skip("the reader does not handle this quirk yet")
    study = make_study(quirk)
    table, cache = tmp_path / "series.csv", tmp_path / "cache"
    statuses = {
        "scan": status_from(kneekit.scan, study.folder, table, **SETTINGS),
        "cache": status_from(kneekit.build_cache, study.folder, cache, **SETTINGS),
        "predict": status_from(kneekit.predict, study.folder, package_dir, device="cpu", workers=1),
    }
    status = statuses["cache"]
    assert statuses == dict.fromkeys(statuses, status)
    assert status in right_statuses(study)
    rows = rows_of(table) if table.exists() else []
    assert_conforms(study, rows)
    assert_conforms(study, [row | {"flagged": status in ("degraded", "failed")} for row in rows])
    # tests/imaging/test_invariance.py compares the pixels of the quirks that keep them.
    if (
        status == "ok"
        and not QUIRKS[quirk].same_pixels
        and not any(stack.unsettled for stack in study.stacks if stack.may_fill_slot)
    ):
        (cached,) = kneekit.open_cache(cache).values()
        check_pixels(study, cached, rows, tmp_path)
