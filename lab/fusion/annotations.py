"""The annotations that ``--truth`` gives, lined up with the sources' votes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import count_of, quoted, some_ids, some_of
from kneekit.findings import POSITIVE_ABOVE
from kneekit.notices import Code, Notice
from kneekit.scoring.cohort import ground_truth, patients_of
from kneekit.tables.cells import Table, matching_name
from kneekit.tables.folds_file import FoldsFile
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.reader import TableReader
from kneekit.tables.sidecar import Sidecar
from kneekit.workflows.truth import patient_column_in, read_patient_ids
from lab.errors import NAMED_FINDINGS, LabError
from lab.fusion.long_table import FINDING, LABEL, class_name, names_in
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import ABSTAINED, BINARY, is_a_vote
from lab.inputs.columns import unread_parts
from lab.inputs.given import GivenTable
from lab.inputs.label_words import label_words, yes_no_scores

ANSWER_COLUMNS = ("truth", LABEL)


@dataclass(frozen=True)
class Annotations:
    truth: dict[str, NDArray[np.intp]]
    """By finding, the true class of each of its votes' items, or -1. A locked test set has only -1."""
    patient: pd.Series
    """As :meth:`SourceVotes.patients` gives it."""
    notices: list[Notice]
    are_copied: bool = False
    """Whether they were copied into a source, which then looks flawless on them and need not be so elsewhere."""

    def items(self, read: SourceVotes) -> list[str]:
        """Those that have any annotation, sorted."""
        places = ((votes.items, np.flatnonzero(self.truth[name] != ABSTAINED)) for name, votes in read.votes.items())
        return sorted({items[row] for items, rows in places for row in rows.tolist()})


def read_annotations(
    given: GivenTable, read: SourceVotes, reader: TableReader, folds: FoldsFile | None, patient_column: str | None
) -> Annotations:
    """From a label table or, beside a long table, from one with a ``truth`` or ``label`` for each item."""
    reader = reader.coding_applies_to(1)
    unaligned = _read_long(given, read, reader, patient_column) or _read_label_table(
        given, read, reader, patient_column
    )
    known, sidecar, by_truth, notices = unaligned
    items = read.items
    annotated = {item for own in known.values() for item in own.index}
    refuse_lost_zeros((str(given), sorted(annotated)), ("the sources", items))
    if annotated.isdisjoint(items):
        raise LabError(
            f"{given}: annotates {some_ids(sorted(annotated), 1) or 'nothing'} for these findings, and the sources "
            f"label other items, such as {some_ids(items[:1])}. Give annotations of the same studies and findings."
        )
    strangers = sorted(annotated.difference(items))
    if strangers:
        detail = (
            f"no source has {len(strangers)} of the annotated studies ({some_ids(strangers, 1)}), so they are unused"
        )
        notices.append(Notice(Code.UNSCORED_STUDY, detail))
    unannotated = [name for name in read.votes if name not in known or known[name].empty]
    if unannotated:
        notices.append(
            Notice(Code.PARTIAL_INPUT, f"the truth has no annotation of {some_of(unannotated, NAMED_FINDINGS)}")
        )

    patient = read.patients(sidecar, dict(zip(by_truth.index, by_truth, strict=True)))
    locked = {*read.marks(sidecar)["test_set"], *(folds.test if folds else ())}
    locked |= set(patient.index[patient.isin(patient[patient.index.isin(locked)])])
    if folds is not None:
        locked |= annotated - folds.fold.keys()  # a study that the folds do not list may be of a test patient
        notices += folds.notices
    left_out = sorted(locked.intersection(annotated).difference(strangers))
    if left_out:
        studies = count_of(len(left_out), "study", "studies")
        detail = f"the annotations of {studies} ({some_ids(left_out, 1)}) are not used, to keep the test set locked"
        notices.append(Notice(Code.TEST_SET, detail))
    truth = {
        name: known.get(name, pd.Series(dtype=np.intp))
        .drop(left_out, errors="ignore")
        .reindex(list(votes.items), fill_value=ABSTAINED)
        .to_numpy(np.intp)
        for name, votes in read.votes.items()
    }
    return Annotations(truth, patient, notices)


