"""The votes in one long table, with the columns ``item``, ``source``, ``label`` and optionally ``finding``."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import TableError, count_of, did_you_mean, some_of
from kneekit.findings import FINDINGS, POSITIVE_ABOVE
from kneekit.notices import Code, Notice
from kneekit.tables.cells import Table, matching_name
from lab.errors import NAMED_FINDINGS
from lab.fusion.votes import BINARY, MAX_CLASSES, Votes, is_a_vote
from lab.inputs.columns import unread_parts
from lab.inputs.label_words import MISSING_OR_A_NAME, NO, YES, is_number, label_words, spelling, word_scores

ITEM, SOURCE, LABEL, FINDING = "item", "source", "label", "finding"
MAX_FINDINGS = 1000
RARE_SHARE = 0.01  # a class with fewer of the votes is more likely a typing mistake
EXACT_BELOW = 1e15  # a longer number is a code, whose last digits a float would lose

_FRACTION = re.compile(r"0?[.,]\d*[1-9]\d*")


def long_votes(table: Table, key: str = ITEM, chosen: Sequence[str] = ()) -> tuple[dict[str, Votes], list[Notice]]:
    """The votes by finding, or under ``""`` if the table names none, and the signs of slips in it.

    ``key`` is the column of items. If any findings are ``chosen``, the rows of the others are left out.
    """
    row_findings, notices = _findings(table, chosen)
    notices += unread_parts(table, (key, SOURCE, LABEL, FINDING))
    if chosen:
        notices += _unchosen(table, row_findings, chosen)
        kept = [row for row, finding in enumerate(row_findings) if finding in chosen]
        table = replace(table, rows=[table.rows[row] for row in kept], lines=[table.lines[row] for row in kept])
        row_findings = [row_findings[row] for row in kept]
    item_names, source_names = names_in(table, key), names_in(table, SOURCE)
    notices += [*_twins(table, key, item_names, source_names), *_twins(table, SOURCE, source_names, item_names)]
    items = np.array(item_names, dtype=object)
    source, sources = pd.factorize(np.array(source_names, dtype=object))
    finding, findings = pd.factorize(np.array(row_findings, dtype=object))
    if len(findings) > MAX_FINDINGS:
        raise TableError(f"{table.path}: has {len(findings)} findings, and the limit is {MAX_FINDINGS}. Split it.")
    rows_by_finding = [np.flatnonzero(finding == place) for place in range(len(findings))]
    words = label_words(table, LABEL, [rows.tolist() for rows in rows_by_finding])
    classes, label, score = _labels(table, words)
    votes = {}
    for name, rows in zip(findings, rows_by_finding, strict=True):
        item, own_items = pd.factorize(items[rows])
        spoke = label[rows] >= 0
        if spoke.any():
            rows = rows[spoke]
            scores = None if score is None else score[rows]
            votes[name] = Votes(list(own_items), list(sources), classes, item[spoke], source[rows], label[rows], scores)
    notices += _doubts(table, votes, classes, label)
    unlabelled = [name for name in findings if name not in votes]
    if unlabelled:
        detail = "every label is blank, so the result has no row for it"
        notices.append(Notice(Code.UNSCORED_FINDING, detail, some_of(unlabelled, NAMED_FINDINGS)))
    mute = sources[np.setdiff1d(source, source[label >= 0])].tolist()
    if mute:
        detail = f"every label from {count_of(len(mute), 'source')} is blank or 0.5"
        notices.append(Notice(Code.PARTIAL_INPUT, detail, private=some_of(mute)))
    return votes, notices


def names_in(table: Table, column: str) -> list[str]:
    return [" ".join(key.split()) for key in table.keys(column, unique=False)]


def _findings(table: Table, chosen: Sequence[str]) -> tuple[list[str], list[Notice]]:
    """Each row's finding, spelt as the user chose it, as kneekit spells it, or else as its first row does."""
    if FINDING not in table:
        if chosen:
            raise TableError(f"{table.path}: has no column '{FINDING}' for --finding to choose from. Leave it out.")
        return [""] * len(table), []
    names = names_in(table, FINDING)
    spelt = {name.casefold(): name for name in reversed(names)}  # the first spelling is written last
    present = list(spelt.values())
    if chosen:
        spelt |= {own.casefold(): name for name in chosen for own in _spellings_of(name, present, chosen)}
    else:
        spelt = {folded: matching_name(name, FINDINGS) or name for folded, name in spelt.items()}
    counts = Counter(spelt.values())
    merged = [name for name in reversed(present) if counts[spelt[name.casefold()]] > 1]
    detail = "these spellings of a finding are taken for one; name each with --finding if they are not"
    notices = [Notice(Code.SIMILAR_NAMES, detail, some_of(merged, NAMED_FINDINGS))] if merged else []
    return [spelt[name.casefold()] for name in names], notices


def _spellings_of(name: str, present: Sequence[str], chosen: Sequence[str]) -> list[str]:
    """Punctuation counts only where the name is there as it stands: ``T2`` is not ``T2*`` if the table has both."""
    exact = [own for own in present if own.casefold() == name.casefold()]
    return exact or [own for own in present if matching_name(own, chosen) == name]


