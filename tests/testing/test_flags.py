"""The answers that are more than a value: flags, refusals, scattered UIDs, patients, slots and second exports."""

import numpy as np
import pytest
from scipy.ndimage import shift

import kneekit
from kneekit.testing import assert_exports_grouped, disagreements
from tests.testing import naive_loader
from tests.testing.test_conformance import right_rows

NOT_FLAGGED = "the study is not flagged, but must be"
LOST = "0 stacks were found, not 1"
NAIVE_MISTAKES = {
    "series-uid-per-slice": "11 stacks were found, not 1",
    "study-uid-per-file": "stacks were found, not 1",
    "two-patients": "two patients are mixed",
    "repeat-in-series": "n_slices is 48, not 24",
    "two-trs-in-series": "1 stacks were found, not 2",
    "two-suppressions-in-series": "1 stacks were found, not 2",
    **dict.fromkeys(["missing-end", "missing-start", "missing-alternate", "missing-most"], NOT_FLAGGED),
    **dict.fromkeys(["blank-series", "noise-series", "truncated-series", "undecodable-series"], NOT_FLAGGED),
    "only-localiser": "may fill none",
    "folder-link": "n_slices is",
    "fixed-orientation": "plane is Axial, not Sagittal, and the stack is not flagged",
    "drifting-slices": "pixels drift by 11 pixels",
    "classic-multiframe": "n_slices is 1",
    "excess-pixel-data": "1 stacks were found, not 0",
    "countless-frames": LOST,
    **dict.fromkeys(["padding-declared", "padding-undeclared", "bits-understated"], "pixels differ"),
    **dict.fromkeys(["modality-lut", "high-bit-15", "real-world-slopes"], "pixels differ"),
    "inverse-lut-shape": "pixels are inverted",
    **dict.fromkeys(["jpeg-xl", "jpeg-2000-undeclared", "enhanced-unknown-vr"], LOST),
    **dict.fromkeys(["subtraction", "t2-map", "adc-map", "other-maps", "ge-phase"], "may fill none"),
    "echoes-named-map": "fills no slot",
    **dict.fromkeys(["siemens-xa-fat", "philips-mspair", "water-excitation-names"], "fat_suppressed is False"),
    "t1-inversion": "weighting is PD, not T1",
}


def flagging(study, which=lambda stack: True):
    return [row | {"flagged": which(stack)} for row, stack in zip(right_rows(study), study.stacks, strict=True)]


@pytest.mark.parametrize("quirks", [(), ("fewer-series",), ("exported-twice",)])
def test_a_naive_loader_passes_where_headers_can_be_trusted(make_study, quirks):
    study = make_study(*quirks, side="L")
    assert disagreements(study, naive_loader.load(study.folder)) == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("quirk", "mistake"), NAIVE_MISTAKES.items(), ids=NAIVE_MISTAKES)
def test_a_naive_loader_is_caught_and_a_right_one_is_not(make_study, quirk, mistake):
    study = make_study(quirk, side="L")
    assert mistake in "\n".join(disagreements(study, naive_loader.load(study.folder)))
    right = flagging(study, lambda stack: study.flag == "required")
    rows = [row | {"PatientID": stack.patient_id} for row, stack in zip(right, study.stacks, strict=True)]
    assert disagreements(study, rows) == []


@pytest.mark.parametrize(
    ("flag", "raised"),
    [
        (True, True),
        ("1", True),
        ("a gap", True),
        (["a gap"], True),
        ("False", False),
        (0, False),
        ("", False),
        ([], False),
        (None, False),
    ],
)
def test_a_sound_study_is_never_flagged_and_a_broken_one_always(plain_study, make_study, flag, raised):
    false_alarms = disagreements(plain_study, flagging(plain_study, lambda stack: flag))
    assert false_alarms == ["the study is flagged, but is sound"] * raised
    broken = make_study("gap")
    assert disagreements(broken, flagging(broken, lambda stack: flag)) == [NOT_FLAGGED] * (not raised)
    assert disagreements(broken, right_rows(broken)) == []


