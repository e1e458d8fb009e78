"""From a torch model to its two ONNX graphs, which must then answer as it does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.models.bag import Bag, make_bag
from kneekit.models.devices import true_fp32
from kneekit.models.heads import Head
from kneekit.models.network import KneeModel
from kneekit.models.registry import one_line
from kneekit.models.sampling import Window, WindowSampler
from kneekit.packages.export.files import MemberExport, SamplerName
from kneekit.packages.export.graphs import shareable_bytes
from kneekit.packages.export.libraries import quiet_libraries
from kneekit.packages.export.scorer import SAMPLERS, OnnxScorer
from kneekit.packages.manifest import Member
from kneekit.packages.probe import MODEL_TOLERANCE, probe_rows, same_answer

OPSET = 20  # the first with Gelu
_TRACED_WINDOWS = 2  # torch takes a size of 1 for a constant
_CHOOSES_WINDOWS = ("for_prediction", "prediction_rows", "_windows_by_slot", "__init__")


class _OneLook(nn.Module):
    """A head on a single look, which needs no padding. A head's answer to a row never depends on the other rows."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor, images: Tensor, slot: Tensor, position: Tensor) -> tuple[Tensor, ...]:
        present = torch.ones_like(slot, dtype=torch.bool)
        bag = Bag(images, torch.arange(slot.shape[0]), present[None], slot[None], position[None])
        output = self.head(features, bag)
        return tuple(each[0] for each in (output.logits, output.attention, output.cells) if each is not None)


@torch.no_grad()
def trace_member(member: Member, model: KneeModel) -> MemberExport:
    """The fp32 export of a model on the CPU. Raises ``ModelError`` if ONNX cannot hold it faithfully."""
    sampler = _sampler_name(model.eval().sampler)
    bag = make_bag([_trial_row(member, _TRACED_WINDOWS)])
    look = {"features": model.encoder(bag.images), "images": bag.images, "slot": bag.slot[0]}
    encoder = _graph("encoder", model.encoder, {"images": bag.images})
    head = _graph("head", _OneLook(model.head).eval(), look | {"position": bag.position[0]})
    export = MemberExport(sampler, {"encoder": encoder, "head": head})
    try:
        with true_fp32(model.device):
            is_faithful = _answers_alike(member, model, OnnxScorer(member, export))
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ModelError(f"ONNX Runtime cannot run it ({one_line(error)})") from error
    if not is_faithful:
        raise ModelError("its ONNX model gives other answers, as when a part branches on the number of windows")
    return export


def _sampler_name(sampler: WindowSampler) -> SamplerName:
    """A subclass that changes only what training sees counts as its parent."""
    for name, known in SAMPLERS.items():
        if all(getattr(type(sampler), method) is getattr(known, method) for method in _CHOOSES_WINDOWS):
            return name
    raise ModelError("its head chooses the windows with code of its own, which an export cannot hold")


@contextmanager
def _cudnn_as_the_exporter_expects() -> Iterator[None]:
    """torch's exporter reads cuDNN's older TF32 flag, which raises an error once a caller has set the newer ones."""
    cudnn: Any = torch.backends.cudnn
    before = [(each, each.fp32_precision) for each in (cudnn.conv, cudnn.rnn)]
    try:
        _ = cudnn.allow_tf32
        before = []
    except RuntimeError:
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "tf32"
    try:
        yield
    finally:
        for each, precision in before:
            each.fp32_precision = precision


def _graph(part: str, module: nn.Module, inputs: dict[str, Tensor]) -> bytes:
    """The first axis of each input is the windows, and may have any length."""
    try:
        with quiet_libraries(), _cudnn_as_the_exporter_expects():
            program = torch.onnx.export(
                module,
                tuple(inputs.values()),
                input_names=list(inputs),
                dynamic_shapes=[{0: torch.export.Dim.DYNAMIC} for _ in inputs],
                opset_version=OPSET,
                verbose=False,
            )
            assert program is not None
            return shareable_bytes(program.model_proto)
    except Exception as error:  # the exporter raises many kinds, and a plug-in anything
        raise ModelError(f"torch cannot turn its {part} into ONNX ({one_line(error.__cause__ or error)})") from error


def _answers_alike(member: Member, model: KneeModel, scorer: OnnxScorer) -> bool:
    """Tracing follows one path through the code, so the graphs are tried on the fewest and the most windows too."""
    bag = make_bag([_trial_row(member, max(3, scorer.windows_a_pass))])
    features = model.encoder(bag.images)
    pairs: list[tuple[Any, Tensor | None]] = [(scorer.encode(bag.images.numpy()), features)]
    for width in (1, 3, max(map(len, scorer.sampler.for_full_study("sliding")))):
        row = _trial_row(member, width)
        bag, own = make_bag([row]), features[torch.arange(width) % len(features)]
        found, expected = scorer.decide(row, bag.images.numpy(), own.numpy()), model.decide(own, bag)
        pairs += [(found.logits, expected.logits), (found.attention, expected.attention), (found.cells, expected.cells)]
    alike = (same_answer(np.ravel(ours), theirs.flatten().numpy()) for ours, theirs in pairs if theirs is not None)
    return all(alike) and scorer.fingerprint_distance() <= MODEL_TOLERANCE


def _trial_row(member: Member, width: int) -> list[Window]:
    """Windows of the fingerprint's volume, in every slot and at several places."""
    first, slots = probe_rows(member.recipe)[0][0], len(member.recipe.image.view_names)
    starts = len(first.volume) - first.length + 1
    return [first._replace(slot=number % slots, start=number % starts) for number in range(width)]
