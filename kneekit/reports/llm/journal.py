"""The journal: a line for each answer, on disk before the next call is made, so that none is paid for twice."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import BinaryIO

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from kneekit.errors import OutputError, unwritable
from kneekit.files.atomic import ORDINARY_MODE, PathLike
from kneekit.reports.llm.answers import CheckedAnswer

HEADER = b'{"kneekit":"journal","format":1}\n'


class _Line(BaseModel):
    request: str
    """The digest of the endpoint and the request."""
    answer: CheckedAnswer | None
    """None records a failure."""


class AnswerJournal:
    """Answers by request digest, the latest last. Open one with :func:`open_journal`."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file, self._writing = path, file, Lock()
        self.answers: dict[str, CheckedAnswer] = {}
        self.failed_before: set[str] = set()
        self.damaged_lines = 0
        file.seek(0)
        if (start := file.read(len(HEADER))) == HEADER:
            self._read()
        elif HEADER.startswith(start):  # new, or killed while its first line was written
            file.truncate(0)
            self._append(HEADER)
        else:
            raise OutputError(f"{path}: is not a journal that this kneekit can read. Give --journal another path.")

    def record(self, request: str, answer: CheckedAnswer | None) -> None:
        """Safe to call from many threads."""
        with self._writing:
            self._append(_Line(request=request, answer=answer).model_dump_json().encode() + b"\n")
            if answer is not None:
                self._keep(request, answer)

    def _keep(self, request: str, answer: CheckedAnswer) -> None:
        self.answers.pop(request, None)
        self.answers[request] = answer

    def _read(self) -> None:
        *lines, last = self._file.read().split(b"\n")
        self.damaged_lines = sum(not self._take(line) for line in lines if line.strip())
        if last and self._take(last):
            self._append(b"\n")
        elif last:  # torn by a kill. It must go, or the next line would be glued to it and lost too
            self._file.truncate(self._file.tell() - len(last))

    def _take(self, text: bytes) -> bool:
        try:
            line = _Line.model_validate_json(text)
        except ValidationError:
            return False
        if line.answer is None:
            self.failed_before.add(line.request)
        else:
            self._keep(line.request, line.answer)
        return True

    def _append(self, content: bytes) -> None:
        try:
            while content:
                content = content[self._file.write(content) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise unwritable(self.path, error) from error


def answered_requests(path: Path) -> set[str]:
    """The digests that a journal has answers to, if there is one. It is neither locked nor changed."""
    answered = set()
    with suppress(OSError), path.open("rb") as file:
        for text in file:
            with suppress(ValidationError):
                line = _Line.model_validate_json(text)
                if line.answer is not None:
                    answered.add(line.request)
    return answered


@contextmanager
def open_journal(path: PathLike, widest_mode: int = ORDINARY_MODE) -> Iterator[AnswerJournal]:
    """Read the journal, or start it, and keep other runs out. The system frees the lock if the process dies.

    The journal loses any permission that ``widest_mode`` lacks.
    """
    path = Path(path)
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            real = path.resolve()
            stack.enter_context(FileLock(real.with_name(f".{real.name}.lock"), timeout=0))
            opener = partial(os.open, mode=widest_mode)
            file = stack.enter_context(open(path, "a+b", buffering=0, opener=opener))
            journal = AnswerJournal(path, file)  # first, so that a file that is no journal keeps its permissions
            mode = stat.S_IMODE(path.stat().st_mode)
            too_wide = mode & ORDINARY_MODE & ~widest_mode
            if too_wide:
                path.chmod(mode & ~too_wide)
        except Timeout as error:
            raise OutputError(f"{path}: another run is using this journal. Wait for it to end.") from error
        except OSError as error:
            raise unwritable(path, error) from error
        yield journal
