import pytest

from kneekit.stacks.contrast import Component, contradicts_its_name, contrast_of
from kneekit.stacks.records import Acquisition
from kneekit.tables.competition import SeriesHint
from kneekit.vocabulary import Plane

FLAG_1, FLAG_0 = SeriesHint(Plane.AXIAL, True, True), SeriesHint(Plane.AXIAL, False, False)


def read(description="", tr=None, te=None, ti=None, sequence="", options="", image_type="", hint=None):
    sets = {"scanning_sequence": sequence, "scan_options": options, "image_type": image_type}
    fields = {name: frozenset(value.split()) for name, value in sets.items()}
    return contrast_of(Acquisition(description=description, tr_ms=tr, te_ms=te, ti_ms=ti, **fields), hint)


@pytest.mark.parametrize(
    ("header", "weighting", "fluid"),
    [
        ({"tr": 600, "te": 11}, "T1", False),
        ({"tr": 3000, "te": 30}, "PD", True),
        ({"tr": 3000, "te": 60}, "T2", True),
        ({"tr": 900, "te": 10, "description": "t1_tse_cor"}, "T1", False),
        ({"tr": 1100, "te": 11, "description": "t1_tse_fs_sag"}, "T1", False),
        ({"tr": 700, "te": 30, "description": "pd_space_sag_fs"}, "PD", True),
        ({"tr": 700, "te": 10, "description": "pd_sag"}, "T1", False),
        ({"tr": 3000, "te": 30, "description": "T1 COR"}, "PD", True),
        ({"tr": 500, "te": 15, "sequence": "GR"}, "GRE", None),
        ({"tr": 14, "te": 5, "sequence": "RM"}, "GRE", None),
        ({"tr": 14, "te": 5, "sequence": "GR", "description": "t2_de3d_we_tra"}, "GRE", True),
        ({"tr": 12, "te": 5, "sequence": "GR", "description": "t1_vibe_we_tra_cartilage"}, "GRE", False),
        ({"description": "3D_WATSc"}, "GRE", False),
        ({"tr": 4000, "te": 20, "ti": 160, "sequence": "SE IR"}, "T2", True),
        ({"tr": 9000, "te": 100, "ti": 2200, "sequence": "SE IR", "description": "t2_tirm_tra"}, "T2", False),
        ({"tr": 2000, "te": 10, "ti": 800, "sequence": "SE IR"}, "T1", False),
        ({"description": "SAG DP SPIR"}, "PD", True),
        ({"description": "eT2W_TSE"}, "T2", True),
        ({"description": "AX T1 FS"}, "T1", False),
        ({"description": "DummySeriesDesc!"}, "unknown", None),
    ],
)
def test_weighting(header, weighting, fluid):
    assert (read(**header).weighting, read(**header).fluid_bright) == (weighting, fluid)


@pytest.mark.parametrize(
    "description",
    [
        *(
            "pd_tse_fs_sag_320",
            "t2_de3d_we_tra_Patella_fit_T",
            "Water: SMART FAT",
            "STIR_aTSE_TR_16 SENSE",
            "t2_tirm_tra",
        ),
        *(
            "SAG DP SPIR",
            "LT.SAG PDW_TSE_SPAIR",
            "T1W_TSE_SPIR",
            "3D_WATSc",
            "SAG PD F/S",
            "SagPDFS",
            "PD SPAIR2",
            "COR PDFS",
            "Ax T2 Fat-Sat",
            "pd_dixon_sag_W",
        ),
    ],
)
def test_descriptions_that_mean_suppression(description):
    assert read(description).fat_suppressed is True


@pytest.mark.parametrize(
    "header",
    [
        *({"description": text} for text in ("SAG PD NON FATSAT", "SAG PD NO FS LT", "PD nofs", "PD w/o fat sat")),
        *(
            {"description": text}
            for text in ("t1_se_cor_384", "Sag PD FSE", "T2 FRSE", "InPhase: SMART FAT", "T2 lower")
        ),
        *({"options": token} for token in ("SAT_GEMS", "FSA_GEMS", "SAT1 SAT2", "SP PER PFP", "OTHER", "DIXF")),
        {"description": "t2_tirm_tra", "ti": 1650, "sequence": "SE IR"},
        {"options": "FS", "image_type": "DERIVED IP"},
    ],
)
def test_what_is_not_suppression(header):
    assert read(**header).fat_suppressed is False


@pytest.mark.parametrize("options", ["FAST_GEMS SAT_GEMS FS", "SFS", "WE", "DIXW"])
def test_scan_options_that_mean_suppression(options):
    assert read(options=options).fat_suppressed is True


def test_a_silent_header_stays_unknown():
    assert read(tr=3000, te=30).fat_suppressed is None


