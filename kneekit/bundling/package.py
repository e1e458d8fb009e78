"""Copying a package without what prediction does not need, which is where its UIDs and local paths are."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from kneekit.errors import PackageError
from kneekit.files.atomic import atomic_file
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import widest_mode
from kneekit.packages.calibration import calibration_for, write_calibration
from kneekit.packages.export.files import MemberExport, write_export
from kneekit.packages.manifest import Member, write_members
from kneekit.recipe import built_in_recipes


def copy_for_prediction(
    package: Path, members: Sequence[Member], exports: Mapping[str, MemberExport], target: Path
) -> None:
    """Write the weights, these exports and a manifest to the new folder ``target``. Private weights stay private."""
    copies = [_trimmed(member, number) for number, member in enumerate(members, 1)]
    for member, copy in zip(members, copies, strict=True):
        source, copied = package / member.weights, target / copy.weights
        with source.open("rb") as weights, atomic_file(copied) as file:
            shutil.copyfileobj(weights, file)
        copied.chmod(copied.stat().st_mode & widest_mode([source]))
        if sha256_of(copied) != member.sha256:
            raise PackageError(f"{source}: changed while it was copied. Let training finish, and bundle again.")
        if member.name in exports:
            write_export(target, copy, exports[member.name], widest_mode([source]))
    calibration, _ = calibration_for([package], members)
    if calibration is not None:
        write_calibration(target, calibration)
    write_members(target, copies)


def _trimmed(member: Member, number: int) -> Member:
    """The hashes in ``trained_on`` stay: without them, predictions on training studies would pass as held out."""
    recipe, name = member.recipe, member.name
    if recipe.name not in built_in_recipes():  # a file's name or a path, whose letters are in the member's name too
        recipe, name = recipe.model_copy(update={"name": "custom"}), f"member{number}"
    model = recipe.model.model_copy(update={"weights": ""})
    train = recipe.train.model_copy(update={"group_by": ""})  # a column of the user's table
    recipe = recipe.model_copy(update={"model": model, "train": train})
    # An objective names its label sources, which are files.
    changes = {"name": name, "weights": f"{name}.safetensors", "recipe": recipe, "attachments": {}, "objective": {}}
    return member.model_copy(update=changes)
