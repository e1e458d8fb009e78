"""Short runs of real caching with several numbers of workers, and what they foretell for a whole corpus."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kneekit.cache.build import CacheJob, cache_study, crashed
from kneekit.imaging.threads import one_opencv_thread
from kneekit.parallel import ordered_map
from kneekit.recipe import ImageSettings
from kneekit.stacks.reader import StudyReader

TRIAL_S = 3.0  # of work after the workers have started: enough for a disk's write buffer to fill
FEWEST_ROUNDS = 4  # studies for each worker, however slow they are; the first round is part of starting
MOST_ROUNDS = 64  # keeps a trial's files to about half a GB for each worker
CLEARLY_FASTER = 0.9  # more workers take more memory, so they must save a tenth of the time

_KEYS = (b"stands for the secret", b"stands for the key from the files")


@dataclass(frozen=True)
class Trial:
    """What a number of workers makes of the corpus."""

    workers: int
    studies_a_second: float
    """Once the workers have started."""
    start_up_s: float
    """Starting the command and its workers, and finding the studies."""
    forecast_s: float
    """For the whole command, with its start-up."""


def worker_counts(cores: int) -> list[int]:
    """From one to twice the cores. More workers than cores help where they wait for a disk."""
    return sorted({1, max(1, cores // 4), max(1, cores // 2), cores, 2 * cores})


def command_start_s() -> float:
    """How long a new process takes to import what ``kneekit cache`` needs, and to end."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import kneekit.cli.main, kneekit.workflows.cache"], check=True)
    return time.perf_counter() - started


def time_studies(
    studies: Iterator[StudyReader], total: int, settings: ImageSettings, workers: int, scratch: Path
) -> list[float]:
    """Cache a few seconds' worth of ``studies``, and at most ``total``. Returns the second at which each was done."""
    done_s: list[float] = []

    def jobs(folder: Path) -> Iterator[CacheJob]:
        for number, study in enumerate(islice(studies, min(total, MOST_ROUNDS * workers)), 1):
            yield CacheJob(study, folder, settings, _KEYS)
            if number >= FEWEST_ROUNDS * workers and done_s and done_s[-1] - done_s[0] > TRIAL_S:
                return

    with tempfile.TemporaryDirectory(dir=scratch) as folder, one_opencv_thread():
        started = time.perf_counter()
        for _ in ordered_map(cache_study, jobs(Path(folder)), workers, crashed):
            done_s.append(time.perf_counter() - started)
    return done_s


def trial_of(workers: int, done_s: Sequence[float], total: int, before_s: float) -> Trial:
    """Carry a trial on at its steady pace to ``total`` studies. ``before_s`` passes before any worker is started."""
    first_round = min(workers, len(done_s))
    steady = len(done_s) - first_round
    study_s = (done_s[-1] - done_s[first_round - 1]) / steady if steady else done_s[-1] / len(done_s)
    start_up_s = before_s + max(0.0, done_s[-1] - len(done_s) * study_s)
    return Trial(workers, 1 / study_s, start_up_s, before_s + done_s[-1] + (total - len(done_s)) * study_s)


def recommended(trials: Sequence[Trial]) -> Trial:
    """The fewest workers than which no others are clearly faster."""
    best_s = min(trial.forecast_s for trial in trials)
    return min((trial for trial in trials if CLEARLY_FASTER * trial.forecast_s <= best_s), key=lambda t: t.workers)
