import pytest

from kneekit.imaging import brightness, slices, slots
from kneekit.imaging.decisions import decisions_digest
from kneekit.imaging.fingerprint import PixelFingerprint, pixel_fingerprint
from kneekit.stacks import contrast, side
from tests.series import image_settings


@pytest.fixture
def fresh_fingerprint():
    def forget():
        decisions_digest.cache_clear()
        pixel_fingerprint.cache_clear()

    yield lambda: forget() or pixel_fingerprint(image_settings())
    forget()


def test_a_fingerprint_of_the_first_release_still_matches(fresh_fingerprint):
    today = fresh_fingerprint()
    assert PixelFingerprint(**today.model_dump(exclude={"decisions"})).matches(today)


def first_of_each_slab(frames, slabs, crops):
    return [crops[slab[0]] for slab in slabs], True


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (contrast, "T1_MAX_TR_MS", 900.0),
        (contrast, "STIR_TI_MS", (80.0, 200.0)),
        (slots, "USUAL_TE_MS", 60.0),
        (slots, "is_thin", lambda step, slab_mm: step > slab_mm),
        (side, "UNDECIDED_BAND_MM", 10.0),
        (side, "TWO_KNEES_APART_MM", 150.0),
        (side, "_tagged", lambda stack: set()),
        (slices, "is_thin", lambda step, slab_mm: step < 1.2),
        (brightness, "_comparable", first_of_each_slab),
    ],
)
def test_a_changed_rule_for_slots_sides_or_slabs_moves_it(fresh_fingerprint, monkeypatch, module, name, value):
    before = fresh_fingerprint()
    monkeypatch.setattr(module, name, value)
    assert not fresh_fingerprint().matches(before)
