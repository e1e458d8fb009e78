"""Time a study and peak memory, in real processes, as the corpus grows."""

import resource
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from itertools import cycle

import psutil
import pytest

import kneekit
from benchmarks.corpora import copied, repeated
from kneekit.cache.entry import write_entry
from kneekit.workflows.synth import synthesise
from tests.series import write_series
from tests.support import KNEEKIT, flags, write_scores

FLAT_MEMORY = 1.15  # keeping one slot of each study would add a gigabyte
SMALL_NETWORK = ["model.encoder=small_cnn", "model.pretrained=false", "train.epochs=1", "predict.groups=middle"]


def watched(*arguments, **options):
    """Run a command, and return its seconds and the peak of its processes' private memory in MB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [*KNEEKIT, *map(str, arguments)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, **options
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [each.memory_info() for each in (process, *process.children())]
            peak = max(peak, sum(size.rss - size.shared for size in sizes))
        time.sleep(0.05)
    assert process.returncode == 0, process.stderr.read()
    return time.perf_counter() - started, peak / 1e6


@pytest.fixture(scope="module")
def with_thin_series(real_size, tmp_path_factory):
    """The real-size studies, and a fifth whose only series has 320 slices of 512 px."""
    root = tmp_path_factory.mktemp("thin")
    write_series(
        root / "train_series" / "thin",
        offsets_mm=[n * 0.4 for n in range(-160, 160)],
        shape=(512, 512),
        spacing_mm=(0.3, 0.3),
    )
    for folder in (real_size() / "train_series").iterdir():
        (root / "train_series" / folder.name).symlink_to(folder)
    return root


@pytest.mark.parametrize("command", ["cache", "predict"])
def test_ten_times_the_studies(benchmark, figures, real_size, with_thin_series, tmp_path, command):
    """A run of five studies stands for the cost of starting, which is taken off the others."""
    options = ["--out", tmp_path / "out"]
    if command == "predict":
        kneekit.build_cache(real_size(), tmp_path / "cache", overrides=SMALL_NETWORK)
        kneekit.train(tmp_path / "cache", tmp_path / "package", labels=real_size() / "truth.csv", fold="none")
        options += ["--package", tmp_path / "package", "--split", "train"]

    def run(studies):
        result = watched(
            command, repeated(with_thin_series, tmp_path / str(studies), studies), *options, "--workers", 2
        )
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        return result

    (start_s, _), *runs = benchmark.pedantic(lambda: [run(studies) for studies in (5, 80, 800)])
    for studies, (seconds, peak_mb) in zip((80, 800), runs, strict=True):
        figures(
            **{f"ms_a_study_of_{studies}": 1000 * (seconds - start_s) / (studies - 5), f"peak_mb_of_{studies}": peak_mb}
        )
    (_, few_mb), (_, many_mb) = runs
    assert many_mb <= FLAT_MEMORY * few_mb


def test_ten_times_the_tree(benchmark, figures, tmp_path):
    """A tree's index must not hold its files in memory. They are small here, and as many as real studies have."""
    for number in range(1, 6):
        write_series(
            tmp_path / "study" / str(number),
            number=number,
            offsets_mm=range(0, 99, 3),
            shape=(16, 16),
            StudyInstanceUID=f"1.2.{10**59}",
            SeriesInstanceUID=f"1.3.{10**59 * number}",
            spacing_mm=(9, 9),
        )

    def peak_mb(studies):
        tree = copied([tmp_path / "study"], tmp_path / str(studies), studies, "tree")
        return watched("cache", tree, "--out", tmp_path / f"cache{studies}", "--recipe", "tiny", "--workers", 1)[1]

    few_mb, many_mb = benchmark.pedantic(lambda: [peak_mb(studies) for studies in (80, 800)])
    shutil.rmtree(tmp_path)
    figures(peak_mb_of_80=few_mb, peak_mb_of_800=many_mb)
    assert many_mb <= FLAT_MEMORY * few_mb


def numbered(study, number):
    """A study of its own. Its number goes into its first pixels too, because copies of one scan share a fold."""
    pixels = {slot: volume.copy() for slot, volume in study.pixels.items()}
    for volume in pixels.values():
        volume[:, 0, :2] = divmod(number, 256)
    return replace(study, uid=f"1.{number}", patient_hash="", pixels=pixels)


@pytest.mark.parametrize(("size", "slices"), [(32, 8), (128, 16)], ids=["small entries", "larger than memory"])
def test_training_on_4407_studies(benchmark, figures, tmp_path, size, slices):
    """The larger cache is trained on by a process whose private memory is limited to 3 GB, less than the cache."""
    overrides = [
        f"image.size={size}",
        f"image.slices={slices}",
        "model.window=1",
        "train.epochs=1",
        "predict.groups=middle",
    ]
    synthesise(tmp_path / "data", 8, test_studies=0)
    kneekit.build_cache(tmp_path / "data", tmp_path / "few", recipe="tiny", overrides=overrides, workers=1)
    few = kneekit.open_cache(tmp_path / "few")
    for number, study in zip(range(4407), cycle(few.values()), strict=False):
        write_entry(tmp_path / "cache", numbered(study, number), few.settings, "")
    labels = write_scores(tmp_path / "labels.csv", {f"1.{number}": number % 2 for number in range(4407)})

    command = (
        "train",
        tmp_path / "cache",
        "--labels",
        labels,
        "--out",
        tmp_path / "package",
        "--recipe",
        "tiny",
        *flags(overrides),
    )
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9, 3 * 10**9))}
    seconds, peak_mb = benchmark.pedantic(watched, (*command, "--device", "cpu"), limit)
    figures(
        cache_mb=sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) / 1e6,
        seconds=seconds,
        peak_mb=peak_mb,
    )
    shutil.rmtree(tmp_path / "cache")
    assert peak_mb < 2000  # the larger cache is nearly three times this
