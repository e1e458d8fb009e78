"""Pseudonyms that keep a patient's studies in one fold, and from which the patient's ID cannot be found.

An ID is short enough to be found from a plain hash by trying them all, so a pseudonym is an HMAC under a key that is
not in the cache. There are two keys. The user's secret links everything that one user caches. The data's key, a digest
of a few raw files, links what different users or machines cache from the same data.
"""

import hashlib
import hmac
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from kneekit.errors import DataError
from kneekit.stacks.reader import StudyReader

SECRET_VARIABLE = "KNEEKIT_SECRET_FILE"
MIN_SECRET_BYTES = 16  # a shorter secret could be guessed along with the ID
KEY_STUDIES = 3  # whoever has the raw files of fewer than these cannot make the data's key
KEY_FILE_BYTES = 2**20  # of each file: its header, and pixels whose noise nobody can guess


def pseudonyms(patient_hash: str, keys: Iterable[bytes]) -> tuple[str, ...]:
    """One for each key, and none for a study without a patient's ID. Each starts with a label of its key."""
    return tuple(f"{_label(key)}-{_keyed(key, patient_hash)}" for key in keys) if patient_hash else ()


def made_with_any(stored: Iterable[str], keys: Iterable[bytes]) -> bool:
    """Whether some of these pseudonyms can be compared with those that ``keys`` give."""
    return not {name.partition("-")[0] for name in stored}.isdisjoint(map(_label, keys))


def pseudonym_keys(studies: Sequence[StudyReader]) -> tuple[bytes, ...]:
    """The user's key and the key of the data that holds ``studies``, as far as they can be had."""
    _create_secret()
    keys = tuple(key for key in (user_key(), _data_key(studies)) if key)
    return keys or (secrets.token_bytes(32),)


def own_key() -> bytes:
    """The user's secret, which is created if need be; or a key for this run alone, if it cannot be."""
    _create_secret()
    return user_key() or secrets.token_bytes(32)


def user_key() -> bytes | None:
    """The user's secret, if there is one that can be read."""
    try:
        secret = secret_path().read_bytes().strip()
    except (OSError, RuntimeError):
        return None
    return secret if len(secret) >= MIN_SECRET_BYTES else None


def secret_path() -> Path:
    """Raises RuntimeError for a user who has no home folder."""
    if named := os.environ.get(SECRET_VARIABLE):
        return Path(named)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "kneekit", "secret")


def _create_secret() -> None:
    """A link appears whole or not at all and replaces nothing, so jobs that start at once end with one secret."""
    with suppress(OSError, RuntimeError):
        path = secret_path()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # which only its owner can read
                draft.write(secrets.token_hex(32).encode())
                draft.flush()
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)


def _data_key(studies: Sequence[StudyReader]) -> bytes | None:
    samples = list(islice(_first_images(studies), KEY_STUDIES))
    return hashlib.sha256(b"".join(samples)).digest() if samples else None


def _first_images(studies: Sequence[StudyReader]) -> Iterator[bytes]:
    """The start of the first sound image of each study that has one."""
    for study in studies:
        with suppress(DataError, OSError):
            path = study.first_image()
            if path is not None:
                with Path(path).open("rb") as file:
                    yield file.read(KEY_FILE_BYTES)


def _label(key: bytes) -> str:
    return _keyed(key, "label")[:8]


def _keyed(key: bytes, text: str) -> str:
    return hmac.new(key, text.encode(), "sha256").hexdigest()[:32]
