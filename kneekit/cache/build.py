"""Caching one study: decide whether its file is current, and build it if not. This runs in the workers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from kneekit.cache.entry import StudyFile, entry_path, rewrite_description, write_entry
from kneekit.cache.failures import record_failures
from kneekit.cache.identity import source_digest
from kneekit.cache.losses import loss_since
from kneekit.cache.pseudonyms import made_with_any, pseudonyms
from kneekit.cache.remembered import follows, recovered_corrections
from kneekit.cache.versions import built_with, has_todays_rules, is_sound, put_in_use, read_versions, retire, settle
from kneekit.files.walk import Withheld
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.study import StudyFacts, prepare_study
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings
from kneekit.stacks.errors import Contradiction, failure, failures_as_notices
from kneekit.stacks.reader import StudyReader
from kneekit.stacks.study import Study, read_study


class CacheOutcome(StrEnum):
    BUILT = "built"
    REBUILT = "rebuilt"
    REUSED = "reused"
    KEPT = "kept"
    """The data now gives less than the cached file holds."""
    FAILED = "failed"


@dataclass(frozen=True)
class CacheJob:
    source: StudyReader
    folder: Path
    settings: ImageSettings
    keys: tuple[bytes, ...] = field(repr=False)
    """For the patient's pseudonyms."""
    corrections: Corrections | None = None
    """None keeps the ones that the cached file was built with."""
    aside: tuple[Path, ...] = ()
    """The study's earlier files."""

    @property
    def path(self) -> Path:
        return entry_path(self.folder, self.source.uid)


@dataclass(frozen=True)
class Cached:
    uid: str
    outcome: CacheOutcome
    notices: tuple[Notice, ...]


def cache_study(job: CacheJob) -> Cached:
    """Bring one study's file up to date, unless that would make it worse."""
    versions = read_versions(job.path, job.aside, job.keys)
    result = failures_as_notices(job.source.uid, lambda: _cache_study(job, versions))
    return _failed(job, versions, result) if isinstance(result, Notice) else result


def crashed(job: CacheJob) -> Cached:
    """The result for a study that kills the process that reads it."""
    return _failed(job, read_versions(job.path, job.aside, job.keys), failure(job.source.uid))


def settle_failed(jobs: Iterable[CacheJob], failures: Mapping[str, Sequence[Notice]]) -> list[Notice]:
    """Record which of the jobs failed, and keep or set aside what the cache had of those studies."""
    notices = []
    for job in jobs:
        uid = job.source.uid
        record_failures(job.folder, uid, failures.get(uid, ()))
        if uid in failures:
            unchanged = Notice(Code.EARLIER_KEPT, "could not be built again, so it keeps its earlier cached file", uid)
            refused = any(isinstance(notice, Contradiction) for notice in failures[uid])
            notices += settle(job.path, job.aside, job.settings, job.keys, kept=unchanged, refused=refused)
    return notices


