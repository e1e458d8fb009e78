"""The head ``slots``: attention over one window of each slot."""

import torch
from torch import Tensor, nn

from kneekit.models.bag import Bag
from kneekit.models.heads import Head, HeadSpec, Output
from kneekit.models.sampling import OneWindowASlot, WindowSampler


class SlotHead(Head):
    """Each finding has a query, and weighs the study's slots by their scaled dot product with it."""

    sampler: type[WindowSampler] = OneWindowASlot

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        features, findings, hidden = spec.features, spec.findings, spec.hidden
        self.project = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, hidden), nn.GELU())
        self.identity = nn.Parameter(0.02 * torch.randn(spec.slots, hidden))
        self.queries = nn.Parameter(0.02 * torch.randn(findings, hidden))
        self.dropout = nn.Dropout(spec.dropout)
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
