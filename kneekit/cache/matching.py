"""Refusing a cache whose pixels are not the ones that a recipe needs, with the command that would make them."""

import json
import shlex

from kneekit.cache.store import Cache
from kneekit.errors import CacheError
from kneekit.recipe import Recipe, built_in_recipes, differences, load_recipe


def require_pixels_for(cache: Cache, recipe: Recipe, needed_by: str) -> None:
    if changed := differences(cache.settings, recipe.image):
        said = ", ".join(
            f"other {key}" if key in ("slots", "close_ups") else f"image.{key} = {have}, not {need}"
            for key, (have, need) in changed.items()
        )
        raise CacheError(
            f"{cache.folders[0]}: does not match {needed_by}: it has {said}. "
            f"Build one that does: {cache_command(recipe)}"
        )


def cache_command(recipe: Recipe) -> str:
    """The shortest ``kneekit cache`` command that gives a recipe's image settings."""
    changes = {name: differences(load_recipe(name).image, recipe.image) for name in built_in_recipes()}
    base = recipe.name if recipe.name in changes else min(changes, key=lambda name: len(changes[name]))
    settings = (f"image.{key}={_toml(value)}" for key, (_, value) in changes[base].items())
    return " ".join([f"kneekit cache DATA --out CACHE --recipe {base}", *(f"--set {shlex.quote(s)}" for s in settings)])


def _toml(value: object) -> str:
    return json.dumps(value, separators=(",", "="))