def test_the_table_fills_in_what_the_header_leaves_open():
    assert (read(hint=FLAG_1).fat_suppressed, read(hint=FLAG_1).fluid_bright, read(hint=FLAG_1).from_table) == (
        True,
    ) * 3
    assert read(tr=3000, te=30, options="OTHER", hint=FLAG_1).fat_suppressed is True
    assert (read(hint=FLAG_0).fat_suppressed, read(hint=FLAG_0).fluid_bright) == (False, None)


def test_the_table_never_overrules_the_header():
    assert read("pd_tse_fs", hint=FLAG_0).fat_suppressed is True
    assert read("SAG PD NO FS", hint=FLAG_1).fat_suppressed is False
    t1 = read("t1_se_cor", tr=500, te=10, hint=FLAG_1)
    assert (t1.fat_suppressed, t1.fluid_bright, t1.from_table) == (False, False, False)


@pytest.mark.parametrize(
    ("header", "component"),
    [
        ({"image_type": "DERIVED PRIMARY F"}, Component.FAT),
        ({"image_type": "DERIVED PRIMARY OP"}, Component.OPPOSED),
        ({"image_type": "DERIVED SECONDARY"}, Component.MAGNITUDE),
        ({"image_type": "ORIGINAL PRIMARY P"}, Component.PHASE),
        ({"description": "Fat: SMART FAT"}, Component.FAT),
        ({"description": "FAT SAT PD SAG"}, Component.MAGNITUDE),
        ({"description": "T2 map"}, Component.DERIVED),
    ],
)
def test_component(header, component):
    assert read(**header).component is component


@pytest.mark.parametrize("dressed", ["LT.{}", "R {}", "{} LEFT KNEE", "{}_rechts", "RODILLA DER {}", "{} sağ diz"])
@pytest.mark.parametrize(
    ("description", "component"),
    [
        ("Water: SMART FAT", Component.WATER),
        ("FAT: Sag PD IDEAL", Component.FAT),
        ("pd_tse_dixon_cor_opp", Component.OPPOSED),
        ("pd_tse_dixon_cor_W", Component.WATER),
        ("FAT SAT PD SAG", Component.MAGNITUDE),
    ],
)
def test_a_side_at_either_end_hides_no_dixon_mark(dressed, description, component):
    assert read(dressed.format(description)).component is component


@pytest.mark.parametrize("token", ["SUB", "SUBTRACTION", "T2 MAP", "T1RHO_MAP", "R2_STAR MAP", "ADC", "FA", "MIP_SAG"])
def test_a_computed_image_shows_no_anatomy(token):
    assert contrast_of(Acquisition(image_type=frozenset({"DERIVED", "M", token}))).component is Component.DERIVED


def test_the_echoes_of_a_mapping_sequence_are_no_map():
    header = {"tr": 2450, "te": 38, "sequence": "SE", "options": "FAST_GEMS"}
    assert read("T2MAP", image_type="ORIGINAL", **header) == read("", image_type="ORIGINAL", **header)
    assert read("T2MAP", image_type="DERIVED", **header).component is Component.DERIVED


@pytest.mark.parametrize("name", ["PDW_mSPAIR", "T2W eSPIR", "Sag PD ASPIR"])
def test_variants_of_spectral_inversion_are_suppression(name):
    assert read(name, options="OTHER").fat_suppressed is True


@pytest.mark.parametrize("sequence", ["GR", "GR SE"])
@pytest.mark.parametrize("name", ["SAG_3D_DESS_RIGHT", "DESSWE", "3D WATS fluid", "3D bFFE water selective"])
def test_a_water_excited_gradient_echo_is_known_by_its_name(name, sequence):
    contrast = read(name, tr=16, te=5, sequence=sequence, options="PFP")
    assert (contrast.weighting, contrast.fat_suppressed, contrast.fluid_bright) == ("GRE", True, True)


def test_dess_is_unsuppressed_where_anything_says_so():
    assert (read("DESS no FS").fat_suppressed, read("DESS", hint=FLAG_0).fat_suppressed) == (False, False)


@pytest.mark.parametrize(
    ("stated", "tr", "weighting"), [("T1", 2000, "T1"), ("PROTON_DENSITY", None, "PD"), ("UNKNOWN", 2000, "PD")]
)
def test_an_enhanced_files_own_word_decides_its_weighting(stated, tr, weighting):
    assert contrast_of(Acquisition(stated_contrast=stated, tr_ms=tr, te_ms=12)).weighting == weighting


@pytest.mark.parametrize(
    ("name", "tr", "conflict"),
    [("T1 COR", 3000, True), ("PD FS", 3, True), ("PD no FS", 3000, True), ("T1 COR", 900, False), ("PD", 3000, False)],
)
def test_a_description_that_the_header_rules_out(name, tr, conflict):
    header = Acquisition(
        description=name, tr_ms=tr, scanning_sequence=frozenset({"SE"}), scan_options=frozenset({"FS"})
    )
    assert contradicts_its_name(header) is conflict