def _unchosen(table: Table, row_findings: list[str], chosen: Sequence[str]) -> Iterator[Notice]:
    """Refuse a chosen finding that has no row, and name the findings that were not chosen."""
    rows = Counter(row_findings)
    for name in chosen:
        if name not in rows:
            raise TableError(f"--finding {name}: {table.path} has no row of that finding.{did_you_mean(name, rows)}")
    others = [name for name in rows if name not in chosen]
    if others:
        detail = f"left out, on {count_of(sum(rows[name] for name in others), 'row')}, unless --finding names it"
        yield Notice(Code.UNSCORED_FINDING, detail, some_of(others, NAMED_FINDINGS))


def _twins(table: Table, column: str, names: list[str], partners: list[str]) -> Iterator[Notice]:
    """Names that differ only in case. ``partners`` has each row's source if they are items, and the other way round.

    Two items that one source labelled are two items. Where nothing shows that, they are as likely one item whose
    votes would be split, so the user is asked.
    """
    spellings = Counter(name.casefold() for name in set(names))
    rows_of: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, name in enumerate(names):
        if spellings[name.casefold()] > 1:
            rows_of[name.casefold()][name].append(row)
    for twins in rows_of.values():
        met = Counter(partner for rows in twins.values() for partner in {partners[row] for row in rows})
        if max(met.values()) == 1:
            first, second, *_ = (rows[0] for rows in twins.values())
            raise table.error(
                second,
                f"'{column}' differs only in case from the one on line {table.lines[first]}. "
                "Spell them alike if they are one, and rename one if they are two.",
            )
    if rows_of:
        lines = [table.lines[rows[0]] for twins in rows_of.values() for rows in twins.values()]
        detail = f"in '{column}', names differ only in case, and are kept apart (lines {some_of(lines, 4)})"
        yield Notice(Code.SIMILAR_NAMES, detail, private=str(table.path))


def _labels(table: Table, words: list[str]) -> tuple[Sequence[str], NDArray[np.intp], NDArray[np.float64] | None]:
    """The classes, each row's class or -1, and each row's score if the labels are numbers from 0 to 1."""
    _refuse_stray_words(table, words)
    try:
        score = word_scores(table, LABEL, words, "Among scores, give a number from 0 to 1 or a blank.")
    except TableError:
        if any(map(_FRACTION.fullmatch, set(words))):  # scores with a mistake among them, not names of classes
            raise
    else:
        return BINARY, np.where(is_a_vote(score), score > POSITIVE_ABOVE, -1), score
    name_of = {word: class_name(word) for word in set(words)}
    words = [name_of[word] for word in words]
    classes = sorted(set(words) - {""}, key=lambda word: (_value(word), word))
    if len(classes) > MAX_CLASSES:
        raise TableError(
            f"{table.path}: '{LABEL}' has {len(classes)} different values, and the limit is {MAX_CLASSES}. "
            "Give names of classes, or scores from 0 to 1."
        )
    number = {word: place for place, word in enumerate(classes)}
    return classes, np.array([number.get(word, -1) for word in words], dtype=np.intp), None


def _value(word: str) -> float:
    """Infinity for a word that is no number, so that it sorts last."""
    return float(word.replace(",", ".")) if is_number(word) else math.inf


def class_name(word: str) -> str:
    """A number has one spelling: ``02``, ``2.0`` and ``2e+00`` are ``2``. Any other word stays as it is."""
    value = _value(word) + 0.0  # the sum has no negative zero
    return f"{value:.15g}" if abs(value) < EXACT_BELOW else word


def _refuse_stray_words(table: Table, words: list[str]) -> None:
    """One mistyped word among yes and no would make named classes of them all, and part ``yes`` from ``1``."""
    strays = {word for word in set(words) - YES - NO - {""} if not is_number(word)}
    rows = [row for row, word in enumerate(words) if word in strays]
    graded = any(value.is_integer() and value > 1 for value in map(_value, set(words)))
    if rows and len(rows) < RARE_SHARE * sum(map(bool, words)) and not graded:
        raise table.error(
            rows[0], f"'{LABEL}' is neither yes, no nor a score, as nearly all the others are. Mend it, or blank it."
        )


def _doubts(table: Table, votes: dict[str, Votes], classes: Sequence[str], label: NDArray[np.intp]) -> Iterator[Notice]:
    path = str(table.path)
    repeats = sum(
        len(each.item) - len(np.unique(each.item * len(each.sources) + each.source)) for each in votes.values()
    )
    if repeats:
        detail = (
            f"{repeats} rows repeat an item and source; they share that source's one vote, except that Dawid-Skene "
            "takes each for a new reading, and that kappa, alpha and counted rates take the first"
        )
        yield Notice(Code.REPEATED_LABEL, detail, private=path)
    if tuple(classes) != BINARY:
        cells = Counter(table.text(LABEL))
        missing = sum(count for cell, count in cells.items() if spelling(cell) in MISSING_OR_A_NAME)
        if missing:
            detail = f"NA, N/A and null are abstentions, on {count_of(missing, 'row')}; if one is a class, rename it"
            yield Notice(Code.NO_OPINION, detail, private=path)
    for place in range(len(classes)) if len(classes) > 2 else ():
        rows = np.flatnonzero(label == place)
        if len(rows) == 1 or len(rows) < RARE_SHARE * len(label):
            detail = (
                f"the label of line {table.lines[rows[0]]} is on only {count_of(len(rows), 'row')}; "
                "it counts as a class, so mend it if it is a slip"
            )
            yield Notice(Code.RARE_CLASS, detail, private=path)
