"""Real processes that are killed, run out of disk, crash in a codec, or work side by side."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import psutil
import pytest

import kneekit
from kneekit.cache.store import entry_files
from kneekit.packages.manifest import read_members
from kneekit.testing import write_study
from tests.support import KNEEKIT, MICRO, contents, flags, run_kneekit, wait_until

pytestmark = pytest.mark.slow

TINY = ["--recipe", "tiny", *flags(MICRO)]
KILLED_AT_A_WRITE = """
import itertools, os, signal, sys
from kneekit.cli.main import main
writes, last = itertools.count(1), int(sys.argv.pop(1))
os.fsync = lambda file: next(writes) == last and os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def killed_at_write(number, *arguments):
    """Run a command, and kill it when its n-th file is written but not yet renamed."""
    command = [sys.executable, "-c", KILLED_AT_A_WRITE, str(number), *map(str, arguments)]
    assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL


def finished(*arguments, status=0, **options):
    result = run_kneekit(*arguments, **options)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def disk_full_at(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def visible(folder):
    return contents(folder, "[!.]*")


@pytest.mark.parametrize(("write", "left"), [(1, 30), (2, 29), (9, 23)], ids=["first study", "cache.json", "later"])
def test_a_killed_cache_run_is_finished_by_the_next(corpus, cache_dir, tmp_path, write, left):
    command = ("cache", corpus, "--out", tmp_path, *TINY, "--workers", 1)
    killed_at_write(write, *command)
    assert visible(tmp_path).items() <= visible(cache_dir).items()
    assert f"{left} built" in finished(*command)
    assert visible(tmp_path) == visible(cache_dir)


def test_workers_do_not_outlive_a_killed_command(corpus, tmp_path):
    process = subprocess.Popen(
        [*KNEEKIT, "cache", corpus, "--out", tmp_path, "--workers", "2"], stderr=subprocess.DEVNULL
    )
    wait_until(lambda: entry_files(tmp_path), process)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    assert len(workers) >= 2
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers), seconds=30)
    assert kneekit.verify(tmp_path).problems == []


@pytest.mark.parametrize("write", [2, 3, 9], ids=["second checkpoint", "weights", "manifest"])
def test_killed_training_ends_with_the_weights_of_an_unbroken_run(corpus, cache_dir, tmp_path, unbroken_sha256, write):
    command = ("train", cache_dir, "--labels", corpus / "truth.csv", "--device", "cpu", "--out", tmp_path)
    killed_at_write(write, *command)
    assert not (tmp_path / "manifest.json").exists()
    assert "epoch 1:" not in finished(*command)
    assert [member.sha256 for member in read_members(tmp_path)] == [unbroken_sha256]
    assert kneekit.verify(tmp_path).problems == []


@pytest.fixture(scope="module")
def unbroken_sha256(corpus, cache_dir, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    finished("train", cache_dir, "--labels", corpus / "truth.csv", "--device", "cpu", "--out", out)
    return read_members(out)[0].sha256


def test_killed_labelling_or_a_full_disk_leaves_the_old_table(corpus, tmp_path):
    out = tmp_path / "labels.csv"
    command = ("labels", corpus / "train.csv", "--out", out)
    kneekit.labels(pd.DataFrame({"StudyInstanceUID": ["1"], "Report": ["ACL tear."]}), out)
    old = visible(tmp_path)
    killed_at_write(1, *command)
    assert "cannot be written" in finished(*command, status=1, **disk_full_at(500))
    assert visible(tmp_path) == old
    finished(*command)
    assert len(kneekit.read_labels(out).uids) == 30


def test_a_full_disk_stops_caching_and_keeps_what_is_there(corpus, cache_dir, tmp_path):
    folder = shutil.copytree(cache_dir, tmp_path / "cache")
    command = ("cache", corpus, "--out", folder, *TINY, "--set", "image.size=64", "--workers", 2)
    assert "cannot be written" in finished(*command, status=1, **disk_full_at(30_000))
    assert contents(folder, "*.safetensors") == contents(cache_dir, "*.safetensors")
    assert "30 rebuilt" in finished(*command)


def test_a_full_disk_stops_training_and_keeps_the_package(corpus, cache_dir, own_package):
    before = visible(own_package)
    command = ("train", cache_dir, "--labels", corpus / "truth.csv", "--fold", 1, "--out", own_package)
    assert "cannot be written" in finished(*command, status=1, **disk_full_at(30_000))
    assert visible(own_package) == before


def test_a_worker_that_dies_in_a_codec_costs_one_study(own_corpus, package_dir, tmp_path):
    victim = sorted((own_corpus / "test_series").iterdir())[2]
    shutil.rmtree(victim)
    write_study(victim, "jpeg-ls")
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes, imagecodecs\nimagecodecs.jpegls_decode = lambda *a, **k: ctypes.string_at(0)"
    )
    crashing = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}, "status": 3}
    cache = ("cache", own_corpus, "--split", "test", "--out", tmp_path / "cache", *TINY)
    for command in (cache, ("predict", own_corpus, "--package", package_dir, "--out", tmp_path / "out.csv")):
        said = finished(*command, **crashing)
        assert "4 ok, 1 failed" in said and f"{victim.name}: its worker process died" in said
    assert "1 built, 4 reused" in finished(*cache)


