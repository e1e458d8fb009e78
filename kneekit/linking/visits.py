"""A patient's ID and a study's date as one key, for a table or an archive that has no accession numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from kneekit.errors import quoted
from kneekit.linking.identities import StudyIdentity
from kneekit.linking.keys import MONTHS, SPREADSHEET_DAY_ZERO
from kneekit.tables.cells import Table, column_key, is_blank

VISIT_KEYWORDS = ("PatientID", "StudyDate")
_CENTURY_TURNS_AT = 80  # there was no MRI before 1980
_DAY_OR_MONTH_FIRST = re.compile(r"(\d{1,2})([-/. ])\s*(\d{1,2})[-/. ]\s*(\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d{1,2})[-/.](\d{1,2})(?!\d)|(\d\d)(\d\d))")
_WITH_MONTH_NAME = re.compile(r"(?:(\d{1,2})\W*([a-z]{3,})|([a-z]{3,})\W*(\d{1,2}))\W+(\d{4}|\d\d)(?!\d)")


def row_visits(table: Table, patient_column: str, date_column: str) -> list[str]:
    """Each row's key, or the empty string where the patient or the date is blank."""
    pairs = zip(table.identifiers(patient_column), _days(table, date_column), strict=True)
    return [_visit(patient, day.strftime("%Y%m%d")) if patient and day else "" for patient, day in pairs]


def with_visit_as_number(study: StudyIdentity) -> StudyIdentity:
    """The study with that key in place of its accession number."""
    patients, days = (study.values[keyword] for keyword in VISIT_KEYWORDS)
    visits = {_visit(patient, re.sub(r"\D", "", day)[:8]) for patient in patients for day in days}
    return replace(study, accession_numbers=sorted(visits))


def _visit(patient: str, day: str) -> str:
    return f"{patient.casefold()}@{day}"


def _days(table: Table, column: str) -> list[date | None]:
    """A date such as 01/02/2024 is read in the order that the column's other dates prove, and is never guessed."""
    cells = [cell.strip().lower() for cell in table.text(column)]
    day_first = _is_day_first(cells)
    days: list[date | None] = []
    for row, cell in enumerate(cells):
        readings = {_day(cell, order) for order in ((True, False) if day_first is None else (day_first,))} - {None}
        if len(readings) != 1 and not is_blank(cell) and column_key(cell) not in ("na", "nat", "nan"):
            problem = "can be read with the day or the month first" if readings else "is no date"
            raise table.error(row, f"'{column}' is {quoted(cell)}, which {problem}. Write dates as in 2024-12-31.")
        days.append(next(iter(readings), None))
    return days


def _is_day_first(cells: Sequence[str]) -> bool | None:
    """Nobody writes the month first with dots."""
    found = [match for match in map(_DAY_OR_MONTH_FIRST.match, cells) if match]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    return day_first if day_first != month_first else None


def _day(cell: str, day_first: bool) -> date | None:
    if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return SPREADSHEET_DAY_ZERO + timedelta(int(cell[:5]))
    if match := _YEAR_FIRST.match(cell):
        year, month, day = map(int, filter(None, match.groups()))
    elif match := _DAY_OR_MONTH_FIRST.match(cell):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        day, month = (first, second) if day_first else (second, first)
    elif match := _WITH_MONTH_NAME.match(cell):
        day, month, year = int(match[1] or match[4]), MONTHS.get((match[2] or match[3])[:3], 0), int(match[5])
    else:
        return None
    if year < 100:
        year += 1900 if year >= _CENTURY_TURNS_AT else 2000
    with suppress(ValueError):
        return date(year, month, day)
    return None
