"""Making a folder ready to be a cache: it is ours, it has the room, and it says which recipe it follows."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from kneekit.cache.entry import SUFFIX, NewerCacheError, entry_path, read_entry
from kneekit.cache.recipe_file import RECIPE_FILE, read_stored_recipe, write_stored_recipe
from kneekit.cache.store import entry_files
from kneekit.errors import CacheError, OutputError
from kneekit.files.atomic import PARTIAL_SUFFIX
from kneekit.files.outputs import check_own_folder, free_bytes
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings, Recipe

ABANDONED_AFTER_S = 3600.0  # a younger partial file may belong to another process that writes to this folder
HEADER_BYTES = 8192


def prepare_folder(folder: Path, recipe: Recipe, uids: Collection[str]) -> None:
    """Refuse a folder that is not a cache or a disk that is too small, before any study is read."""
    if not _has_our_recipe(folder):
        check_own_folder(folder, [f"*{SUFFIX}"], "cache")
    image = recipe.image
    most = len(image.slots) * image.slices * image.size**2 + HEADER_BYTES
    needed = sum(_growth(entry_path(folder, uid), image, most) for uid in uids)
    free = free_bytes(folder)
    if needed > free:
        raise OutputError(
            f"{folder}: the cache needs up to {needed / 1e9:.1f} GB more, and the disk has {free / 1e9:.1f} GB free. "
            "Free some space, lower image.size or image.slices, or spread the studies over disks with --shard."
        )
    write_stored_recipe(folder / RECIPE_FILE, recipe)
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_S:
                partial.unlink()


def _has_our_recipe(folder: Path) -> bool:
    """Other programs call files ``cache.json`` too."""
    try:
        read_stored_recipe(folder / RECIPE_FILE)
    except NewerCacheError:
        raise
    except (CacheError, OSError):
        return False
    return True


def _growth(path: Path, image: ImageSettings, most: int) -> int:
    """The most that a study can add to the folder."""
    if not path.exists():
        return most
    with suppress(CacheError):
        if read_entry(path).description.image == image:
            return 0
    return max(0, most - path.stat().st_size)


def leftovers(folder: Path, uids: Collection[str]) -> Iterator[Notice]:
    """Cached studies that are not among ``uids``. They are kept, since they may come from another split."""
    known = {entry_path(folder, uid) for uid in uids}
    for path in entry_files(folder):
        if path not in known:
            yield Notice(Code.LEFTOVER_STUDY, "is in the cache but not in the data, and is kept as it is", str(path))
