"""The sampling frame: the cells that a worklist was drawn from. Its chances hold for those alone, so it names them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.files.checksums import short_hash
from kneekit.findings import FINDINGS
from kneekit.tables.labels import LabelTable
from lab.comparison.annotated import has_both_classes


@dataclass(frozen=True)
class SamplingFrame:
    uids: list[str]
    findings: list[str]
    drawable: NDArray[np.bool_]
    """``(studies, findings)``"""

    @property
    def digest(self) -> str:
        """Neither the scores nor the findings' order is in it: the sample stays valid for any tables of these cells."""
        names = list(map(_usual_spelling, self.findings))
        order = sorted(range(len(names)), key=lambda place: _usual_place(names[place]))
        excluded = np.packbits(~self.drawable[:, order]).tobytes().hex()
        return short_hash("\n".join([*(names[place] for place in order), *self.uids, excluded]))[:8]


def whole_frame(uids: list[str], findings: list[str]) -> SamplingFrame:
    """Every cell of these studies and findings."""
    return SamplingFrame(uids, findings, np.ones((len(uids), len(findings)), bool))


def _usual_spelling(finding: str) -> str:
    return next((name for name in FINDINGS if name.casefold() == finding.casefold()), finding.casefold())


def _usual_place(finding: str) -> tuple[int, str]:
    """The twelve in their order, and then any others in the alphabet's."""
    return FINDINGS.index(finding) if finding in FINDINGS else len(FINDINGS), finding


def frames_of_first_release(tables: Sequence[LabelTable], truth: pd.DataFrame) -> Iterator[SamplingFrame]:
    """What kneekit 0.1.0 may have drawn from, given these tables and this 0/1 truth.

    It knew only the twelve findings. It took only the studies that every table has, and kept in-sample ones if the
    table had been edited. It took a filler for a score, and left out blank cells unless it was given ``--blank-score``.
    """
    tables, truth = [table.with_findings(FINDINGS) for table in tables], truth.reindex(columns=list(FINDINGS))
    shared = set.intersection(*(set(table.uids) for table in tables))
    seen = [set(table.in_sample) for table in tables]
    for left_out in (set[str]().union(*seen), *seen, set[str]()):
        uids = sorted(shared - left_out)
        labels = truth.reindex(uids).to_numpy(float)
        scored = np.array([table.scores.loc[uids].notna().to_numpy() for table in tables])
        in_all_tables = np.broadcast_to(scored.any(1).all(0), labels.shape)
        for drawable in (np.asarray(scored.all(0)), in_all_tables):
            usable = has_both_classes(np.where(drawable, labels, np.nan))
            yield SamplingFrame(uids, np.array(FINDINGS)[usable].tolist(), drawable[:, usable])
