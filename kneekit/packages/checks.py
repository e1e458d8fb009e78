"""The checks on a member that need no torch, and that every runtime shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kneekit.errors import PackageError
from kneekit.files.atomic import PathLike
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.models.registry import part_names
from kneekit.packages.manifest import Member, file_problems, read_members


@dataclass(frozen=True)
class StoredMember:
    folder: Path
    member: Member
    """As its package lists it."""
    name: str
    """Its name among several packages' members: one whose own is taken gets its package's number after it."""

    @property
    def renamed(self) -> Member:
        return self.member.model_copy(update={"name": self.name})


def checked_members(folders: Sequence[PathLike]) -> list[StoredMember]:
    """The members of all these packages, each once, after :func:`check_member`."""
    if not folders:
        raise PackageError("No package was given. Name at least one.")
    found: dict[str, StoredMember] = {}
    for number, folder in enumerate(folders, 1):
        for member in read_members(folder):
            if all(member != earlier.member for earlier in found.values()):
                check_member(Path(folder), member)
                name = f"{member.name}.{number}" if member.name in found else member.name
                found[name] = StoredMember(Path(folder), member, name)
    return list(found.values())


def check_member(folder: Path, member: Member) -> None:
    """Check the weights' checksum, and then the preprocessing's fingerprint."""
    for problem in file_problems(folder, member):
        raise PackageError(f"{problem}. Restore the package from a copy, or train again.")
    if not member.pixel_fingerprint.matches(pixel_fingerprint(member.recipe.image)):
        raise PackageError(
            f"{folder}: {member.name} was trained on other pixels than this installation's preprocessing makes. "
            + version_remedy(member)
        )


def require_plugins_installed(folder: Path, member: Member) -> None:
    """For torch. Only training needs a member's augmentations."""
    needed = [plugin for plugin in member.plugins if plugin.kind != "augmentation"]
    missing = [plugin for plugin in needed if plugin.name not in part_names(plugin.kind)]
    if missing:
        named = " and ".join(f"the {plugin.kind} '{plugin.name}', from {plugin.source}" for plugin in missing)
        remedy = (
            "Install that, if you trust it"
            if missing[0].distribution
            else "Install it as a plug-in under that name, as docs/how-to/your-model.md shows. In Python, you can make "
            "the same call first instead"
        )
        raise PackageError(f"{folder}: {member.name} needs {named}. {remedy}.")


def version_remedy(member: Member) -> str:
    return f"Use kneekit {member.kneekit} with the library versions that trained it, or train again."


def model_remedy(member: Member) -> str:
    """For a model that is not what it was. A plug-in's version need not change when its code does."""
    sources = dict.fromkeys(plugin.source for plugin in member.plugins if plugin.kind != "augmentation")
    if not sources:
        return version_remedy(member)
    return (
        f"The code from {' or '.join(sources)} may have changed since, even if no version has. Restore the code that "
        f"trained it, and rebuild its wheel for any bundle. If the code is the same: {version_remedy(member)}"
    )
