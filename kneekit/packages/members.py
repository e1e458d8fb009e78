"""Loading a package's members, each of which must prove that it is the model it was."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kneekit.errors import ModelError, PackageError
from kneekit.models.network import KneeModel
from kneekit.models.parts import prediction_parts
from kneekit.models.registry import BUILD_RULE, PartBuildError
from kneekit.packages.checks import check_member, model_remedy, require_plugins_installed
from kneekit.packages.fingerprint import fingerprints, model_fingerprint
from kneekit.packages.manifest import Member
from kneekit.packages.probe import same_answer


@dataclass(frozen=True)
class LoadedMember:
    member: Member
    model: KneeModel


def load_member(folder: Path, member: Member) -> LoadedMember:
    """On the CPU, after checking the checksum, the preprocessing's fingerprint and the model's.

    This uses no network and runs no code from the package.
    """
    check_member(folder, member)
    return LoadedMember(member, build_model(folder, member, "cpu"))


def build_model(folder: Path, member: Member, device: torch.device | str) -> KneeModel:
    """The model of a member that has passed :func:`check_member`. It must answer its fingerprint on this device."""
    require_plugins_installed(folder, member)
    try:
        has_plugin = any(part.plugin for part in prediction_parts(member.recipe))
    except ModelError as error:
        raise PackageError(f"{folder}: {member.name} does not fit its own recipe here. {error}") from error
    remedy = model_remedy(member)
    try:
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers on
            model = KneeModel(member.recipe, member.findings)
        model.load_state_dict(load_file(folder / member.weights))
    except (ModelError, RuntimeError, SafetensorError) as error:
        if has_plugin and isinstance(error, PartBuildError):  # its options are those that it was trained with
            raise PackageError(
                f"{folder}: {member.name} cannot be loaded. {error.problem} {BUILD_RULE} Mend its code, and rebuild "
                "its wheel for any bundle. You need not train again."
                + ("" if isinstance(error.__cause__, OSError) else f" If it keeps that rule: {remedy}")
            ) from error
        problem = " ".join(str(error).split())[:200]
        raise PackageError(f"{folder}: {member.name} does not fit its own recipe ({problem}). {remedy}") from error
    if changed := _changed_part(model.place(torch.device(device)), member):
        raise PackageError(
            f"{folder}: {changed} does not answer its fingerprint, a fixed test input, as it did when trained. {remedy}"
        )
    return model


def _changed_part(model: KneeModel, member: Member) -> str:
    """What fails its fingerprint, in words; empty if nothing does."""
    answer, of_head = fingerprints(model) if member.head_fingerprint else (model_fingerprint(model), [])
    if member.head_fingerprint and not same_answer(of_head, member.head_fingerprint):
        return f"{member.name}'s head '{member.recipe.model.head}'"
    return "" if same_answer(answer, member.model_fingerprint) else member.name


def tensors_to_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The content of a safetensors file. Writing it is left to us, as the library's files only their owner can read."""
    # Copies, because the format cannot hold tensors that share memory, as some encoders' do.
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    return save(copies, metadata)
