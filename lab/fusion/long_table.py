"""The votes in one long table, with the columns ``item``, ``source``, ``label`` and optionally ``finding``."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import TableError, some_of
from kneekit.files.cells import Table, column_key
from kneekit.findings import FINDINGS, POSITIVE_ABOVE, State
from kneekit.notices import Code, Notice
from lab.errors import Caution
from lab.fusion.votes import BINARY, MAX_CLASSES, Votes

ITEM, SOURCE, LABEL, FINDING = "item", "source", "label", "finding"
MAX_FINDINGS = 1000
RARE_SHARE = 0.01  # a class with fewer of the votes is more likely a typing mistake

_ABSTENTIONS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", State.SILENT.value}
_WHOLE = re.compile(r"\+?0*(\d+)(?:[.,]0*)?")
_FRACTION = re.compile(r"0?[.,]\d*[1-9]\d*")
_FINDING_BY_KEY = {column_key(finding): finding for finding in FINDINGS}


def long_votes(table: Table) -> tuple[dict[str, Votes], list[Notice]]:
    """The votes by finding, or under ``""`` if the table names none, and the signs of slips in it."""
    items = np.array(_names(table, ITEM), dtype=object)
    source, sources = pd.factorize(np.array(_names(table, SOURCE), dtype=object))
    names = _names(table, FINDING) if FINDING in table else [""] * len(table)
    spelling = {name: _FINDING_BY_KEY.get(column_key(name), name) for name in set(names)}
    finding, findings = pd.factorize(np.array([spelling[name] for name in names], dtype=object))
    if len(findings) > MAX_FINDINGS:
        raise TableError(f"{table.path}: has {len(findings)} findings, and the limit is {MAX_FINDINGS}. Split it.")
    classes, label, score = _labels(table)
    votes = {}
    for place, name in enumerate(findings):
        rows = np.flatnonzero(finding == place)
        item, own_items = pd.factorize(items[rows])
        spoke = label[rows] >= 0
        if spoke.any():
            rows = rows[spoke]
            scores = None if score is None else score[rows]
            votes[name] = Votes(list(own_items), list(sources), classes, item[spoke], source[rows], label[rows], scores)
    notices = list(_doubts(table, votes, classes, label))
    for column, distinct in ((ITEM, set(items)), (SOURCE, set(sources)), (FINDING, set(findings))):
        spellings = Counter(name.casefold() for name in distinct)
        if twins := sorted(name for name in distinct if spellings[name.casefold()] > 1):
            detail = f"in '{column}', {some_of(twins, 4)} differ only in case, and are kept apart; mend any slip"
            notices.append(Notice(Caution.SIMILAR_NAMES, detail, str(table.path)))
    if mute := sources[np.setdiff1d(source, source[label >= 0])].tolist():
        notices.append(Notice(Code.PARTIAL_INPUT, f"every label from {some_of(mute)} is blank", str(table.path)))
    return votes, notices


def _names(table: Table, column: str) -> list[str]:
    return [" ".join(key.split()) for key in table.keys(column, unique=False)]


def _word(cell: str) -> str:
    """Labels that look the same are the same. They may be blank, so they cannot be read as keys."""
    words = unicodedata.normalize("NFKC", cell).casefold().split()
    word = "".join(filter(str.isprintable, " ".join(words))).strip()
    return "" if word in _ABSTENTIONS else word


def _labels(table: Table) -> tuple[Sequence[str], NDArray[np.intp], NDArray[np.float64] | None]:
    """The classes, each row's class or -1, and each row's score if the labels are numbers from 0 to 1."""
    cells = table.text(LABEL)
    word_of = {cell: _word(cell) for cell in set(cells)}
    words = [word_of[cell] for cell in cells]
    cleaned = Table(table.path, [LABEL], [[word] for word in words], table.lines, True)
    try:
        score = cleaned.fractions(LABEL, remedy="Among scores, give a number from 0 to 1 or a blank.")
    except TableError:
        if any(map(_FRACTION.fullmatch, set(words))):  # scores with a mistake among them, not names of classes
            raise
    else:
        return BINARY, np.where(np.isnan(score), -1, score > POSITIVE_ABOVE), score
    words = [whole[1] if (whole := _WHOLE.fullmatch(word)) else word for word in words]
    classes = sorted(set(words) - {""}, key=lambda word: word.zfill(20) if word.isdecimal() else word)
    if len(classes) > MAX_CLASSES:
        raise TableError(
            f"{table.path}: '{LABEL}' has {len(classes)} different values, and the limit is {MAX_CLASSES}. "
            "Give names of classes, or scores from 0 to 1."
        )
    number = {word: place for place, word in enumerate(classes)}
    return classes, np.array([number.get(word, -1) for word in words], dtype=np.intp), None


def _doubts(table: Table, votes: dict[str, Votes], classes: Sequence[str], label: NDArray[np.intp]) -> Iterator[Notice]:
    repeats = sum(
        len(each.item) - len(np.unique(each.item * len(each.sources) + each.source)) for each in votes.values()
    )
    if repeats:
        detail = f"{repeats} rows repeat an item and source; fusing counts each as a vote, and kappa takes the first"
        yield Notice(Caution.REPEATED_LABEL, detail, str(table.path))
    for place, name in enumerate(classes if len(classes) > 2 else ()):
        rows = np.flatnonzero(label == place)
        if len(rows) == 1 or len(rows) < RARE_SHARE * len(label):
            detail = f"the label '{name}' is on only {len(rows)} rows; it counts as a class, so mend it if it is a slip"
            yield Notice(Caution.RARE_CLASS, detail, f"{table.path}, line {table.lines[rows[0]]}")
