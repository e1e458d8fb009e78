"""The other keys that a table may have beside the accession number, and when a cell agrees with a study's headers.

A key only ever keeps a row from being joined. So every way of writing the same value agrees, and a cell that
cannot be compared, such as a blank or a name in another alphabet, says nothing.
"""

import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date

from kneekit.findings import STUDY_UID
from kneekit.tables.cells import column_key

NO_VALUE = ("", "na", "nan", "null", "none", "unknown")
SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
_ENGLISH_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
MONTHS = {name: month for month, name in enumerate(_ENGLISH_MONTHS.split(), 1)}
_TITLES = ("mr", "mrs", "ms", "miss", "dr", "prof", "herr", "frau", "mme")
_TRANSCRIBED = (
    ("æ", "a"),
    ("ø", "o"),
    ("ł", "l"),
    ("ı", "i"),
    ("đ", "d"),
    ("ae", "a"),
    ("oe", "o"),
    ("ue", "u"),
    ("aa", "a"),
)


def _same_uid(cell: str, header: str) -> bool:
    return re.sub(r"[\s\0]", "", cell) == header


def _same_patient_id(cell: str, header: str) -> bool:
    """Spreadsheets drop leading zeros, and pandas writes a column with gaps as floats."""
    return column_key(cell.strip().removesuffix(".0")).lstrip("0") == column_key(header).lstrip("0")


def _same_date(cell: str, header: str) -> bool:
    """Whether some reading of the cell is the header's date: 01/02/2024 agrees with both of the days it can mean."""
    digits = re.sub(r"\D", "", header)
    try:
        day = date(int(digits[:4]), int(digits[4:6]), int(digits[6:8]))
    except ValueError:
        return True
    numbers = re.findall(r"\d+", re.sub(r"\d{1,2}:\d\d.*", "", cell))
    if not numbers:
        return True
    if len(numbers[0]) > 4:
        serial = str((day - SPREADSHEET_DAY_ZERO).days)
        packed = {day.strftime(form) for form in ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y")}
        return numbers[0][:8].lstrip("0") in {serial, *(text.lstrip("0") for text in packed)}
    values, years = [int(number) for number in numbers[:3]], (day.year, day.year % 100)
    if len(values) == 1:
        return values[0] in years
    if len(values) == 2:  # the month is a word, in any language, or the day is left out
        words = [word[:3] for word in re.findall(r"[a-z]{3,}", cell.lower())]
        is_month = all(MONTHS.get(word, day.month) == day.month for word in words)
        other = day.day if any(map(str.isalpha, cell)) else day.month
        return is_month and any(values in ([other, year], [year, other]) for year in years)
    orders = ([[year, day.month, day.day], [day.day, day.month, year], [day.month, day.day, year]] for year in years)
    return any(values in readings for readings in orders)


def _name_words(name: str) -> list[str]:
    text = "".join(char for char in unicodedata.normalize("NFKD", name).casefold() if not unicodedata.combining(char))
    for letters, plain in _TRANSCRIBED:
        text = text.replace(letters, plain)
    return [word for word in re.findall(r"[^\W\d_]+|\d+", re.sub("['’]", "", text)) if word not in _TITLES]


def _same_name(cell: str, header: str) -> bool:
    """In any order and without accents. Either may lack a part of the name, or have an initial for it."""
    ours = _name_words(cell)
    spellings = [words for words in map(_name_words, header.split("=")) if words]  # DICOM allows three alphabets
    comparable = [words for words in spellings if "".join(words).isascii() == "".join(ours).isascii()]
    return not ours or not comparable or any(_is_same_person(ours, words) for words in comparable)


def _is_same_person(one: list[str], other: list[str]) -> bool:
    if "".join(one) == "".join(other):
        return True
    fewer, more = sorted((one, other), key=len)
    unmatched = [word for word in more if word not in fewer]
    initials = [word[0] for word in unmatched]
    is_found = (word in more or word in initials or word[0] in unmatched for word in fewer)
    return not set(fewer).isdisjoint(more) and all(is_found)


def _same_patient(cell: str, header: str) -> bool:
    return _same_patient_id(cell, header) or (any(map(str.isalpha, cell)) and _same_name(cell, header))


@dataclass(frozen=True)
class Key:
    name: str
    """As messages call it."""
    keywords: tuple[str, ...]
    """The DICOM attributes, one of which a cell must agree with."""
    is_same: Callable[[str, str], bool]
    headers: str
    """The usual names of its column, as ``column_key`` spells them."""

    def contradicts(self, cell: str, values: Collection[str]) -> bool:
        """Whether a cell agrees with none of the values that a study's files have."""
        if not values or column_key(cell) in NO_VALUE:
            return False
        return not any(self.is_same(cell, value) for value in values)


_KEYS = (
    Key("study UID", (STUDY_UID,), _same_uid, "studyinstanceuid studyuid studyiuid"),
    Key(
        "patient ID",
        ("PatientID",),
        _same_patient_id,
        "patientid patientsid patid ptid pid mrn patientmrn medicalrecordnumber patientnumber patientno patientnr "
        "patnr patientenid patientennummer patientennr patientnummer ipp idpatient idpaciente idpaziente nhc",
    ),
    Key(
        "birth date",
        ("PatientBirthDate",),
        _same_date,
        "patientbirthdate patientsbirthdate birthdate dateofbirth patientdateofbirth dob patientdob birthday born "
        "geburtsdatum gebdatum geboortedatum datedenaissance fechadenacimiento fechanacimiento datadinascita",
    ),
    Key(
        "study date",
        ("StudyDate", "SeriesDate", "AcquisitionDate"),
        _same_date,
        "studydate studydatetime examdate examinationdate dateofexam dateofexamination dateofstudy scandate mridate "
        "untersuchungsdatum onderzoeksdatum datedexamen dateexamen fechadelestudio fechaestudio dataesame",
    ),
    Key(
        "patient's name",
        ("PatientName",),
        _same_name,
        "patientname patientsname patname ptname name fullname surname lastname familyname firstname givenname "
        "patientlastname patientfirstname patientenname nachname vorname naam nom prenom nombre apellidos cognome",
    ),
    Key("patient", ("PatientID", "PatientName"), _same_patient, "patient paciente paziente"),
)
PATIENT_ID, STUDY_DATE = (next(key for key in _KEYS if key.keywords[0] == name) for name in ("PatientID", "StudyDate"))
_BY_HEADER = {header: key for key in _KEYS for header in key.headers.split()}


def key_named(header: str) -> Key | None:
    """The key that a column with this header holds, if any."""
    return _BY_HEADER.get(column_key(header))
