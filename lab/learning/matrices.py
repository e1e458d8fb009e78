"""A learned two-class confusion matrix for each source and finding."""

import math

import torch
from torch import Tensor, nn

from lab.errors import LabError

START_RATE = 0.05  # near the identity, which tells the model which class is which
LOGIT_LIMIT = 12.0  # keeps 1 - rate above 0 in float32


class SourceConfusion(nn.Module):
    """With ``features``, the rates are also a linear function of each study's features, and start out global."""

    def __init__(
        self, sources: int, findings: int, features: int | None = None, *, column_dominant: bool = True
    ) -> None:
        super().__init__()
        self.ceiling = 0.5 if column_dominant else 1.0
        start = math.log(START_RATE / (self.ceiling - START_RATE))
        self.logits = nn.Parameter(torch.full((2, 1, sources, findings), start))
        self.slopes = None if features is None else nn.Parameter(torch.zeros(2, sources, findings, features))

    def forward(self, features: Tensor | None = None) -> Tensor:
        """The false-positive rates, then the false-negative: ``(2, studies, sources, findings)`` in float32.

        ``features`` is ``(studies, features)`` or ``(studies, findings, features)``. Global rates have one "study".
        """
        logits: Tensor = self.logits.float()
        if self.slopes is not None:
            if features is None:
                raise LabError("These matrices are predicted from the input. Pass the studies' features.")
            by_finding = features.float() if features.ndim == 3 else features.float()[:, None]
            # A mean, not a sum: Adam moves every slope at the same pace, however many there are.
            logits = logits + (by_finding[None, :, None] * self.slopes.float()[:, None]).mean(-1)
        return self.ceiling * logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT).sigmoid()
