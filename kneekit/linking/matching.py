"""Which row belongs to which study. A row is joined only if nothing speaks against it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kneekit.errors import TableError, some_ids, some_of
from kneekit.linking.identities import StudyIdentity
from kneekit.linking.rows import HospitalTable, KeyColumn
from kneekit.linking.visits import with_visit_as_number
from kneekit.notices import Code, Notice
from kneekit.tables.cells import SPREADSHEET_DIGITS

ROUND_BY_CHANCE = 2  # so many long numbers may all end in zero without a spreadsheet having rounded them


@dataclass(frozen=True)
class Matches:
    uids: dict[int, str]
    """The study of each row that is joined, by the row's index."""
    notices: list[Notice]
    """Every row and study that is not, and every study whose files are damaged."""


def match_rows(table: HospitalTable, identities: Sequence[StudyIdentity], *, ignore_leading_zeros: bool) -> Matches:
    """Join the rows and studies that alone share the table's key, and agree in every other key."""
    if table.by_visit:
        identities = list(map(with_visit_as_number, identities))

    def compared(number: str) -> str:
        return (number.lstrip("0") or number) if ignore_leading_zeros else number

    rows: dict[str, list[int]] = defaultdict(list)
    for row, number in enumerate(table.numbers):
        rows[compared(number)].append(row)
    studies: dict[str, list[StudyIdentity]] = defaultdict(list)
    for study in identities:
        if len(study.accession_numbers) == 1:
            studies[compared(study.accession_numbers[0])].append(study)
    _refuse_rounded_numbers(table, [number for study in identities for number in study.accession_numbers])

    notices = [study.damage for study in identities if study.damage is not None]
    notices += [*_studies_without_one_number(identities, table.key_name), *_mismatches(rows, studies, table)]
    uids = {}
    for number, own in rows.items():
        if len(own) == len(studies.get(number, ())) == 1:
            row, study = own[0], studies[number][0]
            against = [column for column in table.other_keys if _contradicts(column, row, study)]
            if against:
                notices.append(_conflict(against, table.source.lines[row], number, study))
            else:
                uids[row] = study.uid
    return Matches(uids, notices)


def _contradicts(column: KeyColumn, row: int, study: StudyIdentity) -> bool:
    values = {value for keyword in column.key.keywords for value in study.values[keyword]}
    return column.key.contradicts(column.cells[row], values)


def _conflict(columns: Sequence[KeyColumn], line: int, number: str, study: StudyIdentity) -> Notice:
    """Only the columns are named: their cells are a patient's."""
    names = " and ".join(f"its {column.key.name} in '{column.header}'" for column in columns)
    detail = f"matches study {study.uid}, whose headers disagree with {names}, so it is left out"
    return Notice(Code.KEY_CONFLICT, detail, f"line {line}", private=some_ids([number]))


def _as_spreadsheets_keep(number: str) -> set[str]:
    """A long number with its last digits cut to zero, as when it is typed in, or rounded, as when it is saved."""
    digits = number.lstrip("0")
    if not digits.isdecimal() or not SPREADSHEET_DIGITS < len(digits) < 100:
        return set()
    unit = 10 ** (len(digits) - SPREADSHEET_DIGITS)
    return {str(int(digits) // unit * unit), str((int(digits) + unit // 2) // unit * unit)}


def _refuse_rounded_numbers(table: HospitalTable, study_numbers: Iterable[str]) -> None:
    """A long number that ends in zeros may be a study's own, or what a spreadsheet made of another study's.

    One that does not end so shows that the column was kept as text.
    """
    long_rows = [row for row, number in enumerate(table.numbers) if _as_spreadsheets_keep(number)]
    digits = {row: table.numbers[row].lstrip("0") for row in long_rows}
    round_rows = [row for row in long_rows if digits[row] in _as_spreadsheets_keep(digits[row])]
    if len(round_rows) < len(long_rows):
        return
    true_numbers = {number.lstrip("0") for number in study_numbers}
    rounded = {kept for number in true_numbers for kept in _as_spreadsheets_keep(number) - {number}}
    for row in round_rows:
        if digits[row] in rounded or (len(round_rows) > ROUND_BY_CHANCE and digits[row] not in true_numbers):
            raise table.source.error(
                row,
                f"'{table.id_column}' has only zeros after its first {SPREADSHEET_DIGITS} digits, as when a "
                "spreadsheet has rounded it, and so could be joined to another patient's study. Export the table "
                "again with that column as text.",
            )


def _studies_without_one_number(identities: Iterable[StudyIdentity], key: str) -> Iterator[Notice]:
    for study in identities:
        if len(study.accession_numbers) > 1:
            yield Notice(Code.AMBIGUOUS, f"has more than one {key}", study.uid, some_ids(study.accession_numbers))
        elif not study.accession_numbers:
            yield Notice(Code.UNMATCHED_STUDY, f"has no {key}{' that can be read' if study.damage else ''}", study.uid)


def _mismatches(
    rows: dict[str, list[int]], studies: dict[str, list[StudyIdentity]], table: HospitalTable
) -> Iterator[Notice]:
    lines, key = table.source.lines, table.key_name
    padded = {number.lstrip("0"): number for number in studies}
    for number, own in rows.items():
        where = f"line {', '.join(str(lines[row]) for row in own)}"
        uids = [study.uid for study in studies.get(number, [])]
        if not number:
            yield Notice(Code.UNMATCHED_ROW, f"has no {key}", where)
        elif not uids:
            twin, detail = padded.get(number.lstrip("0")), f"no study has its {key}"
            if twin:
                detail += ", but one has it with other leading zeros; if a spreadsheet dropped them, pass "
                detail += "--ignore-leading-zeros"
            yield Notice(Code.UNMATCHED_ROW, detail, where, private=some_ids(filter(None, (number, twin))))
        elif len(own) > 1 or len(uids) > 1:
            detail = f"its {key} is on {len(own)} rows and {len(uids)} studies: {some_of(uids)}"
            yield Notice(Code.AMBIGUOUS, detail, where, private=some_ids([number]))
    for number, own_studies in studies.items():
        for study in () if number in rows else own_studies:
            yield Notice(Code.UNMATCHED_STUDY, f"no row has its {key}", study.uid, private=number)


def nothing_matched(table: HospitalTable, matches: Matches, data: object) -> TableError:
    """The error for when no row could be joined, with the likeliest cause."""
    conflicts = [notice for notice in matches.notices if notice.code == Code.KEY_CONFLICT]
    if conflicts:
        return TableError(
            f"{table.source.path}: no row agrees with its study in {data}. {some_of(conflicts, 1)}. Check that it is "
            "the right table. If the images were given pseudonyms or other dates, rename that column."
        )
    return TableError(
        f"{table.source.path}: no row matches exactly one study in {data}. {some_of(matches.notices, 2)}. "
        "Check --id-column."
    )
