"""The threads that drive the devices, and the time budget. A stand-in for a GPU answers only when waited for."""

import math
import threading

import pytest

import kneekit
from kneekit.inference import feed, stream
from kneekit.inference.budget import TimeBudget, workloads
from kneekit.inference.replica import Replica, RunningMember
from kneekit.inference.stream import predict_stream
from kneekit.models.parts import sampler_for
from kneekit.models.prediction import TorchScorer
from kneekit.models.study_prediction import PendingPredictions
from tests.support import load_package, run_python


class LateScorer:
    """Records each launch and each wait, with its thread. Its first launch waits at ``gate``."""

    def __init__(self, model, gate):
        self.real, self.sampler, self.gate = TorchScorer(model), model.sampler, gate
        self.events, self.threads = [], set()

    def note(self, event):
        self.events.append(event)
        self.threads.add(threading.get_ident())

    def start(self, studies, settings):
        if not self.events:
            self.gate()
        self.note("launch")
        pending = self.real.start(studies, settings)
        return PendingPredictions(lambda: self.note("wait") or pending.result(), lambda: False)


def run(scorers, member, studies, total):
    replicas = [Replica(f"cuda:{n}", [RunningMember(member, scorer)]) for n, scorer in enumerate(scorers)]
    return predict_stream(replicas, studies, total, TimeBudget(workloads([scorers[0].sampler]), math.inf))


@pytest.fixture
def loaded(package_dir, monkeypatch):
    monkeypatch.setattr(stream, "MAX_BATCH", 2)
    return load_package(package_dir)[0]


def test_each_device_has_one_thread_and_few_studies_are_held(cache_dir, package_dir, loaded):
    cache, taken, both = kneekit.open_cache(cache_dir), [], threading.Barrier(2, timeout=60)
    scorers, before = [LateScorer(loaded.model, both.wait) for _ in range(2)], threading.active_count()
    studies = (taken.append(study.uid) or study for study in feed.from_cache(cache, list(cache)))
    found = {}
    for study in run(scorers, loaded.member, studies, len(cache)):
        assert len(taken) - len(found) <= 2 * (2 * stream.BATCHES_A_DEVICE["gpu"] + 1)
        found[study.decoded.uid] = study.predictions[loaded.member.name].probabilities
    assert list(found) == list(cache) and threading.active_count() <= before
    assert [len(scorer.threads) for scorer in scorers] == [1, 1] and scorers[0].threads != scorers[1].threads
    expected = kneekit.predict(cache_dir, package_dir, device="cpu").table.scores
    assert [*found.values()] == [pytest.approx(row, abs=1e-6) for row in expected.to_numpy()]


def test_the_next_batch_is_launched_before_the_last_is_waited_for(cache_dir, loaded):
    cache, all_submitted = kneekit.open_cache(cache_dir), threading.Event()

    def three_batches():
        yield from feed.from_cache(cache, list(cache)[:6])
        all_submitted.set()

    scorer = LateScorer(loaded.model, all_submitted.wait)
    assert len(list(run([scorer], loaded.member, three_batches(), 6))) == 6
    assert scorer.events == ["launch", "launch", "wait", "launch", "wait", "wait"]


def test_an_error_on_a_device_reaches_the_caller_and_ends_the_threads(cache_dir, loaded):
    cache, before = kneekit.open_cache(cache_dir), threading.active_count()
    scorers = [LateScorer(loaded.model, lambda: 1 / 0) for _ in range(2)]
    with pytest.raises(ZeroDivisionError):
        list(run(scorers, loaded.member, feed.from_cache(cache, list(cache)), len(cache)))
    assert threading.active_count() <= before


def test_the_workload_falls_step_by_step_but_never_below_what_the_disk_leaves_time_for():
    levels = workloads([sampler_for(kneekit.load_recipe())] * 2, "sliding")
    assert [workload.groups for workload in levels] == [("sliding",) * 2, ("disjoint",) * 2, ("disjoint",), ("middle",)]

    def chosen(reading_s, devices=1):
        budget = TimeBudget(levels, deadline=100, devices=devices)
        budget.record_scoring(levels[0], studies=1, seconds=20)  # so the others take 8, 4 and 1
        budget.record_reading(studies=2, seconds=2 * reading_s)
        return [levels.index(budget.choose(left, now=20)) for left in (4, 5, 11, 21, 999)]

    assert chosen(reading_s=0) == [0, 1, 2, 3, 3]
    assert chosen(reading_s=0, devices=2) == [0, 0, 1, 2, 3]
    assert chosen(reading_s=9) == [0, 1, 1, 1, 1]
    assert chosen(reading_s=21) == [0] * 5


@pytest.mark.slow
def test_the_readers_are_at_work_before_torch_is_imported(corpus, package_dir):
    script = """
        import sys, psutil, kneekit

        def on_import(event, arguments):
            if event == "import" and arguments[0] == "torch":
                print(len(psutil.Process().children()))

        sys.addaudithook(on_import)
        kneekit.predict(*sys.argv[1:], workers=2, device="cpu")
    """
    assert int(run_python(script, corpus, package_dir).split()[0]) >= 2
