"""An addendum that an export has put on a row of its own, under the id of the report that it amends."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kneekit.notices import Code, Notice
from kneekit.tables.cells import Table, column_key, is_blank

HEADING = "Addendum:"
_OPENING_CHARACTERS = 60
# As column_key spells them, in the nine languages. A word may go on, as "addendum" does from "addend".
_WORDS = """
    addend amendment amendedreport correction corrected erratum supplementaryreport
    adenda adendum anexo correccion fedeerratas informecomplementario rectificacion
    ekrapor eknot zeyil duzeltme ilaverapor
    dodatak dopuna ispravak
    προσθηκη συμπληρωμα συμπληρωση διορθωση
    nachtrag erganzung ergaenzung korrektur berichtigung zusatzbefund
    допълнение корекция поправка добавка адендум
    aanvulling aanvullendverslag correctie rectificatie naschrift
    additif complement rectificatif
"""
_OPENS_ADDENDUM = re.compile(rf"\d*({'|'.join(map(column_key, _WORDS.split()))})").match
_KIND_COLUMNS = ("type", "status", "kind", "typ", "tipo")


def with_addenda_joined(
    table: Table, key: str, ids: Sequence[str], report_columns: Sequence[str], must_agree: Sequence[int] = ()
) -> tuple[Table, list[str]]:
    """The table and its ``ids`` with each addendum's row gone, and its text added to the end of the report.

    A row is an addendum if its text opens by saying so, or a column such as ``Report type`` does. Rows that share an id
    in any other way are left as they are, and so are rows that differ in the columns at ``must_agree``.
    """
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(ids):
        rows_of[name].append(row)
    shared = [rows for name, rows in rows_of.items() if name and len(rows) > 1]
    if not shared or not report_columns:
        return table, list(ids)
    texts = table.joined_text(report_columns)
    kinds = [place for place, name in enumerate(table.header) if column_key(name).endswith(_KIND_COLUMNS)]
    last = table.place_of(report_columns[-1])
    assert last is not None

    cells, gone, notices = [list(row) for row in table.rows], set(), []
    for rows in shared:
        addenda = [row for row in rows if any(map(_says_addendum, [texts[row], *(cells[row][at] for at in kinds)]))]
        originals = [row for row in rows if row not in addenda]
        if len(originals) != 1 or not all(_agree(table, rows, place) for place in must_agree):
            continue
        is_newest_first = originals[0] == rows[-1]
        for row in reversed(addenda) if is_newest_first else addenda:
            cells[originals[0]][last] += f"\n\n{'' if _says_addendum(texts[row]) else HEADING + ' '}{texts[row]}"
            detail = f"is an addendum with the {key} of line {table.lines[originals[0]]}, and only its text is used"
            notices.append(Notice(Code.ADDENDUM, detail, f"line {table.lines[row]}"))
        gone.update(addenda)
    kept = [row for row in range(len(table)) if row not in gone]
    rows_left, lines = [cells[row] for row in kept], [table.lines[row] for row in kept]
    return replace(table, rows=rows_left, lines=lines, notices=(*table.notices, *notices)), [ids[row] for row in kept]


def _says_addendum(cell: str) -> bool:
    return _OPENS_ADDENDUM(column_key(cell[:_OPENING_CHARACTERS])) is not None


def _agree(table: Table, rows: Sequence[int], place: int) -> bool:
    return len({column_key(table.rows[row][place]) for row in rows if not is_blank(table.rows[row][place])}) <= 1
