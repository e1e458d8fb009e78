"""A run's state after an epoch, in one safetensors file with JSON in its metadata."""

from dataclasses import dataclass
from pathlib import Path

import torch
import xxhash
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from kneekit.errors import TrainingError
from kneekit.files.atomic import write_bytes
from kneekit.packages.members import tensors_to_bytes
from kneekit.version import __version__

CHECKPOINT_FORMAT = 1


class EpochRecord(BaseModel):
    """A line of the metrics log."""

    epoch: int
    """From 1."""
    loss: float
    holdout_auc: float | None
    """Macro AUC against the label table; None without a holdout, or if no finding has both classes in it."""
    holdout_soft_auc: float | None = None
    """The same without rounding the labels to two classes. A checkpoint of 0.1.0 has none."""
    auc: dict[str, float | None]
    seconds: float
    waiting_share: float
    """Of the epoch's steps, the time spent waiting for a batch."""


class TrainingHistory(BaseModel):
    identity: dict[str, str]
    """A digest of each thing that decides the result: the recipe, the pixels, the targets and so on."""
    epochs: list[EpochRecord] = []
    best_epoch: int = 0


@dataclass(frozen=True)
class Checkpoint:
    history: TrainingHistory
    tensors: dict[str, Tensor]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    history = checkpoint.history.model_dump_json()
    metadata = {
        "format": str(CHECKPOINT_FORMAT),
        "journal": history,
        "xxh3": tensor_checksum(history, checkpoint.tensors),
    }
    write_bytes(path, tensors_to_bytes(checkpoint.tensors, metadata))


def read_checkpoint(path: Path, identity: dict[str, str]) -> Checkpoint | None:
    """The checkpoint at ``path``, if there is one. One from other data or other settings is refused."""
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            if int(metadata["format"]) > CHECKPOINT_FORMAT:
                raise TrainingError(
                    f"{path}: is a checkpoint from a later kneekit than {__version__}. Upgrade kneekit."
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 - not a dict
        if tensor_checksum(metadata["journal"], tensors) != metadata["xxh3"]:
            raise ValueError("it does not match its checksum")
        history = TrainingHistory.model_validate_json(metadata["journal"])
    except (SafetensorError, ValidationError, ValueError, LookupError, TypeError) as error:
        raise TrainingError(
            f"{path}: is damaged ({str(error)[:100]}). Pass --restart to train from the start."
        ) from error
    changed = [name for name, digest in history.identity.items() if identity.get(name) != digest]
    if changed:
        raise TrainingError(
            f"{path}: is an unfinished run with different {' and '.join(changed)}. "
            "Run the earlier command to finish it, or pass --restart to drop it."
        )
    return Checkpoint(history, tensors)


def tensor_checksum(text: str, tensors: dict[str, Tensor]) -> str:
    """Of some tensors, their names, and a text that belongs with them."""
    digest = xxhash.xxh3_128(text.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
