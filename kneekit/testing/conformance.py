"""Compare what a loader found in a synthetic study with the right answers."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kneekit.errors import did_you_mean
from kneekit.findings import SERIES_UID, STUDY_UID
from kneekit.notices import Notice, Status
from kneekit.synth.answers import ExpectedStack, ExpectedStudy

Row: TypeAlias = Mapping[str, Any]

STEP_TOLERANCE_MM = 0.01  # above the rounding of headers and tables, and far below any real mistake
PIXEL_TOLERANCE = 1e-3  # of the stack's range: above float32's rounding, and a tenth of the noise
DRIFT_TOLERANCE_PIXELS = 1  # between the best places of two slices that were aligned by interpolation
SAME_SLICE_CORRELATION = 0.7  # interpolation and a crop leave more, and a flipped or another slice has less

PATIENT_ID = "PatientID"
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


def _best_match(found: Any, right: Any) -> tuple[tuple[int, ...], float]:
    """The rows and columns by which one slice must move to match the other best, and their correlation there."""
    from scipy.signal import correlate

    # Edges place a slice sharply, and do not depend on how much air or padding surrounds the knee.
    found, right = np.diff(found, axis=0), np.diff(right, axis=0)
    match = correlate(found, right, method="fft")
    place = np.unravel_index(match.argmax(), match.shape)
    return tuple(map(int, place)), float(match.max() / (np.linalg.norm(found) * np.linalg.norm(right) or 1.0))


def _aligned_pixels(found: Any, right: Any) -> str | None:
    """A loader may align the slices on any one of them, interpolate them, and crop or pad them."""
    if right is None or np.ndim(found) != right.ndim or len(found) != len(right):
        return _pixels(found, right)
    found, right = _unit_range(found), _unit_range(right)
    middle = slice(len(right) // 4, -(len(right) // 4))  # the outer slices show too little to be placed
    places, correlations = zip(*map(_best_match, found[middle], right[middle]), strict=True)
    if not np.median(correlations) >= SAME_SLICE_CORRELATION:
        return "do not show the right slices, wherever they are placed"
    drift = int(np.ptp(places, axis=0).max())
    return f"drift by {drift} pixels over the middle slices" if drift > DRIFT_TOLERANCE_PIXELS else None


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
_CHECKED = (*_CHECKS, "slot", "flagged", PATIENT_ID)
_BY_SLICE = ("files", "pixels")
_FROM_SCAN = {"stack_id", "side_source"}  # these mark a row of the series table, which has more columns


def _is_flagged(row: Row) -> bool:
    """A flag may be a truth value, a CSV cell, a reason or a list of reasons."""
    flag = row.get("flagged")
    if isinstance(flag, list | tuple | set):
        return bool(flag)
    return not _is_unknown(flag) and _as_number(flag) != 0


def _has_slot(row: Row) -> bool:
    return not _is_unknown(row.get("slot"))


def _compare(row: Row, stack: ExpectedStack) -> list[str]:
    problems = []
    checks = _CHECKS | {"pixels": _aligned_pixels} if stack.needs_aligning else _CHECKS
    for name, check in checks.items():
        if name not in row or (name in stack.unsettled and (name in _BY_SLICE or _is_unknown(row[name]))):
            continue
        if name in stack.right_or_flagged and _is_flagged(row):
            continue
        if name in _BY_SLICE and row[name] is None:
            problem: str | None = "are missing"
        else:
            problem = check(row[name], getattr(stack, name))
        if problem:
            problems.append(f"{name} {problem}{', and the stack is not flagged' * (name in stack.right_or_flagged)}")
    if PATIENT_ID in row and stack.patient_id not in ("", row[PATIENT_ID]):
        problems.append(f"{PATIENT_ID} is {row[PATIENT_ID]}, not {stack.patient_id}")
    if not stack.may_fill_slot and _has_slot(row):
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


def _flag_in_notes(row: Row, study: ExpectedStudy) -> dict[str, bool]:
    """A row of ``kneekit scan`` has no key ``flagged``, so the codes in its notes stand in where a flag can excuse."""
    if study.flag == "never" or "flagged" in row or not row.keys() >= _FROM_SCAN:
        return {}
    notices = [Notice(note.partition(":")[0], "") for note in str(row.get("notes")).split("; ")]
    return {"flagged": True} if Status.of(notices).is_worse_than(Status.SIDE_UNKNOWN) else {}


def _rows_of(study: ExpectedStudy, found: Iterable[Row]) -> list[Row]:
    """The study's rows. Each names its stack by the first of the stack's series UIDs."""
    first_uids = {other: stack.series_uid for stack in study.stacks for other in stack.other_series_uids}
    rows: list[Row] = []
    for row in found:
        if not isinstance(row, Mapping):
            raise TypeError(
                f"The stacks hold {row!r:.60}, which is not a mapping. Give a list with one dict a stack; for a "
                "DataFrame, that is .to_dict('records')."
            )
        if row.get(STUDY_UID, study.study_uid) in (study.study_uid, *study.other_study_uids):
            _check_keys(row)
            # A row is compared with each stack of its series, and an iterator could be read only once.
            own = {key: list(value) if isinstance(value, Iterator) else value for key, value in row.items()}
            rows.append(
                own | _flag_in_notes(row, study) | {SERIES_UID: first_uids.get(row[SERIES_UID], row[SERIES_UID])}
            )
    return rows


def _study_is_flagged(rows: list[Row]) -> bool | None:
    """None if the loader does not say."""
    return any(map(_is_flagged, rows)) if any("flagged" in row for row in rows) else None


def _may_be_absent(stack: ExpectedStack, flagged: bool | None) -> bool:
    """A loader that has flags may not drop a stack in silence."""
    return (
        stack.may_be_refused if flagged is None else flagged and (stack.may_be_refused or bool(stack.right_or_flagged))
    )


def _compare_series(rows: list[Row], stacks: list[ExpectedStack], flagged: bool | None) -> list[str]:
    """A series can hold several stacks, so they are paired in the way that is kindest to the loader."""
    from scipy.optimize import linear_sum_assignment

    fewest = sum(not _may_be_absent(stack, flagged) for stack in stacks)
    problems = [] if fewest <= len(rows) <= len(stacks) else [f"{len(rows)} stacks were found, not {len(stacks)}"]
    if rows and stacks:
        table = [[_compare(row, stack) for stack in stacks] for row in rows]
        for row, stack in zip(*linear_sum_assignment([[len(cell) for cell in line] for line in table]), strict=True):
            problems += table[row][stack]
    gives_slots = any("slot" in row for row in rows)
    if gives_slots and any(stack.must_fill_slot for stack in stacks) and not any(map(_has_slot, rows)):
        problems.append("fills no slot, although it is the only series of its kind")
    return problems


def _mixtures(study: ExpectedStudy, rows: list[Row]) -> list[str]:
    """What the loader has put together that belongs apart."""
    problems = []
    chosen = {row[SERIES_UID] for row in rows if _has_slot(row)}
    if len({stack.side for stack in study.stacks if stack.series_uid in chosen}) > 1:
        problems.append("the slots mix the left knee with the right")
    # A row that names its patient is kept apart by that name, which has been checked.
    used = {row[SERIES_UID] for row in rows if PATIENT_ID not in row and ("slot" not in row or _has_slot(row))}
    if len({stack.patient_id for stack in study.stacks if stack.series_uid in used}) > 1:
        problems.append(f"two patients are mixed. Use one, refuse both, or give each stack's {PATIENT_ID}")
    return problems


def disagreements(study: ExpectedStudy, found: Iterable[Row]) -> list[str]:
    """List every way in which a loader's stacks differ from the right ones.

    Args:
        study: The right answers, from ``write_study``, ``read_manifest`` or a fixture.
        found: One mapping a stack, such as a row of the table from ``kneekit scan``. It holds ``SeriesInstanceUID``
            and any of ``n_slices``, ``step_mm``, ``plane``, ``weighting``, ``fat_suppressed``, ``fluid_bright``,
            ``side``, ``slot``, ``PatientID``, ``files`` (one a slice, in anatomical order), ``pixels`` (canonical
            view, on any rising linear scale) and ``flagged`` (whether the loader warns that the stack or its study may
            be wrong or incomplete). Only the keys that are there are checked, and any other key is refused. Rows whose
            ``StudyInstanceUID`` is another study's are passed over. A study that the loader refuses has no rows.

    Returns:
        One sentence a mistake, so an empty list if there is none.

    Example:
        >>> study = write_study("knee", "gap")
        >>> print(*disagreements(study, load(study.folder)), sep="\\n")
    """
    rows, problems = _rows_of(study, found), []
    flagged = _study_is_flagged(rows)
    for series in dict.fromkeys([*(stack.series_uid for stack in study.stacks), *(row[SERIES_UID] for row in rows)]):
        stacks = [stack for stack in study.stacks if stack.series_uid == series]
        about = f" ({stacks[0].plane} {stacks[0].weighting}{' FS' * stacks[0].fat_suppressed})" if stacks else ""
        differences = _compare_series([row for row in rows if row[SERIES_UID] == series], stacks, flagged)
        problems += [f"series ...{str(series)[-8:]}{about}: {difference}" for difference in differences]
    if flagged and study.flag == "never":
        problems.append("the study is flagged, but is sound")
    if flagged is False and study.flag == "required":
        problems.append("the study is not flagged, but must be")
    return problems + _mixtures(study, rows)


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


def assert_exports_grouped(studies: Iterable[ExpectedStudy], groups: Mapping[str, Hashable]) -> None:
    """Fail unless every second export of a scan is in the group of the first, so that no fold can leak.

    Args:
        studies: A corpus with the quirk ``exported-twice``, from ``read_manifest`` or ``kneekit.synthesise``.
        groups: Each study's group or fold, by ``StudyInstanceUID``. Studies that it lacks are passed over.

    Raises:
        AssertionError: Names the exports that were parted.
        ValueError: ``groups`` has no two exports of one scan, so nothing could be checked.

    Example:
        >>> studies = kneekit.synthesise("data", 8, quirks="exported-twice")
        >>> assert_exports_grouped(studies, my_groups("data"))
    """
    __tracebackhide__ = True
    pairs = [
        (study.same_scan_as, study.study_uid)
        for study in studies
        if study.same_scan_as is not None and study.same_scan_as in groups and study.study_uid in groups
    ]
    if not pairs:
        raise ValueError("No two of the grouped studies are one scan. Write a corpus with the quirk 'exported-twice'.")
    parted = [f"{second} is a second export of {first}" for first, second in pairs if groups[first] != groups[second]]
    if parted:
        raise AssertionError("\n  ".join(["One scan is in two groups:", *parted]))
