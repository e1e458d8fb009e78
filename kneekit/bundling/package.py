"""Copying a package without what prediction does not need, which is where its UIDs and local paths are."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from kneekit.errors import PackageError
from kneekit.files.atomic import atomic_file
from kneekit.files.checksums import sha256_of
from kneekit.models.manifest import Member, write_members

_PLAIN_NAME = re.compile(r"[\w .-]*")


def copy_for_prediction(package: Path, members: Sequence[Member], target: Path) -> None:
    """Write the weights and a new manifest to the new folder ``target``."""
    copies = [_trimmed(member, number) for number, member in enumerate(members, 1)]
    for member, copy in zip(members, copies, strict=True):
        with (package / member.weights).open("rb") as weights, atomic_file(target / copy.weights) as file:
            shutil.copyfileobj(weights, file)
        if sha256_of(target / copy.weights) != member.sha256:
            raise PackageError(
                f"{package / member.weights}: changed while it was copied. Let training finish, and bundle again."
            )
    write_members(target, copies)


def _trimmed(member: Member, number: int) -> Member:
    """The hashes in ``trained_on`` stay: without them, predictions on training studies would pass as held out."""
    recipe, name = member.recipe, member.name
    if not _PLAIN_NAME.fullmatch(recipe.name):  # a path, whose letters are in the member's name too
        recipe, name = recipe.model_copy(update={"name": "custom"}), f"member{number}"
    recipe = recipe.model_copy(update={"model": recipe.model.model_copy(update={"weights": ""})})
    # An objective names its label sources, which are files.
    changes = {"name": name, "weights": f"{name}.safetensors", "recipe": recipe, "attachments": {}, "objective": {}}
    return member.model_copy(update=changes)
