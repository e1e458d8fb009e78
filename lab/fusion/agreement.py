"""How good each source is, how far they agree, and the items on which they do not."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.tables.outputs import write_table_output
from lab.errors import NAMED_FINDINGS, check_range
from lab.fusion.alpha import krippendorff_alpha
from lab.fusion.annotations import Annotations
from lab.fusion.beyond_chance import FEWEST_OUTSIDE_THE_COMMONEST, FEWEST_PATIENTS, WithInterval
from lab.fusion.counted_accuracy import count_accuracy
from lab.fusion.estimated_accuracy import estimate_accuracy
from lab.fusion.kappa import Kappa, cohen_kappa
from lab.fusion.long_table import FINDING
from lab.fusion.methods import Fits
from lab.fusion.source_accuracy import Accuracies
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import ABSTAINED, Votes
from lab.inputs.given import GivenTable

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
    classes: Sequence[str]
    accuracy: Accuracies
    """Each source's sensitivity and specificity."""
    alpha: dict[str, WithInterval | None]
    """By finding, Krippendorff's, for which any two classes are equally far apart."""
    ordinal_alpha: dict[str, WithInterval | None]
    """The same with the ordinal distance. It is empty unless there are more than two classes, with an order."""
    pairs: dict[str, dict[tuple[str, str], Kappa]]
    """By finding and pair of sources."""
    disagreements: list[Disagreement]
    """The most evenly split come first."""
    notices: list[Notice]

    @property
    def weakest(self) -> str | None:
        """The source with the lowest sum of sensitivity and specificity; None if that is unknown."""
        return self.accuracy.weakest

    @property
    def kappa(self) -> dict[str, float | None]:
        """By finding, the mean over the pairs that have one."""
        known = {name: [k.kappa for k in pairs.values() if k.kappa is not None] for name, pairs in self.pairs.items()}
        return {name: fmean(values) if values else None for name, values in known.items()}

    def as_json(self) -> dict[str, object]:
        return {
            "sources": list(self.sources),
            "classes": list(self.classes),
            **self.accuracy.as_json(),
            "alpha": {name: asdict(own) if own else None for name, own in self.alpha.items()},
            "ordinal_alpha": {name: asdict(own) if own else None for name, own in self.ordinal_alpha.items()},
            "kappa": self.kappa,
            "pairs": [
                {"finding": finding, "first": first, "second": second} | asdict(kappa)
                for finding, pairs in self.pairs.items()
                for (first, second), kappa in pairs.items()
            ],
            "disagreements": [asdict(each) for each in self.disagreements],
        }


def measure_agreement(read: SourceVotes, annotations: Annotations | None = None) -> Agreement:
    sources, classes, ordered = read.sources, len(read.classes), read.are_ordered and len(read.classes) > 2
    check_range("The number of sources", len(sources), 2, MAX_SOURCES)
    fits, notices = Fits.of(read), list(read.notices)
    if annotations is None:
        patient = read.patients()
        accuracy = estimate_accuracy(fits, patient)
        notices += fits.pairs.notices(sources)
    else:
        patient, accuracy = annotations.patient, count_accuracy(read, annotations)
        notices += [*annotations.notices, *fits.pairs.notices(sources)]

    pairs, alpha, ordinal_alpha, disagreements = {}, {}, {}, list[Disagreement]()
    for finding, votes in read.votes.items():
        grid, own = votes.grid(range(len(sources))), pd.factorize(patient.loc[list(votes.items)])[0]
        pairs[finding] = {
            (sources[a], sources[b]): cohen_kappa(grid[:, [a, b]], classes, own, ordered=ordered)
            for a, b in combinations(range(len(sources)), 2)
        }
        counts = np.column_stack([(grid == label).sum(1) for label in range(classes)]).astype(float)
        alpha[finding] = krippendorff_alpha(counts, own)
        if ordered:
            ordinal_alpha[finding] = krippendorff_alpha(counts, own, ordered=True)
        disagreements += _disagreements(finding, votes, grid, counts)
    disagreements.sort(key=lambda each: -each.dissent)
    notices += _missing_figures(alpha)
    return Agreement(sources, read.classes, accuracy, alpha, ordinal_alpha, pairs, disagreements, notices)


def _missing_figures(alpha: dict[str, WithInterval | None]) -> Iterator[Notice]:
    undefined = [finding for finding, own in alpha.items() if own is None]
    if undefined:
        detail = "there is no kappa or alpha: the sources give only one class, or no two of them label the same item"
        yield Notice(Code.ONE_CLASS, detail, some_of(filter(None, undefined), NAMED_FINDINGS))
    bare = [finding for finding, own in alpha.items() if own and own.low is None]
    if bare:
        detail = (
            f"kappa and alpha get no interval, as none would hold: that takes {FEWEST_PATIENTS} patients or items, "
            f"{FEWEST_OUTSIDE_THE_COMMONEST} of them with a label outside the commonest class"
        )
        yield Notice(Code.RARE_CLASS, detail, some_of(filter(None, bare), NAMED_FINDINGS))


def _disagreements(
    finding: str, votes: Votes, grid: NDArray[np.int8], counts: NDArray[np.float64]
) -> Iterator[Disagreement]:
    dissent = (counts.sum(1) - counts.max(1)) / np.maximum(counts.sum(1), 1)
    for row in np.flatnonzero(dissent).tolist():
        said = zip(votes.sources, grid[row].tolist(), strict=True)
        labels = {source: votes.classes[label] for source, label in said if label != ABSTAINED}
        yield Disagreement(votes.items[row], finding, labels, float(dissent[row]))


def write_disagreements(
    out: PathLike, result: Agreement, read: SourceVotes, given: Sequence[GivenTable], inputs: Sequence[object]
) -> list[Notice]:
    """A row for each disagreement, with a column for each source. Returns the notices of writing it."""
    headers = {table.name: table.header for table in given} if read.tables else {}
    header = [read.id_column, FINDING]
    for place, source in enumerate(result.sources, 1):
        name = headers.get(source, source)
        header.append(f"{name} ({place})" if name in header else name)
    rows = ([each.item, each.finding, *map(each.labels.get, result.sources)] for each in result.disagreements)
    return write_table_output(out, header, rows, read.sidecar("lab agree", result.notices), sources=inputs)
