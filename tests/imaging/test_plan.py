import numpy as np
import pytest

from kneekit.errors import DataError
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.plan import plan_study
from kneekit.notices import Code
from kneekit.recipe import load_recipe
from kneekit.tables.competition import SeriesHint
from kneekit.vocabulary import Side
from tests.series import image_settings, study_in, write_series
from tests.support import codes

PLAIN = {"ScanOptions": "OTHER"}
T1 = {"RepetitionTime": 500, "EchoTime": 10}
SILENT = dict.fromkeys(["RepetitionTime", "EchoTime", "ScanningSequence", "ScanOptions"])
DESS = {"ScanningSequence": "GR", "RepetitionTime": 14, "EchoTime": 5, "SeriesDescription": "t2_de3d_we"}


def filled(plan):
    """Slot names, with the number that each one's series was written under."""
    return {name: int(stack.acquisition.series_uid.rpartition(".")[2]) for name, stack in plan.slots.items()}


def plan_of(folder, *series, settings=None, hints=None, corrections=None):
    for number, header in enumerate(series, 1):
        write_series(folder, number=number, **header)
    return plan_study(study_in(folder, hints), settings or image_settings(), corrections)


@pytest.mark.parametrize(
    ("header", "baseline", "windows"),
    [
        ({}, "SAG_FLUID_FS", "SAG_FLUID_FS"),
        ({"plane": "Coronal", "EchoTime": 90}, "COR_FLUID_FS", "COR_FLUID_FS"),
        ({"plane": "Axial"} | DESS, "AX_FLUID_FS", "AX_FLUID_FS"),
        (PLAIN, "SAG_FLUID_NOFS", "SAG_OTHER"),
        ({"plane": "Coronal"} | T1 | PLAIN, "COR_T1", "COR_OTHER"),
        (T1 | PLAIN, "SAG_T1", "SAG_OTHER"),
        ({"plane": "Axial"} | T1 | PLAIN, None, "AX_OTHER"),
        (T1, None, "SAG_OTHER"),
        (DESS | {"SeriesDescription": "t1_vibe_we"}, None, "SAG_OTHER"),
        (T1 | PLAIN | {"ScanningSequence": "GR"}, None, "SAG_OTHER"),
        ({"ImageType": ["DERIVED", "F"]}, None, None),
        ({"SeriesDescription": "localizer"}, None, None),
        ({"offsets_mm": [0, 4]}, None, None),
    ],
)
def test_which_slot_a_series_fills(tmp_path, header, baseline, windows):
    assert list(plan_of(tmp_path, header).slots) == [baseline] * bool(baseline)
    assert list(plan_of(tmp_path, settings=load_recipe("windows").image).slots) == [windows] * bool(windows)


@pytest.mark.parametrize(
    "rival",
    [
        {"offsets_mm": np.arange(-40, 40, 1.0), "shape": (8, 8), "spacing_mm": (20, 20)},
        {"offsets_mm": np.arange(-45, 45, 3.0), "spacing_mm": (2, 2)},
        {"offsets_mm": [0, 3, 6, 9]},
        {"ImagePositionPatient": None},
        DESS,
    ],
    ids=["thin 3D", "close-up", "few slices", "no geometry", "gradient echo"],
)
@pytest.mark.parametrize("first", [True, False])
def test_the_full_field_2d_series_wins_but_its_rival_can_stand_in(tmp_path, rival, first):
    assert filled(plan_of(tmp_path / "both", *([rival, {}] if first else [{}, rival]))) == {"SAG_FLUID_FS": 1 + first}
    assert filled(plan_of(tmp_path / "alone", rival)) == {"SAG_FLUID_FS": 1}


def test_an_unknown_weighting_is_taken_for_t1_then_fluid_and_is_counted(tmp_path):
    hints = {f"1.2.3.{number}": SeriesHint(None, False, False) for number in (1, 2, 3)}
    plan = plan_of(tmp_path, SILENT, SILENT, SILENT, hints=hints)
    assert filled(plan) == {"SAG_T1": 1, "SAG_FLUID_NOFS": 2}
    assert codes(plan.notices).count(Code.WEIGHTING_ASSUMED) == 2


def test_an_assumption_never_displaces_a_known_stack(tmp_path):
    plan = plan_of(tmp_path, SILENT, T1 | PLAIN)
    assert filled(plan) == {"SAG_T1": 2, "SAG_FLUID_NOFS": 1}
    assert Code.SUPPRESSION_ASSUMED in codes(plan.notices)


RIGHT = {"centre_mm": (-105, 0, 0)}
BOTH_KNEES = [{"centre_mm": (105, 0, 0)}, RIGHT, RIGHT | {"plane": "Axial"}]


@pytest.mark.parametrize(
    ("knee", "side", "slots"),
    [("auto", "R", {"SAG_FLUID_FS": 2, "AX_FLUID_FS": 3}), ("left", "L", {"SAG_FLUID_FS": 1})],
)
def test_two_knees_are_never_mixed_and_the_choice_can_be_set(tmp_path, knee, side, slots):
    plan = plan_of(tmp_path, *BOTH_KNEES, settings=image_settings(knee=knee))
    assert (plan.knee.side, filled(plan), codes(plan.notices)) == (side, slots, [Code.TWO_KNEES])


def test_one_edited_row_corrects_the_side(tmp_path):
    edits = Corrections({"1.2.3.1#1": Side.LEFT, "1.2.3.2#1": Side.RIGHT})
    plan = plan_of(tmp_path, {}, {"plane": "Axial"}, corrections=edits)
    assert (plan.knee.side, plan.knee.source, codes(plan.notices)) == ("R", "user", [Code.CORRECTED])


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        (["SAG_FLUID_FS", ""], {"SAG_FLUID_FS": 1}),
        (["", "SAG_FLUID_FS"], {"SAG_FLUID_FS": 2}),
        (["SAG_FLUID_FS", "SAG_FLUID_FS"], {"SAG_FLUID_FS": 2}),
        (["SAG_T1", ""], {"SAG_T1": 1}),
        (["", ""], {}),
    ],
)
def test_slots_follow_the_edited_table(tmp_path, slots, expected):
    edits = Corrections(slots=dict(zip(["1.2.3.1#1", "1.2.3.2#1"], slots, strict=True)))
    assert filled(plan_of(tmp_path, {}, {}, corrections=edits)) == expected


@pytest.mark.parametrize(
    ("slots", "said"),
    [
        ({"1.2.3.2#1": "COR_T1"}, "put the Sagittal stack"),
        ({"1.2.3.1#1": "SAG_FLUID_FS"}, "mix stacks of its two knees"),
        ({"1.2.3.9#1": ""}, "stacks that it does not have"),
    ],
)
def test_impossible_corrections_are_refused(tmp_path, slots, said):
    with pytest.raises(DataError, match=said):
        plan_of(tmp_path, *BOTH_KNEES, corrections=Corrections(slots=slots))
