"""Errors that a user can act on. Each message says where, what, and what to do."""

import re
from collections.abc import Collection, Iterable

from kneekit.spelling import nearest

_ONE_VALUE = re.compile(r"\S{0,64}( [\d.,%]{1,8})?")  # as in 1.2.840.1, moderate or grade 2


class KneekitError(Exception):
    """The base of every expected failure. The command line prints it without a traceback and exits with 1."""


class RecipeError(KneekitError):
    """A setting is unknown or out of range."""


class TableError(KneekitError):
    """A table cannot be read as what it should be."""


class DataError(KneekitError):
    """A folder of studies, or one study in it, cannot be used."""


class OutputError(KneekitError):
    """An output cannot be written where it was asked for."""


class CacheError(KneekitError):
    """A cache is missing, damaged, or built with other settings."""


class PackageError(KneekitError):
    """A package is missing, damaged, or does not answer as it did when it was made."""


class ModelError(KneekitError):
    """An encoder, its weights or a device cannot be had."""


class TrainingError(KneekitError):
    """Training cannot start or cannot go on."""


def unwritable(path: object, error: OSError) -> OutputError:
    return OutputError(f"{path}: cannot be written ({error.strerror or error}). Check the folder and its free space.")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a leading space, or nothing when none is near."""
    meant = nearest(word, choices)
    return f" Did you mean '{meant}'?" if meant else ""


def check_choice(name: str, value: object, choices: Collection[str], *, optional: bool = False) -> None:
    """Refuse a misspelt option, which a comparison with one of its values would pass over."""
    if not (optional and value is None) and str(value) not in choices:
        hint = did_you_mean(str(value), choices)
        raise RecipeError(f"{name} is '{value}'.{hint} Give one of {', '.join(choices)}.")


def count_of(count: int, one: str, several: str = "") -> str:
    """``1 member``, ``2 members``."""
    return f"{count} {one if count == 1 else several or one + 's'}"


def size_of(count: float) -> str:
    """A number of bytes in the unit that suits it: ``850 kB``, ``30 MB``, ``1.2 GB``."""
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{round(count / size, 1):g} {unit}"
    return f"{count:.0f} bytes"


def quoted(cell: str) -> str:
    """A cell's value for a message. Only a word or a number is shown, since free text may be about a patient."""
    return repr(cell) if _ONE_VALUE.fullmatch(cell.strip()) else f"<text of {len(cell)} characters>"


def some_ids(ids: Iterable[str], limit: int = 3) -> str:
    """Like :func:`some_of`, for identifiers from a user's table, where a misplaced column can put free text."""
    return some_of((one if _ONE_VALUE.fullmatch(one) else quoted(one) for one in ids), limit)


def some_columns(header: Iterable[str], limit: int) -> str:
    """A table's column names for a message. If the table has no header, they are a patient's row."""
    is_name = re.compile(r"[^\s]{0,30}( [^\s]{1,20}){0,2}(?<![.!?])").fullmatch
    return some_of((name if is_name(name) else quoted(name) for name in header), limit)


def some_of(names: Iterable[object], limit: int = 3) -> str:
    """The first few names and a count of the rest, for a message that must stay short."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
