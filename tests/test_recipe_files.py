"""Recipes and overrides as text, before any setting is looked at."""

import pytest

from kneekit.errors import RecipeError
from kneekit.recipe import load_recipe

DEEP_KEY = ".".join(["a"] * 1100)
DEEP_VALUES = {
    "brackets": "[" * 5000 + "]" * 5000,
    "fewer brackets": "[" * 200 + "]" * 200,
    "braces": "{a=" * 5000 + "1" + "}" * 5000,
    "dotted key": f"[{{{DEEP_KEY}=1}}]",
}


@pytest.mark.parametrize("kind", DEEP_VALUES)
def test_deep_nesting_is_one_short_message(tmp_path, kind):
    (tmp_path / "r.toml").write_text(f"[image]\nband = {DEEP_VALUES[kind]}\n")
    for arguments in ([tmp_path / "r.toml"], [None, [f"image.band={DEEP_VALUES[kind]}"]]):
        with pytest.raises(RecipeError, match="is nested more than 10 deep"):
            load_recipe(*arguments)


@pytest.mark.parametrize("override", ["image.size=" + "9" * 5000, "image.size=224\nslices=3"], ids=["long", "two"])
def test_an_override_that_is_not_one_value_is_refused(override):
    with pytest.raises(RecipeError, match=r"image\.size"):
        load_recipe(None, [override])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_honoured(tmp_path, encoding):
    (tmp_path / "r.toml").write_text("# Größe\n[image]\nsize = 64\n", encoding=encoding)
    assert load_recipe(tmp_path / "r.toml").image.size == 64
