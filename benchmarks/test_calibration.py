"""What calibrating on few studies gains or costs on new ones, beside a plain logistic regression. Run with -s."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from kneekit.scoring.calibration import UNCHANGED, fit_line, log_odds

TRIALS = 200
STUDIES = 58
MODELS = {"already calibrated": UNCHANGED, "too sure and too high": (2.0, 2.0)}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("centre", [-3.6, -2.2], ids=["4 positives", "10 positives"])
def test_log_loss_on_new_studies(model, centre):
    rng, (slope, intercept) = np.random.default_rng(0), MODELS[model]
    new = rng.normal(centre, 1.5, 5000)

    def loss(line):
        logits = line[0] * (slope * new + intercept) + line[1]
        return (np.logaddexp(0, logits) - expit(new) * logits).mean()

    ours, plain = [], []
    while len(ours) < TRIALS:
        logits = rng.normal(centre, 1.5, STUDIES)
        scores, positive = expit(slope * logits + intercept), rng.random(STUDIES) < expit(logits)
        line = fit_line(scores, positive)
        if line is not None:
            regression = LogisticRegression(C=1e6).fit(log_odds(scores)[:, None], positive)
            ours.append(loss(line))
            plain.append(loss((regression.coef_[0, 0], regression.intercept_[0])))
    print(f"\n{model}, {STUDIES * expit(new).mean():.1f} positives: left as it is {loss(UNCHANGED):.3f}")
    for name, losses in (("calibrated", ours), ("plain regression", plain)):
        print(f"  {name}: mean {np.mean(losses):.3f}, worst {max(losses):.3f}")
    assert np.mean(ours) < np.mean(plain) and max(ours) < max(plain)
    assert np.mean(ours) < loss(UNCHANGED) + 0.02
