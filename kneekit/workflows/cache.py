"""``kneekit cache``: decode every study once."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kneekit.cache.build import Job, Outcome, cache_study, crashed
from kneekit.cache.folder import leftovers, prepare_folder
from kneekit.errors import DataError
from kneekit.files.atomic import PathLike
from kneekit.files.layout import Split
from kneekit.files.outputs import check_output
from kneekit.imaging.study import settings_notices
from kneekit.parallel import cluster_map, ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, RecipeLike, load_recipe
from kneekit.workflows.sources import StudyList, Tally, select_studies


@dataclass(frozen=True)
class CacheResult:
    outcomes: Counter[Outcome]
    tally: Tally


def build_cache(
    data: PathLike,
    out: PathLike,
    *,
    split: Split = "train",
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    only: StudyList | None = None,
    corrections: PathLike | None = None,
    shard: tuple[int, int] = (0, 1),
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> CacheResult:
    """Write a file for each study under ``data`` that has none in ``out``, or whose source or settings have changed.

    ``shard=(i, n)`` takes every n-th study from the i-th, for jobs that write to one folder at once. ``scheduler`` is
    the address of a Dask cluster whose workers see ``data`` and ``out`` under the same paths.
    """
    if not 0 <= shard[0] < shard[1]:
        raise DataError(f"There is no shard {shard[0]}/{shard[1]}. Shards count from 0, as in 0/4 to 3/4.")
    resolved, folder = load_recipe(recipe, overrides), Path(out).absolute()
    check_output(out, [data], folder=True)
    corpus, edits = select_studies(data, split, only, corrections, [resolved.image], workers, progress)
    jobs = [
        Job(source, folder, resolved.image, edits.get(source.uid)) for source in corpus.studies[shard[0] :: shard[1]]
    ]
    prepare_folder(folder, resolved, [job.source.uid for job in jobs])

    outcomes: Counter[Outcome] = Counter()
    tally = Tally(notices=[*settings_notices(resolved.image), *corpus.notices])
    results = (
        cluster_map(cache_study, jobs, scheduler, crashed)
        if scheduler
        else ordered_map(cache_study, jobs, workers, crashed)
    )
    for result in results:
        outcomes[result.outcome] += 1
        tally.add(result.uid, result.notices)
        progress("Caching", len(tally.status), len(jobs))
    if only is None:
        tally.notices += leftovers(folder, [source.uid for source in corpus.studies])
    if jobs:
        tally.require_any(data)
    return CacheResult(outcomes, tally)
