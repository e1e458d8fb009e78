"""The head ``spatial``: each finding attends to the feature cells of all of a study's windows."""

import numpy as np
import torch
from torch import Tensor, nn

from kneekit.models.bag import Bag
from kneekit.models.heads import Head, HeadSpec, Output
from kneekit.models.sampling import AllWindows, Window

POSITION_WAVES = 4  # along each of the three axes; the finest has a period of half the image or the stack
# A lesion fills a few of thousands of cells, and attention that starts flat takes many epochs to find it. This factor
# on the scores spreads them over a few units from the start.
SHARPNESS = 24.0


class WindowsAsInPrediction(AllWindows):
    """Where prediction reads windows side by side, so does training, from a random start.

    A head that was shown overlapping windows may rest a finding on one cell of a window that prediction skips.
    """

    def training_row(self, slots: list[list[Window]], rng: np.random.Generator) -> list[Window]:
        if self.recipe.predict.groups != "sliding":
            length = self.recipe.model.window
            slots = [windows[rng.integers(min(length, len(windows))) :: length] for windows in slots]
        return super().training_row(slots, rng)


class SpatialHead(Head):
    """Gated attention over cells, each of which knows its slot and where it lies in that slot's volume.

    A finding's logit has two parts. One is read from the cells that it attends to. The other is the smooth maximum of
    the attention's own scores, so that a cell can draw attention only by speaking for the finding. That is what makes
    the attention a map of the evidence.
    """

    sampler = WindowsAsInPrediction
    reads_cells = True

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        features, findings, hidden = spec.features, spec.findings, spec.hidden
        self.project = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, hidden), nn.GELU())
        self.identity = nn.Parameter(0.02 * torch.randn(spec.slots, hidden))
        self.place = nn.Parameter(0.1 * torch.randn(spec.slots, 3 * POSITION_WAVES * hidden))
        self.mix = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU())
        self.gate = nn.Linear(hidden, hidden)
        self.queries = nn.Parameter(torch.randn(findings, hidden) / hidden**0.5)
        self.dropout = nn.Dropout(spec.dropout)
        self.readout = nn.Parameter(torch.randn(findings, hidden) / hidden**0.5 / 2)
        self.bias = nn.Parameter(torch.zeros(findings))

    def forward(self, features: Tensor, bag: Bag) -> Output:
        cells = bag.padded(self.project(features))  # (rows, width, cell rows, cell columns, hidden)
        cells = cells + self._places(bag, cells.shape[2], cells.shape[3])
        tokens = self.mix(cells).flatten(1, 3)  # lets what is seen and where it is seen act together
        present = bag.present[:, :, None, None].expand(cells.shape[:4]).flatten(1)[:, None]
        scores = SHARPNESS * self.queries @ (tokens * torch.sigmoid(self.gate(tokens))).mT
        scores = scores.masked_fill(~present, -torch.inf)
        attention = scores.softmax(-1)
        context = attention @ tokens
        strongest = (scores.logsumexp(-1) - present.sum(-1).log()) / SHARPNESS**0.5
        logits = (self.dropout(context) * self.readout).sum(-1) + strongest + self.bias
        by_cell = attention.unflatten(-1, cells.shape[1:4])
        return Output(logits, by_cell.sum((-2, -1)), context, by_cell)

    def _places(self, bag: Bag, rows: int, columns: int) -> Tensor:
        """An axis means something else in each plane, so every slot has its own mixtures of waves."""
        mixtures = nn.functional.embedding(bag.slot, self.place).unflatten(-1, (3, POSITION_WAVES, -1))
        along = _waves(bag.position[..., None]) @ mixtures[:, :, 0]
        down = _waves((torch.arange(rows, device=bag.slot.device) + 0.5) / rows) @ mixtures[:, :, 1]
        across = _waves((torch.arange(columns, device=bag.slot.device) + 0.5) / columns) @ mixtures[:, :, 2]
        of_window = nn.functional.embedding(bag.slot, self.identity)[:, :, None] + along
        places: Tensor = (of_window + down)[:, :, :, None] + across[:, :, None]
        return places


def _waves(shares: Tensor) -> Tensor:
    """Places from 0 to 1, as cosines along a new last axis."""
    return torch.cos(torch.pi * shares[..., None] * torch.arange(1, POSITION_WAVES + 1, device=shares.device))
