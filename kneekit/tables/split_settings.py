"""What decides a split: the options that were given, and the earlier split that it extends and may not change."""

import os
from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from kneekit.errors import RecipeError, TableError
from kneekit.files.atomic import PathLike
from kneekit.tables.folds_file import MAX_FOLDS, TEST, FoldsFile, read_folds
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import KeyOptions
from kneekit.tables.sidecar import read_sidecar

MADE_BY_SPLIT = "split"
DEFAULT_TEST_SHARE = 0.2


class SplitSettings(BaseModel):
    """What decides a split, as its sidecar records it. None is not given."""

    test: float | None = None
    folds: int | None = None
    hold_out: list[str] = []
    group_by: str | None = None


def check_split_choices(test: float | None, folds: int | None, hold_out: list[str]) -> None:
    if test is not None and not 0 <= test < 1:
        raise RecipeError(f"--test is {test:g}. Give a share from 0 to under 1, such as 0.2.")
    if folds is not None and not 2 <= folds <= MAX_FOLDS:
        raise RecipeError(f"--folds is {folds}. Give 2 to {MAX_FOLDS}.")
    if test and hold_out:
        raise RecipeError("--test and --hold-out both choose the test set. Give one of them.")
    if not all("=" in text for text in hold_out):
        raise RecipeError("Give --hold-out a column and a value, as in Site=North, or a scanner, as in scanner=NAME.")


def earlier_split(
    out: PathLike | None, keep: TableLike | None, options: KeyOptions
) -> tuple[FoldsFile, SplitSettings | None]:
    """The split that is being extended, which may be empty, and the settings that made it if they are known."""
    recorded = _recorded_settings(out)
    if out is not None and recorded is not None:
        earlier = read_folds(out, options)
        if keep is not None and not read_folds(keep, options).parts.items() <= earlier.parts.items():
            raise TableError(
                f"{out}: holds another split than --keep does, and a split is locked once it is made. Choose another "
                "--out."
            )
        return earlier, recorded
    if keep is None:
        return FoldsFile("", {}, frozenset()), None
    return read_folds(keep, options), _recorded_settings(keep)


def _recorded_settings(table: TableLike | None) -> SplitSettings | None:
    """None unless this is a file that ``split`` wrote."""
    sidecar = read_sidecar(table) if isinstance(table, str | os.PathLike) and Path(table).is_file() else None
    if sidecar is None or sidecar.made_by != MADE_BY_SPLIT:
        return None
    return SplitSettings.model_validate(sidecar.settings)


def settled_settings(asked: SplitSettings, recorded: SplitSettings | None, earlier: FoldsFile) -> SplitSettings:
    """What is not asked for is as in the earlier split. A test set that could be drawn again would not be locked."""
    if recorded is None:
        found = {"test": _test_share(asked, earlier), "folds": len(earlier.numbers) or asked.folds}
        recorded = asked.model_copy(update=found)
    for name, value in asked.model_dump(exclude_defaults=True).items():
        if value != getattr(recorded, name):
            raise TableError(
                f"{earlier.name}: was made with --{name.replace('_', '-')} {getattr(recorded, name) or 'left out'}, "
                "and is locked. Leave that option out to add new studies to it. For another split, choose another "
                "--out, and train anew."
            )
    return recorded


def _test_share(asked: SplitSettings, earlier: FoldsFile) -> float:
    if asked.hold_out:
        return 0
    if asked.test is not None:
        return asked.test
    return len(earlier.test) / len(earlier.parts) if earlier.parts else DEFAULT_TEST_SHARE


def part_shares(settings: SplitSettings, earlier: FoldsFile) -> dict[str, float]:
    """Of each part that studies are dealt to. The folds of an earlier split keep their proportions."""
    sizes = Counter(part for part in earlier.parts.values() if part != TEST)
    sizes = sizes or Counter(map(str, range(settings.folds or 0)))
    test, in_order = settings.test or 0, sorted(sizes, key=lambda part: (len(part), part))
    return {part: (1 - test) * sizes[part] / sizes.total() for part in in_order} | ({TEST: test} if test else {})
