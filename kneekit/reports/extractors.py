"""Calling the user's own reader of reports, and checking what it returns. No message quotes a report."""

import importlib
import inspect
import math
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TypeAlias

import numpy as np

from kneekit.errors import TableError, some_ids, some_of
from kneekit.findings import FINDINGS, STUDY_UID, State
from kneekit.notices import Code, Notice
from kneekit.reports.errors import ReportError
from kneekit.reports.finding_names import could_be_a_name, extended_finding, misspelt_finding
from kneekit.tables.label_columns import check_finding_names
from kneekit.vocabulary import Side

Extractor: TypeAlias = Callable[..., Mapping[str, object]]
"""Takes a report's text, and ``side=`` if it has such a parameter. Returns, for any findings, a score from 0 to 1, a
state's name, None for no opinion, or an object with ``score``, ``state`` and perhaps ``confidence``."""

MAX_FINDINGS = 500  # more different keys than this are words of the reports

# For an extractor that gives only states: in the order that predicts the images best.
SCORE_OF_STATE = {State.ABSENT: 0.0, State.SILENT: 0.1, State.MINOR: 0.3, State.UNCERTAIN: 0.5, State.PRESENT: 1.0}

_USERS_FAULTS = (Exception, SystemExit)  # a script that exits with 0 would otherwise pass for a run that went well


class ExtractorRaisedError(ReportError):
    """The extractor raised an error on one report. Its own message is left out, since it may quote the report."""

    def __init__(self, where: str, error: BaseException) -> None:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        self.problem = f"the extractor raised {type(error).__name__}"
        self.place = f"in {Path(frame.filename).name}, line {frame.lineno}"
        super().__init__(f"{where}: {self.problem} {self.place}. Fix the extractor and run again.")


@dataclass(frozen=True, slots=True)
class Opinion:
    """What an extractor said of one finding. A part that it did not give is None."""

    score: float | None = None
    state: State | None = None
    confidence: float | None = None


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


class CheckedExtractor:
    """An extractor whose answers are checked. ``expected`` are the findings that the caller knows to be spelt right."""

    def __init__(self, extractor: Extractor | str, expected: Sequence[str] = ()) -> None:
        self._function = import_extractor(extractor) if isinstance(extractor, str) else extractor
        if not callable(self._function):
            raise ReportError("extractor: is not a function. Give one that takes a report's text, or module:function.")
        self._known = list(dict.fromkeys((*expected, *FINDINGS)))
        self.takes_side = _takes_side(self._function)
        self.returned: list[str] = []
        """The findings that it has returned so far."""

    def answer(self, where: str, text: str, side: Side) -> Mapping[str, object]:
        """What it returns for one report. ``where`` names the report in messages."""
        try:
            answer = self._function(text, side=side) if self.takes_side else self._function(text)
        except _USERS_FAULTS as error:
            raise ExtractorRaisedError(some_ids([where]), error) from error
        if not isinstance(answer, Mapping):
            kind = type(answer).__name__
            raise ReportError(f"{some_ids([where])}: the extractor returned {kind}. Return a dict by finding.")
        return answer

    def opinions(self, where: str, text: str, answer: Mapping[str, object]) -> dict[str, Opinion]:
        """An answer by finding. Raises ReportError for a name, a state or a number that cannot be right."""
        where = some_ids([where])
        for name in answer:
            if name not in self.returned:
                self._check_name(where, name, text)
                self.returned.append(name)
        return {name: _opinion(f"{where}, {name}", value, text) for name, value in answer.items()}

    def notices(self, used: Sequence[str]) -> list[Notice]:
        """About the findings that it returned, given those that the caller goes on to use."""
        notices = []
        unused = [name for name in self.returned if name not in used]
        if unused:
            detail = "the extractor also returned findings that were not asked for, and are not used"
            notices.append(Notice(Code.UNUSED_COLUMN, detail, private=some_of(unused, 12)))
        lacking = [name for name in self._known if name not in self.returned]
        for name in used:
            similar = None if name in self._known else extended_finding(name, lacking)
            if similar is not None:
                detail = f"'{name}' is taken as a finding of your own; if it is '{similar}', return it under that name"
                notices.append(Notice(Code.SIMILAR_NAMES, detail))
        return notices

    def _check_name(self, where: str, name: str, text: str) -> None:
        if name in self._known:
            return
        if not could_be_a_name(name) or len(self.returned) >= MAX_FINDINGS:
            raise ReportError(f"{where}: the extractor named {_shown(name, text)}. Give findings' names as the keys.")
        meant = misspelt_finding(name, self._known)
        if meant is not None:
            raise ReportError(
                f"{where}: the extractor named '{name}'. Did you mean '{meant}'? "
                "If it is a finding of your own, name it with --finding."
            )
        try:
            check_finding_names([*self.returned, name], STUDY_UID)
        except TableError:
            raise ReportError(
                f"{where}: the extractor named {_shown(name, text)}, which a table could not tell from another of "
                "its columns. Spell each finding one way, and leave out ids, confidences and states."
            ) from None


def _takes_side(extractor: Extractor) -> bool:
    try:
        return "side" in inspect.signature(extractor).parameters
    except (TypeError, ValueError):  # compiled code may have no signature
        return False


def _opinion(where: str, value: object, text: str) -> Opinion:
    state = value if isinstance(value, str) else getattr(value, "state", None)
    if state is not None and (not isinstance(state, str) or (state and state not in SCORE_OF_STATE)):
        raise ReportError(
            f"{where}: the extractor gave the state {_shown(state, text)}. Give one of {', '.join(State)}."
        )
    score = _fraction(where, getattr(value, "score", None if state else value), text)
    if score is None and hasattr(value, "score"):
        score = math.nan  # it withholds the score, which its state must not stand in for
    return Opinion(score, State(state) if state else None, _fraction(where, getattr(value, "confidence", None), text))


def _fraction(where: str, number: object, text: str) -> float | None:
    if number is None:
        return None
    if not isinstance(number, Real | np.bool_) or float(number) < 0 or float(number) > 1:
        raise ReportError(
            f"{where}: the extractor gave {_shown(number, text)}. Give a score from 0 to 1, a state or None."
        )
    return float(number)


def _shown(value: object, text: str) -> str:
    """What an extractor returned, for a message, unless it may be words of the report."""
    if isinstance(value, Real):
        return str(value)
    if isinstance(value, str) and re.fullmatch(r"\w{1,20}", value) and value.casefold() not in text.casefold():
        return repr(value)
    return f"<{type(value).__name__}>"
