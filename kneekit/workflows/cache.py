"""``kneekit cache``: decode every study once."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kneekit.cache.build import CacheJob, CacheOutcome, cache_study, crashed, settle_failed
from kneekit.cache.entry import SUFFIX, entry_path
from kneekit.cache.failures import NO_UID, forget_other_failures, record_failures
from kneekit.cache.folder import check_folder, check_room, record_recipe, remove_abandoned_files
from kneekit.cache.pseudonyms import pseudonym_keys
from kneekit.cache.remembered import remembered_recipe, remembered_split
from kneekit.cache.versions import is_outdated, settle, study_files
from kneekit.errors import DataError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.imaging.study import settings_notices
from kneekit.imaging.threads import one_opencv_thread
from kneekit.notices import Code, Notice
from kneekit.parallel import cluster_map, ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, RecipeLike, load_recipe
from kneekit.sources.selection import StudyList, data_name, select_studies, study_list
from kneekit.tables.competition import Split
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.parsing import TableLike
from kneekit.tally import Tally


@dataclass(frozen=True)
class CacheResult:
    outcomes: Counter[CacheOutcome]
    """How many studies were built, rebuilt, reused, kept or failed."""
    tally: Tally
    """Each study's status, and every notice."""


def build_cache(
    data: TableLike,
    out: PathLike,
    *,
    split: Split | None = None,
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    only: StudyList | None = None,
    corrections: TableLike | None = None,
    shard: tuple[int, int] = (0, 1),
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> CacheResult:
    """Prepare the images once, as a cache that training reads quickly.

    The cache has one file for each study. A study is built only if it is new, if its files or settings have changed, or
    if its cached file is damaged, and a good file is never replaced by a worse one. An existing cache remembers its
    ``recipe``, ``split`` and ``corrections``, so you can leave those out.

    Args:
        data: A folder in the competition's layout, any folder of DICOM files, or a table that lists NIfTI or .npy
            files, as a file or a DataFrame.
        out: The cache folder.
        split: Which studies to read from a folder in the competition's layout: ``"train"`` or ``"test"``.
        recipe: The settings: a built-in recipe's name, a TOML file or a ``Recipe``.
        overrides: Changes to the recipe, as in ``["image.size=224"]``.
        only: The studies to cache, as a list of UIDs or a file of them. The default is all.
        corrections: The table that ``scan`` wrote, after you have corrected its sides or slots.
        shard: ``(i, n)`` shares the work among n jobs, of which this is number i, counting from 0.
        workers: The number of worker processes. The default is one for each core, and 1 works in this process.
        scheduler: The address of a Dask cluster whose workers see ``data`` and ``out`` under the same paths.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        Each study's status and every notice, in ``.tally``.

    Example:
        >>> result = kneekit.build_cache("volumes.csv", "cache", overrides=["image.size=224"])
        >>> result.tally.failed
        0
    """
    if not 0 <= shard[0] < shard[1]:
        raise DataError(f"There is no shard {shard[0]}/{shard[1]}. Shards count from 0, as in 0/4 to 3/4.")
    folder = Path(out).absolute()
    check_output(out, [data], folder=True)
    check_folder(folder)
    resolved = load_recipe(recipe or remembered_recipe(folder), overrides)
    wanted = None if only is None else study_list(only)
    split = split or remembered_split(folder, data)
    corpus, edits = select_studies(data, split, None, corrections, [resolved.image], workers, progress)
    chosen = corpus if wanted is None else corpus.only(wanted)
    cached = study_files(folder)
    refuse_lost_zeros(
        (data_name(data), (study.uid for study in corpus.studies)),
        (str(out), (path.name.removesuffix(SUFFIX) for path in cached)),
    )
    sources = list(chosen.studies[shard[0] :: shard[1]])
    if wanted is not None:  # studies with other settings would keep the cache from opening, listed or not
        listed = set(wanted)
        others = [source for source in corpus.studies[shard[0] :: shard[1]] if source.uid not in listed]
        sources += [source for source in others if is_outdated(entry_path(folder, source.uid), cached, resolved.image)]
    check_room(folder, resolved.image, [source.uid for source in sources])
    keys = pseudonym_keys(corpus.studies)
    jobs = [
        CacheJob(s, folder, resolved.image, keys, edits.get(s.uid), cached.get(entry_path(folder, s.uid), ()))
        for s in sources
    ]

    outcomes: Counter[CacheOutcome] = Counter()
    unused = [notice for notice in corpus.notices if notice.code == Code.UNUSED_CORRECTION]
    tally = Tally(notices=[*settings_notices(resolved.image), *(corpus.notices if wanted is None else unused)])
    results = (
        cluster_map(cache_study, jobs, scheduler, crashed)
        if scheduler
        else ordered_map(cache_study, jobs, workers, crashed)
    )
    recorded, failures = False, {}
    with one_opencv_thread():
        for result in results:
            # Not before, so that a run which fails changes nothing; not later, so that a stopped one can resume.
            if not recorded and result.outcome is not CacheOutcome.FAILED:
                tally.notices += record_recipe(folder, resolved)
                recorded = True
            if result.outcome is CacheOutcome.FAILED:
                failures[result.uid] = result.notices
            outcomes[result.outcome] += 1
            tally.add(result.uid, result.notices)
            progress("Caching", len(tally.status), len(jobs))
    if jobs:
        tally.require_any(data_name(data))
    else:
        tally.notices += record_recipe(folder, resolved)

    tally.notices += settle_failed(jobs, failures)
    leftovers = cached.keys() - {entry_path(folder, source.uid) for source in corpus.studies}
    for path in sorted(leftovers):
        leftover = Notice(Code.LEFTOVER_STUDY, "is in the cache but not in the data, and is kept as it is", str(path))
        tally.notices += settle(path, cached[path], resolved.image, keys, kept=leftover if wanted is None else None)
    record_failures(folder, NO_UID, corpus.notices)
    if not leftovers:  # else the cache was also built from other data, whose failures still stand
        forget_other_failures(folder, (source.uid for source in corpus.studies))
    remove_abandoned_files(folder)
    return CacheResult(outcomes, tally)
