"""How uncertain one AUC is, and how many annotated studies it takes to see a gap between two."""

import math
from bisect import bisect_left
from dataclasses import KW_ONLY, dataclass
from statistics import NormalDist

import numpy as np

from kneekit.scoring.auc import Estimate, hanley_mcneil_se
from kneekit.scoring.gaps import Gap
from kneekit.scoring.measures import auc_from_counts
from kneekit.scoring.paired import FEWEST_FOR_A_VERDICT
from lab.errors import LabError, check_range, check_share

MAX_STUDIES = 10**12


def auc_interval(auc: float, *, positives: int, negatives: int) -> Estimate:
    """Give one AUC its 95% interval, from the numbers of positive and negative studies alone.

    The studies are taken to be of different patients. With the scores at hand, ``kneekit.evaluate`` is more exact.

    Args:
        auc: From 0 to 1.
        positives: The number of annotated studies with the finding.
        negatives: The number without it.

    Returns:
        The ``auc``; its ``interval``, which holds for few studies and at an AUC of 1 too; and Hanley and McNeil's
        standard error ``se``, with their ``plain_interval`` of 1.96 standard errors, which is often too narrow.

    Example:
        >>> low, high = lab.auc_interval(0.8, positives=9, negatives=49).interval
    """
    check_share("The AUC", auc)
    if min(positives, negatives) < 1:
        raise LabError(
            f"There are {positives} positives and {negatives} negatives, but an AUC needs both classes. "
            "Give at least one of each."
        )
    check_range("The number of studies", positives + negatives, 2, MAX_STUDIES)
    interval = auc_from_counts(np.array(auc, float), positives, negatives).ends
    return Estimate(auc, hanley_mcneil_se(auc, positives, negatives), interval)


@dataclass(frozen=True)
class SampleSize:
    """How many annotated studies the test of :func:`lab.compare` needs to tell two AUCs of one finding apart.

    Args:
        auc: The higher of the two.
        prevalence: The share of the studies that have the finding.
        correlation: Between the two AUCs. It is 0 on separate studies, and often 0.5 or more for two tables of the
            same reports.
        power: The chance of seeing the gap.

    Returns:
        An object whose :meth:`studies_for` gives the number for a gap.

    Example:
        >>> lab.SampleSize(0.8, prevalence=0.15, correlation=0.5).studies_for(0.02)
    """

    auc: float
    _: KW_ONLY
    prevalence: float
    correlation: float = 0.0
    power: float = 0.8

    def __post_init__(self) -> None:
        check_share("The AUC", self.auc)
        check_range("The prevalence", self.prevalence, 1 / MAX_STUDIES, 1 - 1 / MAX_STUDIES)
        check_range("The correlation", self.correlation, 0, 0.99)
        check_range("The power", self.power, 0.5, 0.999)

    def studies_for(self, gap: float) -> int:
        """The fewest studies that show the gap. The other AUC is taken to be the lower, which is the harder case."""
        check_range("The gap", gap, 0.0001, 0.5)
        other = self.auc - gap if self.auc >= gap else self.auc + gap
        unlucky_z = NormalDist().inv_cdf(self.power)

        def enough(studies: int) -> bool:
            """Whether the test still sees the gap in a sample that is as unlucky as the power allows."""
            fewer = round(studies * min(self.prevalence, 1 - self.prevalence))
            if fewer < FEWEST_FOR_A_VERDICT:
                return False
            # Hanley and McNeil's formula takes the positives to vary more, so it is given the smaller class as those.
            a, b = (hanley_mcneil_se(auc, fewer, studies - fewer) for auc in (self.auc, other))
            variance = a * a + b * b - 2 * self.correlation * a * b
            return bool(Gap.foreseen(gap - unlucky_z * math.sqrt(variance), variance, fewer).bounded.low > 0)

        return bisect_left(range(MAX_STUDIES), True, lo=2, key=enough)
