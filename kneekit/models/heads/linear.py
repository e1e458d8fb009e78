"""The head ``linear``, for few studies: a linear model of the features' means in regions of each slot."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.models.bag import Bag
from kneekit.models.heads import Head, HeadSpec, Output
from kneekit.models.heads.ridge import solve_ridge
from kneekit.models.sampling import PredictionWindows

REGION_SPREAD = 0.45  # of a region's width: regions overlap, so that a lesion near a border counts on both sides
MAX_PARTS = 8  # along any axis
OUTLIER = 10.0  # in spreads from the mean; a feature counts for no more, however unusual the image
STEP_SIZE = 0.1  # the solution is good already, so the epochs move it ten times more slowly than other heads' weights
MAX_SOLVED_STUDIES, MAX_SOLVED_BYTES = 2000, 2**31  # the solution holds the studies' regions, and tables of all pairs
_ABSENT = -1e4  # before a softmax. It is finite, so that an absent slot has means too, which then count for nothing


class LinearHead(Head):
    """Each slot is cut into ``depth`` parts along its stack, and ``grid`` by ``grid`` across its slices.

    A finding's logit is a weighted sum of all these regions' standardised features. :meth:`solve` finds the weights
    before the first epoch, so they hardly depend on the number of epochs or on the learning rate.
    """

    sampler = PredictionWindows
    reads_cells, needs_cells = True, False
    centre: Tensor
    inverse_spread: Tensor
    scale: Tensor

    def __init__(self, spec: HeadSpec, depth: int = 4, grid: int = 3) -> None:
        super().__init__()
        for name, value in (("depth", depth), ("grid", grid)):
            if type(value) is not int or not 1 <= value <= MAX_PARTS:
                raise ModelError(f"model.head_options.{name} is {value!r}. Give a whole number from 1 to {MAX_PARTS}.")
        self.slots, self.depth, self.grid = spec.slots, depth, grid
        regions = spec.slots * depth * grid**2
        self.register_buffer("centre", torch.zeros(regions, spec.features))
        self.register_buffer("inverse_spread", torch.zeros(regions, spec.features))
        # A region's weights are `scale * weight`, so that a step changes each in proportion to its region's relevance.
        self.register_buffer("scale", torch.zeros(regions, spec.findings))
        self.weight = nn.Parameter(torch.zeros(regions, spec.features, spec.findings))
        self.bias = nn.Parameter(torch.zeros(spec.findings))

    def forward(self, features: Tensor, bag: Bag) -> Output:
        cells = features if features.ndim == 4 else features[:, None, None]
        along, across, is_present = self._shares(cells, bag)
        evidence = self._evidence(self._standardise(self._means(cells, bag, along, across)))
        evidence = evidence * is_present[:, None]  # an absent slot counts as an average one
        # A finding's attention goes to the regions that speak for it, and is spread as they were gathered.
        by_region = evidence.masked_fill(~is_present[:, None], _ABSENT).softmax(-1).unflatten(-1, (-1, len(across)))
        by_cell = along.mT[:, None] @ by_region @ across
        maps = by_cell.unflatten(-1, cells.shape[1:3]) if features.ndim == 4 else None
        return Output(evidence.sum(-1) + self.bias, by_cell.sum(-1), evidence, maps)

    def _shares(self, cells: Tensor, bag: Bag) -> tuple[Tensor, Tensor, Tensor]:
        """What each window and each cell counts in the regions, and which regions each row has.

        The shapes are ``(rows, slots * depth, width)``, ``(grid * grid, cells)`` and ``(rows, regions)``.
        """
        device = cells.device
        in_slot = (bag.slot[:, None] == torch.arange(self.slots, device=device)[:, None]) & bag.present[:, None]
        along = _nearness(bag.position, self.depth)[:, None].masked_fill(~in_slot[:, :, None], _ABSENT).softmax(-1)
        places = ((torch.arange(count, device=device) + 0.5) / count for count in cells.shape[1:3])
        down, right = (_nearness(own, self.grid).softmax(-1) for own in places)
        across = (down[:, None, :, None] * right[None, :, None, :]).reshape(self.grid**2, -1)
        is_present = in_slot.any(-1, keepdim=True).expand(-1, -1, self.depth * self.grid**2).flatten(1)
        return along.flatten(1, 2), across, is_present

    def _means(self, cells: Tensor, bag: Bag, along: Tensor, across: Tensor) -> Tensor:
        """``(rows, regions, features)``"""
        by_cell = cells.flatten(1, 2)
        if by_cell.shape[1] > len(across):  # the two steps give the same in either order; the fewer numbers, the faster
            means = along @ bag.padded(across @ by_cell).flatten(2)
        else:
            means = across @ (along @ bag.padded(by_cell).flatten(2)).unflatten(-1, by_cell.shape[1:])
        return means.reshape(-1, *self.centre.shape)

    def _standardise(self, means: Tensor) -> Tensor:
        """In place."""
        return means.sub_(self.centre).mul_(self.inverse_spread).clamp_(-OUTLIER, OUTLIER)

    def _evidence(self, standardised: Tensor) -> Tensor:
        """``(rows, findings, regions)``: what each region adds to each logit."""
        return (standardised.transpose(0, 1) @ self.weight * self.scale[:, None]).permute(1, 2, 0)

    def most_studies(self) -> int:
        """How many :meth:`solve` can hold. Of more, it takes that many, evenly spread."""
        return min(MAX_SOLVED_STUDIES, max(2, MAX_SOLVED_BYTES // self.centre.nbytes))

    @torch.no_grad()
    def solve(self, encoded: Callable[[int], tuple[Tensor, Bag]], scores: Tensor, weights: Tensor) -> None:
        """What the head has learned from other studies, as after ``--init``, is its starting point."""
        count = min(len(scores), self.most_studies())
        rows = np.linspace(0, len(scores) - 1, count).round().astype(int).tolist()
        regions = self.centre.new_empty(count, *self.centre.shape)
        is_present = self.centre.new_empty(regions.shape[:2], dtype=torch.bool)
        for place, row in enumerate(rows):
            features, bag = encoded(row)
            cells = features if features.ndim == 4 else features[:, None, None]
            along, across, is_present[place : place + 1] = self._shares(cells, bag)
            regions[place : place + 1] = self._means(cells, bag, along, across)
        self._measure(regions, is_present)
        for study, own in zip(regions, is_present, strict=True):
            self._standardise(study).mul_(own[:, None])
        earlier = self._evidence(regions).sum(-1)
        found = solve_ridge(regions.cpu(), earlier.cpu(), scores[rows], weights[rows])
        earlier_share, change, bias = (tensor.to(self.bias) for tensor in found)
        solved = earlier_share * self.weight * self.scale[:, None] + change
        self.scale.copy_(STEP_SIZE * solved.square().mean(1).sqrt())
        self.weight.copy_(solved / self.scale.where(self.scale > 0, 1)[:, None])
        self.bias.copy_(bias)

    def _measure(self, regions: Tensor, is_present: Tensor) -> None:
        """Set the centre and the spread of each region that has none yet.

        A region's mean variance is added to each feature's, or one that is nearly always 0 would be mostly noise.
        """
        for region in range(len(self.centre)):
            seen = regions[is_present[:, region], region]
            if len(seen) > 1 and not self.inverse_spread[region].any() and (seen != seen[0]).any():
                variance, self.centre[region] = torch.var_mean(seen, 0, correction=0)
                self.inverse_spread[region] = (variance + variance.mean()).rsqrt()


def _nearness(places: Tensor, parts: int) -> Tensor:
    """``(..., parts, places)``, before a softmax: how near places from 0 to 1 are to the middles of equal parts."""
    middles = torch.arange(parts, device=places.device)[:, None] + 0.5
    return -(((places[..., None, :] * parts - middles) / REGION_SPREAD) ** 2) / 2
