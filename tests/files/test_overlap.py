import itertools
import sys
import threading
import time

import pytest

from kneekit.files.overlap import THREADS, overlap_waits


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the two apart")
def test_a_busy_core_is_not_taken_for_a_slow_disk(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    assert set(overlap_waits(lambda item: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_reads_that_wait_are_overlapped_and_keep_their_order():
    def slow(item):
        time.sleep(0.003)
        return item, threading.get_ident()

    results = overlap_waits(slow, range(100))
    assert [result[0] for result in results] == list(range(100))
    assert len({result[1] for result in results}) > 4


def test_nested_calls_that_outnumber_the_threads_finish():
    def slow(item):
        time.sleep(0.003)
        return item

    rows = overlap_waits(lambda row: overlap_waits(slow, [row, -row, 0]), range(3 * THREADS))
    assert rows == [[row, -row, 0] for row in range(3 * THREADS)]


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        overlap_waits(lambda item: time.sleep(0.003) or 1 / (item - 7), range(100))
