"""``kneekit lab simulate --out``: noisy label tables for a corpus whose truth is known."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import POSITIVE_ABOVE
from kneekit.notices import Notice
from kneekit.tables.coding import Blank, EmptyRows
from kneekit.tables.label_files import read_labels, save_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar, inherited_marks
from lab.errors import LabError, check_seed
from lab.simulation.sources import Scenario, as_scenario

MADE_BY = "lab simulate"


@dataclass(frozen=True)
class WrittenSource:
    """The rates are counted against the truth, over all findings. None is a rate with nothing to count."""

    path: str
    fpr: float | None
    fnr: float | None
    silence: float | None
    notices: list[Notice]


def write_sources(
    truth: PathLike,
    out: PathLike,
    *,
    scenario: Scenario | str = "unequal",
    seed: int = 0,
    encoding: str | None = None,
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
) -> list[WrittenSource]:
    """Write ``source-1.csv`` and so on into the folder ``out``, with a blank for silence.

    ``scenario`` is your own, or a built-in one's name. ``blank``, ``grades`` and ``empty_rows`` say what the truth's
    blanks and grades mean.
    """
    scenario = as_scenario(scenario)
    check_seed(seed)
    check_output(out, [truth], folder=True)
    paths = [Path(out) / f"source-{number + 1}.csv" for number in range(len(scenario.sources))]
    for path in paths:
        check_output(path, [truth])
    if stale := sorted(set(Path(out).glob("source-*.csv")) - set(paths)):
        raise OutputError(f"{stale[0]}: would pass for one of this run's sources. Remove it, or choose another folder.")
    table = read_labels(truth, encoding=encoding, blank=blank, grades=grades, empty_rows=empty_rows)
    scores = table.opinions().dropna(how="all")
    if scores.empty:
        raise LabError(f"{truth}: has no labels to add noise to. Give the truth.csv of `kneekit synth`.")
    known = scores.notna().to_numpy()
    present = (scores > POSITIVE_ABOVE).to_numpy()
    labels = np.where(known[:, None], scenario.draw(present * 1.0, np.random.default_rng(seed)), np.nan)
    written = []
    for path, own in zip(paths, labels.transpose(1, 0, 2), strict=True):
        spoke = ~np.isnan(own)
        fpr, fnr, silence = _mean(own[spoke & ~present]), _mean(1 - own[spoke & present]), _mean(1.0 - spoke[known])
        sidecar = Sidecar(
            made_by=MADE_BY,
            values="probabilities",
            settings={"seed": seed, "fpr": fpr, "fnr": fnr, "silence": silence},
            **inherited_marks([table.sidecar]),
        )
        noisy = LabelTable(findings_frame(list(scores.index), own), sidecar=sidecar)
        written.append(WrittenSource(str(path), fpr, fnr, silence, save_labels(path, noisy, sources=[truth])))
    return written


def _mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if len(values) else None
