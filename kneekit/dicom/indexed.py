"""What indexing a tree has read of a study's files, kept so that no header has to be read twice.

The records are flattened to plain values, because ``marshal`` turns those to bytes and back several times faster than
a header is read. The bytes never outlive the command.
"""

import marshal
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, SupportsBytes

from kneekit.dicom.headers import read_frames
from kneekit.dicom.pixels import Encoding, StoredFrame
from kneekit.dicom.tags import LookupTable
from kneekit.files.overlap import overlap_waits
from kneekit.files.stamps import Stamp, current_stamp
from kneekit.notices import Notice
from kneekit.stacks.records import Acquisition, Frame, Grid

_VALUES = {kind: attrgetter(*(field.name for field in fields(kind))) for kind in (Acquisition, Grid, Encoding)}
_OWN_VALUES = slice(Frame._fields.index("handle") + 1, None)  # those of a frame that follow its path and its records


class ReadFile(NamedTuple):
    path: str
    stamp: Stamp | None
    """Of the file as it was read. None if it gave no frames, and is to be read again for the reason."""
    frames: Sequence[Frame] = ()


def packed(files: Iterable[ReadFile]) -> bytes:
    """The files as bytes. A record that frames share is stored once."""
    numbers: dict[tuple[int, int, int], int] = {}
    records: list[tuple[Acquisition, Grid, Encoding]] = []
    paths, rows = [], []
    for path, stamp, frames in files:
        own = []
        for frame in frames:
            handle = frame.handle
            assert isinstance(handle, StoredFrame)
            key = id(frame.acquisition), id(frame.grid), id(handle.encoding)
            if key not in numbers:
                numbers[key] = len(records)
                records.append((frame.acquisition, frame.grid, handle.encoding))
            own.append((numbers[key], handle.pixel_offset, frame[_OWN_VALUES]))
        paths.append(path)
        rows.append((stamp, own))
    headers = marshal.dumps(([_flat(*shared) for shared in records], rows))
    return marshal.dumps((paths, headers))  # in two layers, so that the paths can be had alone


def _flat(acquisition: Acquisition, grid: Grid, encoding: Encoding) -> tuple[Any, ...]:
    table = encoding.lookup_table and tuple(encoding.lookup_table)
    plain = replace(encoding, lookup_table=None) if table else encoding
    return _VALUES[Acquisition](acquisition), _VALUES[Grid](grid), _VALUES[Encoding](plain), table


@lru_cache(maxsize=256)
def _records(flat: tuple[Any, ...]) -> tuple[Acquisition, Grid, Encoding]:
    acquisition, grid, encoding, table = flat
    return (
        Acquisition(*acquisition),
        Grid(*grid),
        replace(Encoding(*encoding), lookup_table=table and LookupTable(*table)),
    )


@dataclass(frozen=True)
class IndexedFiles:
    """A study's files in a tree."""

    batches: tuple[SupportsBytes | bytes, ...]
    """Each is some of the files, ``packed``."""

    def paths(self) -> list[str]:
        return sorted(path for batch in self.batches for path in marshal.loads(bytes(batch))[0])

    def read(self, paths: Sequence[str]) -> list[list[Frame] | Notice]:
        """What ``read_frames`` gives for each path. A file that has changed since it was indexed is read again."""
        known: dict[str, tuple[Stamp | None, list[Any], list[tuple[Acquisition, Grid, Encoding]]]] = {}
        for batch in self.batches:
            own_paths, headers = marshal.loads(bytes(batch))
            flat, rows = marshal.loads(headers)
            records = list(map(_records, flat))
            known |= {path: (stamp, own, records) for path, (stamp, own) in zip(own_paths, rows, strict=True)}

        def frames_in(path: str) -> list[Frame] | Notice:
            stamp, own, records = known[path]
            if stamp is None or stamp != current_stamp(path):
                return read_frames(path)
            frames = []  # made without their classes' own constructors, which would take twice as long
            for index, (number, offset, values) in enumerate(own):
                acquisition, grid, encoding = records[number]
                handle = tuple.__new__(StoredFrame, (path, grid, encoding, offset, index, len(own)))
                frames.append(tuple.__new__(Frame, (path, acquisition, grid, handle, *values)))
            return frames

        return overlap_waits(frames_in, paths)
