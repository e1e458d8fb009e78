"""Why a file or a study is lost, in two parts: our own words, which may be stored, and what could name a person."""

from kneekit.errors import DataError, DicomError
from kneekit.files.walk import Withheld, withheld
from kneekit.notices import Code, Notice


class StudyError(DataError):
    """A study cannot be used. ``detail`` and ``private`` are as in a notice."""

    def __init__(self, detail: str, private: str = "") -> None:
        super().__init__(f"{detail} ({private})" if private else detail)
        self.detail = detail
        self.private = private


class FileError(StudyError, DicomError):
    """One file cannot be used."""


def bad_file(path: str, error: DicomError | OSError) -> Notice:
    """The notice of a file that could not be read, for whatever reason."""
    cause = error.__cause__ if isinstance(error, DicomError) else error
    if isinstance(cause, OSError) and cause.errno:
        return withheld(path, cause)
    if isinstance(cause, MemoryError):
        return Withheld(Code.BAD_FILE, "does not fit in memory", path)
    if isinstance(error, FileError):
        return Notice(Code.BAD_FILE, error.detail, path, error.private)
    return Notice(Code.BAD_FILE, "cannot be read", path, str(error))
