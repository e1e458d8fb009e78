"""Whose each study is, by its headers. What is read here names patients, and is never stored."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from kneekit.dicom.headers import read_frames
from kneekit.dicom.reader import DicomReader
from kneekit.errors import DataError
from kneekit.findings import STUDY_UID
from kneekit.notices import Notice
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
    for path in paths[:: max(1, len(paths) // FILES_ASKED)]:
        frames = read_frames(path)
        if not isinstance(frames, Notice):
            numbers.add(frames[0].acquisition.accession)
            for keyword, value in _attributes(path, keywords).items():
                values[keyword].add(value)
    if STUDY_UID in values:
        values[STUDY_UID].add(study.uid)  # which is its folder's name in a competition root
    return StudyIdentity(study.uid, sorted(numbers - {""}), values)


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
