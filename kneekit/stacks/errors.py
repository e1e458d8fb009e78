"""Why a file or a study is lost, in two parts: our own words, which may be stored, and what could name a person."""

from collections.abc import Callable
from typing import TypeVar

from kneekit.errors import DataError, KneekitError
from kneekit.files.walk import Withheld, withheld
from kneekit.notices import Code, Notice

Result = TypeVar("Result")


class StudyError(DataError):
    """A study cannot be used. ``detail`` and ``private`` are as in a notice."""

    def __init__(self, detail: str, private: str = "") -> None:
        super().__init__(f"{detail} ({private})" if private else detail)
        self.detail = detail
        self.private = private


class FileError(StudyError):
    """One file cannot be used. It costs only its own frames."""


class ContradictionError(FileError):
    """Nothing is missing or damaged, but the files are not what their headers say, or are of no use as they stand."""


class Contradiction(Notice):
    """The notice of a ``ContradictionError``. Older reading rules may have cached the same files without one."""

    __slots__ = ()


def is_damage(notice: Notice) -> bool:
    """Whether a notice says that files or pixels are lost, which an earlier copy of the study may still have had."""
    return notice.code in (Code.BAD_FILE, Code.STACK_LOST, Code.STUDY_FAILED) and not isinstance(notice, Contradiction)


def bad_file(path: str, error: FileError | OSError) -> Notice:
    """The notice of a file that could not be read, for whatever reason."""
    cause = error.__cause__ if isinstance(error, FileError) else error
    if isinstance(cause, OSError) and cause.errno:
        return withheld(path, cause)
    if isinstance(cause, MemoryError):
        return Withheld(Code.BAD_FILE, "does not fit in memory", path)
    if isinstance(error, ContradictionError):
        return Contradiction(Code.BAD_FILE, error.detail, path, error.private)
    if isinstance(error, FileError):
        return Notice(Code.BAD_FILE, error.detail, path, error.private)
    return Notice(Code.BAD_FILE, "cannot be read", path, str(error))


def failure(
    uid: str, reason: str = "its worker process died, in a decoder or for lack of memory", private: str = ""
) -> Notice:
    """The notice of a study that is lost; by default, of one that kills the process that reads it."""
    return Notice(Code.STUDY_FAILED, reason, uid, private)


def failures_as_notices(uid: str, work: Callable[[], Result]) -> Result | Notice:
    """Run one study's work so that a bad study costs only itself. A full disk or a bad setting stops the run."""
    try:
        return work()
    except ContradictionError as error:
        return Contradiction(Code.STUDY_FAILED, error.detail, uid, error.private)
    except StudyError as error:
        return failure(uid, error.detail, error.private)
    except DataError as error:
        return failure(uid, "it cannot be used", str(error))
    except KneekitError:
        raise
    except Exception as error:  # no list of the ways in which a library fails on a strange file is ever complete
        return failure(uid, f"reading it raised {type(error).__name__}", str(error))