def test_a_flag_excuses_only_its_own_stack_and_only_what_is_in_doubt(make_study):
    study = make_study("inverse-lut-shape")
    rows = flagging(study, lambda stack: stack.plane == "Axial")
    inverted = [row | {"pixels": -row["pixels"].astype(int)} if row["flagged"] else row for row in rows]
    assert disagreements(study, inverted) == []
    assert len(disagreements(study, [row | {"flagged": not row["flagged"]} for row in inverted])) == 1
    assert len(disagreements(study, [row | {"n_slices": 99} for row in inverted])) == len(study.stacks)


def test_a_row_of_scan_is_flagged_by_the_codes_in_its_notes(make_study):
    study = make_study("fixed-orientation")
    rows = [row | {"stack_id": "", "side_source": "", "notes": "padded: is small"} for row in right_rows(study)]
    rows[-1]["plane"] = "Axial"
    assert len(disagreements(study, rows)) == 1
    rows[-1]["notes"] += "; no-geometry: has none"
    assert disagreements(study, rows) == []


def test_only_some_stacks_may_be_refused_and_never_in_silence(make_study):
    study = make_study("noise-series")
    rest = [row for row in right_rows(study) if row["plane"] != "Axial"]
    assert disagreements(study, rest) == disagreements(study, [row | {"flagged": True} for row in rest]) == []
    assert len(disagreements(study, [row | {"flagged": False} for row in rest])) == 2
    assert len(disagreements(study, [])) == len(rest)
    for quirk in ("only-localiser", "undecodable-study", "study-uid-per-file", "two-patients"):
        assert disagreements(make_study(quirk), []) == []


def test_a_scattered_stack_goes_by_any_of_its_uids(make_study):
    study = make_study("series-uid-per-slice", "study-uid-per-file")
    rows = [
        row | {"SeriesInstanceUID": (stack.series_uid, *stack.other_series_uids)[-1]}
        for row, stack in zip(right_rows(study), study.stacks, strict=True)
    ]
    assert disagreements(study, rows) == []
    named = [row | {"StudyInstanceUID": study.other_study_uids[0], "n_slices": 1} for row in rows]
    assert len(disagreements(study, named)) == len(rows)


def test_two_patients_are_kept_apart_by_their_slots_or_their_ids(make_study):
    study = make_study("two-patients")
    pairs = list(zip(right_rows(study), study.stacks, strict=True))
    first = study.stacks[0].patient_id
    assert disagreements(study, [row | {"slot": "any" * (stack.patient_id == first)} for row, stack in pairs]) == []
    assert "two patients are mixed" in disagreements(study, [row | {"slot": "any"} for row, _ in pairs])[0]
    assert len(disagreements(study, [row | {"PatientID": first} for row, _ in pairs])) == 3


def test_a_slot_is_demanded_only_of_a_series_with_no_rival(make_study):
    for quirks, demands in [((), 1), (("thin-3d-rival",), 0), (("two-knees",), 0)]:
        study = make_study("echoes-named-map", *quirks)
        assert len(disagreements(study, [row | {"slot": ""} for row in right_rows(study)])) == demands


def test_aligned_slices_may_be_framed_freely(make_study):
    study = make_study("drifting-slices")
    *rest, row = right_rows(study)
    moved = shift(row["pixels"].astype(float), (0, 0, 11.5), order=1)
    for pixels in (moved, np.pad(moved, ((0, 0), (0, 0), (9, 14))), moved[:, 12:-12, 12:-12]):
        assert disagreements(study, [*rest, row | {"pixels": pixels}]) == []
    for pixels in (moved[::-1], moved[:, :, ::-1], moved[:, ::-1], -moved, moved * 0, moved[1:]):
        assert len(disagreements(study, [*rest, row | {"pixels": pixels}])) == 1


def test_second_exports_must_share_a_group(tmp_path):
    studies = kneekit.synthesise(tmp_path, 3, test_studies=0, quirks="exported-twice")
    assert_exports_grouped(studies, {study.study_uid: study.same_scan_as or study.study_uid for study in studies})
    with pytest.raises(AssertionError, match=f"{studies[1].study_uid} is a second export"):
        assert_exports_grouped(studies, {study.study_uid: study.stacks[0].patient_id for study in studies})
    with pytest.raises(ValueError, match="exported-twice"):
        assert_exports_grouped(studies, {})
