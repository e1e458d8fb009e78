"""Running anyone's extractor over golden reports."""

import importlib
import inspect
import math
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TypeAlias

import numpy as np

from kneekit.findings import FINDINGS, State
from kneekit.progress import Progress, no_progress
from kneekit.reports import ReportError
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.testing.regression_golden import GoldenReport

Extractor: TypeAlias = Callable[..., Mapping[str, object]]
"""Takes a report's text, and ``side=`` if it has such a parameter. Returns, for any of the findings, a score from 0 to
1, a state's name, None for no opinion, or an object with ``score`` and ``state``."""

# An extractor that gives only states is ranked in the order that predicts the images best.
_SCORE_OF_STATE = {State.ABSENT: 0.0, State.SILENT: 0.1, State.MINOR: 0.3, State.UNCERTAIN: 0.5, State.PRESENT: 1.0}
_USERS_FAULTS = (Exception, SystemExit)  # a script that exits with 0 would otherwise pass for a run with no regression


def import_extractor(name: str) -> Extractor:
    """The function that ``module:function`` names. The module may also lie in the working folder."""
    module, _, function = name.partition(":")
    if not module or not function:
        raise ReportError(f"'{name}' does not name an extractor. Write it as module:function.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        extractor: Extractor = getattr(importlib.import_module(module), function)
    except _USERS_FAULTS as error:
        raise ReportError(f"{name}: cannot be imported ({type(error).__name__}: {error}). Check the name.") from error
    if not callable(extractor):
        raise ReportError(f"{name}: is not a function. Name one that takes a report's text.")
    return extractor


def run_extractor(
    extractor: Extractor, golden: Sequence[GoldenReport], *, progress: Progress = no_progress
) -> LabelTable:
    """An extractor's answers as a label table keyed by the reports' ids. A bare score has a blank state."""
    takes_side = _takes_side(extractor)
    cells = []
    for done, report in enumerate(golden, 1):
        try:
            answer = extractor(report.text, side=report.side) if takes_side else extractor(report.text)
        except _USERS_FAULTS as error:
            raise ReportError(
                f"{report.id}: the extractor raised {_kind_and_place(error)}. Mend it and run again."
            ) from error
        if not isinstance(answer, Mapping):
            raise ReportError(f"{report.id}: the extractor returned {type(answer).__name__}. Return a dict by finding.")
        if strangers := [key for key in answer if key not in FINDINGS]:
            named = _shown(strangers[0], report)
            raise ReportError(f"{report.id}: the extractor named {named}. Use {', '.join(FINDINGS)}.")
        cells += [_cell(answer.get(finding), report, finding) for finding in FINDINGS]
        progress("Reading golden reports", done, len(golden))
    ids = [report.id for report in golden]
    return LabelTable(
        findings_frame(ids, np.array([score for score, _ in cells], dtype=float)),
        states=findings_frame(ids, np.array([state for _, state in cells], dtype=object)),
    )


def _kind_and_place(error: BaseException) -> str:
    """Not its message, which may quote the report. The error itself is the cause of the one that is raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"


def _shown(value: object, report: GoldenReport) -> str:
    """What an extractor returned, for a message, unless it may be words of the report."""
    if isinstance(value, Real):
        return str(value)
    if isinstance(value, str):
        word = value.casefold()
        is_a_finding = word in map(str.casefold, FINDINGS)
        if is_a_finding or (re.fullmatch(r"\w{1,20}", word) and word not in report.text.casefold()):
            return repr(value)
    return f"<{type(value).__name__}>"


def _takes_side(extractor: Extractor) -> bool:
    try:
        return "side" in inspect.signature(extractor).parameters
    except (TypeError, ValueError):  # compiled code may have no signature, and what is no function fails when called
        return False


def _cell(answer: object, report: GoldenReport, finding: str) -> tuple[float, str]:
    where = f"{report.id}, {finding}"
    state = answer if isinstance(answer, str) else getattr(answer, "state", "")
    state = "" if state is None else state
    if not isinstance(state, str) or (state and state not in _SCORE_OF_STATE):
        raise ReportError(
            f"{where}: the extractor gave the state {_shown(state, report)}. Give one of {', '.join(State)}."
        )
    score = getattr(answer, "score", _SCORE_OF_STATE[State(state)] if state else answer)
    if score is None:
        return math.nan, str(state)
    if not isinstance(score, Real | np.bool_) or float(score) < 0 or float(score) > 1:
        raise ReportError(
            f"{where}: the extractor gave {_shown(score, report)}. Give a score from 0 to 1, a state or None."
        )
    return float(score), str(state)
