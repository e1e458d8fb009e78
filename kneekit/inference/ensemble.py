"""From each member's probabilities to one row for every study."""

from collections.abc import Mapping

import pandas as pd

from kneekit.scoring.ranks import Combine, as_ranks, weighted_mean
from kneekit.tables.labels import findings_frame


def combine_members(
    by_member: Mapping[str, Mapping[str, list[float]]], uids: list[str], combine: Combine
) -> pd.DataFrame:
    """Each cell is the mean of the members that scored it, and blank if none did."""
    tables = [findings_frame(list(rows), list(rows.values())).astype(float) for rows in by_member.values()]
    return weighted_mean([as_ranks(table) for table in tables] if combine == "rank" else tables).reindex(uids)
