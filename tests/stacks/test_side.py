import numpy as np
import pytest

from kneekit.notices import Code
from kneekit.stacks.side import side_in_text
from kneekit.vocabulary import Plane
from tests.series import study_in, write_series
from tests.support import codes

LEFT = [
    "LT.SAG PDW",
    "RODILLA IZQ",
    "sol diz",
    "lijevo koljeno",
    "ΑΡΙΣΤΕΡΌ γόνατο",
    "Knie li",
    "ляво коляно",
    "linkerknie",
]
LEFT += ["genou G", "pd_tse_sag_L", "MRT der linken Seite Knie", "SAG DIZ SOL"]
RIGHT = [
    "RT KNEE",
    "COR DP DER",
    "SAĞ DİZ",
    "desnog koljena",
    "δεξιού γόνατος",
    "re. Knie",
    "дясно",
    "genou droit",
    "R KNEE",
]
NEITHER = [
    "SAG PD",
    "pd_tse_sag_fs",
    "MRT der Knie",
    "COR PD R-L",
    "alt short",
    "3 plane loc",
    "T2 TRA re run",
    "SMART FAT",
    "KNEE R/O TEAR",
    "KNEE D/T PAIN",
]


@pytest.mark.parametrize(
    ("text", "sides"),
    [(text, set(side)) for side, texts in (("L", LEFT), ("R", RIGHT), ("", NEITHER)) for text in texts],
)
def test_side_words(text, sides):
    assert side_in_text(text) == sides


def test_sag_diz_is_the_right_knee_unless_the_stack_is_sagittal():
    assert (side_in_text("SAG DIZ", Plane.AXIAL), side_in_text("SAG DIZ", Plane.SAGITTAL)) == ({"R"}, set())


@pytest.mark.parametrize(
    ("x_mm", "header", "side", "source", "conflict"),
    [
        (0, {"Laterality": "R"}, "R", "tag", False),
        (0, {"ImageLaterality": "LEFT"}, "L", "tag", False),
        (90, {"Laterality": "R", "SeriesDescription": "LT"}, "R", "tag", True),
        (90, {"Laterality": "B", "SeriesDescription": "RT"}, "R", "description", True),
        (0, {"StudyDescription": "Knie links"}, "L", "description", False),
        (-21, {"Laterality": ""}, "R", "geometry", False),
        (21, {"PatientPosition": "FFS"}, "L", "geometry", False),
        (19, {}, "unknown", "none", False),
        (-19, {}, "unknown", "none", False),
    ],
)
def test_the_tag_then_the_description_then_the_centre(tmp_path, x_mm, header, side, source, conflict):
    write_series(tmp_path, "Coronal", centre_mm=(x_mm, 0, 0), **header)
    (knee,) = study_in(tmp_path).knees
    assert (knee.side, knee.source, codes(knee.notices)) == (side, source, [Code.SIDE_CONFLICT] * conflict)


def test_the_median_outvotes_one_stack(tmp_path):
    for number, x_mm in enumerate((-40, -45, 30)):
        write_series(tmp_path, "Axial", number=number, centre_mm=(x_mm, 0, 0))
    assert [(knee.side, codes(knee.notices)) for knee in study_in(tmp_path).knees] == [("R", [Code.SIDE_CONFLICT])]


def test_mixed_tags_on_one_knee_give_way_to_its_position(tmp_path):
    for number, tag in enumerate("LLR"):
        write_series(tmp_path, number=number, centre_mm=(-90, 0, 0), Laterality=tag)
    (knee,) = study_in(tmp_path).knees
    assert (knee.side, knee.source, codes(knee.notices)) == ("R", "geometry", [Code.SIDE_CONFLICT])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ({"centre_mm": (105, 0, 0)}, {"centre_mm": (-105, 0, 0)}),
        ({"centre_mm": (105, 0, 0), "Laterality": "R"}, {"centre_mm": (-105, 0, 0), "Laterality": "R"}),
        ({"centre_mm": (3, 0, 0), "SeriesDescription": "LT"}, {"centre_mm": (5, 0, 0), "SeriesDescription": "RT"}),
    ],
)
def test_two_knees_are_kept_apart(tmp_path, left, right):
    write_series(tmp_path, number=1, **left)
    write_series(tmp_path, number=2, **right)
    found = {knee.side: [stack.id for stack in knee.stacks] for knee in study_in(tmp_path).knees}
    assert found == {"L": ["1.2.3.1#1"], "R": ["1.2.3.2#1"]}


def test_two_knees_in_one_series_are_kept_apart(tmp_path):
    write_series(tmp_path, centre_mm=(0, 0, 0), offsets_mm=np.r_[-140:-60:8, 60:140:8])
    assert [(knee.side, len(knee.stacks[0].frames)) for knee in study_in(tmp_path).knees] == [("L", 10), ("R", 10)]


def test_an_overview_of_both_knees_is_not_a_second_knee(tmp_path):
    write_series(tmp_path, "Coronal", centre_mm=(0, 0, 0), spacing_mm=(8, 8))
    write_series(tmp_path, number=2, centre_mm=(105, 0, 0))
    assert [(knee.side, knee.source) for knee in study_in(tmp_path).knees] == [("L", "geometry")]


def test_a_lone_image_far_away_does_not_overrule_the_tags(tmp_path):
    write_series(tmp_path, centre_mm=(-10, 0, 0), Laterality="L")
    write_series(tmp_path, number=2, centre_mm=(110, 0, 0), offsets_mm=[0], Laterality="L")
    assert [(knee.side, knee.source) for knee in study_in(tmp_path).knees] == [("L", "tag")]
