"""From each member's probabilities to one finite row for every study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kneekit.findings import FINDINGS
from kneekit.scoring.labels import findings_frame
from kneekit.scoring.ranks import Combine, as_ranks, weighted_mean

NO_IDEA = 0.5  # for every study, when none was read and so there is no median


def combine_members(
    by_member: Mapping[str, Mapping[str, list[float]]], uids: list[str], combine: Combine
) -> pd.DataFrame:
    """A study gets the mean of the members that read it, and one that none read gets each column's median."""
    tables = [findings_frame(list(rows), list(rows.values())) for rows in by_member.values() if rows]
    if not tables:
        return findings_frame(uids, np.full((len(uids), len(FINDINGS)), NO_IDEA))
    scores = weighted_mean([as_ranks(table) for table in tables] if combine == "rank" else tables).reindex(uids)
    return scores.fillna(scores.median())
