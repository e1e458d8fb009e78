import re

import pytest

from kneekit.errors import RecipeError
from kneekit.recipe import built_in_recipes, differences, load_recipe


def test_the_default_is_baseline():
    recipe = load_recipe()
    assert (recipe.name, recipe.image.size, recipe.image.crop_mm, recipe.image.slices) == ("baseline", 336, 130, 12)
    assert (recipe.model.encoder, recipe.model.window, recipe.train.silent_weight) == ("facebook/dinov2-small", 3, 0.25)
    assert recipe.train.head_rate / recipe.train.encoder_rate == pytest.approx(100)


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_resolved_recipe_survives_being_stored(name):
    recipe = load_recipe(name)
    assert recipe.name == name and type(recipe).model_validate_json(recipe.model_dump_json()) == recipe


def test_overrides_are_toml_or_plain_text():
    recipe = load_recipe("tiny", ["image.band=[0.2, 0.8]", "model.encoder=resnet18.a1_in1k", " train.compile = true"])
    assert differences(load_recipe("tiny"), recipe) == {
        "image.band": ([0.1, 0.9], [0.2, 0.8]),
        "model.encoder": ("small_cnn", "resnet18.a1_in1k"),
        "model.pretrained": (False, True),
        "train.compile": (False, True),
    }


def test_a_file_gives_only_what_differs(tmp_path):
    (tmp_path / "mine.toml").write_text('\ufeffextends = "tiny"\n[image]\nsize = 96\n')
    changed = differences(load_recipe("tiny"), load_recipe(tmp_path / "mine.toml"))
    assert changed == {"name": ("tiny", "mine"), "image.size": (64, 96)}


@pytest.mark.parametrize(
    ("recipe", "override", "said"),
    [
        ("tiny", "image.sise=64", "Did you mean 'image.size'?"),
        ("tiny", "epochs=3", "Did you mean 'train.epochs'?"),
        ("tiny", "image.size", "KEY=VALUE"),
        ("tiny", "image.size=big", "image.size is 'big'"),
        ("tiny", "image.size=100000", "less than or equal to 2048"),
        ("tiny", "image.crop_mm=nan", "image.crop_mm is nan"),
        ("tiny", "train.epochs=true", "train.epochs is True"),
        ("tiny", "image.band=[0.9,0.1]", "band must rise"),
        ("tinny", "image.size=64", "Did you mean 'tiny'?"),
    ],
)
def test_a_bad_setting_is_named(recipe, override, said):
    with pytest.raises(RecipeError, match=re.escape(said)):
        load_recipe(recipe, [override])


@pytest.mark.parametrize(
    ("text", "said"),
    [("[imgae]\nsize = 3", "'image.size'"), ("size = ", "not valid TOML"), ('extends = "x"', "Name one of")],
)
def test_a_bad_file_is_named(tmp_path, text, said):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RecipeError, match=f"mine.toml.*{said}"):
        load_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize("nested", [['model={encoder="resnet18"}'], {"model": {"encoder": "resnet18"}}])
def test_an_override_means_the_same_in_a_table_as_by_its_dotted_key(nested):
    assert load_recipe("tiny", nested) == load_recipe("tiny", ["model.encoder=resnet18"])


def test_a_named_encoder_brings_its_weights_unless_the_user_says_otherwise(tmp_path):
    def model(recipe, *overrides):
        settings = load_recipe(recipe, overrides).model
        return settings.pretrained, settings.weights

    named = "model.encoder=resnet18.a1_in1k"
    (tmp_path / "mine.toml").write_text('extends = "tiny"\n[model]\nencoder = "resnet18.a1_in1k"')
    assert model("tiny", named) == model(tmp_path / "mine.toml") == (True, "")
    assert model("tiny", "model.pretrained=false", named) == (False, "")
    own = load_recipe("tiny", [named, "model.weights=resnet.safetensors"])
    assert (model(own, named), model(own, "model.encoder=resnet50")) == ((True, "resnet.safetensors"), (True, ""))
