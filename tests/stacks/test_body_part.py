import pytest

from kneekit.notices import Code
from tests.series import study_in, write_series
from tests.support import codes

OTHER, DOUBT, KNEE = [Code.OTHER_BODY_PART], [Code.NOT_A_KNEE], []
THREE_SLICES = {"offsets_mm": [0, 4, 8]}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({}, KNEE),
        ({"StudyDescription": "MR THIGH", "BodyPartExamined": "THIGH", "ReceiveCoilName": "Knee_15"}, OTHER),
        ({"StudyDescription": "MRI SHOULDER", "BodyPartExamined": "KNEE"}, OTHER),
        ({"SeriesDescription": "pd_tse_fs_cor_shoulder"}, OTHER),
        ({"ProtocolName": "MRI ANKLE W/O", "BodyPartExamined": "ANKLE"}, OTHER),
        *[
            ({"StudyDescription": text, "SpecificCharacterSet": "ISO_IR 192"}, OTHER)
            for text in (
                *("MRI FEMUR LT", "MR calf", "MRI upper arm", "MR chest", "RM MUSLO", "Sağ uyluk MR"),
                *("MR natkoljenice", "MRI ΜΗΡΟΥ", "MRT Oberschenkel", "ЯМР на бедро", "MRI bovenbeen", "IRM cuisse"),
            )
        ],
        ({"BodyPartExamined": "THIGH"}, DOUBT),
        ({"BodyPartExamined": "THIGH", "ReceiveCoilName": "Knee_15"}, DOUBT),
        ({"BodyPartExamined": "LSSPINE"}, DOUBT),
        ({"ProtocolName": "Hip routine"}, DOUBT),
        ({"ReceiveCoilName": "Head 32"}, DOUBT),
        ({"spacing_mm": (10, 10)}, DOUBT),
        ({"BodyPartExamined": "SHOULDER", "StudyDescription": "RM RODILLA"}, KNEE),
        ({"BodyPartExamined": "HEAD", "ReceiveCoilName": "TxRx_15Ch_Knee"}, KNEE),
        ({"BodyPartExamined": "EXTREMITY", "ReceiveCoilName": "HEAD"}, KNEE),
        ({"BodyPartExamined": "KNEE", "StudyDescription": "MRI LEG LEFT"}, KNEE),
        ({"ReceiveCoilName": "Foot/Ankle"}, KNEE),
        ({"ProtocolName": "USER/Hip and ankle/pd_tse"}, KNEE),
        *[
            ({"StudyDescription": text}, KNEE)
            for text in ("LOWER LEG knee", "MRI LOWER EXTREMITY JOINT", "Femur and patella", "Trial arm B")
        ],
        *[
            ({"SeriesDescription": text}, KNEE)
            for text in ("sag head first", "cor fibular head", "pd foot-head", "t1 spine coil", "cor head/neck coil")
        ],
    ],
)
def test_the_headers_tell_another_part_from_a_doubt_and_from_a_knee(tmp_path, header, expected):
    write_series(tmp_path, **THREE_SLICES, **header)
    assert codes(study_in(tmp_path).notices) == expected


def test_one_stray_series_decides_nothing(tmp_path):
    for number, text in enumerate(["pd sag", "pd cor", "t2 ankle"], 1):
        write_series(tmp_path, number=number, SeriesDescription=text, **THREE_SLICES)
    assert study_in(tmp_path).notices == ()
