"""Copying a package without what prediction does not need, which is where its UIDs and local paths are."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from kneekit.errors import PackageError
from kneekit.models.manifest import Member, file_problems, read_members, write_members

_PLAIN_NAME = re.compile(r"[\w .-]*")


def checked_members(package: Path) -> list[Member]:
    """The members, once the manifest and every member's weights have matched their checksums."""
    members = read_members(package)
    for member in members:
        for problem in file_problems(package, member):
            raise PackageError(f"{problem}. Restore the package from a copy, or train again.")
    return members


def copy_for_prediction(package: Path, members: Sequence[Member], target: Path) -> list[Member]:
    """Write the weights and a new manifest to the new folder ``target``, and return the members as they are there."""
    target.mkdir()
    trimmed = [_trimmed(member, number) for number, member in enumerate(members, 1)]
    for member, copy in zip(members, trimmed, strict=True):
        shutil.copyfile(package / member.weights, target / copy.weights)
    write_members(target, trimmed)
    return checked_members(target)  # training may have replaced a file since it was checked


def _trimmed(member: Member, number: int) -> Member:
    """The hashes in ``trained_on`` stay: without them, predictions on training studies would pass as held out."""
    recipe, name = member.recipe, member.name
    if not _PLAIN_NAME.fullmatch(recipe.name):  # a path, whose letters are in the member's name too
        recipe, name = recipe.model_copy(update={"name": "custom"}), f"member{number}"
    recipe = recipe.model_copy(update={"model": recipe.model.model_copy(update={"weights": ""})})
    # An objective names its label sources, which are files.
    changes = {"name": name, "weights": f"{name}.safetensors", "recipe": recipe, "attachments": {}, "objective": {}}
    return member.model_copy(update=changes)
