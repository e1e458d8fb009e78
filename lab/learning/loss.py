"""The loss of a classifier that is seen only through its sources' confusion matrices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lab.errors import LabError
from lab.health import failure
from lab.learning.consensus import Referee, consensus
from lab.learning.matrices import SourceConfusion
from lab.learning.opinions import Opinions
from lab.learning.scales import ScoreScales
from lab.learning.settings import ConfusionSettings
from lab.learning.vote_fit import fit_votes
from lab.learning.vote_model import LEAST_CHANCE, VoteModel, log_likelihood

MEMORY = 0.95  # of the running means: about the last twenty steps
NOTHING_SEEN = 1e-30


class ConfusionLoss(nn.Module):
    """The loss of a classifier whose labels come from noisy sources, with a learned matrix for each source and finding.

    Call :meth:`start_from` with all the training labels, and give the loss's parameters to the optimiser along with the
    model's. It computes in float32 whatever the autocast state, and never makes the host wait for the device.

    Args:
        sources: How many there are.
        findings: How many there are.
        settings: The likelihood and the penalty; by default, those of :class:`lab.ConfusionSettings`.
        features: The width of the features from which the matrices are predicted for each study. By default, one
            matrix serves all studies.

    Returns:
        A torch module. Calling it gives one loss a study (see :meth:`forward`), and ``rates`` is what it has learned.

    Example:
        >>> loss, labels = lab.ConfusionLoss(sources=3, findings=2), torch.rand(16, 3, 2)
        >>> loss.start_from(labels)
        >>> loss(torch.zeros(16, 2), labels, progress=0.5).mean().backward()
    """

    moments: Tensor
    rate_sums: Tensor
    prior_weight: Tensor

    def __init__(
        self, sources: int, findings: int, *, settings: ConfusionSettings | None = None, features: int | None = None
    ) -> None:
        super().__init__()
        self.settings = settings or ConfusionSettings()
        self.likelihood = self.settings.used_likelihood
        is_consensus, dominant = self.likelihood == "consensus", self.settings.column_dominant
        self.confusion = SourceConfusion(
            2 if is_consensus else 1, sources, findings, features, copying=is_consensus, column_dominant=dominant
        )
        self.referee = Referee(findings) if is_consensus else None
        self.scales = ScoreScales(sources, findings)
        self.register_buffer("prior_weight", torch.zeros(()))  # one cell's share of the prior, once cells are counted
        self.register_buffer("moments", torch.zeros(5, findings))
        self.register_buffer("rate_sums", torch.zeros(2, sources, findings))

    @torch.no_grad()
    def start_from(self, labels: Tensor, *, spoken: Tensor | None = None) -> None:
        """Set the rates to those that best explain how the sources agree and disagree. Call it before training.

        Without it they start at 0.05, and a short run ends before they are learned.

        Args:
            labels: ``(studies, sources, findings)``, for all the training studies, as in :meth:`forward`.
            spoken: Likewise.

        Example:
            >>> lab.ConfusionLoss(sources=3, findings=2).start_from(torch.rand(200, 3, 2))
        """
        self._check_shapes(len(labels), labels=labels, spoken=spoken)
        opinions = Opinions.of(labels.cpu(), None if spoken is None else spoken.cpu())
        if not opinions.spoken.any() or ((opinions.scores < 0) | (opinions.scores > 1)).any():
            raise LabError("The labels must be scores from 0 to 1, with NaN for silence, and not all silent.")
        self.scales.measure(opinions)
        fits, log_odds = fit_votes(self._votes(opinions), opinions.spoken, copying=self.likelihood != "joint")
        if self.referee is not None:
            self.referee.start(log_odds)
            self.confusion.set(fits, fits.own_rates())
        elif self.likelihood == "joint":
            self.confusion.set(fits, fits.rates())
        else:  # halfway between the rivals, and on the scale of the scores, which this likelihood explains uncut
            no, yes = self.scales.no.cpu(), self.scales.yes.cpu()
            rates = torch.stack([no, 1 - yes])[:, None] + (yes - no) * fits.rates().mean(0, keepdim=True)
            self.confusion.set(fits, rates)
        self.prior_weight.fill_(1 / labels[:, 0].numel())

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        *,
        spoken: Tensor | None = None,
        weights: Tensor | None = None,
        annotations: Tensor | None = None,
        annotation_weights: Tensor | None = None,
        features: Tensor | None = None,
        progress: float = 1.0,
    ) -> Tensor:
        """Compute one loss a study.

        Args:
            logits: The model's, ``(studies, findings)``.
            labels: The sources' scores from 0 to 1, ``(studies, sources, findings)``. NaN teaches nothing.
            spoken: Like ``labels``: 0 where a source is silent. Silence is no vote, and does not move the rates.
            weights: Like ``labels``: what each label counts, from 0 to 1, such as its confidence. Where all sources are
                silent, the model learns their scores directly, at these weights. By default an opinion counts 1, and
                silence 0.
            annotations: The truth, ``(studies, findings)``, with NaN where it is not known. The model is trained
                towards it in place of the labels, and it shows how each source errs.
            annotation_weights: Like ``annotations``: what each counts. One that counts 0 is not used.
            features: What the matrices are predicted from, if they are.
            progress: From 0 to 1 over the run. Without it there is no warm-up.

        Returns:
            ``(studies,)``
        """
        self._check_shapes(
            len(logits), logits=logits, labels=labels, spoken=spoken, weights=weights, annotations=annotations
        )
        with torch.autocast("cuda" if logits.is_cuda else "cpu", enabled=False):
            logits, opinions = logits.float(), Opinions.of(labels, spoken, weights)
            targets, target_weights = opinions.of_silence()
            p, anchored = logits.sigmoid(), torch.zeros_like(logits, dtype=torch.bool)
            if annotations is not None:
                counts = (~annotations.isnan()).float() * (1 if annotation_weights is None else annotation_weights)
                anchored = counts > 0
                targets = annotations.float().where(anchored, targets)
                target_weights = counts.float().where(anchored, target_weights)
            losses = F.binary_cross_entropy_with_logits(logits, targets, target_weights, reduction="none")
            belief = targets.where(anchored, p)

            is_warm = progress >= self.settings.warmup
            model: VoteModel = self.confusion(features) if is_warm else self.confusion(features).detached()
            rates = self._believed(model.rates())
            if self.training:
                self._remember(p.detach(), opinions, rates.detach())
            if self.likelihood == "per-source":
                losses = losses + _each_label(rates, belief, opinions)
            else:
                losses = losses + ~anchored * self._of_the_classifier(model.detached(), logits, belief, opinions)
                if is_warm:
                    of_rates = self._of_the_rates(model, belief.detach(), opinions)
                    losses = losses + (of_rates - of_rates.detach())  # it moves the rates, and adds nothing to the sum
            return (losses + self._penalty(rates, opinions)).mean(1)

    def _believed(self, by_explanation: Tensor) -> Tensor:
        """Along the first axis, the explanation that is believed, or else a mean of both."""
        return by_explanation[0] if self.referee is None else self.referee.blend(by_explanation)

    def _votes(self, opinions: Opinions) -> Tensor:
        leaning: Tensor = self.scales(opinions.scores)
        return (leaning > 0.5).float()

    def _of_the_classifier(self, model: VoteModel, logits: Tensor, belief: Tensor, opinions: Opinions) -> Tensor:
        """What the classifier learns from a cell's labels together. The cell counts as much as its surest label."""
        surest, weights = opinions.by_surest()
        if self.referee is None:
            chances = model.log_chances(self.scales(opinions.scores).clamp(0, 1), opinions.spoken)
            return -surest * log_likelihood(weights * chances, logits)[0]
        targets = consensus(model, self.scales, opinions)
        if self.training:
            usual = self.moments[1] / self.moments[0]
            self.referee.weigh(targets, belief.detach() - usual, opinions.spoken.amax(1))
        return F.binary_cross_entropy_with_logits(logits, self._believed(targets), surest, reduction="none")

    def _of_the_rates(self, model: VoteModel, belief: Tensor, opinions: Opinions) -> Tensor:
        """How badly the rates explain the votes, given the annotation or else the classifier's probability."""
        chances = model.log_chances(self._votes(opinions), opinions.spoken)
        explained = log_likelihood(chances, belief.logit()) + log_likelihood(chances.detach(), model.prevalence)
        return -explained.sum(0) - self.prior_weight * self.confusion.overall().log_prior().sum()

    def _penalty(self, rates: Tensor, opinions: Opinions) -> Tensor | float:
        """Only where a source speaks: one that is mostly silent would otherwise be ruled by the penalty."""
        if not self.settings.weight:
            return 0.0
        youden = 1 - rates.sum(0)
        weighted = opinions.weights * (1 + youden if self.settings.used_penalty == "trace" else youden.square())
        return self.settings.weight * (weighted.mean(1) if self.likelihood == "per-source" else weighted.sum(1))

    def _check_shapes(self, studies: int, **tensors: Tensor | None) -> None:
        """A wrong shape would often broadcast, and train on nonsense."""
        sources, findings = self.rate_sums.shape[1:]
        for name, tensor in tensors.items():
            shape = (studies, findings) if name in ("logits", "annotations") else (studies, sources, findings)
            if tensor is not None and tensor.shape != shape:
                raise LabError(f"'{name}' has the shape {tuple(tensor.shape)}. Give {shape}.")

    def _remember(self, p: Tensor, opinions: Opinions, rates: Tensor) -> None:
        votes = (opinions.spoken * (opinions.scores - 0.5)).sum(1)
        self.moments.lerp_(torch.stack([torch.ones_like(p), p, p.square(), votes, p * votes]).mean(1), 1 - MEMORY)
        self.rate_sums.lerp_(rates.mean(1), 1 - MEMORY)

    @property
    def rates(self) -> Tensor:
        """``(sources, findings, 2)``: false-positive, false-negative. If predicted, their mean over recent studies."""
        if self.confusion.slopes is None:
            current = self._believed(self.confusion.overall().rates()).detach()[:, 0]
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


def _each_label(rates: Tensor, p: Tensor, opinions: Opinions) -> Tensor:
    """The paper's loss: the mean cross-entropy between each source's score and what its matrix makes of ``p``."""
    fpr, fnr = rates
    says_yes = (fpr + (1 - fpr - fnr) * p[:, None]).clamp(LEAST_CHANCE, 1 - LEAST_CHANCE)
    explained = opinions.scores * says_yes.log() + (1 - opinions.scores) * torch.log1p(-says_yes)
    return torch.mean(-opinions.weights * explained, 1)
