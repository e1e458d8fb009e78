"""A learned two-class confusion matrix for each source and finding."""

import torch
from torch import Tensor, nn

from lab.errors import LabError
from lab.learning.vote_model import START_PREVALENCE, VoteModel, logits_of, start_copying

START_RATE = 0.05  # near the identity, which tells the model which class is which


class SourceConfusion(nn.Module):
    """The parameters of a :class:`VoteModel` with one leading axis, which holds several explanations of the votes.

    With ``copying``, sources may share errors. With ``features``, the rates are also a linear function of each study's
    features, and start out the same for all studies.
    """

    trusted: Tensor

    def __init__(
        self,
        explanations: int,
        sources: int,
        findings: int,
        features: int | None,
        *,
        copying: bool,
        column_dominant: bool,
    ) -> None:
        super().__init__()
        self.column_dominant = column_dominant
        rates = torch.full((explanations, 2, 1, sources, findings), START_RATE)
        self.logits = nn.Parameter(logits_of(rates, column_dominant))
        self.copying = nn.Parameter(start_copying(sources).repeat(explanations, 1, 1)) if copying else None
        self.prevalence = nn.Parameter(torch.full((explanations, 1, findings), START_PREVALENCE))
        self.slopes = None if features is None else nn.Parameter(torch.zeros(2, sources, findings, features))
        self.register_buffer("trusted", torch.zeros(explanations, 1, 1, sources, 1))

    def forward(self, features: Tensor | None = None) -> VoteModel:
        """In float32. ``features`` is ``(studies, features)`` or ``(studies, findings, features)``."""
        if self.slopes is None:
            return self.overall()
        if features is None:
            raise LabError("These matrices are predicted from the input. Pass the studies' features.")
        by_finding = features.float() if features.ndim == 3 else features.float()[:, None]
        # A mean, not a sum: Adam moves every slope at the same pace, however many there are.
        return self._model(self.logits + (by_finding[None, :, None] * self.slopes.float()[:, None]).mean(-1))

    def overall(self) -> VoteModel:
        """Without what is predicted for single studies."""
        return self._model(self.logits)

    def _model(self, logits: Tensor) -> VoteModel:
        copying = None if self.copying is None else self.copying.float()
        return VoteModel(logits.float(), copying, self.prevalence.float(), self.trusted.float(), self.column_dominant)

    @torch.no_grad()
    def set(self, fits: VoteModel, own_rates: Tensor) -> None:
        """Take over as many ``fits`` as there are explanations, but with these rates."""
        count = len(self.logits)
        self.logits.copy_(logits_of(own_rates[:count].double(), self.column_dominant))
        self.prevalence.copy_(fits.prevalence[:count])
        self.trusted.copy_(fits.trusted[:count])
        if self.copying is not None and fits.copying is not None:
            self.copying.copy_(fits.copying)
