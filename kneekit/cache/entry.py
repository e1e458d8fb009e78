"""One study's file: a safetensors file with a uint8 tensor a volume, and everything else as JSON in its metadata.

The layout is written and read here because the library copies every tensor twice on writing and cannot map one for
numpy. A test opens these files with the library.
"""

import json
import math
import os
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import xxhash
from pydantic import BaseModel, TypeAdapter

from kneekit.errors import CacheError
from kneekit.files.atomic import atomic_file
from kneekit.files.checksums import short_hash
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.fingerprint import PixelFingerprint, pixel_fingerprint
from kneekit.imaging.source_map import SourceMap
from kneekit.imaging.study import StudyFacts, StudyImages
from kneekit.recipe import ImageSettings
from kneekit.stacks.reader import READING_RULES
from kneekit.version import __version__

CACHE_FORMAT = 2
SUFFIX = ".study.safetensors"
MAX_HEADER_BYTES = 16 * 2**20

_SAFE_NAME = re.compile(r"[0-9a-z][0-9a-z._-]{0,99}")  # lower case only: some file systems fold it
_METADATA = ("format", "description", "pixels_xxh3", "description_xxh3", "source_maps", "source_maps_xxh3")
_SOURCE_MAPS = TypeAdapter(dict[str, SourceMap])


class NewerCacheError(CacheError):
    """The file is from a later release, and must not be mistaken for a damaged one and replaced."""


class Description(BaseModel):
    """What a study file says of itself."""

    image: ImageSettings
    fingerprint: PixelFingerprint
    source: str
    """See :func:`kneekit.cache.identity.source_digest`. Empty if the same files could give more on another try."""
    study: StudyFacts
    pseudonyms: tuple[str, ...] = ()
    """Of the patient; see :mod:`kneekit.cache.pseudonyms`."""
    corrections: Corrections | None = None
    """None if the pixels were made in format 1, which did not store them."""
    images: int = 0
    """How many the study had, in all its stacks; 0 if that is not known."""
    reading_rules: int = 0
    """The ``READING_RULES`` under which the study's files were read."""
    content_keys: tuple[str, ...] | None = None
    """See :mod:`kneekit.imaging.content`. None in a file that did not store them, such as one of format 1."""
    instructions: tuple[str, ...] = ()
    """See ``StudyReader.instructions``."""


