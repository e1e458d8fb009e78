"""Making a folder's new content beside the old, which stays as it is until the new is whole."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kneekit.errors import OutputError, unwritable
from kneekit.files.atomic import PARTIAL_SUFFIX

_LOCK, _STAGING = ".kneekit.lock", ".kneekit-staging"


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """A new hidden folder inside ``folder``, which no other process may write meanwhile. It goes when the block ends.

    Its name is new each time, because the workers of a run that was killed can go on writing for a moment.
    """
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, timeout=0):
            try:
                _remove_staging(folder)
                (staging := folder / f"{_STAGING}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}").mkdir()
                yield staging
            finally:
                _remove_staging(folder)
                with suppress(OSError):
                    (folder / _LOCK).unlink()
    except Timeout as error:
        raise OutputError(f"{folder}: another process is writing it. Wait for it, or choose another folder.") from error
    except OSError as error:
        raise unwritable(folder, error) from error
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()  # only if it is empty


def _remove_staging(folder: Path) -> None:
    for path in folder.glob(f"{_STAGING}.*{PARTIAL_SUFFIX}"):
        shutil.rmtree(path, ignore_errors=True)
