"""The whole ``kneekit cache`` command in real processes: its CPU time beside the plain recipe's, and its forecast.

On a machine that soon drops idle files from its page cache, add ``--basetemp /dev/shm/kneekit`` to keep the corpora
in memory. The cache is written to the temporary folder either way.
"""

import compileall
import json
import resource
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from pydicom.uid import ExplicitVRLittleEndian, JPEG2000Lossless, JPEGLosslessSV1

import kneekit
from benchmarks.corpora import anonymise, copied, encoded_as, rewritten
from kneekit.bench.clock import Clock, one_thread
from kneekit.bench.peers import plain_recipe
from kneekit.imaging.plan import plan_study
from kneekit.sources.selection import find_studies
from kneekit.stacks.study import read_study
from tests.support import KNEEKIT

SETTINGS = kneekit.load_recipe().image
REAL_KNEE = Path(__file__).parents[2] / "shared" / "data" / "dicom" / "knee-ge-multiecho"
ORIGINALS = 4  # the plain recipe is timed on one copy of each
FEW = 8  # a run of this many studies stands for the start-up, in which each worker's heap also grows to its size
ROUNDS = 3


@pytest.fixture(autouse=True, scope="module")
def compiled():
    """Start as an installed package does, even where Python is told to keep no bytecode."""
    compileall.compile_dir(Path(kneekit.__file__).parent, quiet=1)


@pytest.fixture
def scratch(tmp_path):
    """These corpora take several GB each, so none outlives its benchmark."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def phantom(real_size, scratch):
    return sorted((real_size() / "train_series").iterdir())


def short_headers(real_size, scratch):
    return [rewritten(folder, scratch / folder.name, anonymise) for folder in phantom(real_size, scratch)]


def thin_slices(real_size, scratch):
    kneekit.synthesise(scratch / "thin", ORIGINALS, test_studies=0, size="real", quirks=["thin-3d"], workers=1)
    return sorted((scratch / "thin" / "train_series").iterdir())


def thin_series_alone(real_size, scratch):
    """The worst case for slabs: kneekit reads four slices for each that the plain recipe reads."""
    studies = thin_slices(real_size, scratch)
    return [max(study.iterdir(), key=lambda series: len(list(series.iterdir()))) for study in studies]


def real_knee(syntax=None):
    def studies(real_size, scratch):
        if not REAL_KNEE.is_dir():
            pytest.skip("the real DICOM files are not beside the checkout")
        return [rewritten(REAL_KNEE, scratch / "knee", encoded_as(syntax)) if syntax else REAL_KNEE]

    return studies


# What is copied, in which layout, and how many studies the long run has.
CASES = {
    "phantom-root": (phantom, "root", 64),
    "phantom-tree": (phantom, "tree", 48),
    "short-headers": (short_headers, "tree", 48),
    "thin-slices": (thin_slices, "tree", 40),
    "thin-series-alone": (thin_series_alone, "tree", 48),
    "real-knee": (real_knee(), "tree", 108),
    "real-little-endian": (real_knee(ExplicitVRLittleEndian), "tree", 108),
    "real-jpeg-lossless": (real_knee(JPEGLosslessSV1), "tree", 64),
    "real-jpeg-2000": (real_knee(JPEG2000Lossless), "tree", 24),
}


class Run(NamedTuple):
    cpu_s: float
    """The kernel's and every worker's included."""
    elapsed_s: float
    disk_mb: float
    """What was not in the page cache."""


def into_memory(folder):
    """Read every file. Some systems soon drop what is not being read, and a cold file costs both contenders more."""
    room = bytearray(2**22)
    for path in folder.rglob("*.dcm"):
        with path.open("rb", buffering=0) as file:
            file.readinto(room)


def run_cache(data, workers):
    into_memory(data)
    with tempfile.TemporaryDirectory() as out:
        command = [*KNEEKIT, "cache", data, "--out", out, "--workers", str(workers)]
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        elapsed_s, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Run(cpu_s, elapsed_s, (after.ru_inblock - before.ru_inblock) * 512 / 1e6)


@pytest.mark.parametrize("case", CASES)
def test_cpu_of_the_command(benchmark, figures, real_size, scratch, case):
    """A study's cost is what a long run takes beyond a short one. The plain recipe is charged for no start-up."""
    originals, layout, many = CASES[case]
    folders, samples = originals(real_size, scratch), defaultdict(list)
    corpora = {studies: copied(folders, scratch / str(studies), studies, layout) for studies in (FEW, many)}
    studies = [
        read_study(source) for source in find_studies(copied(folders, scratch / "plain", ORIGINALS, layout)).studies
    ]
    plans = [plan_study(study, SETTINGS) for study in studies]

    def plain_s(*, told_the_files=False):
        into_memory(scratch / "plain")
        clock = Clock()
        with one_thread(), clock.lap("plain", ORIGINALS):
            for study, plan in zip(studies, plans, strict=True):
                others = () if told_the_files else study.stacks
                plain_recipe(plan.slots, plan.knee.side, SETTINGS, scratch / f"{study.uid}.npz", others)
        return clock.means()["plain"].cpu_s

    def one_round():
        long, short = (run_cache(corpora[count], workers=2) for count in (many, FEW))
        for name, value in ((many, long.cpu_s), (FEW, short.cpu_s), ("disk", long.disk_mb), ("plain", plain_s())):
            samples[name].append(value)
        if case.startswith("real"):
            samples["told"].append(plain_s(told_the_files=True))

    plain_s()  # its imports are no study's cost
    benchmark.pedantic(one_round, rounds=ROUNDS)
    disk_mb = samples.pop("disk")
    cpu_s = {name: float(np.median(values)) for name, values in samples.items()}
    study_s = (cpu_s[many] - cpu_s[FEW]) / (many - FEW)
    figures(cpu_ms_a_study=1000 * study_s, plain_cpu_ms=1000 * cpu_s["plain"], times_less=cpu_s["plain"] / study_s)
    ratios = np.array(samples["plain"]) * (many - FEW) / np.subtract(samples[many], samples[FEW])
    figures(times_less_in_each_round=ratios.round(1).tolist())
    figures(start_up_cpu_s=cpu_s[FEW] - FEW * study_s, studies=many, mb_from_disk=np.round(disk_mb).tolist())
    figures(times_less_with_start_up=many * cpu_s["plain"] / cpu_s[many])
    if "told" in cpu_s:
        figures(times_less_if_plain_is_told_each_echos_files=cpu_s["told"] / study_s)


@pytest.mark.parametrize(("layout", "studies"), [("root", 120), ("tree", 120), ("tree", 12)])
def test_the_forecast_of_bench(benchmark, figures, real_size, scratch, layout, studies):
    """Each of the forecasts of ``kneekit bench``, over the elapsed time of a real run with those workers."""
    data = copied(phantom(real_size, scratch), scratch / "data", studies, layout)
    into_memory(data)
    command = [*KNEEKIT, "bench", data, "--studies", "2", "--json"]
    said = json.loads(benchmark.pedantic(subprocess.check_output, (command,)))
    figures(recommended_workers=said["recommended_workers"])
    for trial in said["trials"]:
        workers = trial["workers"]
        elapsed_s = run_cache(data, workers).elapsed_s
        figures(**{f"seconds_with_{workers}": elapsed_s})
        figures(**{f"forecast_over_that_with_{workers}": trial["forecast_s"] / elapsed_s})
