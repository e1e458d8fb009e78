"""``kneekit lab agree``: how far sources agree, and where they do not. No truth is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.tables.coding import Blank, Coding, EmptyRows
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import Sidecar
from lab.errors import check_range
from lab.fusion.kappa import Kappa, cohen_kappa
from lab.fusion.long_table import FINDING, ITEM
from lab.fusion.panel import Panel, read_panel
from lab.fusion.votes import ABSTAINED
from lab.tables import Paths, as_paths, input_files, without_names

MAX_SOURCES = 200  # every pair is reported


@dataclass(frozen=True)
class Disagreement:
    item: str
    finding: str
    labels: dict[str, str]
    """By each source that spoke."""
    dissent: float
    """The share of those sources that are outside the largest camp."""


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


def agree(
    tables: Paths,
    out: PathLike | None = None,
    *,
    encoding: str | None = None,
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
) -> Agreement:
    """Cohen's kappa by finding, for label tables or one long table. ``out`` gets the list of disagreements.

    ``blank``, ``grades`` and ``empty_rows`` say what the label tables' blanks and grades mean, for all of them or, as
    in ``grades=["c.csv:0=0,1=0,2=1,3=1"]``, for one.
    """
    paths = as_paths(tables)
    if out is not None:
        check_output(out, input_files(paths))
    panel = read_panel(paths, encoding, Coding.parse(blank, grades, empty_rows, paths))
    sources = panel.sources
    check_range("The number of sources", len(sources), 2, MAX_SOURCES)
    pairs, disagreements = {}, []
    for finding, votes in panel.votes.items():
        grid = votes.grid(range(len(sources)))
        columns = zip(sources, grid.T, strict=True)
        pairs[finding] = {(a, b): cohen_kappa(first, second) for (a, first), (b, second) in combinations(columns, 2)}
        camps = np.array([(grid == label).sum(1) for label in range(len(votes.classes))])
        dissent = (camps.sum(0) - camps.max(0)) / np.maximum(camps.sum(0), 1)
        for row in np.flatnonzero(dissent).tolist():
            said = zip(sources, grid[row].tolist(), strict=True)
            labels = {source: votes.classes[label] for source, label in said if label != ABSTAINED}
            disagreements.append(Disagreement(votes.items[row], finding, labels, float(dissent[row])))
    disagreements.sort(key=lambda each: -each.dissent)
    result = Agreement(sources, pairs, disagreements, list(panel.notices))
    if undefined := [finding for finding, kappa in result.kappa.items() if kappa is None]:
        detail = "there is no kappa: the sources give only one class, or no two of them label the same item"
        result.notices.append(Notice(Code.ONE_CLASS, detail, some_of(filter(None, undefined), 12)))
    if out is not None:
        result.notices.extend(_write(out, result, panel, paths))
    return result


def _write(out: PathLike, result: Agreement, panel: Panel, paths: Sequence[PathLike]) -> list[Notice]:
    columns = list(result.sources)
    if panel.tables and any(Path(name).name != name for name in columns):  # known by path, as they share a name
        columns = [f"{Path(name).name} ({place})" for place, name in enumerate(columns, 1)]
    rows = ([each.item, each.finding, *map(each.labels.get, result.sources)] for each in result.disagreements)
    sidecar = Sidecar(
        made_by="lab agree",
        settings={"sources": len(columns), "inputs_sha256": list(panel.checksums)},
        notices=without_names(result.notices, result.sources),
    )
    header = [STUDY_UID if panel.tables else ITEM, FINDING, *columns]
    return write_table_output(out, header, rows, sidecar, sources=input_files(paths))
