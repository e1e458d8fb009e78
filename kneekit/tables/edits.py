"""What a user has done to a label table since kneekit wrote it: edited cells, or saved it under another name."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import TableError
from kneekit.findings import POSITIVE_ABOVE, State
from kneekit.tables.cells import matching_name
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Answer, Sidecar, read_sidecar

RECORDED_DECIMALS = 5
RECORDING_ERROR = 10.0**-RECORDED_DECIMALS
COPY_SHARE = 0.9  # of a table's scores: no other model or reader gives so many of the very same numbers


def record(labels: LabelTable) -> dict[str, str]:
    """The sidecar's ``written``: for each study, its scores and then any confidences, with spaces between them."""
    frames = [frame for frame in (labels.scores, labels.confidence) if frame is not None]
    rows = np.hstack([frame.to_numpy(float) for frame in frames]).round(RECORDED_DECIMALS).tolist()
    return {uid: " ".join(f"{value:g}" for value in row) for uid, row in zip(labels.uids, rows, strict=True)}


def _recorded(sidecar: Sidecar, scores: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The scores and the confidences that were written, in the shape of ``scores``; NaN where there were none."""
    width = len(sidecar.findings)
    values = np.full((len(scores), 2 * width), np.nan)
    for row, uid in enumerate(scores.index):
        numbers = sidecar.written.get(uid, "").split()[: 2 * width]
        values[row, : len(numbers)] = numbers
    own = [matching_name(finding, sidecar.findings) for finding in scores.columns]
    written = (pd.DataFrame(part, columns=sidecar.findings) for part in np.hsplit(values, 2))
    written_scores, written_confidence = (frame.reindex(columns=own).to_numpy(float) for frame in written)
    return written_scores, written_confidence


def _is_same(now: NDArray[np.float64], written: NDArray[np.float64], fewest_decimals: int) -> NDArray[np.bool_]:
    """Whether each number is the one that was written, or that one rounded, as a spreadsheet saves what it shows."""
    same = np.abs(now - written) <= RECORDING_ERROR
    for decimals in range(fewest_decimals, RECORDED_DECIMALS):
        is_round = np.abs(now - now.round(decimals)) < 1e-9
        same |= is_round & (np.abs(now - written) <= 10.0**-decimals / 2 + RECORDING_ERROR)
    return np.asarray(same)


def with_edits_as_labels(labels: LabelTable) -> LabelTable:
    """A score that the user changed is their label: it gets full confidence, and the state that goes with it.

    A confidence that they changed too is left as they set it.
    """
    if labels.confidence is None and labels.states is None:
        return labels
    scores = labels.scores.to_numpy(float)
    gets_full_confidence = edited = _silent_cells_set_to_a_class(labels)
    if labels.sidecar is not None and labels.sidecar.written:
        written_scores, written_confidence = _recorded(labels.sidecar, labels.scores)
        # With one decimal, a score of 0.04 is saved as 0. A column that still has finer scores was not saved so.
        has_finer = (np.abs(scores - scores.round(1)) > 1e-9).any(axis=0)
        same = np.where(has_finer, _is_same(scores, written_scores, 2), _is_same(scores, written_scores, 1))
        was_written = labels.scores.index.isin(list(labels.sidecar.written))[:, None]
        gets_full_confidence = edited = ~same & ~np.isnan(scores) & was_written
        if labels.confidence is not None:
            gets_full_confidence = edited & _is_same(labels.confidence.to_numpy(float), written_confidence, 1)
    states = labels.scores.map(lambda score: (State.PRESENT if score > POSITIVE_ABOVE else State.ABSENT).value)
    return replace(
        labels,
        confidence=None if labels.confidence is None else labels.confidence.mask(gets_full_confidence, 1.0),
        states=None if labels.states is None else labels.states.mask(edited, states),
        edited=pd.DataFrame(edited, labels.scores.index, labels.scores.columns),
    )


def with_corrections_marked(labels: LabelTable) -> LabelTable:
    """A score that ``labels --corrections`` set is a person's, just as one that they changed in the file is."""
    corrected = [(uid, finding) for uid, finding, own in labels.decisions() if own.answer is not Answer.UNSURE]
    if not corrected:
        return labels
    edited = pd.DataFrame(False, labels.scores.index, labels.scores.columns)
    for cell in corrected:
        edited.at[cell] = True
    edited &= labels.scores.notna()
    return replace(labels, edited=edited if labels.edited is None else edited | labels.edited)


def _silent_cells_set_to_a_class(labels: LabelTable) -> NDArray[np.bool_]:
    """With no record of what was written: silence is never scored 1, nor 0 in a table that gives it a prior."""
    if labels.states is None:
        return np.zeros(labels.scores.shape, bool)
    scores, silent = labels.scores.to_numpy(float), (labels.states == State.SILENT.value).to_numpy()
    gives_priors = ((scores > 0) & (scores < 1) & silent).sum() > ((scores == 0) & silent).sum()
    return np.asarray(silent & ((scores == 1) | ((scores == 0) & gives_priors)))


def original_of(copy: Path, labels: LabelTable) -> tuple[Path, Sidecar] | None:
    """The table in the same folder that ``copy`` was saved from, as by "Save As", and its sidecar."""
    scores = labels.scores.to_numpy(float)
    graded = (scores > 0) & (scores < 1)  # any two good tables share their zeros and ones
    if not graded.any():
        return None
    best, best_share = None, COPY_SHARE
    for table, sidecar in _tables_beside(copy):
        share = _is_same(scores, _recorded(sidecar, labels.scores)[0], 2)[graded].mean()
        if share >= best_share:
            best, best_share = (table, sidecar), share
    return best


def _tables_beside(path: Path) -> Iterator[tuple[Path, Sidecar]]:
    for file in sorted(path.parent.glob("*.csv.json")):
        with suppress(TableError, OSError):  # some other program's file
            sidecar = read_sidecar(file.with_suffix(""))
            if sidecar is not None and sidecar.written:
                yield file.with_suffix(""), sidecar
