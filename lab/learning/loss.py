"""The loss of a classifier that is seen only through its sources' confusion matrices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kneekit.findings import POSITIVE_ABOVE
from lab.errors import LabError
from lab.health import failure
from lab.learning.matrices import SourceConfusion
from lab.learning.settings import ConfusionSettings

MEMORY = 0.95  # of the running means: about the last twenty steps
NOTHING_SEEN = 1e-30


class ConfusionLoss(nn.Module):
    """The loss of a classifier whose labels come from noisy sources, with a learned matrix for each source and finding.

    Give its parameters to the optimiser along with the model's. It computes in float32 whatever the autocast state,
    and never makes the host wait for the device.

    Args:
        sources: How many there are.
        findings: How many there are.
        settings: The penalty and the likelihood; by default, those of :class:`lab.ConfusionSettings`.
        features: The width of the features from which the matrices are predicted for each study. By default, one
            matrix serves all studies.

    Returns:
        A torch module. Calling it gives one loss a study (see :meth:`forward`), and ``rates`` is what it has learned.

    Example:
        >>> loss = lab.ConfusionLoss(sources=3, findings=2)
        >>> loss(torch.zeros(16, 2), torch.rand(16, 3, 2), progress=0.5).mean().backward()
    """

    moments: Tensor
    rate_sums: Tensor

    def __init__(
        self, sources: int, findings: int, *, settings: ConfusionSettings | None = None, features: int | None = None
    ) -> None:
        super().__init__()
        self.settings = settings or ConfusionSettings()
        self.confusion = SourceConfusion(sources, findings, features, column_dominant=self.settings.column_dominant)
        self.register_buffer("moments", torch.zeros(5, findings))
        self.register_buffer("rate_sums", torch.zeros(2, sources, findings))

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        *,
        spoken: Tensor | None = None,
        annotations: Tensor | None = None,
        annotation_weights: Tensor | None = None,
        features: Tensor | None = None,
        progress: float = 1.0,
    ) -> Tensor:
        """One loss a study, from the model's ``(studies, findings)`` logits.

        ``labels`` and ``spoken`` are ``(studies, sources, findings)``: a label above 0.5 is positive, and is left
        out where it is NaN or ``spoken`` is 0. An annotation that is not NaN, and has a weight above 0, is an anchor:
        the model is trained towards it, and the sources are explained by it in place of the model. ``progress`` runs
        from 0 to 1 over the run; without it there is no warm-up.
        """
        self._check_shapes(logits, labels, spoken, annotations)
        logits, said_yes = logits.float(), (labels > POSITIVE_ABOVE).float()
        spoken = (~labels.isnan()).float() * (1 if spoken is None else spoken.float())
        rates = self.confusion(features)
        if progress < self.settings.warmup:
            rates = rates.detach()
        if self.training:
            self._remember(logits.detach().sigmoid(), (spoken * (said_yes - 0.5)).sum(1), rates.detach())
        fpr, fnr = rates
        youden = 1 - fpr - fnr
        anchored, truth, losses = torch.zeros_like(logits), torch.zeros_like(logits), torch.zeros_like(logits)
        if annotations is not None:
            weights = (~annotations.isnan()).float() * (1 if annotation_weights is None else annotation_weights)
            anchored, truth = (weights > 0).float(), annotations.float().nan_to_num()
            losses = F.binary_cross_entropy_with_logits(logits, truth, weights.float(), reduction="none")

        if self.settings.joint:
            yes, no = spoken * said_yes, spoken * (1 - said_yes)
            absent = (yes * fpr.log() + no * torch.log1p(-fpr)).sum(1)
            present = (no * fnr.log() + yes * torch.log1p(-fnr)).sum(1)
            free = torch.logaddexp(F.logsigmoid(-logits) + absent, F.logsigmoid(logits) + present)
            explained = torch.lerp(free, torch.lerp(absent, present, truth), anchored)
        else:
            p = torch.lerp(logits.sigmoid(), truth, anchored)
            writes_yes = fpr + youden * p[:, None]
            explained = (spoken * (writes_yes - (1 - said_yes)).abs().log()).sum(1)
        if self.settings.weight:
            # Only where a source speaks: one that is mostly silent would otherwise be ruled by the penalty.
            penalty = 1 + youden if self.settings.penalty == "trace" else youden.square()
            explained = explained - self.settings.weight * (spoken * penalty).sum(1)
        return (losses - explained / labels.shape[1]).mean(1)

    def _check_shapes(self, logits: Tensor, labels: Tensor, spoken: Tensor | None, annotations: Tensor | None) -> None:
        """A wrong shape would often broadcast, and train on nonsense."""
        studies, (sources, findings) = len(logits), self.rate_sums.shape[1:]
        for name, tensor, shape in (
            ("logits", logits, (studies, findings)),
            ("labels", labels, (studies, sources, findings)),
            ("spoken", spoken, (studies, sources, findings)),
            ("annotations", annotations, (studies, findings)),
        ):
            if tensor is not None and tensor.shape != shape:
                raise LabError(f"'{name}' has the shape {tuple(tensor.shape)}. Give {shape}.")

    def _remember(self, p: Tensor, votes: Tensor, rates: Tensor) -> None:
        self.moments.lerp_(torch.stack([torch.ones_like(p), p, p.square(), votes, p * votes]).mean(1), 1 - MEMORY)
        self.rate_sums.lerp_(rates.mean(1), 1 - MEMORY)

    @property
    def rates(self) -> Tensor:
        """``(sources, findings, 2)``: false-positive, false-negative. If predicted, their mean over recent studies."""
        if self.confusion.slopes is None:
            current: Tensor = self.confusion().detach()[:, 0]
        else:
            current = self.rate_sums / self.moments[0].clamp_min(NOTHING_SEEN)
        return current.permute(1, 2, 0)

    def behaviour(self) -> dict[str, list[float]]:
        """By finding, over recent studies: the ``spread`` and ``agreement`` that :func:`lab.health.failure` takes."""
        p, square, votes, product = self.moments[1:] / self.moments[0].clamp_min(NOTHING_SEEN)
        return {"spread": (square - p * p).clamp_min(0).sqrt().tolist(), "agreement": (product - p * votes).tolist()}

    def failures(self) -> list[str | None]:
        """For each finding: ``swapped``, ``collapsed`` or None. It waits for the device, so call it after training."""
        rates, seen = self.rates.double().cpu().numpy().swapaxes(0, 1), self.behaviour()
        return list(map(failure, rates, seen["spread"], seen["agreement"]))