@dataclass(frozen=True)
class StudyFile:
    """A study file whose header has been read."""

    path: Path
    description: Description
    shapes: dict[str, tuple[int, ...]]
    data_offset: int
    pixel_digest: str
    format: int
    file_bytes: int
    written_ns: int
    has_source_maps: bool

    @property
    def pixel_bytes(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def load(self, *, mapped: bool = True) -> StudyImages:
        """The study, with read-only pixels that are mapped from the file or read into memory."""
        try:
            content = _mapped(self.path) if mapped else self.path.read_bytes()
        except OSError as error:
            raise _unreadable(self.path, error) from error
        if len(content) != self.data_offset + self.pixel_bytes:
            raise CacheError(f"{self.path}: has changed since the cache was opened. Run the command again.")
        pixels, offset = {}, self.data_offset
        for name, shape in self.shapes.items():
            pixels[name] = np.frombuffer(content, np.uint8, math.prod(shape), offset).reshape(shape)
            offset += pixels[name].size
        return StudyImages(**vars(self.description.study), pixels=pixels)

    def source_maps(self) -> dict[str, SourceMap]:
        """The way back to the source images; empty in a file that did not store it.

        It has an entry for every slice, so it is read when it is asked for, and is no part of the description.
        """
        try:
            return _SOURCE_MAPS.validate_json(_stored_source_maps(self))
        except ValueError as error:
            raise _damaged(self.path, "has a damaged header") from error

    def check(self, study: StudyImages) -> None:
        """Refuse pixels, as :meth:`load` gave them, that are not the ones that were written."""
        if _checksum(volume.data for volume in study.pixels.values()) != self.pixel_digest:
            raise _damaged(self.path, "does not match its checksum")


def entry_path(folder: Path, uid: str) -> Path:
    """A UID comes from a header, so one that is no plain name is hashed rather than trusted as a path."""
    return folder / f"{uid if _SAFE_NAME.fullmatch(uid) else '_' + short_hash(uid)}{SUFFIX}"


def write_entry(
    folder: Path,
    study: StudyImages,
    settings: ImageSettings,
    source: str,
    *,
    pseudonyms: tuple[str, ...] = (),
    corrections: Corrections | None = None,
    images: int = 0,
    instructions: Iterable[str] = (),
) -> None:
    """Write a study's file and rename it into place, so that concurrent writers need no lock."""
    facts = StudyFacts(**{field.name: getattr(study, field.name) for field in fields(StudyFacts)})
    description = Description(
        image=settings,
        fingerprint=pixel_fingerprint(settings),
        source=source,
        study=replace(facts, patient_hash="", notices=tuple(notice.shareable(study.uid) for notice in facts.notices)),
        pseudonyms=pseudonyms,
        corrections=corrections or Corrections(),
        images=images,
        reading_rules=READING_RULES,
        instructions=tuple(instructions),
        content_keys=study.content_keys,
    )
    shapes = {name: volume.shape for name, volume in study.pixels.items()}
    pixels = [volume.data for volume in study.pixels.values()]
    _write(
        entry_path(folder, study.uid),
        description,
        shapes,
        _checksum(pixels),
        pixels,
        _SOURCE_MAPS.dump_json(study.source_maps).decode(),
    )


def rewrite_description(entry: StudyFile, description: Description) -> StudyFile:
    """Give a file another description. Its pixels and their checksum are copied, so damage stays detectable."""
    try:
        pixels = entry.path.read_bytes()[entry.data_offset :]
    except OSError as error:
        raise _unreadable(entry.path, error) from error
    if read_header(entry.path) == entry:  # else another shard's job has got there first
        _write(entry.path, description, entry.shapes, entry.pixel_digest, [pixels], _stored_source_maps(entry))
    return read_header(entry.path)


def _stored_source_maps(entry: StudyFile) -> str:
    try:
        with entry.path.open("rb") as file:
            return str(json.loads(file.read(entry.data_offset)[8:])["__metadata__"].get("source_maps", "{}"))
    except OSError as error:
        raise _unreadable(entry.path, error) from error
    except (ValueError, LookupError) as error:
        raise CacheError(f"{entry.path}: has changed since the cache was opened. Run the command again.") from error


def _write(
    path: Path,
    description: Description,
    shapes: dict[str, tuple[int, ...]],
    pixel_digest: str,
    pixels: Iterable[bytes | memoryview],
    source_maps: str,
) -> None:
    text = description.model_dump_json()
    metadata = {
        "format": str(CACHE_FORMAT),
        "description": text,
        "pixels_xxh3": pixel_digest,
        "description_xxh3": _checksum([text.encode()]),
        "source_maps": source_maps,
        "source_maps_xxh3": _checksum([source_maps.encode()]),
    }
    with atomic_file(path, bulk=True) as file:
        file.write(_header(shapes, metadata))
        for part in pixels:
            file.write(part)


def read_entry(path: Path, *, verify: bool = False) -> StudyFile:
    """Read a study file's header and check its length; with ``verify``, check every byte of it."""
    entry = read_header(path)
    if entry.file_bytes != entry.data_offset + entry.pixel_bytes:
        raise _damaged(path, f"holds {entry.file_bytes} bytes in place of {entry.data_offset + entry.pixel_bytes}")
    if verify:
        entry.check(entry.load())
    return entry


def read_header(path: Path) -> StudyFile:
    """What a study file says of itself, whatever has become of its pixels."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            start = file.read(8)
            (length,) = struct.unpack("<Q", start)
            stored = start + file.read(min(length, MAX_HEADER_BYTES))
        tensors = json.loads(stored[8:])
        metadata = tensors.pop("__metadata__")
        version = int(metadata["format"])
        refuse_newer(path, version)
        description = Description.model_validate_json(metadata["description"])
        names = *description.study.slots, *description.study.close_ups
        shapes = {name: tuple(tensors[name]["shape"]) for name in names}
        if version < 1 or stored != _header(shapes, {key: metadata[key] for key in _METADATA if key in metadata}):
            raise ValueError("the header is not as it was written")
        for key in ("description", "source_maps") if "source_maps" in metadata else ("description",):
            if _checksum([metadata[key].encode()]) != metadata[f"{key}_xxh3"]:
                raise ValueError(f"{key} does not match its checksum")
        pixel_digest = metadata["pixels_xxh3"]
    except OSError as error:
        raise _unreadable(path, error) from error
    except (struct.error, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(path, "has a damaged header") from error
    has_maps = metadata.get("source_maps", "{}") != "{}"
    return StudyFile(
        path, description, shapes, len(stored), pixel_digest, version, status.st_size, status.st_mtime_ns, has_maps
    )


def refuse_newer(path: Path, version: int) -> None:
    if version > CACHE_FORMAT:
        raise NewerCacheError(
            f"{path}: has cache format {version}, and kneekit {__version__} reads up to {CACHE_FORMAT}. "
            "Upgrade kneekit."
        )


def _header(shapes: dict[str, tuple[int, ...]], metadata: dict[str, str]) -> bytes:
    header: dict[str, object] = {"__metadata__": metadata}
    offset = 0
    for name, shape in shapes.items():
        end = offset + math.prod(shape)
        header[name] = {"dtype": "U8", "shape": shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def _checksum(parts: Iterable[bytes | memoryview]) -> str:
    """XXH3, because SHA-256 would add a tenth to the cost of caching, and this guards against accidents only."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _mapped(path: Path) -> memoryview:
    """Arrow's mapping outlives its file. Python's keeps the file open, and a process may have only so many open."""
    import pyarrow

    with pyarrow.memory_map(str(path)) as file:
        return memoryview(file.read_buffer()).toreadonly()


def _unreadable(path: Path, error: OSError) -> CacheError:
    """The system's refusal says nothing against the file, so nobody is told to rebuild it."""
    reason = os.strerror(error.errno) if error.errno else error
    return CacheError(
        f"{path}: cannot be read ({reason}). Check the file's permissions and its disk, or run `kneekit cache` again "
        "if the file is gone."
    )


def _damaged(path: Path, problem: str) -> CacheError:
    return CacheError(f"{path}: {problem}. Run `kneekit cache` again, which rebuilds it.")
