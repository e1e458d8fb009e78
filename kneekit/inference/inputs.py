"""The studies of a prediction run: from a cache, or from files."""

import os
from collections.abc import Callable, Container, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias, cast

from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, is_cache, open_cache
from kneekit.errors import CacheError, DataError, some_ids
from kneekit.files.overlap import overlap_waits
from kneekit.imaging.corrections import Corrections
from kneekit.inference.feed import Decoded, cached_trace, from_cache, from_files
from kneekit.inference.settings import InferenceSettings
from kneekit.inference.traces import KnownFiles, Trace, trace_of
from kneekit.notices import Notice
from kneekit.packages.manifest import Member
from kneekit.sources.selection import data_name, select_studies, study_list
from kneekit.tables.parsing import TableLike
from kneekit.tables.sidecar import StudyRecord
from kneekit.vocabulary import Side

DataLike: TypeAlias = TableLike | Cache


@dataclass(frozen=True)
class StudyInput:
    name: str
    """What a message calls the data."""
    uids: list[str]
    start_reading: Callable[[Sequence[str]], Generator[Decoded, None, None]]
    """Takes the studies to read. Close what it returns."""
    traces_now: Callable[[Mapping[str, Trace]], dict[str, Trace]]
    """Takes some studies' earlier traces, and gives today's."""
    is_competition: bool = False
    is_whole_test_set: bool = False
    """Whether these are all the test studies of a competition root."""
    notices: list[Notice] = field(default_factory=list)
    corrections: Mapping[str, Corrections] = field(default_factory=dict)


def open_input(
    data: DataLike,
    members: Sequence[Member],
    settings: InferenceSettings,
    deadline: float,
    key: bytes | None,
    known: Mapping[str, StudyRecord] | None,
) -> StudyInput:
    """List the studies. No pixel is read yet.

    With a ``key``, the studies' files are traced. ``known`` has the records of a table that is being updated.
    """
    records = known or {}
    files = KnownFiles({uid: record.stamps for uid, record in records.items()}, key or b"")
    if (cache := as_cache(data)) is not None:
        return _from_cache(cache, members, settings, records)
    needs = [member.recipe.image for member in members]
    corpus, edits = select_studies(
        cast(TableLike, data),
        settings.split,
        settings.only,
        settings.corrections,
        needs,
        settings.workers,
        settings.progress,
        known=records.keys(),
        owners=None if known is None else files.owners,
    )
    edits = {uid: _corrections(record) for uid, record in records.items() if record.corrections} | edits
    readers = {study.uid: study for study in corpus.studies}

    def traces_now(earlier: Mapping[str, Trace]) -> dict[str, Trace]:
        doubtful = [uid for uid in earlier if not files.are_all_of(readers[uid])]
        traces = overlap_waits(lambda uid: trace_of(readers[uid], key or b"", earlier[uid]), doubtful)
        return {**earlier, **dict(zip(doubtful, traces, strict=True))}

    return StudyInput(
        data_name(data),
        list(readers),
        lambda uids: from_files([readers[uid] for uid in uids], needs, edits, settings.workers, deadline, key),
        traces_now,
        corpus.is_competition,
        corpus.is_competition and settings.split == "test" and settings.only is None,
        list(corpus.notices),
        edits,
    )


def _corrections(record: StudyRecord) -> Corrections:
    """Those that a study was scored with. They hold until a table of corrections names the study again."""
    sides = {stack: Side(side) for stack, side in record.corrections.get("sides", {}).items()}
    return Corrections(sides, record.corrections.get("slots", {}))


def as_cache(data: DataLike) -> Cache | None:
    """None if ``data`` is files."""
    if isinstance(data, Cache):
        return data
    return open_cache(data) if isinstance(data, str | os.PathLike) and is_cache(data) else None


def require_cache_for(cache: Cache, member: Member) -> None:
    require_pixels_for(cache, member.recipe, f"the member {member.name}")
    if not cache.fingerprint.matches(member.pixel_fingerprint):
        raise CacheError(
            f"{cache.folders[0]}: was built by another version of the preprocessing than {member.name} was trained on. "
            f"Build it again: {cache_command(member.recipe)}"
        )


def _from_cache(
    cache: Cache, members: Sequence[Member], settings: InferenceSettings, known: Container[str]
) -> StudyInput:
    name = str(cache.folders[0])
    if settings.corrections is not None:
        raise DataError(
            f"{name}: is a cache, whose sides and slots were fixed when it was built. Give --corrections to `kneekit "
            "cache`."
        )
    for member in members:
        require_cache_for(cache, member)
    uids = list(cache if settings.only is None else dict.fromkeys(study_list(settings.only)))
    uids = [uid for uid in uids if uid in cache or uid not in known]
    missing = [uid for uid in uids if uid not in cache]
    if missing:
        raise DataError(f"{name}: lacks {len(missing)} of the listed studies: {some_ids(missing)}. Check the list.")
    locates = settings.locations is not None
    if locates and not all(cache.entries[uid].has_source_maps for uid in uids):
        raise CacheError(
            f"{name}: was built by kneekit 0.1.0, and does not know which images its slices came from. For locations, "
            "run `kneekit cache` again, or give predict the data itself."
        )
    start_reading = partial(from_cache, cache, with_source_maps=locates)
    return StudyInput(name, uids, start_reading, lambda earlier: {uid: cached_trace(cache, uid) for uid in earlier})
