"""The label tables that a scenario's sources would write, given the truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import POSITIVE_ABOVE
from kneekit.notices import Notice
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar, inherited_marks
from lab.errors import LabError
from lab.simulation.sources import Scenario

MADE_BY = "lab simulate"


@dataclass(frozen=True)
class WrittenSource:
    """The rates are counted against the truth, over all findings. None is a rate with nothing to count."""

    path: str
    fpr: float | None
    fnr: float | None
    silence: float | None
    notices: list[Notice]
    """Of writing it. Those of reading the truth stand with the first source."""


def source_paths(out: PathLike, count: int, inputs: Sequence[object]) -> list[Path]:
    """Where the tables will go, once it is known that they can, and that no table of another run is among them."""
    check_output(out, inputs, folder=True)
    paths = [Path(out) / f"source-{number + 1}.csv" for number in range(count)]
    for path in paths:
        check_output(path, inputs)
    stale = sorted(set(Path(out).glob("source-*.csv")) - set(paths))
    if stale:
        raise OutputError(f"{stale[0]}: would pass for one of this run's sources. Remove it, or choose another folder.")
    return paths


def write_noisy_tables(
    paths: Sequence[Path], truth: LabelTable, scenario: Scenario, seed: int, inputs: Sequence[object]
) -> Iterator[WrittenSource]:
    scores = truth.opinions().dropna(how="all")
    if scores.empty:
        raise LabError("The truth has no labels to add noise to. Give the truth.csv of `kneekit synth`.")
    known = scores.notna().to_numpy()
    present = (scores > POSITIVE_ABOVE).to_numpy()
    labels = np.where(known[:, None], scenario.draw(present * 1.0, np.random.default_rng(seed)), np.nan)
    for path, own in zip(paths, labels.transpose(1, 0, 2), strict=True):
        spoke = ~np.isnan(own)
        fpr, fnr, silence = _mean(own[spoke & ~present]), _mean(1 - own[spoke & present]), _mean(1.0 - spoke[known])
        sidecar = Sidecar(
            made_by=MADE_BY,
            values="probabilities",
            settings={"seed": seed, "fpr": fpr, "fnr": fnr, "silence": silence},
            **inherited_marks([truth.sidecar]),
        )
        noisy = LabelTable(findings_frame(list(scores.index), own, truth.findings), sidecar=sidecar)
        notices = list(truth.notices if path == paths[0] else ())
        notices += save_labels(path, noisy, id_column=truth.id_column, sources=inputs)
        yield WrittenSource(str(path), fpr, fnr, silence, notices)


def _mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if len(values) else None
