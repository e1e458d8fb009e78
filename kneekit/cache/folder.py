"""Making a folder ready to be a cache: it is ours, it has the room, and it says which recipe it follows."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from kneekit.cache.entry import SUFFIX, entry_path, read_entry
from kneekit.cache.recipe_file import RECIPE_FILE, recipe_if_sound, write_stored_recipe
from kneekit.cache.versions import retire
from kneekit.errors import CacheError, OutputError, size_of
from kneekit.files.atomic import PARTIAL_SUFFIX
from kneekit.files.outputs import check_own_folder, free_bytes
from kneekit.notices import Notice
from kneekit.recipe import ImageSettings, Recipe

ABANDONED_AFTER_S = 3600.0  # a younger partial file may belong to another process that writes to this folder
HEADER_BYTES = 8192
SOURCE_BYTES = 128  # a slice's UID and position, in the header
LEAST_STEP_MM = 2.5  # few 2D series are finer, and thin ones are averaged into thicker slabs


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds something and is not a cache, or is the cache of a later release."""
    if recipe_if_sound(folder) is None:
        check_own_folder(folder, [f"*{SUFFIX}*"], "cache")


def check_room(folder: Path, image: ImageSettings, uids: Collection[str]) -> None:
    """Refuse a disk that is too small, before any study is read."""
    most = _most_slices(image) * (image.size**2 + SOURCE_BYTES) + HEADER_BYTES
    needed = sum(_growth(entry_path(folder, uid), image, most) for uid in uids)
    free = free_bytes(folder)
    if needed > free:
        raise OutputError(
            f"{folder}: the cache needs up to {size_of(needed)} more, and the disk has {size_of(free)} free. "
            "Free some space, lower image.size or image.slices, or spread the studies over disks with --shard."
        )


def record_recipe(folder: Path, recipe: Recipe) -> list[Notice]:
    """Write ``cache.json``. One that is damaged may hold the user's edits, and is set aside."""
    path, notices = folder / RECIPE_FILE, []
    if path.exists() and recipe_if_sound(folder) is None:
        detail = "is damaged or edited, and is set aside; without --recipe, only the image settings are recovered"
        notices = retire(path, detail, str(path))
    write_stored_recipe(path, recipe)
    return notices


def remove_abandoned_files(folder: Path) -> None:
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_S:
                partial.unlink()


def _most_slices(image: ImageSettings) -> int:
    in_close_ups = (min(image.slices, int(close_up.depth_mm / LEAST_STEP_MM) + 1) for close_up in image.close_ups)
    return len(image.slots) * image.slices + sum(in_close_ups)


def _growth(path: Path, image: ImageSettings, most: int) -> int:
    """The most that a study can add to the folder."""
    if not path.exists():
        return most
    with suppress(CacheError):
        if read_entry(path).description.image == image:
            return 0
    return max(0, most - path.stat().st_size)
