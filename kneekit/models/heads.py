"""From a study's window features to its logits. Each finding attends for itself, and never to what is absent."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kneekit.models.bag import Bag

POSITION_WAVES = 8  # the finest has a period of a quarter of the stack


class Output(NamedTuple):
    logits: Tensor
    """``(rows, findings)``"""
    attention: Tensor
    """``(rows, findings, width)``, summing to 1 over a row's windows."""
    context: Tensor
    """``(rows, findings, hidden)``: what each finding's logit was read from."""


class SlotHead(nn.Module):
    """Each finding has a query, and weighs the study's slots by their scaled dot product with it."""

    def __init__(self, features: int, findings: int, slots: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, hidden), nn.GELU())
        self.identity = nn.Parameter(0.02 * torch.randn(slots, hidden))
        self.queries = nn.Parameter(0.02 * torch.randn(findings, hidden))
        self.dropout = nn.Dropout(dropout)
        self.readout = nn.Parameter(torch.randn(findings, hidden) / hidden**0.5 / 2)
        self.bias = nn.Parameter(torch.zeros(findings))

    def forward(self, features: Tensor, bag: Bag) -> Output:
        tokens = self.tokens(bag.padded(features), bag)
        attention = self.relevance(tokens).masked_fill(~bag.present[:, None], -torch.inf).softmax(-1)
        context = attention @ tokens
        return Output((self.dropout(context) * self.readout).sum(-1) + self.bias, attention, context)

    def tokens(self, features: Tensor, bag: Bag) -> Tensor:
        """``(rows, width, hidden)``"""
        projected: Tensor = self.project(features)
        return projected + nn.functional.embedding(bag.slot, self.identity)

    def relevance(self, tokens: Tensor) -> Tensor:
        """``(rows, findings, width)``, before the softmax."""
        return self.queries @ tokens.mT * float(tokens.shape[-1] ** -0.5)


class WindowHead(SlotHead):
    """Gated attention (Ilse, Tomczak and Welling, 2018) over all windows, each knowing its slot and its place in it."""

    def __init__(self, features: int, findings: int, slots: int, hidden: int, dropout: float) -> None:
        super().__init__(features, findings, slots, hidden, dropout)
        self.place = nn.Parameter(0.02 * torch.randn(slots, POSITION_WAVES * hidden))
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
