"""Compare what a loader found in a synthetic study with the right answers."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kneekit.errors import did_you_mean
from kneekit.findings import SERIES_UID, STUDY_UID
from kneekit.synth.answers import ExpectedStack, ExpectedStudy

Row: TypeAlias = Mapping[str, Any]

STEP_TOLERANCE_MM = 0.01  # above the rounding of headers and tables, and far below any real mistake
PIXEL_TOLERANCE = 1e-3  # of the stack's range: above float32's rounding, and a tenth of the noise

_UNKNOWN = ("", "unknown", "none", "nan", "<na>")


def _is_unknown(value: object) -> bool:
    return not isinstance(value, np.ndarray | list | tuple) and str(value).lower() in _UNKNOWN


def _as_number(value: object) -> float:
    """Cells may come straight from a CSV file."""
    try:
        return float({"true": "1", "false": "0"}.get(str(value).lower(), str(value)))
    except ValueError:
        return math.nan


def _number(tolerance: float = 0.0) -> Callable[[Any, Any], str | None]:
    return lambda found, right: None if abs(_as_number(found) - right) <= tolerance else f"is {found}, not {right}"


def _word(found: object, right: str) -> str | None:
    return None if str(found).lower() == right.lower() else f"is {found}, not {right}"


def _files(found: Iterable[Any], right: tuple[Path, ...]) -> str | None:
    names, wanted = [Path(file).name for file in found], [file.name for file in right]
    if names == wanted:
        return None
    if sorted(names) == sorted(wanted):
        return "are in reverse order" if names == wanted[::-1] else "are out of order"
    return f"lack {len(set(wanted) - set(names))} of the stack's, and number {len(names)} for {len(wanted)} slices"


def _unit_range(pixels: Any) -> Any:
    values = np.asarray(pixels, np.float64)
    return (values - values.min()) / (np.ptp(values) or 1.0)


def _pixels(found: Any, right: Any) -> str | None:
    if right is None:
        raise ValueError("A manifest holds no pixels. Use write_study to compare them, or leave 'pixels' out.")
    if np.shape(found) != right.shape:
        return f"have the shape {np.shape(found)}, not {right.shape}"
    found, right = _unit_range(found), _unit_range(right)
    guesses = {
        None: found,
        "are in reverse slice order": found[::-1],
        "are upside down": found[:, ::-1],
        "are mirrored": found[:, :, ::-1],
        "are transposed": found.swapaxes(1, 2),
        "are inverted": 1 - found,
    }
    for complaint, guess in guesses.items():
        if guess.shape == right.shape and np.abs(guess - right).max() <= PIXEL_TOLERANCE:
            return complaint
    return f"differ by up to {np.abs(found - right).max():.1%} of their range"


_CHECKS: dict[str, Callable[[Any, Any], str | None]] = {
    "n_slices": _number(),
    "step_mm": _number(STEP_TOLERANCE_MM),
    "plane": _word,
    "weighting": _word,
    "fat_suppressed": _number(),
    "fluid_bright": _number(),
    "side": _word,
    "files": _files,
    "pixels": _pixels,
}
_CHECKED = (*_CHECKS, "slot")
_BY_SLICE = ("files", "pixels")
_FROM_SCAN = {"stack_id", "side_source"}  # these mark a row of the series table, which has more columns


def _compare(row: Row, stack: ExpectedStack) -> list[str]:
    problems = []
    for name, check in _CHECKS.items():
        if name not in row or (name in stack.unsettled and (name in _BY_SLICE or _is_unknown(row[name]))):
            continue
        if name in _BY_SLICE and row[name] is None:
            problems.append(f"{name} are missing")
        elif problem := check(row[name], getattr(stack, name)):
            problems.append(f"{name} {problem}")
    if not stack.may_fill_slot and not _is_unknown(row.get("slot")):
        problems.append(f"fills the slot {row['slot']}, but may fill none")
    return problems


def _check_keys(row: Row) -> None:
    """A misspelt key would otherwise go unchecked, and the test would pass."""
    if SERIES_UID not in row:
        raise ValueError(f"Each stack needs the key '{SERIES_UID}', but one has only {list(row)}.")
    for key in () if row.keys() >= _FROM_SCAN else row:
        if key not in (STUDY_UID, SERIES_UID, *_CHECKED):
            hint = did_you_mean(str(key), _CHECKED)
            raise ValueError(
                f"A stack has the key '{key}', which is not checked.{hint} Give only {', '.join(_CHECKED)}."
            )
    if row.keys().isdisjoint(_CHECKED):
        raise ValueError(f"A stack has nothing to check. Give one or more of {', '.join(_CHECKED)}.")


def _rows_of(study: ExpectedStudy, found: Iterable[Row]) -> list[Row]:
    rows: list[Row] = []
    for row in found:
        if not isinstance(row, Mapping):
            raise TypeError(
                f"The stacks hold {row!r:.60}, which is no mapping. "
                "Give a list with one dict a stack; for a DataFrame, that is .to_dict('records')."
            )
        if row.get(STUDY_UID, study.study_uid) == study.study_uid:
            _check_keys(row)
            # A row is compared with each stack of its series, and an iterator could be read only once.
            rows.append({key: list(value) if isinstance(value, Iterator) else value for key, value in row.items()})
    return rows


def _compare_series(rows: list[Row], stacks: list[ExpectedStack]) -> list[str]:
    """A series can hold several stacks, so they are paired in the way that is kindest to the loader."""
    from scipy.optimize import linear_sum_assignment

    problems = [] if len(rows) == len(stacks) else [f"{len(rows)} stacks were found, not {len(stacks)}"]
    if rows and stacks:
        table = [[_compare(row, stack) for stack in stacks] for row in rows]
        for row, stack in zip(*linear_sum_assignment([[len(cell) for cell in line] for line in table]), strict=True):
            problems += table[row][stack]
    return problems


def disagreements(study: ExpectedStudy, found: Iterable[Row]) -> list[str]:
    """List every way in which a loader's stacks differ from the right ones.

    Args:
        study: The right answers, from ``write_study``, ``read_manifest`` or a fixture.
        found: One mapping a stack, such as a row of the table from ``kneekit scan``. It holds ``SeriesInstanceUID``
            and any of ``n_slices``, ``step_mm``, ``plane``, ``weighting``, ``fat_suppressed``, ``fluid_bright``,
            ``side``, ``slot``, ``files`` (one a slice, in anatomical order) and ``pixels`` (canonical view, on any
            rising linear scale). Only the keys that are there are checked, and any other key is refused. Rows whose
            ``StudyInstanceUID`` is another study's are passed over.

    Returns:
        One sentence a mistake, so an empty list if there is none.

    Example:
        >>> study = write_study("knee", "gap")
        >>> print(*disagreements(study, load(study.folder)), sep="\\n")
    """
    rows, problems = _rows_of(study, found), []
    for series in dict.fromkeys([*(stack.series_uid for stack in study.stacks), *(row[SERIES_UID] for row in rows)]):
        stacks = [stack for stack in study.stacks if stack.series_uid == series]
        about = f" ({stacks[0].plane} {stacks[0].weighting}{' FS' * stacks[0].fat_suppressed})" if stacks else ""
        differences = _compare_series([row for row in rows if row[SERIES_UID] == series], stacks)
        problems += [f"series ...{str(series)[-8:]}{about}: {difference}" for difference in differences]
    chosen = {row[SERIES_UID] for row in rows if not _is_unknown(row.get("slot"))}
    if len({stack.side for stack in study.stacks if stack.series_uid in chosen}) > 1:
        problems.append("the slots mix the left knee with the right")
    return problems


def assert_conforms(study: ExpectedStudy, found: Iterable[Row]) -> None:
    """Fail unless a loader got everything right.

    Args:
        study: The right answers.
        found: One mapping a stack, as for ``disagreements``.

    Raises:
        AssertionError: Names the study's folder, its quirks and every disagreement.

    Example:
        >>> def test_my_loader(quirky_study):
        ...     assert_conforms(quirky_study, load(quirky_study.folder))
    """
    __tracebackhide__ = True
    if problems := disagreements(study, found):
        heading = f"{study.folder}, with quirks: {', '.join(study.quirks) or 'none'}"
        raise AssertionError("\n  ".join([heading, *problems]))
