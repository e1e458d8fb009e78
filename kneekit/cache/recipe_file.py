"""``cache.json``: the recipe that built a cache, which ``train`` follows unless it is given another."""

import json
from pathlib import Path

from kneekit.cache.entry import CACHE_FORMAT, NewerCacheError, refuse_newer
from kneekit.errors import CacheError
from kneekit.files.atomic import write_text
from kneekit.files.checksums import check_seal, sealed_json
from kneekit.recipe import Recipe

RECIPE_FILE = "cache.json"


def write_stored_recipe(path: Path, recipe: Recipe) -> None:
    write_text(path, sealed_json({"format": CACHE_FORMAT, "recipe": recipe.model_dump(mode="json")}))


def recipe_if_sound(folder: Path) -> Recipe | None:
    """None if the file is missing, damaged, or another program's ``cache.json``."""
    try:
        return read_stored_recipe(folder / RECIPE_FILE)
    except NewerCacheError:
        raise
    except (CacheError, OSError):
        return None


def read_stored_recipe(path: Path) -> Recipe:
    try:
        check_seal(stored := json.loads(path.read_bytes()))
        refuse_newer(path, stored["format"])
        return Recipe.model_validate(stored["recipe"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise CacheError(
            f"{path}: is damaged, edited, or from a later release. Run `kneekit cache` again, or delete this file "
            "and pass --recipe."
        ) from error
