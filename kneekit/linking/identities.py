"""Whose each study is, by its headers. What is read here names patients, and is never stored."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from kneekit.dicom.headers import acquisition_of, read_frames
from kneekit.dicom.reader import DicomReader
from kneekit.errors import DataError
from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.parallel import ordered_map
from kneekit.progress import Progress

FILES_ASKED = 16  # spread over a study's files, so that each of its series is heard
STUDIES_WITHOUT_WORKERS = 200  # starting them would take longer than the reading


@dataclass(frozen=True)
class StudyIdentity:
    uid: str
    accession_numbers: list[str]
    """One, in a sound study."""
    values: Mapping[str, set[str]]
    """What its files have for each of the other DICOM keywords that were asked for."""
    file: str | None = None
    """One of the files whose headers gave these."""
    damage: Notice | None = None
    """If the files that were asked are all damaged: the notice that says so, with the study's number and date."""


def read_identities(
    studies: Sequence[DicomReader], keywords: Collection[str], workers: int | None, progress: Progress
) -> list[StudyIdentity]:
    workers = workers if len(studies) > STUDIES_WITHOUT_WORKERS else 1
    identities = []
    for identity in ordered_map(partial(_identity, sorted(keywords)), studies, workers):
        identities.append(identity)
        progress("Reading accession numbers", len(identities), len(studies))
    return identities


def _identity(keywords: list[str], study: DicomReader) -> StudyIdentity:
    try:
        paths, _ = study.list_files()
    except DataError:
        paths = []
    numbers: set[str] = set()
    values: dict[str, set[str]] = {keyword: set() for keyword in keywords}
    days: set[str] = set()
    file, faults, has_image = None, [], False
    for path in paths[:: max(1, len(paths) // FILES_ASKED)]:
        frames, header = read_frames(path), None
        if not isinstance(frames, Notice):
            header, has_image = frames[0].acquisition, True
        elif frames.code == Code.BAD_FILE:
            header = acquisition_of(path)
            faults.append(frames.detail)
        if header is not None:
            file = file or path
            numbers.add(header.accession)
            days.add(header.study_date)
            for keyword, value in _attributes(path, keywords).items():
                values[keyword].add(value)
    if STUDY_UID in values:
        values[STUDY_UID].add(study.uid)  # which is its folder's name in a competition root
    accession_numbers = sorted(numbers - {""})
    damage = _damage(study.uid, faults[0], accession_numbers, sorted(days - {""})) if faults and not has_image else None
    return StudyIdentity(study.uid, accession_numbers, values, file, damage)


def _damage(uid: str, fault: str, numbers: list[str], days: list[str]) -> Notice:
    known_by = [f"accession number {number}" for number in numbers]
    known_by += [f"of {day[:4]}-{day[4:6]}-{day[6:]}" if re.fullmatch(r"\d{8}", day) else f"of {day}" for day in days]
    return Notice(Code.BAD_FILE, f"its files are damaged: one {fault}", uid, ", ".join(known_by))


def _attributes(path: str, keywords: list[str]) -> dict[str, str]:
    """Those that are not empty. The fast header reader leaves names and dates alone, so pydicom reads these."""
    if not keywords:
        return {}
    from pydicom import dcmread

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they quote the value that breaks the standard
        try:
            dataset = dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(keywords))
            values = {keyword: str(dataset.get(keyword) or "").strip(" \0") for keyword in keywords}
        except Exception:  # pydicom raises many kinds on a damaged file, and the study's other files still speak
            return {}
    return {keyword: value for keyword, value in values.items() if value.strip("^=")}
