"""Studies' pixels, one study at a time, from DICOM or from a cache."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kneekit.cache.store import Cache
from kneekit.errors import CacheError
from kneekit.files.checksums import short_hash
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.study import StudyImages, prepare_study
from kneekit.imaging.traits import StudyTraits, study_traits
from kneekit.inference.traces import Trace, trace_of
from kneekit.notices import Code, Notice, shows_another_part
from kneekit.parallel import started_map
from kneekit.recipe import ImageSettings
from kneekit.stacks.errors import failure, failures_as_notices
from kneekit.stacks.reader import StudyReader
from kneekit.stacks.study import read_study

# How far the readers may get while the models are loaded: several seconds' work, in little memory.
HEAD_START_STUDIES = 64
HEAD_START_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Decoded:
    uid: str
    images: dict[ImageSettings, StudyImages] = field(default_factory=dict)
    """One decode for each distinct need. Empty if the study failed."""
    notices: tuple[Notice, ...] = ()
    patient_keys: tuple[str, ...] = ()
    """Studies of one patient share one of these. They are never stored as they are."""
    image_count: int = 0
    """In all its stacks."""
    trace: Trace = field(default_factory=Trace)
    traits: dict[ImageSettings, StudyTraits] = field(default_factory=dict)
    """Of each of ``images``. The readers work them out, as they work side by side."""

    @property
    def shows_another_part(self) -> bool:
        return shows_another_part(self.notices)


def from_cache(cache: Cache, uids: Sequence[str], *, with_source_maps: bool = False) -> Generator[Decoded, None, None]:
    """Only locations need the source maps, which cost a second read of each study's header."""
    for uid in uids:
        try:
            study = cache[uid]
            if with_source_maps:
                study = replace(study, source_maps=cache.entries[uid].source_maps())
        except CacheError as error:
            yield Decoded(uid, notices=(Notice(Code.STUDY_FAILED, "its cached file is damaged", uid, str(error)),))
        else:
            images, trace = cache.entries[uid].description.images, cached_trace(cache, uid)
            traits = {cache.settings: study_traits(study)}
            yield Decoded(uid, {cache.settings: study}, study.notices, cache.patient_keys(uid), images, trace, traits)


def cached_trace(cache: Cache, uid: str) -> Trace:
    facts = cache.facts(uid)
    return Trace(short_hash(f"{cache.entries[uid].pixel_digest} {facts.side} {facts.status} {list(facts.slots)}"))


def from_files(
    sources: Sequence[StudyReader],
    needs: Sequence[ImageSettings],
    corrections: Mapping[str, Corrections],
    workers: int | None,
    deadline: float,
    key: bytes | None = None,
) -> Generator[Decoded, None, None]:
    """Decode in worker processes, which begin at once and run only a few studies ahead. Nothing is written.

    With a ``key``, each study comes with the trace of its files.
    """
    distinct = tuple(dict.fromkeys(needs))
    study_bytes = sum(len(need.view_names) * need.slices * need.size**2 for need in distinct)
    head_start = min(HEAD_START_STUDIES, HEAD_START_BYTES // study_bytes)
    jobs = ((source, corrections.get(source.uid)) for source in sources)
    return started_map(partial(_traced, distinct, key), jobs, workers, _crashed, deadline, head_start)


def _crashed(job: tuple[StudyReader, Corrections | None]) -> Decoded:
    return Decoded(job[0].uid, notices=(failure(job[0].uid),))


def _traced(
    needs: tuple[ImageSettings, ...], key: bytes | None, job: tuple[StudyReader, Corrections | None]
) -> Decoded:
    """The trace is taken first, so that a file which changes while it is read shows as changed next time."""
    trace = Trace() if key is None else trace_of(job[0], key)
    return replace(_decode(needs, job), trace=trace)


def _decode(needs: tuple[ImageSettings, ...], job: tuple[StudyReader, Corrections | None]) -> Decoded:
    """Headers are read once for all needs. A study that suits only some members is read by those."""
    source, corrections = job
    study = failures_as_notices(source.uid, lambda: read_study(source))
    if isinstance(study, Notice):
        return Decoded(source.uid, notices=(study,))
    results = {
        need: failures_as_notices(source.uid, partial(prepare_study, study, need, corrections)) for need in needs
    }
    images = {need: result for need, result in results.items() if not isinstance(result, Notice)}
    failures = [result for result in results.values() if isinstance(result, Notice)]
    if not images:
        return Decoded(source.uid, notices=(*study.notices, failures[0]))
    notices = [notice for prepared in images.values() for notice in prepared.notices]
    notices += [Notice(Code.MEMBERS_SKIPPED, f"for some members, {notice.detail}", source.uid) for notice in failures]
    patients = {stack.acquisition.patient_hash for stack in study.stacks} - {""}
    traits = {need: study_traits(prepared) for need, prepared in images.items()}
    return Decoded(source.uid, images, tuple(dict.fromkeys(notices)), tuple(patients), study.images, traits=traits)
