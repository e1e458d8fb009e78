"""A folds file: for each study, the fold that holds it out, or that it is in the locked test set."""

import re
from dataclasses import dataclass
from typing import Final

from kneekit.errors import TableError, quoted
from kneekit.findings import STUDY_UID
from kneekit.notices import Notice
from kneekit.tables.cells import Table, column_key
from kneekit.tables.labels import name_of
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import KeyOptions, TableReader

FOLD_COLUMN: Final = "fold"
TEST: Final = "test"
NEVER_HELD_OUT: Final = -1
"""The fold of a study that is marked ``train``."""
MAX_FOLDS = 100

_OTHER_COLUMN_NAMES = ("kfold", "folds", "split")
_NUMBERED = re.compile(r"(?:fold[ _]?)?([0-9]{1,9})(?:[.,]0*)?", re.IGNORECASE)
_VALIDATION = ("val", "valid", "validation")
_TRAINING = ("train", "training")


@dataclass(frozen=True)
class FoldsFile:
    name: str
    """What messages call it."""
    fold: dict[str, int]
    """Of each study that may be trained on."""
    test: frozenset[str]
    notices: tuple[Notice, ...] = ()

    @property
    def numbers(self) -> list[int]:
        """The folds that can be held out."""
        return sorted(set(self.fold.values()) - {NEVER_HELD_OUT})

    @property
    def parts(self) -> dict[str, str]:
        """Every study's fold or ``test``, as the file has it."""
        folds = {uid: _TRAINING[0] if fold == NEVER_HELD_OUT else str(fold) for uid, fold in self.fold.items()}
        return folds | dict.fromkeys(sorted(self.test), TEST)


def read_folds(source: TableLike, options: KeyOptions) -> FoldsFile:
    """Read anyone's folds. Besides numbers and ``test``, they may say ``train``, and ``val`` for a single fold."""
    reader = TableReader(id_column=options.get("id_column", STUDY_UID), encoding=options.get("encoding"))
    table, key = reader.table(source)
    column = _fold_column(table)
    if not len(table):
        raise TableError(f"{table.path}: has a header but no studies. Check that it is the right file.")
    cells = table.text(column, if_missing=f"Name the one with each study's fold '{FOLD_COLUMN}'.")
    if any(column_key(cell) in _VALIDATION for cell in cells) and any(_NUMBERED.match(cell.strip()) for cell in cells):
        raise TableError(f"{table.path}: '{column}' has both numbers and 'val'. Give those studies a number too.")
    first_row: dict[str, int] = {}
    folds = [_fold_in(table, row, column, cell) for row, cell in enumerate(cells)]
    for row, uid in enumerate(table.keys(key, unique=False)):  # a table of series lists a study several times
        earlier = first_row.setdefault(uid, row)
        if folds[earlier] != folds[row]:
            raise table.error(row, f"this study has another {column} on line {table.lines[earlier]}. Keep one.")
    return FoldsFile(
        name_of(source, "The table of folds"),
        {uid: fold for uid, row in first_row.items() if (fold := folds[row]) is not None},
        frozenset(uid for uid, row in first_row.items() if folds[row] is None),
        table.notices,
    )


def _fold_column(table: Table) -> str:
    """A table may say which studies are for testing in one column, and number the folds in another."""
    present = [name for name in (FOLD_COLUMN, *_OTHER_COLUMN_NAMES) if name in table] or [FOLD_COLUMN]
    for other in present[1:]:
        for row, (own, theirs) in enumerate(zip(table.text(present[0]), table.text(other), strict=True)):
            if column_key(theirs) == TEST and column_key(own) != TEST:
                raise table.error(row, f"'{other}' is {TEST}, but '{present[0]}' is not. Write {TEST} there too.")
    return present[0]


def _fold_in(table: Table, row: int, column: str, cell: str) -> int | None:
    """None for a test study."""
    word, number = column_key(cell), _NUMBERED.fullmatch(cell.strip())
    if number and int(number[1]) < MAX_FOLDS:
        return int(number[1])
    if word == TEST:
        return None
    if word in (*_VALIDATION, *_TRAINING):
        return 0 if word in _VALIDATION else NEVER_HELD_OUT
    raise table.error(
        row,
        f"'{column}' is {quoted(cell) if cell.strip() else 'blank'}. Give a fold from 0 to {MAX_FOLDS - 1}, "
        f"'{TEST}' for a study that is never trained on, or 'train' for one that is never held out.",
    )
