import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtri

from kneekit.findings import FINDINGS
from kneekit.tables.labels import findings_frame

SEPARATION = np.sqrt(2) * ndtri(0.95)  # of two unit normals with an AUC of 0.95


class Flipped:
    """0/1 labels of which 8% are ``wrong``, and a calibrated model with an AUC of 0.95."""

    def __init__(self, studies=300, findings=FINDINGS, seed=0, uids=None):
        self.random = np.random.default_rng(seed)
        self.uids, self.findings = uids or [f"1.2.{number}" for number in range(studies)], list(findings)
        prevalence = np.geomspace(0.4, 0.02, len(findings))
        truth = self.random.random((len(self.uids), len(findings))) < prevalence
        wrong = self.random.random(truth.shape) < 0.08
        log_odds = SEPARATION * (self.random.normal(SEPARATION * truth) - SEPARATION / 2) + logit(prevalence)
        self.truth, self.wrong, self.model = self.frame(truth * 1.0), self.frame(wrong), self.frame(expit(log_odds))
        self.labels = self.frame((truth ^ wrong) * 1.0)

    def frame(self, values):
        return findings_frame(self.uids, values, self.findings)

    def wrong_among_first(self, cells, count=100):
        return sum(self.wrong.at[uid, finding] for uid, finding in cells.iloc[:count, :2].to_numpy())


@pytest.fixture(scope="session")
def flipped():
    return Flipped


@pytest.fixture
def reports(tmp_path):
    """A study table whose ids have leading zeros. The last report is empty."""
    texts = ["Complete ACL tear. No effusion.", "ACL intact. Large joint effusion.", "The ACL is normal.", ""]
    path = tmp_path / "reports.csv"
    pd.DataFrame({"StudyInstanceUID": ["001", "002", "003", "004"], "Report": texts}).to_csv(path, index=False)
    return path