class _Unaligned(NamedTuple):
    classes: dict[str, pd.Series]
    """By finding: the class of each annotated item."""
    sidecar: Sidecar | None
    patient: pd.Series
    """For each study of the truth, the least id among its patient's studies."""
    notices: list[Notice]


def _read_label_table(
    given: GivenTable, read: SourceVotes, reader: TableReader, patient_column: str | None
) -> _Unaligned:
    if not read.findings or tuple(read.classes) != BINARY:
        raise LabError(f"{given}: has no column 'truth' or 'label'. Give each item's true class in one of those.")
    table = given.labels(replace(reader, findings=tuple(read.findings)))
    if any(digest.was_fused_into(table.sidecar) for digest in read.digests):
        raise LabError(f"{given}: was fused from these sources, so it cannot judge them. Give annotations as --truth.")
    scores = table.opinions()
    classes = {
        str(name): (own[is_a_vote(own.to_numpy())] > POSITIVE_ABOVE).astype(np.intp) for name, own in scores.items()
    }
    patient_ids, about_column = read_patient_ids(given.content, reader, patient_column)
    truth = ground_truth(table, str(given), patient_ids, list(read.tables.values()))
    return _Unaligned(classes, table.sidecar, truth.patient, [*truth.notices, *about_column])


def _read_long(
    given: GivenTable, read: SourceVotes, reader: TableReader, patient_column: str | None
) -> _Unaligned | None:
    """None if the truth is a label table."""
    if read.tables or isinstance(given.content, LabelTable):
        return None
    reader = replace(reader, id_column=read.id_column)
    table, key = reader.table(given.content)
    column = next((name for name in ANSWER_COLUMNS if name in table), None)
    if column is None:
        return None
    if reader.coding.blanks or reader.coding.grades:
        raise LabError(f"{given}: has one label a row, and --blank and --grades are for label tables. Drop them.")
    if FINDING in table and read.findings:
        typed = names_in(table, FINDING)
        spelt = {name: matching_name(name, read.findings) or name for name in set(typed)}
        findings = [spelt[name] for name in typed]
    elif len(read.votes) == 1:
        findings = [*read.votes] * len(table)
    else:
        raise LabError(f"{given}: has no column '{FINDING}', and the sources label several findings. Add one.")
    rows = pd.DataFrame({"finding": findings, "item": names_in(table, key), "true": _classes(table, column, read)})
    rows = rows[rows.true != ABSTAINED].drop_duplicates()
    for row in rows.index[rows.duplicated(["finding", "item"])]:
        raise table.error(row, f"an earlier row gives this item another '{column}'. Keep one.")
    classes = {str(name): own.set_index("item").true for name, own in rows.groupby("finding")}
    notices = list(unread_parts(table, filter(None, (key, column, FINDING, patient_column_in(table, patient_column)))))
    patient_ids, about_column = read_patient_ids(given.content, reader, patient_column)
    studies = LabelTable(findings_frame(sorted(set(names_in(table, key))), [], []))
    patient, about_patients = patients_of(studies, {" ".join(uid.split()): own for uid, own in patient_ids.items()}, [])
    classes = {name: own for name, own in classes.items() if name in read.votes}
    return _Unaligned(classes, None, patient, [*notices, *about_column, *about_patients])


def _classes(table: Table, column: str, read: SourceVotes) -> NDArray[np.intp]:
    """Each row's place among the sources' classes, or -1 for a blank."""
    if tuple(read.classes) == BINARY:
        scores = yes_no_scores(table, column, "Give 1 or 0, as the sources do, or a blank.")
        return np.where(is_a_vote(scores), scores > POSITIVE_ABOVE, ABSTAINED)
    places = {name: place for place, name in enumerate(read.classes)} | {"": ABSTAINED}
    words = [class_name(word) for word in label_words(table, column)]
    for row, word in enumerate(words):
        if word not in places:
            raise table.error(
                row, f"'{column}' is {quoted(word)}, which no source gives. Use {some_of(read.classes, 10)} or a blank."
            )
    return np.array([places[word] for word in words], dtype=np.intp)
