"""A head whose source the tests edit, as its author might."""

import torch

import kneekit

SOURCE = """\
import torch
from torch import nn
from kneekit import Head, Output

class Pool(Head):
    def __init__(self, spec):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(spec.features), nn.Linear(spec.features, spec.hidden))
        self.score = nn.Linear(spec.hidden, spec.findings)
        self.readout = nn.Parameter(torch.randn(spec.hidden) / spec.hidden)
        self.bias = nn.Parameter(torch.zeros(spec.findings))

    def forward(self, features, bag):
        tokens = self.project(bag.padded(features))
        scores = self.score(tokens.tanh()).mT
        attention = scores.masked_fill(~bag.present[:, None], -torch.inf).softmax(-1)
        context = attention @ tokens
        logits = context @ self.readout + self.bias
        return Output(logits, attention, context)
"""


def register_pool(edits=None):
    source, module = SOURCE, {"__name__": "pool"}
    for old, new in (edits or {}).items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    exec(compile(source, "pool.py", "exec"), module)
    kneekit.register_head("pool", module["Pool"])


@torch.no_grad()
def stir(head):
    """A head that starts at 0 gives every study the same answer, which would pass any test."""
    for tensor in head.state_dict().values():
        if tensor.is_floating_point() and not tensor.any():
            tensor.uniform_(0, 0.3)
