"""The head ``windows``: gated attention over all of a study's windows."""

import torch
from torch import Tensor, nn

from kneekit.models.bag import Bag
from kneekit.models.heads import HeadSpec
from kneekit.models.heads.slots import SlotHead
from kneekit.models.sampling import AllWindows

POSITION_WAVES = 8  # the finest has a period of a quarter of the stack


class WindowHead(SlotHead):
    """Gated attention (Ilse, Tomczak and Welling, 2018) over all windows, each knowing its slot and its place in it."""

    sampler = AllWindows

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__(spec)
        hidden = spec.hidden
        self.place = nn.Parameter(0.02 * torch.randn(spec.slots, POSITION_WAVES * hidden))
        self.mix = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU())
        self.gate = nn.Linear(hidden, 2 * hidden)
        nn.init.normal_(self.queries, std=hidden**-0.5)  # attention that starts flat learns slowly

    def tokens(self, features: Tensor, bag: Bag) -> Tensor:
        # A stack's axis means something else in each plane, so every slot has its own mixture of waves.
        harmonics = torch.arange(1, POSITION_WAVES + 1, device=features.device)
        waves = torch.cos(torch.pi * bag.position[..., None] * harmonics)
        mixtures = nn.functional.embedding(bag.slot, self.place).view(*bag.slot.shape, POSITION_WAVES, -1)
        tokens = super().tokens(features, bag) + (waves[..., None] * mixtures).sum(-2)
        mixed: Tensor = self.mix(tokens)  # lets what is seen and where it is seen act together
        return tokens + mixed

    def relevance(self, tokens: Tensor) -> Tensor:
        content, gate = self.gate(tokens).chunk(2, dim=-1)
        return self.queries @ (torch.tanh(content) * torch.sigmoid(gate)).mT
