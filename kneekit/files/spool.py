"""Keeping what grows with the corpus out of memory, for as long as a command runs."""

import os
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

from kneekit.errors import unwritable

IN_MEMORY_BYTES = 2**22


class Spool:
    """Bytes that are put away and fetched later. Beyond a few MB they go to a file in the temporary folder.

    That file has no name, so nobody else can open it, and it is gone when the process ends, however it ends.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115 - it lives as long as the spool
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, content: bytes) -> "Spooled":
        with self._lock:
            try:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise unwritable(Path(tempfile.gettempdir()), error) from error
        return Spooled(self, start, len(content))

    def fetch(self, start: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


@dataclass(frozen=True, slots=True)
class Spooled:
    """A place in a spool. ``bytes()`` of it is what was put there, and a worker process is sent those very bytes."""

    spool: Spool
    start: int
    count: int

    def __bytes__(self) -> bytes:
        return self.spool.fetch(self.start, self.count)

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)
