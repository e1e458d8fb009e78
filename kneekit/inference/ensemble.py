"""From each member's probabilities to one row for every study."""

from collections.abc import Mapping, Sequence

import pandas as pd

from kneekit.packages.manifest import Member, findings_of
from kneekit.scoring.ranks import Combine, as_ranks, weighted_mean
from kneekit.tables.labels import LabelTable, findings_frame


def combine_members(
    members: Sequence[Member], by_member: Mapping[str, Mapping[str, list[float]]], uids: list[str], combine: Combine
) -> pd.DataFrame:
    """Each cell is the mean of the members that scored it, and blank if none did. Findings are matched by name."""
    tables = []
    for member in members:
        rows = by_member[member.name]
        own = findings_frame(list(rows), list(rows.values()), member.findings).astype(float)
        tables.append(LabelTable(own).with_findings(findings_of(members)).scores)
    return weighted_mean([as_ranks(table) for table in tables] if combine == "rank" else tables).reindex(uids)