def together(*commands):
    processes = [subprocess.Popen([*KNEEKIT, *map(str, command)]) for command in commands]
    assert [process.wait() for process in processes] == [0] * len(commands)


@pytest.mark.parametrize("shards", [("0/1", "0/1"), ("0/2", "1/2")])
def test_two_writers_of_one_cache(corpus, cache_dir, tmp_path, shards):
    together(*(("cache", corpus, "--out", tmp_path, *TINY, "--workers", 1, "--shard", shard) for shard in shards))
    assert contents(tmp_path) == contents(cache_dir)


def test_two_folds_train_into_one_package_at_once(corpus, cache_dir, tmp_path):
    together(
        *(("train", cache_dir, "--labels", corpus / "truth.csv", "--fold", fold, "--out", tmp_path) for fold in (0, 1))
    )
    assert sorted(member.fold for member in read_members(tmp_path)) == [0, 1]
    assert kneekit.verify(tmp_path).problems == []


def test_two_gloo_processes_take_the_steps_of_one(corpus, cache_dir, tmp_path):
    """The encoder has no batch statistics, and clipping makes the steps depend on the gradient's scale."""
    shared = [
        "model.encoder=test_vit",
        "model.pretrained=false",
        "model.dropout=0",
        "augment.zoom=0.1",
        "train.clip_norm=1e-6",
        "train.folds=2",
    ]
    command = ["train", cache_dir, "--labels", corpus / "truth.csv", "--device", "cpu", *flags(shared)]
    finished(*command, "--out", tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    halves = [*flags(["train.batch_size=2", "train.accumulate=2"]), "--out", tmp_path / "two"]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    arguments = [*torchrun, f"--master-port={port}", "-m", "kneekit", *command, *halves]
    result = subprocess.run(arguments, capture_output=True, text=True, env=loopback, check=False)
    assert (result.returncode, result.stdout.count("kept epoch")) == (0, 1), result.stderr

    one, two = (kneekit.read_labels(tmp_path / f"{name}.runs" / "oof.csv").scores for name in ("one", "two"))
    assert list(one.index) == list(two.index)
    np.testing.assert_allclose(two, one, atol=1e-5)
    logs = [next(tmp_path.glob(f"{name}.runs/*.metrics.jsonl")).read_text() for name in ("one", "two")]
    losses = [[json.loads(line)["loss"] for line in log.splitlines()] for log in logs]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5) and losses[0][1] < losses[0][0] - 1e-3


def test_a_dask_cluster_builds_the_same_cache_even_when_a_worker_is_killed(corpus, cache_dir, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victim, cached_then = psutil.Process(next(iter(cluster.workers.values())).pid), []

        def kill():
            wait_until(lambda: len(entry_files(tmp_path)) >= 3)
            victim.kill()
            cached_then.append(len(entry_files(tmp_path)))

        killer = threading.Thread(target=kill)
        killer.start()
        said = finished("cache", corpus, "--out", tmp_path, *TINY, "--scheduler", cluster.scheduler_address)
        killer.join()
    assert "30 ok" in said and cached_then[0] < 30
    assert visible(tmp_path) == visible(cache_dir)


def test_a_lost_dask_scheduler_is_one_message(corpus, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        arguments = ["cache", corpus, "--out", tmp_path, *TINY, "--scheduler", cluster.scheduler_address]
        process = subprocess.Popen([*KNEEKIT, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
        wait_until(lambda: cluster.scheduler.tasks, process)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "the Dask scheduler was lost" in said and len(said.splitlines()) == 1, said
