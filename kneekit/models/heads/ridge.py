"""Ridge regression in which each finding has its own penalty for each region, chosen from the training studies.

A finding shows in a few regions, and with few studies the noise of all the others would drown it. So each region's
weights get a Gaussian prior whose variance, the region's *relevance*, is raised or lowered towards what makes the
labels most likely (automatic relevance determination, by MacKay's updates). There are far more features than studies,
so all the work is done on *kernels*: tables of how alike two studies are in a region.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from torch import Tensor

UPDATES = 10  # of the relevances. Many more would leave only the regions that fit these very studies best.
LEAST_NOISE = 0.02  # of the labels' variance; it keeps the equations well conditioned
MAX_KERNEL_BYTES = 2**28  # the relevances come from as many studies as have kernels of this size
CALIBRATION_FOLDS = 4
SLOPES = (0.5, 30.0)  # of a logit against the regression's answer. The lower keeps the order of a weak finding.
_TINY = 1e-12


class Solution(NamedTuple):
    """A logit is ``earlier_share`` times the earlier one, plus the regions times ``weights``, plus ``bias``."""

    earlier_share: Tensor
    weights: Tensor
    """``(regions, features, findings)``"""
    bias: Tensor


class _Prior(NamedTuple):
    relevance: Tensor
    """``(findings, regions)``"""
    noise: Tensor
    """``(findings,)``: the variance of a label with the weight 1."""


def solve_ridge(regions: Tensor, earlier: Tensor, scores: Tensor, weights: Tensor) -> Solution:
    """Fit what earlier logits leave unexplained.

    Args:
        regions: ``(studies, regions, features)``, standardised.
        earlier: ``(studies, findings)``: the logits so far, without their bias. They are 0 if there are none.
        scores: Likewise, the labels, from 0 to 1.
        weights: Likewise, what each label counts. One with the weight 0 has no effect.
    """
    earlier, scores, weights = (tensor.T.double() for tensor in (earlier, scores, weights))
    _, residuals = _calibrated(earlier, torch.zeros_like(earlier), scores, weights)
    studies, count, features = regions.shape
    some = torch.linspace(0, studies - 1, min(studies, int((MAX_KERNEL_BYTES / 4 / count) ** 0.5))).round().long()
    kernels = torch.empty(count, len(some), len(some))
    for region in range(count):
        kernels[region] = _kernel(regions[some, region])
    prior = _estimate_prior(kernels, residuals[:, some], weights[:, some])
    unseen = _out_of_fold(kernels, residuals[:, some], weights[:, some])
    (earlier_share, slope, bias), _ = _calibrated(earlier[:, some], unseen, scores[:, some], weights[:, some])

    combined = torch.zeros(len(scores), studies, studies)
    for region in range(count):
        combined.addcmul_(prior.relevance[:, region, None, None].float(), _kernel(regions[:, region]))
    coefficients = torch.stack(list(map(_coefficients, combined, prior.noise, residuals, weights)))
    solved = ((slope[:, None] * coefficients).float() @ regions.flatten(1)).view(-1, count, features)
    return Solution(earlier_share, (solved * prior.relevance[..., None] / features).permute(1, 2, 0), bias)


def _kernel(region: Tensor) -> Tensor:
    return region @ region.T / region.shape[1]


def _combined(relevance: Tensor, kernels: Tensor) -> Tensor:
    """``(findings, studies, studies)``"""
    combined: Tensor = torch.tensordot(relevance.float(), kernels, 1)
    return combined.double()


def _covariance(kernel: Tensor, noise: Tensor, weights: Tensor) -> Tensor:
    """Of labels that are multiplied by the roots of their weights, which gives them all the same noise."""
    roots = weights.sqrt()
    return kernel * roots[..., None] * roots[..., None, :] + noise[..., None, None] * torch.eye(kernel.shape[-1])


def _coefficients(kernel: Tensor, noise: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """One finding's dual coefficients, one a training study. An answer is their sum, each weighted by the kernel."""
    roots = weights.sqrt()
    coefficients: Tensor = roots * torch.linalg.solve(_covariance(kernel, noise, weights), roots * labels)
    return coefficients


def _estimate_prior(kernels: Tensor, labels: Tensor, weights: Tensor) -> _Prior:
    """``labels`` and ``weights`` are ``(findings, studies)``. The scale is that of labels with the variance 1."""
    roots, flat, known = weights.sqrt(), kernels.flatten(1), weights > 0
    labels = roots * labels
    labels = labels / (labels.square().sum(1, keepdim=True) / known.sum(1, keepdim=True).clamp(min=1) + _TINY).sqrt()
    relevance = labels.new_full((len(labels), len(kernels)), 0.5 / len(kernels))
    noise = labels.new_full((len(labels),), 0.5)
    for _ in range(UPDATES):
        inverse = torch.cholesky_inverse(
            torch.linalg.cholesky(_covariance(_combined(relevance, kernels), noise, weights))
        )
        coefficients = (inverse @ labels[..., None])[..., 0]
        # Each variance is multiplied by how much of the labels its part explains, over how much it would by chance.
        by_pair = (coefficients[..., None] * coefficients[:, None], inverse)
        explained, by_chance = (
            (own * roots[..., None] * roots[:, None]).flatten(1).float() @ flat.T for own in by_pair
        )
        relevance = relevance * explained.clamp(min=0) / by_chance.clamp(min=_TINY)
        noise_by_chance = (inverse.diagonal(dim1=1, dim2=2) * known).sum(1).clamp(min=_TINY)
        noise = (noise * coefficients.square().sum(1) / noise_by_chance).clamp(min=LEAST_NOISE)
    return _Prior(relevance, noise)


def _out_of_fold(kernels: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Each study's answer from a prior and a solution that did not see its label, to tell how far answers hold."""
    fold, answers = torch.arange(labels.shape[1]) % CALIBRATION_FOLDS, torch.zeros_like(labels)
    for held_out in (fold == number for number in range(CALIBRATION_FOLDS)):
        others = weights * ~held_out
        prior = _estimate_prior(kernels, labels, others)
        combined = _combined(prior.relevance, kernels)
        coefficients = torch.stack(list(map(_coefficients, combined, prior.noise, labels, others)))
        answers[:, held_out] = (combined[:, held_out] @ coefficients[..., None])[..., 0]
    return answers


def _calibrated(earlier: Tensor, answers: Tensor, scores: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """A logistic regression for each finding: its two slopes and its bias, ``(3, findings)``, and its residuals."""
    inputs = torch.stack([earlier, answers, torch.ones_like(answers)], dim=1)
    fitted = torch.tensor(np.array(list(map(_logistic, inputs.numpy(), scores.numpy(), weights.numpy()))))
    return fitted.T, scores - (fitted[:, None] @ inputs)[:, 0].sigmoid()


def _logistic(inputs: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The labels are drawn towards 0.5 as if by one more study, so that a clean split gives no infinite slope."""
    scores = (scores * weights.sum() + 0.5) / (weights.sum() + 1)

    def loss_and_gradient(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits = slopes @ inputs
        loss = -weights @ (scores * log_expit(logits) + (1 - scores) * log_expit(-logits))
        return loss, inputs @ (weights * (expit(logits) - scores))

    found: np.ndarray = minimize(loss_and_gradient, [1, 4, 0], jac=True, bounds=[(0, 1), SLOPES, (None, None)]).x
    return found