def _cache_study(job: CacheJob, versions: list[StudyFile]) -> Cached:
    uid = job.source.uid
    listing = job.source.list_files()
    files, unlisted = listing
    paths = [*files, *(notice.where for notice in unlisted)]
    # File and folder names often hold a patient's name, so a stored notice has the file's place in the listing.
    aliases = {path: f"file {number}" for number, path in enumerate(paths, 1)}
    source = source_digest(paths, job.source.table_rows())
    candidates = _candidates(job, versions)
    current = candidates and candidates[0].path == job.path and has_todays_rules(candidates[0])
    if current and candidates[0].description.source == source:
        _renew_pseudonyms(job, candidates[0])
        paths_by_alias = {alias: path for path, alias in aliases.items()}
        return Cached(uid, CacheOutcome.REUSED, _renamed(candidates[0].description.study.notices, paths_by_alias))

    study = read_study(job.source, listing)
    corrections = _corrections(job, versions) or recovered_corrections(versions[0].description, study)
    images = prepare_study(study, job.settings, corrections.within(job.settings))
    losses = {e.path: loss_since(e.description, study, images, same_request=e in candidates) for e in versions}
    for entry in candidates:
        if losses[entry.path]:
            return _keep(job, entry, Notice(Code.EARLIER_KEPT, losses[entry.path]))

    outcome, notices = CacheOutcome.REBUILT if job.path.exists() else CacheOutcome.BUILT, images.notices
    if losses.get(job.path):
        detail = f"is built again, but {losses[job.path]}, so its earlier file is set aside"
        notices += tuple(retire(job.path, detail, uid))
    withheld = any(isinstance(notice, Withheld) for notice in images.notices)
    write_entry(
        job.folder,
        replace(images, notices=_renamed(images.notices, aliases)),
        job.settings,
        "" if withheld else source,
        pseudonyms=_pseudonyms(job, study, images),
        corrections=corrections,
        images=study.images,
        instructions=job.source.instructions(),
    )
    for path in job.aside:
        if path in losses and not losses[path]:
            path.unlink(missing_ok=True)
    return Cached(uid, outcome, notices)


def _corrections(job: CacheJob, versions: list[StudyFile]) -> Corrections | None:
    """The given ones, or else the latest file's. None if that was built in format 1."""
    return job.corrections or (versions[0].description.corrections if versions else Corrections())


def _candidates(job: CacheJob, versions: list[StudyFile]) -> list[StudyFile]:
    """The files that are sound, and are what this run asks for."""
    corrections, instructions = _corrections(job, versions), tuple(job.source.instructions())
    return [
        entry
        for entry in versions
        if built_with(entry, job.settings)
        and follows(entry.description, corrections)
        and entry.description.instructions == instructions
        and is_sound(entry)
    ]


def _failed(job: CacheJob, versions: list[StudyFile], notice: Notice) -> Cached:
    """A study that cannot be built has failed only if the cache has no good file of it."""
    uid, candidates = job.source.uid, _candidates(job, versions)
    if isinstance(notice, Contradiction):  # what older rules made of such files is a misread
        candidates = list(filter(has_todays_rules, candidates))
    if not candidates:
        return Cached(uid, CacheOutcome.FAILED, (notice,))
    if job.source.is_present():
        return _keep(job, candidates[0], notice)
    put_in_use(candidates[0], job.path)
    gone = Notice(Code.LEFTOVER_STUDY, "its files are gone, and its cached file is kept as it is", uid)
    return Cached(uid, CacheOutcome.REUSED, (*candidates[0].description.study.notices, gone))


def _keep(job: CacheJob, entry: StudyFile, why: Notice) -> Cached:
    put_in_use(entry, job.path)
    detail = f"keeps its cached file (delete that to accept the study as it is now), because {why.detail}"
    kept = Notice(Code.EARLIER_KEPT, detail, job.source.uid, why.private)
    return Cached(job.source.uid, CacheOutcome.KEPT, (*entry.description.study.notices, kept))


def _pseudonyms(job: CacheJob, study: Study, facts: StudyFacts) -> tuple[str, ...]:
    first = next(iter(facts.slots.values())).stack_id
    patient_hash = next((stack.acquisition.patient_hash for stack in study.stacks if stack.id == first), "")
    return pseudonyms(patient_hash, job.keys)


def _renew_pseudonyms(job: CacheJob, entry: StudyFile) -> None:
    """If both keys have changed since the file was built, it could not be matched with the patient's new studies."""
    stored = entry.description.pseudonyms
    if stored and not made_with_any(stored, job.keys):
        renewed = (*stored, *_pseudonyms(job, read_study(job.source), entry.description.study))
        rewrite_description(entry, entry.description.model_copy(update={"pseudonyms": renewed}))


def _renamed(notices: tuple[Notice, ...], names: dict[str, str]) -> tuple[Notice, ...]:
    return tuple(replace(notice, where=names.get(notice.where, notice.where)) for notice in notices)
