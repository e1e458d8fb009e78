"""Loading a package's members, each of which must prove that it is the model it was."""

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
from kneekit.packages.fingerprint import model_fingerprint, same_answer
from kneekit.packages.manifest import Member, file_problems, read_members


@dataclass(frozen=True)
class LoadedMember:
    member: Member
    model: KneeModel


def load_package(folder: PathLike, device: torch.device | str = "cpu") -> list[LoadedMember]:
    """Every member, checked and ready to predict. This uses no network and runs no code from the package."""
    return [load_member(Path(folder), member, torch.device(device)) for member in read_members(folder)]


def load_member(folder: Path, member: Member, device: torch.device) -> LoadedMember:
    """Check the checksum, then the preprocessing's fingerprint, then the model's."""
    for problem in file_problems(folder, member):
        raise PackageError(f"{problem}. Restore the package from a copy, or train again.")
    remedy = f"Use kneekit {member.kneekit} with the library versions that trained it, or train again."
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
    if not same_answer(model_fingerprint(model.place(device)), member.model_fingerprint):
        raise PackageError(f"{folder}: {member.name} does not answer its fingerprint as it did when trained. {remedy}")
    return LoadedMember(member, model)


def tensors_to_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The content of a safetensors file. Writing it is left to us, as the library's files only their owner can read."""
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata)
