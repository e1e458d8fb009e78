"""The pool of cells that a worklist was drawn from. Its chances hold for that pool alone, so the list names it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.files.checksums import short_hash
from kneekit.findings import FINDINGS
from kneekit.tables.labels import LabelTable
from lab.comparison.delong import has_both_classes


@dataclass(frozen=True)
class Pool:
    uids: list[str]
    findings: list[str]
    drawable: NDArray[np.bool_]
    """``(studies, findings)``"""

    @property
    def digest(self) -> str:
        """The scores are not in it: the sample stays valid for any tables of these cells."""
        excluded = np.packbits(~self.drawable).tobytes().hex()
        return short_hash("\n".join([*self.findings, *self.uids, excluded]))[:8]


def pools_of_first_release(tables: Sequence[LabelTable], truth: pd.DataFrame) -> Iterator[Pool]:
    """What kneekit 0.1.0 may have drawn from, given these tables and this 0/1 truth.

    It took only the studies that every table has, and kept in-sample ones if the table had been edited. It took a
    filler for a score, and left out blank cells unless it was given ``--blank-score``.
    """
    shared = set.intersection(*(set(table.uids) for table in tables))
    seen = [set(table.in_sample) for table in tables]
    for left_out in (set[str]().union(*seen), *seen, set[str]()):
        uids = sorted(shared - left_out)
        labels = truth.reindex(uids).to_numpy(float)
        scored = np.array([table.scores.loc[uids].notna().to_numpy() for table in tables])
        in_all_tables = np.broadcast_to(scored.any(1).all(0), labels.shape)
        for drawable in (np.asarray(scored.all(0)), in_all_tables):
            usable = has_both_classes(np.where(drawable, labels, np.nan))
            yield Pool(uids, np.array(FINDINGS)[usable].tolist(), drawable[:, usable])
