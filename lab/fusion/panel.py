"""Reading the sources' votes, from label tables or from one long ``item,source,label`` table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.tables import Table, column_key, read_table
from kneekit.findings import FINDINGS, POSITIVE_ABOVE, State
from kneekit.notices import Notice
from kneekit.scoring.labels import LabelTable, read_labels
from lab.errors import Caution, LabError
from lab.fusion.votes import BINARY, Votes
from lab.tables import mismatches, opinions, read_tables, refuse_ranks

ITEM, SOURCE, LABEL, FINDING = "item", "source", "label", "finding"
MAX_CLASSES = 50
MAX_FINDINGS = 1000
RARE_SHARE = 0.01  # a class with fewer of the votes is more likely a typing mistake

_ABSTENTIONS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", State.SILENT.value}
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_WHOLE = re.compile(r"\+?0*(\d+)(?:[.,]0*)?")
_FINDING_BY_KEY = {column_key(finding): finding for finding in FINDINGS}


@dataclass(frozen=True)
class Panel:
    votes: dict[str, Votes]
    """By finding, all with the same sources and classes. A long table with no findings has the one key ``""``."""
    tables: dict[str, LabelTable]
    """The label tables by name; empty for a long table."""
    notices: list[Notice]

    @property
    def sources(self) -> Sequence[str]:
        return next(iter(self.votes.values())).sources


def read_panel(paths: Sequence[PathLike], encoding: str | None = None) -> Panel:
    """Several paths are label tables, a source each. One path is a long table."""
    panel = _long_panel(_long_table(paths[0], encoding)) if len(paths) == 1 else _wide_panel(paths, encoding)
    if not panel.votes:
        raise LabError(f"{some_of(paths)}: every label is blank or silent. Give sources that have opinions.")
    if len(panel.sources) < 2:
        raise LabError(f"{paths[0]}: has only the source '{panel.sources[0]}'. Give the labels of two or more.")
    return panel


def _wide_panel(paths: Sequence[PathLike], encoding: str | None) -> Panel:
    tables = read_tables(paths, encoding)
    refuse_ranks(tables)
    notices = mismatches(tables, "it abstains on them")
    uids = list(dict.fromkeys(uid for table in tables.values() for uid in table.uids))
    return Panel(table_votes(tables, uids), tables, notices)


def table_votes(tables: Mapping[str, LabelTable], uids: list[str]) -> dict[str, Votes]:
    """The tables' votes on these studies, for each finding that has any."""
    frames = [opinions(table).reindex(uids) for table in tables.values()]
    return {
        finding: Votes.from_scores(np.column_stack([frame[finding] for frame in frames]), uids, list(tables))
        for finding in FINDINGS
        if any(frame[finding].notna().any() for frame in frames)
    }


def _long_table(path: PathLike, encoding: str | None) -> Table:
    try:
        return read_table(Path(path), ITEM, encoding)
    except TableError as error:
        try:
            read_labels(path, encoding)
        except TableError:
            raise error from None
        raise LabError(
            f"{path}: is one source. Give two or more label tables, or one item,source,label table."
        ) from None


def _long_panel(table: Table) -> Panel:
    items = np.array(_tidy(table.keys(ITEM, unique=False)), dtype=object)
    source, sources = pd.factorize(np.array(_tidy(table.keys(SOURCE, unique=False)), dtype=object))
    names = _tidy(table.keys(FINDING, unique=False)) if FINDING in table else [""] * len(table)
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
    return Panel(votes, {}, notices)


def _tidy(cells: list[str]) -> list[str]:
    """Names that look the same are the same: one form of each accent, plain spaces, and nothing invisible."""
    tidied = {cell: " ".join(unicodedata.normalize("NFC", cell).translate(_INVISIBLE).split()) for cell in set(cells)}
    return [tidied[cell] for cell in cells]


def _labels(table: Table) -> tuple[Sequence[str], NDArray[np.intp], NDArray[np.float64] | None]:
    """The classes, each row's class or -1, and each row's score if the labels are numbers from 0 to 1."""
    words = [word.casefold() for word in _tidy(table.text(LABEL))]
    words = ["" if word in _ABSTENTIONS else word for word in words]
    cleaned = Table(table.path, [LABEL], [[word] for word in words], table.lines, True)
    try:
        score = cleaned.fractions(LABEL)
    except TableError:
        if any(re.fullmatch(r"0?[.,]\d*[1-9]\d*", word) for word in set(words)):
            raise  # scores with a mistake among them, not names of classes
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
