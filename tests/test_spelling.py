import pytest

from kneekit.errors import RecipeError, did_you_mean
from kneekit.findings import FINDINGS
from kneekit.recipe import built_in_recipes, load_recipe
from kneekit.spelling import nearest

COLUMNS = ("StudyInstanceUID", "Report", "AccessionNumber", "PatientID", "Site")


@pytest.mark.parametrize(
    ("typed", "names", "meant"),
    [
        ("Efusion", FINDINGS, "Effusion"),
        ("ALC", FINDINGS, "ACL"),
        ("acl", FINDINGS, "ACL"),
        ("bakers", FINDINGS, "Baker's"),
        ("medial_oa", FINDINGS, "Medial OA"),
        ("MedialMeniscus", FINDINGS, "Medial Meniscus"),
        ("Meniscus, lateral", FINDINGS, "Lateral Meniscus"),
        ("Lateral Menisucs", FINDINGS, "Lateral Meniscus"),
        ("Sinovitys", FINDINGS, "Synovitis"),
        ("Fractures", FINDINGS, "Fracture"),
        ("StudyUID", COLUMNS, "StudyInstanceUID"),
        ("Accession", COLUMNS, "AccessionNumber"),
        ("Reprot", COLUMNS, "Report"),
        ("resnet", ["tresnet_m", "resnet101"], "resnet101"),
        ("base", built_in_recipes(), "baseline"),
        ("window", built_in_recipes(), "windows"),
    ],
)
def test_a_near_miss_is_suggested(typed, names, meant):
    assert did_you_mean(typed, names) == f" Did you mean '{meant}'?"


@pytest.mark.parametrize(
    ("names", "unrelated"),
    [
        (FINDINGS, ["PCL", "LCL", "Plica", "Tendinitis", "Bursitis", "Medial Plica", "Lateral Cyst", "Rupture", "OA"]),
        (COLUMNS, ["Result", "Side of knee", "PatientAge", "SeriesInstanceUID", "StudyDate", "Text"]),
        (built_in_recipes(), ["large", "small", "default", "resnet", "prod", "", "?", "x" * 100_000]),
    ],
)
def test_an_unrelated_word_gets_no_suggestion(names, unrelated):
    assert {word: nearest(word, names) for word in unrelated} == dict.fromkeys(unrelated)


def test_no_finding_is_taken_for_another():
    assert [nearest(finding, FINDINGS) for finding in FINDINGS] == [None] * len(FINDINGS)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("train.epoch", "train.epochs"),
        ("trian.epochs", "train.epochs"),
        ("train.batchsize", "train.batch_size"),
        ("image.crop", "image.crop_mm"),
        ("image.center", "image.centre"),
        ("augment.flip", None),
        ("train.lr", None),
        ("train.optimizer", None),
        ("model.depth", None),
        ("image.colour", None),
    ],
)
def test_a_shared_section_does_not_make_a_recipe_s_key_close(key, meant):
    with pytest.raises(RecipeError, match="there is no setting") as refusal:
        load_recipe("tiny", [f"{key}=1"])
    assert str(refusal.value).partition(" Did you mean ")[2] == (f"'{meant}'?" if meant else "")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("trian", "train"),
        ("eval", "evaluate"),
        ("label", "labels"),
        ("lab fsue", "fuse"),
        ("cache --worker", "--workers"),
        ("cache --output", "--out"),
        ("predict --budget", "--time-budget"),
        ("lab fuse --metod", "--method"),
        ("--verison", "--version"),
        ("report", None),
        ("install", None),
        ("lab run", None),
        ("cache --force", None),
        ("cache --size", None),
        ("train --epochs", None),
        ("predict --model", None),
    ],
)
def test_commands_and_options_are_suggested_by_the_same_rule(cli, typed, meant):
    said = cli(*typed.split(), status=2).stderr
    assert f"'{typed.split()[-1]}'" in said and "Usage:" in said
    assert said.partition(" Did you mean ")[2].strip() == (f"'{meant}'?" if meant else "")
