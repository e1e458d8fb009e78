"""Caching studies of real size, beside the plain recipe, SimpleITK and the floor of reading and writing."""

import builtins
import shutil
import time
from collections import defaultdict

import numpy as np
import pytest

import kneekit
from benchmarks.corpora import repeated
from kneekit.bench.clock import Clock, one_thread
from kneekit.bench.peers import plain_recipe, read_and_write_floor
from kneekit.cache.build import CacheJob, cache_study
from kneekit.cache.entry import write_entry
from kneekit.dicom import fallback, headers
from kneekit.dicom.siblings import SiblingScanner
from kneekit.imaging.plan import plan_study
from kneekit.imaging.study import prepare_study
from kneekit.sources.selection import find_studies
from kneekit.stacks.study import read_study
from kneekit.synth.study import write_study

SETTINGS = kneekit.load_recipe().image
KEYS = (b"stands for the secret", b"stands for the key from the files")
ROUNDS = {"explicit": 7, "implicit": 3, "jpeg-lossless": 7}  # the slow codecs get one


def with_simpleitk(slots, out):
    """Every header for the order, then the kept slices alone, resampled by SimpleITK."""
    import SimpleITK as sitk  # noqa: N813

    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    volumes = []
    for stack in slots.values():
        paths = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(stack.frames[0].path.rpartition("/")[0])
        kept = np.round(np.linspace(*SETTINGS.band, SETTINGS.slices) * (len(paths) - 1)).astype(int)
        slices = []
        for image in (sitk.ReadImage(paths[index], sitk.sitkFloat32)[:, :, 0] for index in kept):
            image.SetDirection((1, 0, 0, 1))
            centre = image.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in image.GetSize()])
            origin = [at - (SETTINGS.crop_mm - SETTINGS.pitch_mm) / 2 for at in centre]
            grid = {"size": [SETTINGS.size] * 2, "outputOrigin": origin, "outputSpacing": [SETTINGS.pitch_mm] * 2}
            slices.append(sitk.GetArrayFromImage(sitk.Resample(image, **grid)))
        low, high = np.percentile(slices, SETTINGS.percentiles)
        assert high > low
        volumes.append((np.clip((np.array(slices) - low) / (high - low), 0, 1) * 255).astype(np.uint8))
    np.savez(out, *volumes)


def cache_all(sources, folder):
    headers._SCANNER = SiblingScanner()  # a real run meets each series only once
    shutil.rmtree(folder, ignore_errors=True)
    return [cache_study(CacheJob(source, folder, SETTINGS, KEYS)) for source in sources]


@pytest.mark.parametrize("syntax", ["explicit", "implicit", "rle", "jpeg-lossless", "jpeg-ls", "jpeg-2000"])
def test_cpu_a_study(benchmark, figures, real_size, tmp_path, syntax):
    """The contenders take turns, so that both meet the same machine. They have the same codecs."""
    sources, laps = find_studies(real_size(syntax)).studies, defaultdict(list)
    plans = [plan_study(read_study(source), SETTINGS) for source in sources]

    def one_round():
        clock = Clock()
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        with clock.lap("kneekit", len(sources)):
            cache_all(sources, tmp_path / "cache")
        with clock.lap("plain", len(sources)):
            plain = [plain_recipe(p.slots, p.knee.side, SETTINGS, tmp_path / f"{n}.npz") for n, p in enumerate(plans)]
        for source, plan in zip(sources, plans, strict=True) if syntax == "explicit" else ():
            with clock.lap("headers"):
                study = read_study(source)
            with clock.lap("pixels"):
                images = prepare_study(study, SETTINGS)
            with clock.lap("writing"):
                write_entry(tmp_path / "stages", images, SETTINGS, "")
            with clock.lap("floor"):
                read_and_write_floor(plan.slots, SETTINGS, tmp_path / "floor")
            with clock.lap("simpleitk"):
                with_simpleitk(plan.slots, tmp_path / "itk")
        for name, cost in clock.means().items():
            laps[name].append(1000 * cost.cpu_s)
        return plain

    with one_thread():
        cache_all(sources[:1], tmp_path / "cache")  # imports and the fingerprint are a run's cost, not a study's
        plain = benchmark.pedantic(one_round, rounds=ROUNDS.get(syntax, 1))
    cache = kneekit.open_cache(tmp_path / "cache")
    pairs = [(v, own[slot]) for s, own in zip(sources, plain, strict=True) for slot, v in cache[s.uid].pixels.items()]
    correlation = min(np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] for ours, theirs in pairs)
    assert correlation > 0.97  # the plain recipe aliases its noise, and crops to whole pixels
    cpu_ms = {name: float(np.median(values)) for name, values in laps.items()}
    figures(**{f"{name}_cpu_ms": value for name, value in cpu_ms.items()})
    figures(times_less_cpu_than_plain=cpu_ms["plain"] / cpu_ms["kneekit"], least_correlation=float(correlation))


@pytest.mark.parametrize("quirk", ["full-headers", "big-endian", "enhanced"])
def test_headers_beside_pydicom(benchmark, figures, tmp_path, quirk):
    """The peer is kneekit's own general reader, which gives the same frames."""
    study = write_study(tmp_path / "study", {quirk, "full-headers"})
    paths, clock = sorted(map(str, study.folder.rglob("*.dcm"))), Clock()
    frames = sum(stack.n_slices for stack in study.stacks)

    def both():
        headers._SCANNER = SiblingScanner()
        with clock.lap("kneekit", frames):
            ours = list(map(headers.read_frames, paths))
        with clock.lap("pydicom", frames):
            theirs = [headers.frames_of(path, fallback.parse_file(path)) for path in paths]
        assert ours == theirs

    benchmark.pedantic(both, rounds=5)
    ours, theirs = (cost.cpu_s for cost in clock.means().values())
    figures(microseconds_a_frame=1e6 * ours, with_pydicom=1e6 * theirs, times_less=theirs / ours)


def test_two_workers(benchmark, figures, real_size, tmp_path):
    data, seconds = repeated(real_size(), tmp_path / "data", 400), defaultdict(list)

    def both():
        for workers in (1, 2):
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
            started = time.perf_counter()
            assert kneekit.build_cache(data, tmp_path / "cache", workers=workers).outcomes == {"built": 400}
            seconds[workers].append(time.perf_counter() - started)

    with one_thread():
        benchmark.pedantic(both, rounds=2)
    shutil.rmtree(tmp_path / "cache")
    one, two = min(seconds[1]), min(seconds[2])
    figures(studies_a_second_on_one=400 / one, studies_a_second_on_two=400 / two, speed_up=one / two)


def test_five_ms_of_latency_an_open(benchmark, figures, real_size, tmp_path, monkeypatch):
    sources, seconds, real_open = find_studies(real_size()).studies, defaultdict(list), builtins.open

    def both():
        for latency_s in (0, 0.005):
            with monkeypatch.context() as mount:
                if latency_s:
                    mount.setattr(builtins, "open", lambda *a, s=latency_s, **k: time.sleep(s) or real_open(*a, **k))
                shutil.rmtree(tmp_path / "cache", ignore_errors=True)
                started = time.perf_counter()
                assert {result.outcome for result in cache_all(sources, tmp_path / "cache")} == {"built"}
                seconds[latency_s].append((time.perf_counter() - started) / len(sources))

    with one_thread():
        benchmark.pedantic(both, rounds=9)
    local, slow = (float(np.median(values)) for values in seconds.values())
    figures(local_ms=1000 * local, with_latency_ms=1000 * slow, cost=slow / local)
