"""Telling whether a plug-in's encoder loads weights where it should only be built, as when a package is loaded."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from kneekit.models.encoders import EncoderSpec
from kneekit.models.registry import ModelPart
from kneekit.notices import Code, Notice


def own_weights_notices(part: ModelPart, spec: EncoderSpec, options: Mapping[str, object]) -> list[Notice]:
    """Build the encoder with two seeds. If most of its weights come out the same, they were read from somewhere.

    That is no ground for a refusal: they may come from the plug-in's own wheel, or from a seed of its own.
    """

    def drawn_with(seed: int) -> list[Tensor]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            encoder: nn.Module = part.build(spec, options)
        return [own for own in encoder.parameters() if not nn.parameter.is_lazy(own) and own.ndim > 1]

    pairs = zip(drawn_with(0), drawn_with(1), strict=False)
    varied = [(first, second) for first, second in pairs if first.any()]  # some layers always start at zero
    same = sum(first.numel() for first, second in varied if torch.equal(first, second))
    if 2 * same <= sum(first.numel() for first, _ in varied):
        return []
    detail = (
        "seems to load weights although spec.pretrained is false; if they come from the network, or from a file that "
        "Kaggle lacks, the notebook will fail"
    )
    return [Notice(Code.OWN_WEIGHTS, detail, part.name)]
