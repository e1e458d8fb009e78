"""Loading a package's members, each of which must prove that it is the model it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kneekit.errors import ModelError, PackageError
from kneekit.files.atomic import PathLike
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.models.network import KneeModel
from kneekit.models.parts import prediction_parts
from kneekit.models.registry import part_names
from kneekit.packages.fingerprint import model_fingerprint, same_answer
from kneekit.packages.manifest import Member, file_problems, read_members


@dataclass(frozen=True)
class LoadedMember:
    member: Member
    model: KneeModel


def load_package(folder: PathLike, device: torch.device | str = "cpu") -> list[LoadedMember]:
    """Every member, checked and ready to predict. This uses no network and runs no code from the package."""
    return [load_member(Path(folder), member, device) for member in read_members(folder)]


def load_packages(folders: Sequence[PathLike], device: torch.device | str = "cpu") -> list[LoadedMember]:
    """The members of all these, each once. One whose name is taken gets its package's number after it."""
    if not folders:
        raise PackageError("No package was given. Name at least one.")
    loaded: dict[str, LoadedMember] = {}
    for number, folder in enumerate(folders, 1):
        for member in read_members(folder):
            namesake = loaded.get(member.name)
            if namesake is None or namesake.member != member:
                name = member.name if namesake is None else f"{member.name}.{number}"
                model = load_member(Path(folder), member, device).model
                loaded[name] = LoadedMember(member.model_copy(update={"name": name}), model)
    return list(loaded.values())


def load_member(folder: Path, member: Member, device: torch.device | str = "cpu") -> LoadedMember:
    """Check the checksum, then the preprocessing's fingerprint, then the model's."""
    for problem in file_problems(folder, member):
        raise PackageError(f"{problem}. Restore the package from a copy, or train again.")
    _require_parts(folder, member)
    made_with = "".join(dict.fromkeys(f" and {plugin.source}" for plugin in member.plugins if plugin.distribution))
    remedy = f"Use kneekit {member.kneekit}{made_with} with the library versions that trained it, or train again."
    if not member.pixel_fingerprint.matches(pixel_fingerprint(member.recipe.image)):
        raise PackageError(
            f"{folder}: {member.name} was trained on other pixels than this preprocessing makes. {remedy}"
        )
    try:
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers on
            model = KneeModel(member.recipe, member.findings)
        model.load_state_dict(load_file(folder / member.weights))
    except (ModelError, RuntimeError, SafetensorError) as error:
        problem = " ".join(str(error).split())[:200]
        raise PackageError(f"{folder}: {member.name} does not fit its own recipe ({problem}). {remedy}") from error
    if not same_answer(model_fingerprint(model.place(torch.device(device))), member.model_fingerprint):
        raise PackageError(f"{folder}: {member.name} does not answer its fingerprint as it did when trained. {remedy}")
    return LoadedMember(member, model)


def _require_parts(folder: Path, member: Member) -> None:
    """Only training needs a member's augmentations."""
    needed = [plugin for plugin in member.plugins if plugin.kind != "augmentation"]
    missing = [plugin for plugin in needed if plugin.name not in part_names(plugin.kind)]
    if missing:
        named = " and ".join(f"the {plugin.kind} '{plugin.name}', from {plugin.source}" for plugin in missing)
        remedy = "Install that, if you trust it" if missing[0].distribution else "Make the same call first"
        raise PackageError(f"{folder}: {member.name} needs {named}. {remedy}.")
    try:
        prediction_parts(member.recipe)
    except ModelError as error:
        raise PackageError(f"{folder}: {member.name} does not fit its own recipe here. {error}") from error


def tensors_to_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The content of a safetensors file. Writing it is left to us, as the library's files only their owner can read."""
    # Copies, because the format cannot hold tensors that share memory, as some encoders' do.
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    return save(copies, metadata)
