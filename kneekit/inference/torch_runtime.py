"""Members as torch models. On a GPU their encoders get half-precision weights, where that keeps their answers."""

from copy import deepcopy

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from kneekit.inference.replica import RunningMember
from kneekit.models.devices import compute_dtype
from kneekit.models.network import KneeModel
from kneekit.models.prediction import TorchScorer
from kneekit.models.uploads import VolumeUploads
from kneekit.notices import Code, Notice
from kneekit.packages.checks import StoredMember
from kneekit.packages.fingerprint import model_fingerprint
from kneekit.packages.members import build_model
from kneekit.packages.probe import answer_distance

# Rounding to fp16 moves a fingerprint by about 0.01 at most, and a layer that overflows unnoticed by far more.
HALF_TOLERANCE = 0.05


class TorchLoader:
    """Loads members onto one device, where they share each batch's uploaded volumes."""

    def __init__(self, device: str, precision: str) -> None:
        self._device = torch.device(device)
        self._uploads = VolumeUploads(self._device)
        self._mixed = compute_dtype(self._device, precision)
        # Weights in bf16 keep only eight bits. fp16 keeps eleven, and a study that overflows in it is redone.
        self._half = torch.bfloat16 if precision == "bf16" else torch.float16
        self.notices: list[Notice] = []

    def load(self, stored: StoredMember) -> RunningMember:
        model = build_model(stored.folder, stored.member, self._device)
        if self._mixed == torch.float32:
            scorer = TorchScorer(model, uploads=self._uploads)
        elif (half_copy := _faithful_half_copy(model, self._half, stored.member.model_fingerprint)) is not None:
            scorer = TorchScorer(model, half_copy=half_copy, uploads=self._uploads)
        else:
            detail = "gives other answers with half-precision weights, so it runs in mixed precision, which is slower"
            self.notices.append(Notice(Code.MIXED_PRECISION, detail, stored.name))
            scorer = TorchScorer(model, self._mixed, uploads=self._uploads)
        return RunningMember(stored.renamed, scorer)


def _faithful_half_copy(model: KneeModel, dtype: torch.dtype, fingerprint: list[float]) -> KneeModel | None:
    """Autocast converts between precisions around every normalisation, which such a copy never does."""
    try:
        copy = deepcopy(model).train()  # some backbones cache what they derive from their weights until train()
        for module in copy.encoder.modules():
            if not isinstance(module, _BatchNorm):  # its variances can pass fp16's range, and it takes mixed types
                for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                    tensor.data = tensor.data.to(dtype) if tensor.is_floating_point() else tensor.data
        answer = model_fingerprint(copy)
    except RuntimeError:  # as when the encoder makes fp32 tensors of its own
        return None
    return copy if answer_distance(answer, fingerprint) <= HALF_TOLERANCE else None
