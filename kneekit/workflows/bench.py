"""``kneekit bench``: time the pipeline on a user's own data and disk."""

import os
import random
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from kneekit.bench.clock import Clock, Cost, one_thread
from kneekit.bench.peers import plain_recipe, read_and_write_floor
from kneekit.bench.trials import Trial, command_start_s, recommended, time_studies, trial_of, worker_counts
from kneekit.cache.entry import write_entry
from kneekit.cache.store import open_cache
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import REPORT, STUDY_UID
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.imaging.plan import plan_study
from kneekit.imaging.study import prepare_study
from kneekit.notices import Notice
from kneekit.parallel import usable_cores
from kneekit.progress import Progress, no_progress
from kneekit.recipe import ImageSettings, Overrides, RecipeLike, load_recipe
from kneekit.reports import read_reports
from kneekit.sources.selection import data_name, find_studies
from kneekit.stacks.errors import failures_as_notices
from kneekit.stacks.reader import StudyReader
from kneekit.stacks.study import read_study
from kneekit.tables.competition import CompetitionLayout, Split
from kneekit.tables.parsing import TableLike, read_table
from kneekit.tally import Tally
from kneekit.training.timing import time_model

REPORTS_TIMED = 500
HEADERS, PIXELS, WRITING = "headers", "pixels", "writing"
_STAGES = (HEADERS, PIXELS, WRITING)


@dataclass(frozen=True)
class BenchResult:
    studies: int
    timed: int
    costs: dict[str, Cost]
    """A study's mean cost, by stage and for each yardstick."""
    limited_by: str
    trials: list[Trial]
    """Of caching, one for each number of workers that was tried."""
    recommended_workers: int
    forecast_s: dict[str, float]
    """For the whole corpus, by task. That of caching is for the recommended workers, and includes start-up."""
    notices: list[Notice]


def benchmark(
    data: TableLike,
    *,
    studies: int = 8,
    scratch: PathLike | None = None,
    model: bool = False,
    split: Split = "train",
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> BenchResult:
    """Measure how fast kneekit runs on your data and machine.

    It times each stage on a sample of the studies, and tries caching with several numbers of workers. It leaves no
    files behind.

    Args:
        data: A folder in the competition's layout, any folder of DICOM files, or a table that lists NIfTI or .npy
            files, as a file or a DataFrame.
        studies: How many studies to time stage by stage.
        scratch: A folder on the disk that the cache will be on. The default is the temporary folder.
        model: Also time training and prediction, with random weights.
        split: Which studies to read from a folder in the competition's layout: ``"train"`` or ``"test"``.
        recipe: The settings: a built-in recipe's name, a TOML file or a ``Recipe``.
        overrides: Changes to the recipe, as in ``["image.size=224"]``.
        workers: The one number of workers to try. The default is several, from one to twice the cores.
        device: Where to time the model: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        A study's cost at each stage, what limits caching, how many workers to use, and forecasts for the whole corpus.

    Example:
        >>> kneekit.benchmark("data", studies=4).recommended_workers
    """
    resolved = load_recipe(recipe, overrides)
    if scratch is not None:
        check_output(scratch, [data], folder=True)
    started = time.perf_counter()
    corpus = find_studies(data, split, workers=workers, progress=progress)
    finding_s = time.perf_counter() - started
    total, clock, tally = len(corpus.studies), Clock(), Tally()
    sample = [corpus.studies[index] for index in np.unique(np.linspace(0, total - 1, studies).astype(int))]
    pixel_fingerprint(resolved.image)  # taken once a run, so it is no study's cost
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        with one_thread():
            for source in sample:
                lost = failures_as_notices(
                    source.uid, partial(_time_study, source, resolved.image, Path(folder), clock)
                )
                tally.add(source.uid, [lost] if lost else [])
                progress("Timing", len(tally.status), len(sample))
        tally.require_any(data_name(data))
        counts = [workers] if workers else worker_counts(usable_cores())
        trials = _try_workers(counts, corpus.studies, sample, resolved.image, Path(folder), finding_s, progress)
        if model:
            time_model(open_cache(folder), resolved, device, clock.lap)
    if corpus.is_competition and isinstance(data, str | os.PathLike):
        _time_reports(CompetitionLayout(Path(data), split).study_table, clock)

    costs = clock.means()
    stages = [costs.pop(stage) for stage in _STAGES]
    whole = Cost(sum(stage.cpu_s for stage in stages), sum(stage.wall_s for stage in stages))
    best = recommended(trials)
    forecast = {f"Caching with {best.workers} workers": best.forecast_s}
    tasks = {"labelling": "Labelling", "training": "An epoch", "prediction": "The model's part of predicting"}
    forecast |= {task: total * costs[name].wall_s for name, task in tasks.items() if name in costs}
    costs = {**dict(zip(_STAGES, stages, strict=True)), "caching in all": whole, **costs}
    timed = len(sample) - tally.failed
    return BenchResult(total, timed, costs, limit_of(stages), trials, best.workers, forecast, tally.notices)


def _try_workers(
    counts: list[int],
    studies: Sequence[StudyReader],
    sample: Sequence[StudyReader],
    settings: ImageSettings,
    scratch: Path,
    finding_s: float,
    progress: Progress,
) -> list[Trial]:
    """Each trial takes studies that have not been read yet, while there are any, since the others are now in memory."""
    sampled = {study.uid for study in sample}
    unread = [study for study in studies if study.uid not in sampled]
    random.Random(0).shuffle(unread)
    waiting, before_s, trials = cycle([*unread, *sample]), finding_s + command_start_s(), []
    for count in counts:
        done_s = time_studies(waiting, len(studies), settings, count, scratch)
        trials.append(trial_of(count, done_s, len(studies), before_s))
        progress("Trying numbers of workers", len(trials), len(counts))
    return trials


def limit_of(stages: Sequence[Cost]) -> str:
    """What takes the most time, given the costs of headers, pixels and writing."""
    headers, pixels, writing = (max(0.0, stage.wall_s - stage.cpu_s) for stage in stages)
    limits = {
        "the CPU, so more cores will help": sum(stage.cpu_s for stage in stages),
        "the wait to open files, so more workers than cores will help": headers,
        "the speed of reading, so a faster disk for the data will help": pixels,
        "the speed of writing, so a faster disk for the cache will help": writing,
    }
    return max(limits, key=limits.__getitem__)


def _time_study(source: StudyReader, settings: ImageSettings, folder: Path, clock: Clock) -> None:
    """kneekit goes first, while the files are cold; the yardsticks then find them in memory."""
    with clock.lap(HEADERS):
        study = read_study(source)
    with clock.lap(PIXELS):
        images = prepare_study(study, settings)
    with clock.lap(WRITING):
        write_entry(folder, images, settings, "")
    plan = plan_study(study, settings)
    with suppress(Exception), clock.lap("the plain recipe"):  # it fails on much that kneekit reads, and then has no row
        plain_recipe(plan.slots, plan.knee.side, settings, folder / "plain", study.stacks)
    with clock.lap("reading and writing alone"):
        read_and_write_floor(plan.slots, settings, folder / "floor")


def _time_reports(path: Path, clock: Clock) -> None:
    if path.is_file() and REPORT in (table := read_table(path, STUDY_UID)):
        reports = {str(row): text for row, text in enumerate(table.text(REPORT)[:REPORTS_TIMED])}
        read_reports({"": "warm up"})
        with clock.lap("labelling", len(reports)):
            read_reports(reports)
