"""Telling a model that diverged, though its numbers stayed finite, from one that is only young.

It is judged on studies that it was trained on, and by cross-entropy, so neither the holdout nor the objective matters.
"""

import numpy as np
from numpy.typing import NDArray

from kneekit.models.prediction import predict_studies
from kneekit.training.holdout import from_kept_features
from kneekit.training.loop import Fitted, diverged

STUDIES_TRIED = 32
MAX_LOSS = 2.0  # about three times that of answering 0.5 to everything
SAME_ANSWER = 1e-6  # in probability; rounding alone moves an answer by less
MIN_TRAVEL = 0.3
"""Steps times the learning rate, the furthest that a weight can have moved. A shorter run may not tell studies apart
yet, as an encoder with random weights and unsettled batch statistics does not."""
_SUREST = 1e-15  # a probability that is nearer to 0 or 1 cannot be told from it


def refuse_diverged(fitted: Fitted) -> None:
    batches = fitted.batches
    rows = np.unique(np.linspace(0, len(batches.uids) - 1, STUDIES_TRIED).astype(int)).tolist()
    studies = [batches.studies[batches.uids[row]] for row in rows]
    settings = batches.recipe.predict.model_copy(update={"groups": "middle"})
    if batches.store:
        answers = np.array(list(from_kept_features(fitted.model, batches, [batches.uids[row] for row in rows])))
    else:
        answers = np.array(
            [predict_studies(fitted.model, [each.pixels], settings)[0].probabilities for each in studies]
        )
    scores, weights = (tensor.double().numpy() for tensor in batches.targets.take(rows).merged())
    epoch, train = fitted.history.best_epoch, batches.recipe.train
    if not np.isfinite(answers).all():
        raise diverged("the model's answers are NaN or infinite", epoch)
    loss = _loss(answers, scores, weights > 0)
    if loss > MAX_LOSS:
        raise diverged(f"the model's cross-entropy on its own training studies is {loss:.1f}, far above chance", epoch)
    has_travelled = epoch * batches.steps * max(train.head_rate, train.encoder_rate) >= MIN_TRAVEL
    # A blind model can still tell which slots a study has, so only studies with the same slots are compared.
    alike: dict[object, dict[object, NDArray[np.float64]]] = {}
    for study, answer in zip(studies, answers, strict=True):
        layout = tuple((slot, len(volume)) for slot, volume in study.pixels.items())
        alike.setdefault(layout, {})[study.content_keys] = answer
    spreads = [np.ptp(list(own.values()), axis=0).max() for own in alike.values() if len(own) > 1]
    if has_travelled and spreads and max(spreads) < SAME_ANSWER:
        raise diverged("the model gives the same answers whatever the images show", epoch)


def _loss(answers: NDArray[np.float64], scores: NDArray[np.float64], known: NDArray[np.bool_]) -> float:
    """The mean over the labelled cells. A finding that was learned upside down is judged the right way up."""
    yes, no = (-np.log(np.clip(chance, _SUREST, None)) * known for chance in (answers, 1 - answers))
    upright, inverted = ((own * yes + (1 - own) * no).sum(0) for own in (scores, 1 - scores))
    return float(np.minimum(upright, inverted).sum() / max(1, known.sum()))
