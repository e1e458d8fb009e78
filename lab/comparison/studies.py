"""Which studies the tables are compared on.

Leaving out a study that one table lacks would flatter a table that skips the hard ones, so a missing row counts as a
blank one. The exception is a table that was only ever meant to cover a part, such as one fold or a pilot run.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from kneekit.errors import count_of, some_ids
from kneekit.notices import Code, Notice
from kneekit.tables.labels import LabelTable
from lab.errors import LabError
from lab.inputs.provenance import in_sample_remedy

PART_BELOW = 0.5  # a table with a smaller share of the studies was run on a part, and did not just skip some


@dataclass(frozen=True)
class ComparedStudies:
    uids: list[str]
    """Sorted."""
    partial_tables: list[str]
    """The tables that cover only a part of the annotated studies, which for all that is known are the easy ones."""
    notices: list[Notice]


def choose_studies(tables: Mapping[str, LabelTable], annotated: set[str], truth_name: str) -> ComparedStudies:
    """Every study of any table, less those that lie outside a table's part and those that a model trained on."""
    if not annotated:
        raise LabError(f"{truth_name}: has no annotation, as its finding columns are blank. Give a table with some.")
    rows = {name: set(table.uids) for name, table in tables.items()}
    offered = set[str]().union(*rows.values())
    chosen, partial_tables = set(offered), []
    for name, table in tables.items():
        # Apart, since a pilot run often has all the annotated studies and few of the others.
        for group in (offered & annotated, offered - annotated):
            if _is_out_of_fold(table) or len(rows[name] & group) < PART_BELOW * len(group):
                chosen -= group - rows[name]
        if not _is_out_of_fold(table) and len(rows[name] & annotated) < PART_BELOW * len(offered & annotated):
            partial_tables.append(name)
    if not chosen & annotated:
        shared = sorted(set.intersection(*rows.values()))
        raise LabError(
            f"{truth_name}: none of its {len(annotated)} annotated studies ({some_ids(sorted(annotated), 1)}) is in "
            f"every table; they share {some_ids(shared, 1) or 'no study'}. Give tables of those studies."
        )

    notices = []
    for name, own in rows.items():
        outcomes = {"count as blank rows": chosen - own, "are left out for all tables": offered - chosen - own}
        for outcome, missing in outcomes.items():
            if missing:
                lacks = count_of(len(missing), "study", "studies")
                detail = f"lacks {lacks} that another table has ({some_ids(sorted(missing), 1)}); they {outcome}"
                notices.append(Notice(Code.MISMATCHED_STUDIES, detail, name))
    locked = (annotated - chosen) & {
        uid for table in tables.values() if table.sidecar for uid in table.sidecar.test_set
    }
    if locked:
        notices.append(Notice(Code.TEST_SET, f"{len(locked)} annotated studies are in a locked test set, and left out"))
    unscored = sorted(annotated - chosen - locked)
    if unscored:
        detail = f"{len(unscored)} annotated studies are not in every table, and are left out ({some_ids(unscored, 1)})"
        notices.append(Notice(Code.UNSCORED_STUDY, detail))
    for name, table in tables.items():
        seen = chosen.intersection(table.in_sample)
        if seen:
            chosen -= seen
            detail = f"its model trained on {len(seen)} studies, which are left out"
            notices.append(Notice(Code.IN_SAMPLE, detail, name))
            if not chosen & annotated:
                raise LabError(
                    f"{name}: every annotated study is in-sample, so its score would measure memory. "
                    f"{in_sample_remedy(table)}"
                )
    return ComparedStudies(sorted(chosen), partial_tables, notices)


def _is_out_of_fold(table: LabelTable) -> bool:
    """Made by ``train``, or from such tables: the folds decided which studies it has, and not how hard they are."""
    return table.sidecar is not None and table.sidecar.holds_predictions and table.sidecar.made_by != "predict"
