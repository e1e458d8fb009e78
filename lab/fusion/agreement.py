"""How far sources agree, and the items on which they do not."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.tables.outputs import write_table_output
from lab.errors import NAMED_FINDINGS, check_range
from lab.fusion.kappa import Kappa, cohen_kappa
from lab.fusion.long_table import FINDING
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import ABSTAINED, Votes
from lab.inputs.given import GivenTable, input_files

MAX_SOURCES = 200  # every pair is reported


@dataclass(frozen=True)
class Disagreement:
    item: str
    finding: str
    labels: dict[str, str]
    """By each source that spoke."""
    dissent: float
    """The share of those sources that are outvoted by the commonest label."""


@dataclass(frozen=True)
class Agreement:
    sources: Sequence[str]
    pairs: dict[str, dict[tuple[str, str], Kappa]]
    """By finding and pair of sources."""
    disagreements: list[Disagreement]
    """The most evenly split come first."""
    notices: list[Notice]

    @property
    def kappa(self) -> dict[str, float | None]:
        """By finding, the mean over the pairs that have one."""
        known = {name: [k.kappa for k in pairs.values() if k.kappa is not None] for name, pairs in self.pairs.items()}
        return {name: fmean(values) if values else None for name, values in known.items()}

    def as_json(self) -> dict[str, object]:
        return {
            "sources": list(self.sources),
            "kappa": self.kappa,
            "pairs": [
                {"finding": finding, "first": first, "second": second} | asdict(kappa)
                for finding, pairs in self.pairs.items()
                for (first, second), kappa in pairs.items()
            ],
            "disagreements": [asdict(each) for each in self.disagreements],
        }


def measure_agreement(read: SourceVotes) -> Agreement:
    sources = read.sources
    check_range("The number of sources", len(sources), 2, MAX_SOURCES)
    pairs, disagreements = {}, list[Disagreement]()
    for finding, votes in read.votes.items():
        grid = votes.grid(range(len(sources)))
        columns = zip(sources, grid.T, strict=True)
        pairs[finding] = {(a, b): cohen_kappa(first, second) for (a, first), (b, second) in combinations(columns, 2)}
        disagreements += _disagreements(finding, votes, grid)
    disagreements.sort(key=lambda each: -each.dissent)
    result = Agreement(sources, pairs, disagreements, list(read.notices))
    undefined = [finding for finding, kappa in result.kappa.items() if kappa is None]
    if undefined:
        detail = "there is no kappa: the sources give only one class, or no two of them label the same item"
        result.notices.append(Notice(Code.ONE_CLASS, detail, some_of(filter(None, undefined), NAMED_FINDINGS)))
    return result


def _disagreements(finding: str, votes: Votes, grid: NDArray[np.int8]) -> Iterator[Disagreement]:
    counts = np.array([(grid == label).sum(1) for label in range(len(votes.classes))])
    dissent = (counts.sum(0) - counts.max(0)) / np.maximum(counts.sum(0), 1)
    for row in np.flatnonzero(dissent).tolist():
        said = zip(votes.sources, grid[row].tolist(), strict=True)
        labels = {source: votes.classes[label] for source, label in said if label != ABSTAINED}
        yield Disagreement(votes.items[row], finding, labels, float(dissent[row]))


def write_disagreements(
    out: PathLike, result: Agreement, read: SourceVotes, given: Sequence[GivenTable]
) -> list[Notice]:
    """A row for each disagreement, with a column for each source. Returns the notices of writing it."""
    headers = {table.name: table.header for table in given} if read.tables else {}
    header = [read.id_column, FINDING]
    for place, source in enumerate(result.sources, 1):
        name = headers.get(source, source)
        header.append(f"{name} ({place})" if name in header else name)
    rows = ([each.item, each.finding, *map(each.labels.get, result.sources)] for each in result.disagreements)
    return write_table_output(out, header, rows, read.sidecar("lab agree", result.notices), sources=input_files(given))
